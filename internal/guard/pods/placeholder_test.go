package pods_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/guardtest"
	"github.com/planeguard/planeguard/internal/guard/pods"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// syncs plans for a cluster again and again, as the controller does.
type syncs struct {
	*cluster
	memory  pods.Memory
	actions []pods.Action
}

func (s *syncs) planAfter(d time.Duration) []pods.Kind {
	s.Now = s.Now.Add(d)
	state := s.State()
	planner := pods.NewPlanner(state, s.memory, s.Now)
	s.memory = planner.Memory
	s.actions, _ = planner.Plan(state.Record)
	return kube.Map(s.actions, func(a pods.Action) pods.Kind { return a.Kind })
}

func TestOnlyAMemberThatIsBeingDrainedHasAnUnboundPlaceholder(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*cluster)
		want   []pods.Kind
	}{
		"a cordon alone": {func(c *cluster) { c.Cordon("m1") }, nil},
		"a lock":         {func(c *cluster) { c.Lock("m1", turn.Granted) }, nil},
		"a drain that waits": {func(c *cluster) {
			c.Cordon("m1")
			c.Record(c.Turn(turn.Drain, "m1", turn.Waiting))
		}, []pods.Kind{pods.CreatePlaceholder}},
		"a drain that is done": {func(c *cluster) { c.Drain("m1") }, []pods.Kind{pods.CreatePlaceholder}},
		"one that has it":      {func(c *cluster) { c.Drain("m1"); c.AddPlaceholder("m1", "") }, nil},
		"one that is back":     {func(c *cluster) { c.AddPlaceholder("m1", "") }, []pods.Kind{pods.Delete}},
		"a guard that is put back leaves it": {func(c *cluster) {
			c.Drain("m1")
			c.AddPlaceholder("m1", "")
			c.Fail("m2", protocol.Etcd)
		}, []pods.Kind{pods.Create}},
	} {
		s := syncs{cluster: guardtest.New(guardtest.ControlPlane(), 3)}
		test.change(s.cluster)
		require.ElementsMatch(t, test.want, s.planAfter(0), name)
	}
}

func TestAPlaceholderThatAnAgentHasBoundStaysUntilTheControllerCouldKnowWhy(t *testing.T) {
	s := syncs{cluster: guardtest.New(guardtest.ControlPlane(), 3)}
	s.Drain("m1")
	s.AddPlaceholder("m1", "m1")
	require.Empty(t, s.planAfter(0))
	require.Empty(t, s.planAfter(4*time.Second))
	require.Equal(t, []pods.Kind{pods.Delete}, s.planAfter(time.Second))
}

func TestADrainedVoterThatLosesItsLabelsGetsItsPlaceholderUntilItIsRemoved(t *testing.T) {
	s := syncs{cluster: guardtest.New(guardtest.ControlPlane(), 3)}
	s.Drain("m1")
	s.Nodes = s.Nodes[1:]
	require.Equal(t, []pods.Kind{pods.GuardFormerMember}, s.planAfter(0), "though it had none ready")
	s.DeletedOrReleased = []string{"m1"}
	require.Empty(t, s.planAfter(0))
	s.DeletedOrReleased = nil
	s.AddPlaceholder("m1", "")
	require.Equal(t, []pods.Kind{pods.GuardFormerMember}, s.planAfter(0))

	s.State().FormerMembers[0].Pods[0].Spec.NodeName = "m1"
	s.OrderAgents(s.State(), "")
	require.Empty(t, s.planAfter(time.Hour))

	s.ChangeEtcd(func(etcd *protocol.EtcdCluster) { etcd.Members = etcd.Members[1:] })
	require.Equal(t, []pods.Kind{pods.Delete}, s.planAfter(0))
}

func TestAnEvictedPlaceholderMakesRoomForTheNextAtOnce(t *testing.T) {
	s := syncs{cluster: guardtest.New(guardtest.ControlPlane(), 3)}
	s.Drain("m1")
	s.AddPlaceholder("m1", "m1")
	evicted := s.State().Member("m1").Placeholder
	evicted.DeletionTimestamp, evicted.DeletionGracePeriodSeconds = &metav1.Time{Time: time.Now()}, new(int64(3))
	require.Equal(t, []pods.Kind{pods.Delete}, s.planAfter(0))
	evicted.DeletionGracePeriodSeconds = new(int64(0))
	require.Empty(t, s.planAfter(0), "only a finalizer keeps it")
}

func TestARefusedPlaceholderIsTriedAgainLater(t *testing.T) {
	s := syncs{cluster: guardtest.New(guardtest.ControlPlane(), 3)}
	s.Cordon("m1")
	s.Record(s.Turn(turn.Drain, "m1", turn.Waiting))
	require.Len(t, s.planAfter(0), 1)
	s.memory = s.memory.After(s.actions[0], errors.New("over quota"))
	require.Empty(t, s.planAfter(0))
	require.Len(t, s.planAfter(pods.RetryRefusalAfter), 1)
}
