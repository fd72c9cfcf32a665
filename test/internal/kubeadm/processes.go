package kubeadm

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/process"
)

// Start starts a program inside the node.
func (n *Node) Start(words ...string) (*process.Process, error) {
	entered := n.Enter(words)
	return process.Start(n.log(filepath.Base(words[0])), exec.Command(entered[0], entered[1:]...))
}

// Signal sends a signal to the processes that Processes finds.
func (n *Node) Signal(program string, signal syscall.Signal, words ...string) error {
	pids, err := n.Processes(program, words...)
	for _, pid := range pids {
		if failure := syscall.Kill(pid, signal); !errors.Is(failure, syscall.ESRCH) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// Processes finds the program wherever it runs on the node's own network, with all the given words among its arguments.
func (n *Node) Processes(program string, words ...string) ([]int, error) {
	// The sandbox's /proc shows only the lab's processes. One that has ended matches nothing.
	network := func(pid int) string {
		link, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid))
		return link
	}
	all, err := procfs.AllProcs()
	var pids []int
	for _, p := range all {
		args, _ := p.CmdLine()
		lacks := slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(args, word) })
		if len(args) > 0 && filepath.Base(args[0]) == program && !lacks && network(p.PID) == network(n.init.PID()) {
			pids = append(pids, p.PID)
		}
	}
	slices.Sort(pids)
	return pids, errors.Join(err, cluster.Expect(len(pids) > 0, "%s %v is not running on %s", program, words, n.Name))
}

// OperatorProcess finds that of one of the operator's pods, which have networks of their own.
func OperatorProcess(pod string) (pid int, _ error) {
	all, err := procfs.AllProcs() // The sandbox's /proc shows only the lab's processes.
	for _, p := range all {
		args, _ := p.CmdLine()
		if environment, _ := p.Environ(); slices.Contains(args, "operator") && slices.Contains(environment, "POD_NAME="+pod) {
			return p.PID, nil
		}
	}
	return 0, errors.Join(err, fmt.Errorf("pod %s has no process", pod))
}

// KillOperator kills the [OperatorProcess].
func KillOperator(pod string) error {
	pid, err := OperatorProcess(pod)
	if err != nil {
		return err
	}
	return syscall.Kill(pid, syscall.SIGKILL)
}

// Descendants returns a process's children, each followed by its own.
func Descendants(parent int) []int {
	all, _ := procfs.AllProcs() // Then there are none.
	var pids []int
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.PPID == parent && stat.State != "Z" {
			pids = append(append(pids, p.PID), Descendants(p.PID)...)
		}
	}
	return pids
}

// KillTree kills a process and its descendants, none of which gets to notice that another has died.
func KillTree(parent int) error {
	pids := append([]int{parent}, Descendants(parent)...)
	var errs []error
	for _, pid := range pids {
		errs = append(errs, syscall.Kill(pid, syscall.SIGSTOP))
	}
	for _, pid := range slices.Backward(pids) {
		errs = append(errs, syscall.Kill(pid, syscall.SIGKILL))
	}
	return errors.Join(errs...)
}
