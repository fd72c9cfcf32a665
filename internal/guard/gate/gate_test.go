package gate_test

import (
	"errors"
	"testing"
	"time"

	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/internal/guard/gate"
	"github.com/planeguard/planeguard/internal/guard/guardtest"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

type cluster = guardtest.Cluster

func decide(c *cluster) gate.Plan {
	state := c.State()
	return gate.Decide(state, state.Record, false)
}

func writerOf(c *cluster) (gate.Writer, *fake.Clientset) {
	client := fake.NewSimpleClientset(c.Budget, c.Account)
	return gate.Writer{Guard: c.Guard, Client: client, Recorder: events.NewInMemoryRecorder("test", clock.RealClock{})}, client
}

// apply carries the plan out, with no kube-controller-manager.
func apply(t *testing.T, c *cluster) {
	t.Helper()
	writer, _ := writerOf(c)
	var err error
	c.Budget, err = writer.Apply(t.Context(), c.State(), decide(c), c.Now)
	require.NoError(t, err)
}

func TestMinAvailable(t *testing.T) {
	for _, test := range []struct{ members, remembered, expected, want int }{
		{members: 1, want: 0}, {members: 2, want: 1}, {members: 3, want: 2}, {members: 4, want: 3},
		{members: 2, expected: 3, want: 2},
		{members: 5, expected: 3, want: 4},
		{members: 2, remembered: 3, want: 2},
		{members: 3, remembered: 4, want: 2}, // A replacement passes through four.
		{members: 3, remembered: 5, want: 3},
		{members: 3, remembered: 5, expected: 3, want: 2},
		{members: 1, remembered: 2, want: 0},
	} {
		guard := guardtest.Server()
		guard.RememberMembers = true
		c := guardtest.New(guard, max(test.members, test.remembered))
		c.Nodes, c.Pods, c.Budget, c.Guard.ExpectedMembers = c.Nodes[:test.members], nil, nil, int32(test.expected)
		c.Store(decide(c))
		c.Recount()
		require.Equal(t, test.want, decide(c).MinAvailable, "%+v", test)
	}
}

func TestBudgetIsLoweredOnlyAfterTheStrayIsUncounted(t *testing.T) {
	c := guardtest.New(guardtest.Server(), 4)
	c.Nodes = c.Nodes[:3]
	require.Equal(t, gate.AwaitsReturn, decide(c).LoweringAwaits)
	c.GuardOn("m4").DeletionTimestamp = &metav1.Time{}
	require.Equal(t, 3, decide(c).MinAvailable)
	c.Recount()
	require.Equal(t, 2, view.MinAvailable(decide(c).Budget))
}

// The first status may come from pods that are outdated, and count a guard that has gone.
func TestANewBudgetIsNotLoweredBeforeItsFirstStatus(t *testing.T) {
	c := guardtest.New(guardtest.Server(), 3)
	c.Budget = nil
	c.Store(decide(c))
	require.Equal(t, 3, decide(c).MinAvailable)
	c.Recount()
	require.Equal(t, 2, decide(c).MinAvailable)
}

// For an unready pod, the Eviction API believes the status however outdated it is.
func TestARaiseForANewMemberClosesTheStatusToo(t *testing.T) {
	c := guardtest.New(guardtest.Server(), 3)
	c.Nodes = append(c.Nodes, guardtest.Node("m4", "192.0.2.4"))
	apply(t, c)
	require.GreaterOrEqual(t, view.MinAvailable(c.Budget), 3)
	require.EqualValues(t, view.MinAvailable(c.Budget), c.Budget.Status.DesiredHealthy)
	require.Zero(t, c.Budget.Status.DisruptionsAllowed)
}

func TestABudgetOfZeroLetsAnUnreadyGuardGo(t *testing.T) {
	require.Equal(t, policyv1.AlwaysAllow, *guardtest.New(guardtest.Server(), 1).Budget.Spec.UnhealthyPodEvictionPolicy)
	require.Equal(t, policyv1.IfHealthyBudget, *guardtest.New(guardtest.Server(), 2).Budget.Spec.UnhealthyPodEvictionPolicy)
}

func TestHoldsCloseTheBudgetWithOneWrite(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(*cluster)
		held    []string
		healthy int32
	}{
		"healthy members have none":                     {func(*cluster) {}, nil, 3},
		"a Node is not Ready":                           {func(c *cluster) { c.LoseNode("m1") }, []string{"m1"}, 2},
		"two are not":                                   {func(c *cluster) { c.LoseNode("m1"); c.LoseNode("m3") }, []string{"m1", "m3"}, 1},
		"an agent reports a failure":                    {func(c *cluster) { c.Fail("m2", "kube-scheduler") }, []string{"m2"}, 2},
		"a turn is being prepared":                      {func(c *cluster) { c.Record(c.Turn(turn.Lock, "m1", turn.Preparing)) }, []string{"m1"}, 2},
		"a guard is gone but counted":                   {func(c *cluster) { c.Delete(c.GuardOn("m1").Name) }, []string{"m1"}, 2},
		"a former member's guard remains":               {func(c *cluster) { c.Nodes = c.Nodes[:2] }, []string{"m3"}, 2},
		"the webhook keeps a lock's place in the queue": {func(c *cluster) { c.Record(c.Turn(turn.Lock, "m1", turn.Waiting)) }, nil, 3},
		"and without one, a hold does": {func(c *cluster) {
			c.WebhookEnforced = false
			c.Record(c.Turn(turn.Lock, "m2", turn.Waiting), c.Turn(turn.Lock, "m1", turn.Waiting))
		}, []string{"m2"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			c := guardtest.New(guardtest.ControlPlane(), 3)
			test.change(c)
			apply(t, c)
			var held []string
			for _, node := range []string{"m1", "m2", "m3"} {
				if isHeld, _ := view.Disruption(c.Budget, c.Guard.PodName(node)); isHeld {
					held = append(held, node)
				}
			}
			require.Equal(t, test.held, held)
			require.Equal(t, test.healthy, c.Budget.Status.CurrentHealthy)
			require.Equal(t, test.healthy == 3, c.Budget.Status.DisruptionsAllowed > 0)
			require.Equal(t, 2, view.MinAvailable(c.Budget), "a raised minimum would outlive a dead operator")
			require.False(t, decide(c).Holds.NeedWriting(c.Budget, c.Now))
		})
	}
}

func TestAHoldIsRenewedAndEndedWithoutTouchingAnEviction(t *testing.T) {
	c := guardtest.New(guardtest.ControlPlane(), 3)
	m1, m2 := c.Guard.PodName("m1"), c.Guard.PodName("m2")
	evictedAt := metav1.NewTime(c.Now.Add(-5 * time.Second)) // This is the time that the hold would get.
	c.Budget.Status.DisruptedPods = map[string]metav1.Time{m2: evictedAt}
	c.Fail("m1", "kube-scheduler")
	apply(t, c)
	state := c.State()
	require.True(t, state.Member("m1").Held && state.Member("m2").Evicted)

	first := c.Budget.Status.DisruptedPods[m1]
	require.False(t, decide(c).HasWork(state, c.Now.Add(30*time.Second)))
	c.Now = c.Now.Add(time.Minute)
	apply(t, c)
	require.Greater(t, c.Budget.Status.DisruptedPods[m1].Time, first.Time)

	c.Reports["m1"].Failures["kube-scheduler"] = ""
	apply(t, c)
	require.Equal(t, map[string]metav1.Time{m2: evictedAt}, c.Budget.Status.DisruptedPods)
	require.Empty(t, c.Budget.Status.Conditions)
	require.EqualValues(t, 1, c.Budget.Status.CurrentHealthy, "only kube-controller-manager counts upwards")
}

// Until kube-controller-manager drops the entry, its cache may have the pod as Ready.
func TestTheEntryOfAPodThatHasLeftTheBudgetStaysAsAHold(t *testing.T) {
	for name, change := range map[string]func(c *cluster, pod string){
		"a held guard is deleted":    func(c *cluster, pod string) { c.Hold("m1"); c.Delete(pod) },
		"a held guard is unlabelled": func(c *cluster, _ string) { c.Hold("m1"); c.GuardOn("m1").Labels = c.Guard.OwnLabels() },
		"a new guard follows one that was evicted": func(c *cluster, pod string) {
			c.Budget.Status.DisruptedPods = map[string]metav1.Time{pod: metav1.NewTime(c.Now)}
			c.GuardOn("m1").Labels = c.Guard.OwnLabels()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := guardtest.New(guardtest.Server(), 3)
			change(c, c.Guard.PodName("m1"))
			apply(t, c)
			isHeld, _ := view.Disruption(c.Budget, c.Guard.PodName("m1"))
			require.True(t, isHeld)
		})
	}
}

func TestAMemberIsUncountedOnlyByAStatusThatMatchesThePods(t *testing.T) {
	c := guardtest.New(guardtest.Server(), 3)
	uncounts := func() bool { state := c.State(); return gate.Uncounts(state, state.Member("m1")) }
	require.False(t, uncounts())
	c.Hold("m1")
	require.True(t, uncounts())
	c.Budget.Status.CurrentHealthy--
	require.False(t, uncounts(), "a guard has been evicted since the pods were read")
}

func TestWouldRefuseKnowsTheEvictionAPI(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*cluster)
		want   bool
	}{
		"a healthy guard goes":                     {func(*cluster) {}, false},
		"but not beside an unready one":            {func(c *cluster) { c.Unready("m2") }, true},
		"nor on an outdated status":                {func(c *cluster) { c.Budget.Generation++ }, true},
		"nor while it is held":                     {func(c *cluster) { c.Hold("m1") }, true},
		"an unready one goes if others suffice":    {func(c *cluster) { c.Unready("m1"); c.Budget.Generation++ }, false},
		"and stays if they do not":                 {func(c *cluster) { c.Unready("m1"); c.Unready("m2") }, true},
		"a Pending one is not protected":           {func(c *cluster) { c.Unready("m2"); c.GuardOn("m1").Status.Phase = "Pending" }, false},
		"nor is one that lacks the budget's label": {func(c *cluster) { c.Lock("m1", turn.Granted) }, false},
	} {
		c := guardtest.New(guardtest.Server(), 3)
		test.change(c)
		state := c.State()
		require.Equal(t, test.want, gate.WouldRefuse(state, state.Member("m1")), name)
	}
}

func TestADamagedRecordIsMendedFromItsCopy(t *testing.T) {
	for name, damage := range map[string]func(*cluster){
		"the budget is restored from before the lock": func(c *cluster) { delete(c.Budget.Annotations, turn.Annotation) },
		"its record is truncated":                     func(c *cluster) { c.Budget.Annotations[turn.Annotation] = "[{" },
		"it is deleted":                               func(c *cluster) { c.Budget = nil },
	} {
		c := guardtest.New(guardtest.ControlPlane(), 3)
		c.Lock("m1", turn.Granted)
		want := c.Budget.Annotations[turn.Annotation]
		damage(c)
		require.Equal(t, want, decide(c).Budget.Annotations[turn.Annotation], name)
	}
}

func TestARecordWithNoGoodCopyIsNotTakenForAnEmptyOne(t *testing.T) {
	for name, damage := range map[string]func(*cluster){
		"the service account is gone": func(c *cluster) { c.Budget.Annotations[turn.Annotation], c.Account = "[{", nil },
		"the budget is gone":          func(c *cluster) { c.Account.Annotations[turn.Annotation], c.Budget = "[{", nil },
	} {
		c := guardtest.New(guardtest.ControlPlane(), 3)
		damage(c)
		c.Store(decide(c))
		require.Error(t, c.State().RecordErr, name)
		require.Equal(t, 3, view.MinAvailable(c.Budget), name)

		delete(c.Budget.Annotations, turn.Annotation)
		require.NoError(t, c.State().RecordErr, "the administrator's remedy")
	}
}

func TestAGrantReachesTheBudgetOnlyAfterItsCopy(t *testing.T) {
	c := guardtest.New(guardtest.ControlPlane(), 3)
	writer, client := writerOf(c)
	client.PrependReactor("update", "serviceaccounts", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, errors.New("timeout")
	})
	state := c.State()
	_, err := writer.Apply(t.Context(), state, gate.Decide(state, turn.Record{c.Turn(turn.Lock, "m1", turn.Granted)}, false), c.Now)
	require.Error(t, err)
	written := kube.Map(client.Actions(), func(a clienttesting.Action) string { return a.GetResource().Resource })
	require.Equal(t, []string{"serviceaccounts"}, written)
}
