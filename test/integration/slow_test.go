package integration

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

// A test whose name begins with TestSlow is left to make e2e-full. These wait for timers that cannot be shortened.

// slowPatience outlasts the longest of those timers, which is two minutes.
const slowPatience = 3 * time.Minute

func TestSlowHoldOfADeadControllerExpires(t *testing.T) {
	t.Parallel()
	l := leaveAHold(t)
	require.NoError(t, cluster.Poll(t.Context(), slowPatience, func() error { return l.Evictable(l.b, true) }))
	l.RequireDrain(l.b)
}

func TestSlowPodCollectorTakesTheGuardOfADeletedNode(t *testing.T) {
	s := startPresetTrio(t, "")
	s.RequireDrain(s.m2)
	s.operator.Terminate()
	removeNode(t, s.nodes[s.m3])
	require.NoError(t, cluster.Poll(t.Context(), slowPatience, func() error {
		return cluster.Expect(s.Pods()[s.m3] == nil, "the guard of %s is still there", s.m3)
	}))
}

// The time-out is just above the 20 s that begin gives the operator in any case.
func TestSlowTurnThatComesInTheLastSecond(t *testing.T) {
	const timeout = 21 * time.Second
	s := startPlainTrio(t)
	s.RequireMaintenance(s.cli, 0, "begin "+s.m1+" --owner alice --timeout 1m")
	earliestEnd := time.Now().Add(timeout)
	begin := s.startMaintenance("begin", s.m1, "--owner=bob", "--timeout", timeout.String())
	begin.await(func() bool { return strings.Contains(begin.output(), "alice") })
	latestEnd := time.Now().Add(timeout)

	// Frozen across its deadline, it finds the way free at its very last look.
	time.Sleep(time.Until(earliestEnd) - time.Second)
	begin.Signal(syscall.SIGSTOP)
	s.RequireMaintenance(s.cli, 0, "end --force "+s.m1)
	time.Sleep(time.Until(latestEnd))
	begin.Signal(syscall.SIGCONT)
	require.Contains(t, []int{0, 1}, begin.ExitCode(), begin.output())
}
