package integration

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestFirstDrainIsAllowedAndSecondRefused(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, impatient)
	l.neverDegraded()

	l.RequireDrain(l.a)
	l.RequireDrainRefused(l.b)
	l.AwaitCondition("ServerGuardProtected", no, "MemberDrained", l.a)
	l.AwaitCondition("ServerGuardDrainAllowed", no, l.a)
	require.NoError(t, l.ConditionIs("ServerGuardProgressing", no))
	require.NotContains(t, l.Pods(), l.a, "a cordoned node got a new guard")

	l.Cordon(l.a, false)
	l.AwaitBudget(2, 3)
	l.RequireDrain(l.b)
}

func TestOfThreeSimultaneousEvictionsOneIsGranted(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	granted := make([]bool, 3)
	var drains sync.WaitGroup
	for i, m := range l.members {
		l.Cordon(m.Name, true)
		drains.Go(func() { granted[i], _ = l.Evict(t.Context(), l.Namespace, l.PodName(m.Name), false) })
	}
	drains.Wait()
	require.ElementsMatch(t, []bool{true, false, false}, granted)
}

func TestSickOperandBlocksOtherDrainsButNotItsOwn(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	l.neverDegraded()
	l.members[0].operand.SetHealthy(false)
	l.AwaitBudget(2, 2)
	l.RequireDrainRefused(l.b)
	l.RequireDrain(l.a)

	// Back in service is not enough: the operand must pass too.
	l.Cordon(l.a, false)
	l.AwaitPods(3, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	l.RequireDrainRefused(l.b)
	l.members[0].operand.SetHealthy(true)
	l.AwaitBudget(2, 3)
	l.RequireDrain(l.b)
}

func TestTwoSickMembersUnderEachPolicy(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	l.members[0].operand.SetHealthy(false)
	l.members[1].operand.SetHealthy(false)
	l.AwaitBudget(2, 1)
	l.RequireEvictable(false, l.a, l.b, l.c)

	l.start(alwaysAllow)
	cluster.Eventually(t, func() error { return l.Evictable(l.a, true) })
	require.True(t, l.mayDisrupt(l.a).Allowed)
	require.False(t, l.mayDisrupt(l.c).Allowed)
	l.RequireDrain(l.a)
	l.RequireDrainRefused(l.c)
}

func TestEveryOperandOfAGuardCounts(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	var sidekick func(bool)
	for _, m := range l.members {
		sidekick = runOperand(t, m.Node, l.Namespace, "sidekick", operandPort+1).SetHealthy
	}
	l.start(func(config *guard.Config) {
		config.Operands = append(config.Operands, operand("sidekick", operandPort+1))
	})
	l.AwaitBudget(2, 3)
	sidekick(false)
	l.AwaitBudget(2, 2)
	l.RequireEvictable(false, l.a, l.b)
	l.AwaitCondition("ServerGuardDrainAllowed", no, l.c, "sidekick")
}

func TestTwoGuardsInOneNamespaceDoNotInterfere(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	for _, m := range l.members {
		runOperand(t, m.Node, l.Namespace, "other", operandPort+1)
	}
	other := guardIn(t, l.Namespace, "other", operandPort+1)
	other.start()
	other.AwaitBudget(2, 3)

	l.members[0].operand.SetHealthy(false)
	l.AwaitBudget(2, 2)
	l.RequireEvictable(false, l.b)
	other.RequireEvictable(true, l.b)

	before := l.UIDs()
	other.conditional.Delete = func() (bool, error) { return true, nil }
	other.start()
	other.AwaitGone()
	require.Equal(t, before, l.UIDs())
	require.NoError(t, l.BudgetIs(2, 2))
	require.NoError(t, l.ConditionIs("ServerGuardProtected", yes))
}

func TestDrainNeedsForceUnlessTheNodeOwnsTheGuard(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	out, err := l.Kubectl(t.Context(), "drain", l.a, "--timeout=10s")
	require.Error(t, err)
	require.Contains(t, out, "declare no controller")
	l.Cordon(l.a, false)

	l.start(func(config *guard.Config) { config.OwnedByNode = true })
	l.AwaitPods(3, func(pod *corev1.Pod) bool { return metav1.GetControllerOf(pod) != nil && cluster.Ready(pod) })
	l.AwaitBudget(2, 3)
	l.Run("drain", l.a, "--timeout=60s")
	l.RequireDrainRefused(l.b)

	// The garbage collector, not the controller, takes the guard of a deleted Node.
	l.stop()
	l.Run("delete", "node", l.c)
	cluster.Eventually(t, func() error { return cluster.Expect(l.Pods()[l.c] == nil, "the guard outlives its Node") })
}

func TestRetiredMembersGetNoNewGuards(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, withActiveProbe)
	retired := []member{l.addMember(), l.addMember()}
	l.AwaitBudget(4, 5)
	for _, m := range retired {
		m.Silence(true) // So that the budget shows when the controller's own probe has failed.
		m.operand.SetHealthy(false)
	}
	l.AwaitBudget(4, 3)
	for _, m := range retired {
		m.Silence(false)
		l.Cordon(m.Name, true)
		l.DeletePod(m.Name)
	}
	l.unchangedFor(2 * time.Second)
	require.Len(t, l.Pods(), 3)
	require.NoError(t, l.BudgetIs(4, 3))
	for _, m := range retired {
		removeNode(t, m.Node)
	}
	l.AwaitBudget(2, 3)
}

func TestAnnotationReleasesOneMember(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, impatient)
	l.neverDegraded()
	l.RequireDrain(l.a)
	l.RequireDrainRefused(l.b)

	l.Run("annotate", "node", l.b, guard.ReleaseAnnotation+"=true")
	l.awaitEvent("MemberReleased", l.b)
	l.AwaitCondition("ServerGuardProtected", no, l.b+" is released")
	l.RequireDrain(l.b)
	l.RequireDrainRefused(l.c)

	l.Cordon(l.a, false)
	l.Cordon(l.b, false)
	l.AwaitBudget(2, 2)
	require.NotContains(t, l.Pods(), l.b)
	l.Run("annotate", "node", l.b, guard.ReleaseAnnotation+"-")
	l.AwaitBudget(2, 3)
}

func TestMayDisrupt(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	require.False(t, l.mayDisrupt(l.a).Allowed, "allowed with no budget")
	l.start()
	l.AwaitBudget(2, 3)
	require.True(t, l.mayDisrupt(l.b).Allowed)

	l.RequireDrain(l.a)
	require.Equal(t, guard.Verdict{Reason: "Node " + l.a + " is drained"}, l.mayDisrupt(l.b))
	require.True(t, l.mayDisrupt(l.a).Allowed)

	l.Run("annotate", "node", l.b, guard.ReleaseAnnotation+"=true")
	require.True(t, l.mayDisrupt(l.b).Allowed)

	_, err := guard.MayDisrupt(t.Context(), l.Kube, l.config, "stranger")
	require.ErrorContains(t, err, "not a member")
}

// medik8s decides from the one budget in the namespace and the first pod that it selects on the node.
func TestMedik8sRuleTellsTheBrokenMemberFromTheOthers(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	l.members[0].operand.SetHealthy(false)
	l.AwaitBudget(2, 2)

	budgets, err := l.Kube.PolicyV1().PodDisruptionBudgets(l.Namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Len(t, budgets.Items, 1)
	budget := budgets.Items[0]
	require.Empty(t, budget.Spec.Selector.MatchExpressions)
	pods, err := l.Kube.CoreV1().Pods(l.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(budget.Spec.Selector)})
	require.NoError(t, err)
	allowed := func(node string) bool {
		i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node })
		return budget.Status.DisruptionsAllowed > 0 || i < 0 || !cluster.Ready(&pods.Items[i])
	}
	require.True(t, allowed(l.a))
	require.False(t, allowed(l.b))
}
