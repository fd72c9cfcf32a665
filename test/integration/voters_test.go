package integration

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/etcd"
)

func TestVotersThatTheLabelsAndTheReportsDoNotShow(t *testing.T) {
	s := startPresetTrio(t, "")
	s.step("one is added while the agent beside etcd's leader is down", func(s *trio) {
		names := s.names()
		i := slices.IndexFunc(names, func(name string) bool { return etcd.Connect(s.t, s.nodes[name].EtcdAddress(), nil).IsLeader() })
		leader, follower := names[i], s.nodes[names[(i+1)%3]]
		machines.RunAPIServerOn(follower)
		s.nodes[leader].CrashAgent(true)
		s.AwaitBudget(2, 2)
		cluster.Eventually(s.t, func() error { return s.Evictable(leader, true) })
		s.operator.Terminate() // It would close the budget.
		members := etcd.Connect(s.t, follower.EtcdAddress(), nil)
		defer members.RemoveMember("127.0.0.1:1")
		members.AddMember("http://127.0.0.1:1", false)
		s.RequireEvictable(false, leader)
	})
	s.subtest("a drained one loses its label before it has a placeholder", func(s *trio) {
		s.operator.Terminate()
		s.RequireDrain(s.m2)
		s.Run("label", "node", s.m2, controlPlaneRole+"-")
		s.restartOperator()
		podsOnNode := func(count int) {
			cluster.Eventually(s.t, func() error {
				pods := s.Run("get", "pods", "-n", s.Namespace, "-l", "planeguard.dev/guard", "--field-selector=spec.nodeName="+s.m2, "-o", "jsonpath={range .items[*]}x{end}")
				return cluster.Expect(len(pods) == count, "%s has %d of our pods", s.m2, len(pods))
			})
		}
		podsOnNode(1)
		cluster.Eventually(s.t, func() error { return s.drainIsRefused(s.m2, naming("role label")) })
		s.RequireEvictable(false, s.m2) // A drain may have listed its guard before that went.

		s.t.Log("Once its Node is gone, nothing is kept for it")
		s.nodes[s.m2].Stop()
		s.Delete("node", s.m2)
		s.Run("label", "pods", "-n", s.Namespace, "-l", "planeguard.dev/guard", "--field-selector=spec.nodeName="+s.m2, "planeguard.dev/release=true")
		s.Run("delete", "pods", "-n", s.Namespace, "--field-selector=spec.nodeName="+s.m2, "--force")
		cluster.Eventually(s.t, func() error {
			config := s.Run("get", "configmap", "-n", s.Namespace, s.Name+"-member-agent", "-o", "jsonpath={.data."+s.m2+"}")
			return cluster.Expect(config == "", "the agent's config is still there")
		})
		podsOnNode(0)
		require.NoError(s.t, s.Evictable(s.m1, false), "its voter is still missing")
	})
}
