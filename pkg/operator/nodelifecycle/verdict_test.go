package nodelifecycle

import (
	"errors"
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

var (
	epoch      = time.Unix(1e9, 0)
	errTest    = errors.New("test failure")
	testConfig = Config{ConfirmFor: 30 * time.Second}.WithDefaults()
)

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

func lostNode() *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "w1", UID: "uid", CreationTimestamp: metav1.NewTime(second(-3600))},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}},
	}
}

func leaseOf(renewal time.Time) *coordinationv1.Lease {
	return &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: renewal}}}
}

// look is inquire without the calls.
func (e evidence) look(a answer, lease *coordinationv1.Lease, leaseErr error, now time.Time) evidence {
	if e = e.noted(a, now); a.state == Gone {
		e = e.withLease(lease, leaseErr, now)
	}
	return e
}

func TestChecklist(t *testing.T) {
	type world struct {
		node     *corev1.Node
		config   Config
		answer   answer
		lease    *coordinationv1.Lease
		leaseErr error
	}
	for _, test := range []struct {
		name string
		// change is called before each look, one a second.
		change func(w *world, now int)
		// ripeAt is the first second at which the Node may go, or zero if it must stay for the reason.
		ripeAt int
		reason Reason
	}{
		{name: "gone throughout", change: func(*world, int) {}, ripeAt: 30},
		{name: "no Lease at all", change: func(w *world, _ int) { w.lease = nil }, ripeAt: 30},
		{name: "an error starts the window afresh", ripeAt: 60, change: func(w *world, now int) {
			if now == 29 {
				w.answer = answer{err: errTest}
			}
		}},
		{name: "a young Node", ripeAt: 200, change: func(w *world, _ int) { w.node.CreationTimestamp.Time = second(-100) }},
		{name: "a Lease that stopped a moment ago runs out first", ripeAt: 39, change: func(w *world, _ int) { w.lease = leaseOf(second(-1)) }},
		{name: "an old timestamp is not believed of a kubelet that says NotReady", ripeAt: 40, change: func(w *world, _ int) {
			w.node.Status.Conditions[0].Status = corev1.ConditionFalse
		}},
		{name: "a timestamp in the future delays only once", ripeAt: 40, change: func(w *world, _ int) { w.lease = leaseOf(second(9999)) }},
		{name: "a last renewal", ripeAt: 50, change: func(w *world, now int) { w.lease = leaseOf(second(min(now, 10))) }},
		{name: "a renewing Lease on a clock that is hours behind", reason: ReasonLeaseRenewing, change: func(w *world, now int) { w.lease = leaseOf(second(now/10*10 - 9999)) }},
		{name: "a Lease that cannot be read", reason: ReasonRequestFailing, change: func(w *world, _ int) { w.leaseErr = errTest }},
		{name: "an outage of the API starts the window afresh", ripeAt: 130, change: func(w *world, now int) {
			if now < 100 {
				w.leaseErr = errTest
			}
		}},
		{name: "present", reason: ReasonMachinePresent, change: func(w *world, _ int) { w.answer.state = Present }},
		{name: "stopped", reason: ReasonMachineStopped, change: func(w *world, _ int) { w.answer.state = Stopped }},
		{name: "another's", reason: ReasonNotMine, change: func(w *world, _ int) { w.answer.state = NotMine }},
		{name: "opted out", reason: ReasonOptedOut, change: func(w *world, _ int) { w.node.Annotations = map[string]string{Annotation: "keep"} }},
		{name: "a mistyped override", reason: ReasonOptedOut, change: func(w *world, _ int) { w.node.Annotations = map[string]string{Annotation: "overide"} }},
		{name: "an override shortens nothing", ripeAt: 30, change: func(w *world, _ int) { w.node.Annotations = map[string]string{Annotation: " OVERRIDE"} }},
		{name: "control plane", reason: ReasonControlPlane, change: func(w *world, _ int) { w.node.Labels = map[string]string{"node-role.kubernetes.io/master": ""} }},
		{name: "control plane by opt-in", ripeAt: 30, change: func(w *world, _ int) {
			w.node.Labels, w.config.ControlPlane = map[string]string{"node-role.kubernetes.io/control-plane": ""}, true
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			var e evidence
			var v verdict
			for now := range 400 {
				w := world{node: lostNode(), config: testConfig, answer: answer{state: Gone}, lease: leaseOf(second(-60))}
				test.change(&w, now)
				trimmed, err := Trim(w.node)
				require.NoError(t, err)
				e.spell = spellOf(w.node)
				e = e.look(w.answer, w.lease, w.leaseErr, second(now))
				v = judge(w.config, w.node, e, second(now))
				require.Equal(t, v, judge(w.config, trimmed.(*corev1.Node), e, second(now)), "Trim has dropped something")
				if v.reason == "" {
					require.Equal(t, test.ripeAt, now)
					break
				}
			}
			require.Equal(t, test.reason, v.reason)
		})
	}
}

func TestOnlyAnUnbrokenQuietWindowRipens(t *testing.T) {
	answers := []answer{{state: Gone}, {state: Gone}, {state: Gone}, {state: Gone}, {state: Present}, {state: Stopped}, {state: NotMine}, {err: errTest}, {}}
	ripened := 0
	rapid.Check(t, func(t *rapid.T) {
		node, now, renewal := lostNode(), 0, rapid.IntRange(-9999, 9999).Draw(t, "skew")
		e, lastDoubt, readLease := evidence{spell: spellOf(node)}, 0, false
		for range 30 {
			a := rapid.SampledFrom(answers).Draw(t, "answer")
			renews := rapid.IntRange(0, 5).Draw(t, "renews") == 5
			if renews {
				renewal++
			}
			if a.state != Gone || renews && readLease {
				lastDoubt = now
			}
			e, readLease = e.look(a, leaseOf(second(renewal)), nil, second(now)), a.state == Gone
			if judge(testConfig, node, e, second(now)).reason == "" {
				ripened++
				require.GreaterOrEqual(t, now-lastDoubt, 30)
			}
			now += rapid.IntRange(1, 20).Draw(t, "seconds")
		}
	})
	require.Positive(t, ripened)
}

func TestEvidenceDoesNotOutliveItsSpell(t *testing.T) {
	for name, change := range map[string]func(*corev1.Node){
		"a new Node of that name": func(n *corev1.Node) { n.UID = "other" },
		"a spell of being Ready":  func(n *corev1.Node) { n.Status.Conditions[0].LastTransitionTime.Time = epoch },
		"a kubelet that reports":  func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionFalse },
		"a provider ID":           func(n *corev1.Node) { n.Spec.ProviderID = "x://y" },
	} {
		known, node := cases{byName: map[string]nodeCase{}}, lostNode()
		known.file("w1", evidence{spell: spellOf(node), goneSince: epoch}, verdict{reason: ReasonConfirming})
		require.Equal(t, epoch, known.evidenceOf("w1", spellOf(node)).goneSince)
		change(node)
		require.Zero(t, known.evidenceOf("w1", spellOf(node)).goneSince, name)
	}
}

func TestBudgetRule(t *testing.T) {
	two := map[types.UID]deletion{"a": {Time: second(-500)}, "b": {Time: second(-10), ControlPlane: true}, "expired": {Time: second(-600)}}
	worker, master, overriding, retried := lostNode(), lostNode(), lostNode(), lostNode()
	master.Labels, overriding.Annotations, retried.UID = map[string]string{"node-role.kubernetes.io/master": ""}, map[string]string{Annotation: Override}, "a"
	master.Annotations = overriding.Annotations
	require.Empty(t, spend(testConfig, nil, 1, worker, epoch).reason, "at least one")
	require.Empty(t, spend(testConfig, two, 11, worker, epoch).reason, "rounded up")
	spent := spend(testConfig, two, 10, worker, epoch)
	require.Equal(t, ReasonBudgetSpent, spent.reason)
	require.Equal(t, second(100), spent.until)
	require.Empty(t, spend(testConfig, two, 10, worker, spent.until).reason)
	require.Empty(t, spend(testConfig, two, 10, overriding, epoch).reason)
	require.Empty(t, spend(testConfig, two, 10, retried, epoch).reason, "a retry is paid for")
	require.Equal(t, ReasonControlPlane, spend(testConfig, two, 1000, master, epoch).reason, "one at a time, override or not")
}

func TestNewNamesEveryBadField(t *testing.T) {
	_, err := New(Config{ConfirmFor: 30, MinimumNodeAge: -time.Minute, MaxDeletions: intstr.FromString("0%"), Concurrency: -1, BudgetNamespace: "A"}, Dependencies{})
	for _, field := range []string{"confirmFor", "minimumNodeAge", "maxDeletions", "concurrency", "budgetNamespace", "dependencies.provider", "dependencies.nodes"} {
		require.ErrorContains(t, err, field+":")
	}
}
