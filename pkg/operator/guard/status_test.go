package guard

import (
	"testing"

	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/planeguard/planeguard/internal/guard/gate"
	"github.com/planeguard/planeguard/internal/guard/guardtest"
	"github.com/planeguard/planeguard/internal/guard/pods"
	"github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/guard/turn"
)

// statusIn returns the Status after a sync that has stored nothing.
func statusIn(c *guardtest.Cluster) Status {
	state := c.State()
	sync := report.Sync{
		Subject: report.Subject{State: state, Turns: state.Record, Planner: pods.NewPlanner(state, pods.Memory{}, c.Now)},
		Gate:    gate.Decide(state, state.Record, false),
	}
	return statusOf(sync, report.New(sync, report.Report{}, c.Now))
}

func clientOf(c *guardtest.Cluster) *fake.Clientset {
	objects := []runtime.Object{c.Account}
	if c.Budget != nil {
		objects = append(objects, c.Budget)
	}
	for _, node := range c.Nodes {
		objects = append(objects, node)
	}
	for _, pod := range c.Pods {
		objects = append(objects, pod)
	}
	return fake.NewSimpleClientset(objects...)
}

func TestStatusAndMayDisruptAgree(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*guardtest.Cluster)
		mayGo  []string
	}{
		"while all are healthy, any one may go":   {func(*guardtest.Cluster) {}, []string{"m1", "m2", "m3"}},
		"only the drained member may go":          {func(c *guardtest.Cluster) { c.Drain("m2") }, []string{"m2"}},
		"only the locked member may go":           {func(c *guardtest.Cluster) { c.Lock("m2", turn.Granted) }, []string{"m2"}},
		"only the unready member may go":          {func(c *guardtest.Cluster) { c.Unready("m3") }, []string{"m3"}},
		"a drained member is needed again":        {func(c *guardtest.Cluster) { c.Drain("m2"); c.LoseNode("m3") }, nil},
		"a released member may go in any case":    {func(c *guardtest.Cluster) { c.Drain("m2"); c.Release("m3") }, []string{"m3"}},
		"none may go while the budget is missing": {func(c *guardtest.Cluster) { c.Budget = nil }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			c := guardtest.New(testConfig().settings(), 3)
			test.change(c)
			verdicts, err := MayDisruptEach(t.Context(), clientOf(c), testConfig())
			require.NoError(t, err)
			var mayGo []string
			for _, m := range statusIn(c).Members {
				require.Equal(t, m.MayDisrupt, verdicts[m.Node].Allowed, m.Node)
				if m.MayDisrupt {
					mayGo = append(mayGo, m.Node)
				}
			}
			require.Equal(t, test.mayGo, mayGo)
		})
	}
}

func TestStatusHasTheMinimumAsItIsStored(t *testing.T) {
	c := guardtest.New(testConfig().settings(), 3)
	c.Guard.ExpectedMembers = 4
	require.EqualValues(t, 2, statusIn(c).MinAvailable)
}

func TestNoMemberMayGoUnderASecondBudget(t *testing.T) {
	c := guardtest.New(testConfig().settings(), 3)
	c.OtherBudgets = []*policyv1.PodDisruptionBudget{c.Budget.DeepCopy()}
	m1 := statusIn(c).Members[0]
	require.False(t, m1.MayDisrupt)
	require.Equal(t, "OverlappingBudget", m1.Reason)
}

func TestWithoutABudgetOnlyASoleMemberIsReserved(t *testing.T) {
	for members, want := range map[int]bool{1: true, 3: false} {
		c := guardtest.New(testConfig().settings(), members)
		c.Budget = nil
		verdict, err := Reserve(t.Context(), clientOf(c), testConfig(), Reservation{Node: "m1", Owner: "installer"})
		require.NoError(t, err)
		require.Equal(t, want, verdict.Allowed, verdict.Reason)
	}
}
