package reboot

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// runtimeUnitFolder is emptied by a reboot.
const runtimeUnitFolder = "/run/systemd/system"

const gracefulShutdownProblem = "the kubelet's graceful node shutdown stops the static pods before the wait begins; " +
	"set shutdownGracePeriod and shutdownGracePeriodCriticalPods to 0s in its config, and restart it"

var (
	rebootJob = regexp.MustCompile(`(?m)\s(reboot|soft-reboot|kexec)\.target\s+start\s`)
	// kubeletInhibitor finds the lock that a kubelet takes only if it is to stop its pods at a shutdown.
	kubeletInhibitor = regexp.MustCompile(`(?m)^\s*(Who: )?kubelet\s`)
	// containerScopes are how the names of containers' scopes begin.
	containerScopes = []string{"cri-containerd-", "crio-", "docker-"}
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
	if err := s.orderContainers(ctx); err != nil {
		return "systemd may stop the containers before the wait is over: " + err.Error()
	}
	// With no logind there is no graceful node shutdown either.
	if inhibitors, _ := s.run(ctx, "systemd-inhibit", "--list"); kubeletInhibitor.MatchString(inhibitors) {
		return gracefulShutdownProblem
	}
	return ""
}

// orderContainers makes systemd stop this unit before the containers, where it stops those at all, as it does CRI-O's.
// It leaves the others alone, since a container that is ordered cannot start while this unit waits.
func (s systemd) orderContainers(ctx context.Context) error {
	early, err := s.findEarlyScopes(ctx)
	if len(early) == 0 {
		return err
	}
	isChanged := false
	for _, prefix := range early {
		dropIn := filepath.Join(s.unitFolder, prefix+".scope.d", "planeguard.conf")
		if _, err := os.Stat(dropIn); err == nil {
			continue
		} else if err := os.MkdirAll(filepath.Dir(dropIn), 0o755); err != nil { //nolint:gosec // As systemd's own.
			return err
		}
		text := "[Unit]\nBefore=" + protocol.RebootUnitName + "\n"
		if err := os.WriteFile(dropIn, []byte(text), 0o644); err != nil { //nolint:gosec // systemd warns of less.
			return err
		}
		isChanged = true
	}
	if isChanged {
		if _, err := s.run(ctx, "systemctl", "daemon-reload"); err != nil {
			return err
		}
	}
	if early, err = s.findEarlyScopes(ctx); len(early) > 0 {
		return fmt.Errorf("the units %s*.scope lack Before=%s; run systemctl daemon-reload", early[0],
			protocol.RebootUnitName)
	}
	return err
}

// findEarlyScopes returns those of containerScopes of which a shutdown would stop one without waiting for this unit.
func (s systemd) findEarlyScopes(ctx context.Context) ([]string, error) {
	patterns := kube.Map(containerScopes, func(prefix string) string { return prefix + "*.scope" })
	shown, err := s.run(ctx, "systemctl", append([]string{"show", "--property=Id,Conflicts,Before"}, patterns...)...)
	var early []string
	for scope := range strings.SplitSeq(shown, "\n\n") {
		properties := map[string]string{}
		for line := range strings.Lines(scope) {
			name, value, _ := strings.Cut(line, "=")
			properties[name] = value
		}
		has := func(name, unit string) bool { return slices.Contains(strings.Fields(properties[name]), unit) }
		if has("Conflicts", "shutdown.target") && !has("Before", protocol.RebootUnitName) {
			early = append(early, properties["Id"])
		}
	}
	return kube.Filter(containerScopes, func(prefix string) bool {
		return slices.ContainsFunc(early, func(scope string) bool { return strings.HasPrefix(scope, prefix) })
	}), err
}
