// Package network runs the real virtual IP agent and keepalived on machines that are only network namespaces, with no
// Kubernetes. It needs root. The tests run in a namespace of their own, which has a switch with no uplink.
package network

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
)

const sandboxVariable = "PLANEGUARD_NETWORK_SANDBOX"

// prepare does whatever the tests of this build need the machine's own network for.
var prepare = func() error { return nil }

func TestMain(m *testing.M) {
	if os.Getenv(sandboxVariable) != "" {
		if err := syscall.Mount("proc", "/proc", "proc", 0, ""); err != nil {
			fmt.Fprintln(os.Stderr, "mounting /proc:", err)
			os.Exit(1)
		}
		os.Exit(m.Run())
	}
	if err := prepare(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	// When the sandbox's first process ends, the kernel ends all the others.
	sandbox := exec.Command("/proc/self/exe", os.Args[1:]...)
	sandbox.Env = append(os.Environ(), sandboxVariable+"=yes")
	sandbox.Stdout, sandbox.Stderr = os.Stdout, os.Stderr
	sandbox.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL,
	}
	runtime.LockOSThread() // The death signal is tied to this thread.
	err := sandbox.Run()
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		os.Exit(max(exit.ExitCode(), 1))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "these tests need root:", err)
		os.Exit(1)
	}
}
