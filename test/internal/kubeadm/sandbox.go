// Package kubeadm runs a real three-node kubeadm cluster with stacked etcd in Linux namespaces. It needs root.
//
// A test binary that calls Main runs as three kinds of process. The supervisor builds the images and cleans up.
// The tests run in a sandbox with its own processes, mounts and network: a switch with no uplink. Each node
// is a further set of namespaces inside that. Killing the sandbox's first process, as the kernel does if the
// supervisor dies, therefore takes every node, container, mount and interface with it.
package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
)

const (
	roleVariable    = "PLANEGUARD_LAB_ROLE"
	dirVariable     = "PLANEGUARD_LAB_DIR"
	nodeVariable    = "PLANEGUARD_LAB_NODE"
	kubeletVariable = "PLANEGUARD_LAB_KUBELET_FLAGS"
	cniDir          = "/usr/lib/cni"
)

// Main is the whole of a TestMain. It builds the images, starts a cluster that has them, and calls run.
func Main(options Options, run func(*Lab) int) {
	var code int
	var err error
	switch dir := os.Getenv(dirVariable); os.Getenv(roleVariable) {
	case "node":
		err = bootNode(dir, os.Getenv(nodeVariable), options)
	case "sandbox":
		code, err = runInSandbox(dir, options, run)
	default:
		code, err = supervise(options)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "kubeadm cluster:", err)
		code = 1
	}
	os.Exit(code)
}

// IsNode reports whether this process is a node's init system, which needs only those Options that are no images.
func IsNode() bool { return os.Getenv(roleVariable) == "node" }

func checkPrerequisites() error {
	var errs []error
	if os.Geteuid() != 0 {
		errs = append(errs, errors.New("it needs root"))
	}
	for _, program := range []string{"containerd", "ctr", "runc", "ip", "keepalived", "nft", "nsenter", "unshare", cniDir + "/bridge"} {
		if _, err := exec.LookPath(program); err != nil {
			errs = append(errs, fmt.Errorf("%s is missing; see docs/testing.md", program))
		}
	}
	return errors.Join(errs...)
}

func supervise(options Options) (code int, err error) {
	if err := checkPrerequisites(); err != nil {
		return 0, err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)
	defer stop()
	// Not /tmp, which is often in memory.
	dir, err := os.MkdirTemp("/var/tmp", "planeguard-lab-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, removeCgroups(dir), os.RemoveAll(dir)) }()
	kubeBin, err := prepare(ctx, dir, options)
	if err != nil {
		return 0, err
	}

	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	sandbox := exec.CommandContext(ctx, self, os.Args[1:]...)
	sandbox.Env = append(os.Environ(), roleVariable+"=sandbox", dirVariable+"="+dir, "KUBE_BIN="+kubeBin, "NO_PROXY=*")
	sandbox.Stdout, sandbox.Stderr = os.Stdout, os.Stderr
	sandbox.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL,
	}
	runtime.LockOSThread() // The death signal is tied to this thread.
	err = sandbox.Run()
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		return max(exit.ExitCode(), 1), ctx.Err()
	}
	return 0, err
}

func runInSandbox(dir string, options Options, run func(*Lab) int) (int, error) {
	if err := syscall.Mount("proc", "/proc", "proc", 0, ""); err != nil {
		return 0, fmt.Errorf("mounting /proc: %w", err)
	}
	lab := &Lab{dir: dir, kubeBin: os.Getenv("KUBE_BIN"), options: options}
	if err := lab.up(context.Background()); err != nil {
		// The cause comes last, where a cut log still shows it.
		fmt.Println(lab.Logs(20))
		return 0, err
	}
	return run(lab), nil
}

// shell runs a program with fixed words, and puts its output in the error.
func shell(ctx context.Context, input string, words ...string) (string, error) {
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	command.Stdin = strings.NewReader(input)
	out, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(words, " "), err, out)
	}
	return string(out), err
}
