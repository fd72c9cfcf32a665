// Package process runs servers that cannot outlive the test that started them.
package process

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// Process is a running program whose output goes to a file.
type Process struct {
	command *exec.Cmd
	log     string
	exited  chan struct{}
}

// Start runs the command, appending its output to the log. The kernel kills it if this process dies.
func Start(log string, command *exec.Cmd) (*Process, error) {
	file, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	command.Stdout, command.Stderr = file, file
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	// A group of its own keeps Ctrl-C from reaching it before we have cleaned up in order.
	command.SysProcAttr.Pdeathsig, command.SysProcAttr.Setpgid = syscall.SIGKILL, true

	p := &Process{command: command, log: log, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The death signal is tied to the thread that forked, so that thread must stay.
		runtime.LockOSThread()
		err := command.Start()
		if started <- err; err == nil {
			_ = command.Wait() // Callers learn of an early exit from Exited and the log.
		}
		close(p.exited)
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", command.Path, err)
	}
	return p, nil
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.command.Process.Pid }

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// ExitCode waits for the process to end.
func (p *Process) ExitCode() int {
	<-p.exited
	return p.command.ProcessState.ExitCode()
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) {
	_ = p.command.Process.Signal(signal) // It fails only if the process has ended.
}

// Kill ends the process with no warning and waits for it.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Terminate asks the process to end and waits for it.
func (p *Process) Terminate() {
	p.Signal(syscall.SIGTERM)
	<-p.exited
}

// Log returns the last lines of the process's output.
func (p *Process) Log(lines int) string { return Tail(p.log, lines) }

// Tail returns the last lines of a file, or why it cannot.
func Tail(path string, lines int) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(string(data)), "\n")
	return strings.Join(all[max(len(all)-lines, 0):], "\n")
}

// CPUTime sums the nanoseconds of a process's threads. Its own counter moves in steps of 10 ms, which is too coarse.
func CPUTime(pid int) (total time.Duration, _ error) {
	threads, err := procfs.AllThreads(pid)
	for _, thread := range threads {
		statistics, err := thread.Schedstat()
		if err != nil {
			return 0, err
		}
		total += time.Duration(statistics.RunningNanoseconds)
	}
	return total, err
}

// FreeAddresses returns distinct loopback addresses whose ports were free a moment ago.
func FreeAddresses(count int) ([]string, error) {
	var addresses []string
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}
