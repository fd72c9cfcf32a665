package reboot

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
)

// runtimeUnitFolder is emptied by a reboot.
const runtimeUnitFolder = "/run/systemd/system"

const gracefulShutdownProblem = "the kubelet's graceful node shutdown stops the static pods before the wait begins; " +
	"set shutdownGracePeriod and shutdownGracePeriodCriticalPods to 0s in its config, and restart it"

var (
	rebootJob = regexp.MustCompile(`(?m)\s(reboot|soft-reboot|kexec)\.target\s+start\s`)
	// kubeletInhibitor finds the lock that a kubelet takes only if it is to stop its pods at a shutdown.
	kubeletInhibitor = regexp.MustCompile(`(?m)^\s*(Who: )?kubelet\s`)
)

// systemd is the machine's.
type systemd struct {
	// run returns what a program has printed.
	run        func(ctx context.Context, program string, args ...string) (string, error)
	unitFolder string
}

func runProgram(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, checkPeriod)
	defer cancel()
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, program, args...) //nolint:gosec // They are this package's own words.
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", program, args[0], err, strings.TrimSpace(stderr.String()))
	}
	return string(out), err
}

// isRebooting is false if only the unit is being stopped, and if the machine is being powered off. A member that stays
// off would keep the next one waiting, when a whole cluster is powered off.
func (s systemd) isRebooting(ctx context.Context) (bool, error) {
	jobs, err := s.run(ctx, "systemctl", "list-jobs", "--no-legend", "--full")
	return rebootJob.MatchString(jobs), err
}

// prepare sees to it that the control plane outlasts this unit in a shutdown. It returns why that is not so, or "".
func (s systemd) prepare(ctx context.Context) (problem string) {
	if err := s.keepContainersUp(ctx); err != nil {
		return "systemd may stop the containers before the wait is over: " + err.Error()
	}
	// With no logind there is no graceful node shutdown either.
	if inhibitors, _ := s.run(ctx, "systemd-inhibit", "--list"); kubeletInhibitor.MatchString(inhibitors) {
		return gracefulShutdownProblem
	}
	return ""
}
