package integration

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestDeathThatTheKubeletCannotReport(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, withActiveProbe)
	l.neverDegraded()
	l.members[0].Silence(true)
	l.members[0].operand.SetHealthy(false)
	l.AwaitCondition("ServerGuardDrainAllowed", no, l.a, "answers HTTP 500")
	l.RequireEvictable(false, l.b, l.c)
	require.False(t, l.mayDisrupt(l.b).Allowed)

	// The member itself can be drained, and the budget returns by itself.
	l.RequireDrain(l.a)
	l.RequireEvictable(false, l.b, l.c)

	l.Cordon(l.a, false)
	l.members[0].operand.SetHealthy(true)
	l.members[0].Silence(false)
	l.AwaitBudget(2, 3)
}

func TestUnreachableNodeKeepsItsGuardWhichIsNotCounted(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, impatient, alwaysAllow)
	l.neverDegraded()
	before := l.UIDs()
	l.members[0].Silence(true)
	require.NoError(t, l.members[0].SetReady(t.Context(), false))
	l.Run("taint", "node", l.a, "example.com/unreachable:NoExecute")
	l.AwaitBudget(2, 2)

	// The flap: the kubelet gets one stale report through, and the node controller does not look again.
	l.Run("patch", "pod", "-n", l.Namespace, l.PodName(l.a), "--subresource=status", "-p", `{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`)
	l.AwaitCondition("ServerGuardDrainAllowed", no, "NodeNotReady", l.a)
	l.AwaitBudget(2, 2)
	l.RequireDrainRefused(l.b)
	require.Equal(t, before, l.UIDs())
	l.RequireDrain(l.a)
}

func TestFalseSuspicionPermitsNoDrain(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]func(*guard.Config){"IfHealthyBudget": func(*guard.Config) {}, "AlwaysAllow": alwaysAllow} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := startLibrary(t, withActiveProbe, policy)
			l.members[1].operand.SetHealthy(false)
			cluster.Eventually(t, func() error { return cluster.Expect(!cluster.Ready(l.Pods()[l.b]), "the sick member is Ready") })
			l.members[0].operand.HideFromOperator(true)
			l.AwaitBudget(2, 1)
			l.Cordon(l.a, true)
			cluster.Consistently(t, 3*time.Second, func() error { return l.Evictable(l.a, false) })

			l.Cordon(l.a, false)
			l.members[0].operand.HideFromOperator(false)
			l.members[1].operand.SetHealthy(true)
			l.AwaitBudget(2, 3)
		})
	}
}

func TestRestartedControllerKeepsAHoldUntilItKnows(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, withActiveProbe, alwaysAllow)
	l.members[0].operand.HideFromOperator(true)
	l.AwaitBudget(2, 2)
	l.start()
	cluster.Consistently(t, 4*time.Second, func() error { return l.Evictable(l.b, false) })
}

func TestControllerThatReachesNoOperandSaysSoAndBlocksNothing(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	for _, m := range l.members {
		m.operand.HideFromOperator(true)
	}
	l.start(withActiveProbe)
	l.AwaitCondition("ServerGuardDegraded", yes, "OperandsUnreachable", "network policies")
	l.AwaitBudget(2, 3)
	l.RequireEvictable(true, l.a)

	// Reaching only some does block drains, and that is reported too.
	l.members[0].operand.HideFromOperator(false)
	l.start(impatient)
	l.AwaitCondition("ServerGuardDegraded", yes, "MemberSuspected", l.b, l.c)
	l.members[1].operand.HideFromOperator(false)
	l.members[2].operand.HideFromOperator(false)
	l.AwaitCondition("ServerGuardDegraded", no)
	l.AwaitBudget(2, 3)
}

// Not parallel: every other test needs the controller manager.
func TestDrainsAreRefusedWhenTheControllerManagerDiedToo(t *testing.T) {
	l := startLibrary(t)
	plane.ControllerManager.Signal(syscall.SIGSTOP)
	defer plane.ControllerManager.Signal(syscall.SIGCONT)

	l.members[0].operand.SetHealthy(false)
	l.AwaitBudget(2, 2)
	l.RequireEvictable(false, l.b, l.c)
	// The outdated status would also let any unready guard go.
	l.members[1].operand.SetHealthy(false)
	l.AwaitBudget(2, 1)
	l.RequireEvictable(false, l.a, l.b, l.c)

	plane.ControllerManager.Signal(syscall.SIGCONT)
	l.members[0].operand.SetHealthy(true)
	l.members[1].operand.SetHealthy(true)
	l.AwaitBudget(2, 3)
}
