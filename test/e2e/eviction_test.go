package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

// The victim's kubelet needs that etcd to report anything, and no operator runs. So only the agents can know.
func TestEvictionIsCheckedWithNoOperator(t *testing.T) {
	g := setUpInLab(t)
	g.AwaitCondition(cluster.EvictionsChecked, yes)
	g.StopOperator()
	victim, others := lab.Nodes[2], lab.Nodes[:2]
	g.RequireEvictable(true, members...)

	require.NoError(t, victim.Crash(t.Context(), "etcd"))
	for _, via := range others {
		granted, _ := via.Evict(t.Context(), g.Namespace, g.PodName(others[0].Name), true) // etcd may be electing a leader.
		require.False(t, granted, "through %s", via.Name)
	}
	cluster.Eventually(t, func() error {
		out, err := g.Drain(t.Context(), others[0].Name, 4*time.Second, "--pod-selector=planeguard.dev/guard")
		require.Error(t, err, out)
		return cluster.Expect(cluster.HasAll(out, "disruption budget", "Node m3", "etcd at ", "Repair m3 first", "will retry"), "%s", out)
	})
	require.NoError(t, g.BudgetIs(2, 3), "the budget knew, so this shows nothing of the check")
}
