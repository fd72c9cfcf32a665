package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

const webhookName = "control-plane.kube-system.guard.planeguard.dev"

// startCheckedLayout returns three members on which only the check at eviction can notice anything.
func startCheckedLayout(t *testing.T) *layout {
	l := startLayout(t, controlPlanes(3)...)
	l.AwaitCondition(cluster.EvictionsChecked, yes)
	l.AwaitBudget(2, 3)
	l.operator.Terminate()
	for _, node := range l.nodes {
		node.Silence(true)
	}
	return l
}

// requireRefusal asks once, at once, and then through kubectl drain.
func (l *layout) requireRefusal(node, why string) {
	l.t.Helper()
	l.RequireEvictable(false, node)
	out, err := l.Drain(l.t.Context(), node, 3*time.Second, "--dry-run=server")
	require.Error(l.t, err)
	require.Regexp(l.t, `will retry after 5s\).*disruption budget: .*`+why, out)
}

func TestEvictionIsRefusedTheMomentAnotherMemberFails(t *testing.T) {
	l := startCheckedLayout(t)
	leaving, victim := l.names[1], l.nodes[2]
	state := func() string {
		return l.Run("get", "pods,pdb,configmaps", "-n", l.Namespace, "-o", "jsonpath={.items[*].metadata.resourceVersion}")
	}
	awaitGrant := func() { cluster.Eventually(t, func() error { return l.Evictable(leaving, true) }) }
	cluster.Eventually(t, func() error { // A member that is slow to answer is asked by a write.
		before := state()
		l.RequireEvictable(true, l.names...)
		return cluster.Expect(state() == before, "dry runs have changed something")
	})

	victim.Operand("kube-scheduler").SetHealthy(false)
	l.requireRefusal(leaving, victim.Name+" is not healthy: kube-scheduler at")
	l.RequireEvictable(true, victim.Name)
	victim.Operand("kube-scheduler").SetHealthy(true)
	awaitGrant()

	victim.Etcd.Kill()
	l.RequireEvictable(false, leaving)
	cluster.Eventually(t, func() error { return l.Evictable(victim.Name, true) }) // etcd may have to elect a leader.
	l.requireRefusal(leaving, victim.Name+" is not healthy: etcd at")
	require.NoError(t, victim.Etcd.Start())
	awaitGrant()

	// The agent is then asked through the reports' ConfigMap.
	victim.Operand("kube-apiserver").Stop()
	l.requireRefusal(leaving, victim.Name+" is not healthy: kube-apiserver at")
	victim.Stop()
	l.requireRefusal(leaving, victim.Name+".*its member agent is silent")
	require.NoError(t, l.BudgetIs(2, 3), "the budget knew, so this shows nothing of the check")

	// Nothing else is ever refused.
	granted, err := l.Evict(t.Context(), l.Namespace, "kube-scheduler-"+leaving, true)
	require.True(t, granted, err)
}

func TestPendingGuardIsCheckedToo(t *testing.T) {
	l := startCheckedLayout(t)
	l.Delete("pod", "-n", l.Namespace, l.PodName(l.names[1]), "--force")
	l.start(oldImage)
	l.AwaitPods(3, func(pod *corev1.Pod) bool {
		return (pod.Status.Phase == corev1.PodPending) == (pod.Spec.NodeName == l.names[1]) && len(pod.Labels) == len(l.Pods()[l.names[0]].Labels)
	})
	l.operator.Terminate()
	l.RequireEvictable(true, l.names[1])
	l.nodes[2].Operand("kube-scheduler").SetHealthy(false)
	l.requireRefusal(l.names[1], l.names[2]+" is not healthy: kube-scheduler at")
}

func TestMemberWhoseAgentIsDownIsNotKnownToBeHealthy(t *testing.T) {
	l := startLayout(t, controlPlanes(3)...)
	l.AwaitCondition(cluster.EvictionsChecked, yes)
	l.Run("delete", "validatingwebhookconfiguration", webhookName)
	l.awaitOutput("Fail", "get", "validatingwebhookconfiguration", webhookName, "-o", "yaml")

	l.nodes[0].CrashAgent(true)
	l.AwaitCondition(cluster.EvictionsChecked, no, "AgentNotRunning", l.names[0])
	l.status.await(0, "Warning: No guard can be evicted through the API server on "+l.names[0])
	l.RequireDrainRefused(l.names[1])
	l.RequireDrain(l.names[0])

	l.Run("patch", "planeguard", "cluster", "--type=merge", "-p", `{"spec": {"managementState": "Removed"}}`)
	l.AwaitGone()
	require.Empty(t, strings.TrimSpace(l.Run("get", "validatingwebhookconfigurations", webhookName, "--ignore-not-found")))
}
