package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

// rebootUnit is the unit's command with no systemd. Its PATH has only scripts that print what a test has put in files.
type rebootUnit struct {
	job
	dir string
}

func (s *trio) startRebootUnit(node string, flags ...string) rebootUnit {
	dir := s.t.TempDir()
	for program, script := range map[string]string{"systemctl": `: >"$0.asked"; test "$1" != list-jobs || /bin/cat "$0.out"`, "systemd-inhibit": `/bin/cat "$0.out"`} {
		require.NoError(s.t, os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\n"+script+"\n"), 0o700)) //nolint:gosec // It has to run.
	}
	args := []string{"reboot-unit", "--unit-dir", dir, "--socket", s.nodes[node].RebootSocket(), "--etcd-endpoint", "http://" + s.nodes[node].EtcdAddress()}
	command := exec.CommandContext(s.t.Context(), planeguard, append(args, flags...)...)
	command.Env = []string{"PATH=" + dir}
	unit := rebootUnit{s.startJob(command), dir}
	// Once it has asked systemd anything, it is ready for a signal.
	unit.await(func() bool { _, err := os.Stat(filepath.Join(dir, "systemctl.asked")); return err == nil })
	return unit
}

func (u rebootUnit) prints(program, text string) {
	require.NoError(u.t, os.WriteFile(filepath.Join(u.dir, program+".out"), []byte(text), 0o600))
}

// stopFor stops the unit, as systemd does while it has a job to start the target.
func (u rebootUnit) stopFor(target string) {
	u.prints("systemctl", "71 planeguard-reboot.service stop running\n70 "+target+" start waiting\n")
	u.Signal(syscall.SIGTERM)
}

func (u rebootUnit) awaitOutput(text string) {
	u.t.Helper()
	u.await(func() bool { return strings.Contains(u.output(), text) })
	require.NoError(u.t, u.isRunning())
}

func (s *trio) awaitNoTurn() {
	s.t.Helper()
	cluster.Eventually(s.t, func() error { return s.cli.Exits(s.t.Context(), 0, "list", "No member has a turn") })
}

func TestBareRebootsTakeTurns(t *testing.T) {
	s := startPresetTrio(t, "")
	status, first, second := s.status, s.startRebootUnit(s.m1), s.startRebootUnit(s.m2)
	status.await(0, `(?s)REBOOT-UNIT.*`+s.m1+` +yes.*`+s.m2+` +yes.*`+s.m3+` +no`)

	first.stopFor("reboot.target")
	first.requireExit(0, "It is this member's turn")
	second.stopFor("kexec.target")
	second.awaitOutput("Waiting: Node " + s.m1 + " is locked for maintenance by planeguard-reboot.service")
	status.await(0, s.m2+` +Lock +control-plane +planeguard-reboot.service +reboot +Waiting`)
	cluster.Consistently(t, 3*time.Second, second.isRunning)

	require.NoError(t, s.nodes[s.m1].Reboot(t.Context()))
	second.requireExit(0, "It is this member's turn")
	// A soft reboot keeps the boot ID.
	s.startRebootUnit(s.m2)
	s.awaitNoTurn()
}

func TestSlowRebootUnit(t *testing.T) {
	s := startPresetTrio(t, "")

	s.step("only a reboot takes a turn", func(s *trio) {
		s.RequireMaintenance(s.cli, 0, "begin --timeout 1m "+s.m2)
		for _, target := range []string{"multi-user.target", "poweroff.target", "halt.target"} {
			unit := s.startRebootUnit(s.m1)
			unit.stopFor(target)
			unit.requireExit(0)
			require.Empty(s.t, unit.output())
		}
	})

	s.step("the reboot that a lock is for does not wait for that lock, but for the rule", func(s *trio) {
		s.RequireMaintenance(s.cli, 0, "begin --owner alice --reboot --timeout 1m "+s.m1)
		s.failAndAwait(s.m2)
		unit := s.startRebootUnit(s.m1)
		unit.stopFor("reboot.target")
		unit.awaitOutput(s.m2)
		s.mend(s.m2)
		unit.requireExit(0, "It is this member's turn")
		s.RequireMaintenance(s.cli, 0, "list", "alice", "planeguard-reboot.service")
		s.RequireMaintenance(s.cli, 0, "end --owner alice "+s.m1)
		require.NoError(s.t, s.nodes[s.m1].Reboot(s.t.Context()))
		s.awaitNoTurn()
	})

	s.step("a machine can always go down", func(s *trio) {
		s.RequireMaintenance(s.cli, 0, "begin --timeout 1m "+s.m2)
		unit := s.startRebootUnit(s.m1, "--timeout=3s")
		unit.stopFor("reboot.target")
		unit.requireExit(0, "WITHOUT a turn: none was granted within 3s")

		unit = s.startRebootUnit(s.m1)
		unit.stopFor("reboot.target")
		unit.awaitOutput("Waiting: Node " + s.m2)
		unit.Signal(syscall.SIGTERM)
		unit.requireExit(0, "WITHOUT a turn: the wait was ended by a signal")
		s.RequireMaintenance(s.cli, 0, "end --timeout 1m "+s.m2)
		s.awaitNoTurn()
	})

	s.step("with no agent it waits while its etcd votes, and no longer", func(s *trio) {
		s.nodes[s.m1].CrashAgent(true)
		unit := s.startRebootUnit(s.m1)
		unit.stopFor("reboot.target")
		unit.awaitOutput("member agent does not answer")
		cluster.Consistently(s.t, 40*time.Second, unit.isRunning)
		s.fail(s.m2)
		s.fail(s.m3)
		unit.requireExit(0, "WITHOUT a turn", "part of a quorum")
	})

	s.step("a kubelet that would stop the pods first is reported", func(s *trio) {
		unit := s.startRebootUnit(s.m1)
		unit.prints("systemd-inhibit", "WHO UID\nkubelet 0 root 2596 kubelet shutdown Kubelet needs time to handle node shutdown delay\n")
		s.status.await(0, `(?s)Warning: A reboot of `+s.m1+` cannot wait.*shutdownGracePeriod.*`+s.m1+` +ineffective`)
	})
}
