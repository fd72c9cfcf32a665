package nodelifecycle

import (
	"errors"
	"flag"
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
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

// readingAt is readMachine without the calls.
func readingAt(now time.Time, answer reading, lease *coordinationv1.Lease, leaseErr error) reading {
	answer.at = now
	if answer.state == Gone {
		answer.lease, answer.leaseErr, answer.leaseAt = lease, leaseErr, now
	}
	return answer
}

func TestTheChecksOfOneNode(t *testing.T) {
	type inputs struct {
		node     *corev1.Node
		config   Config
		answer   reading
		lease    *coordinationv1.Lease
		leaseErr error
	}
	for _, test := range []struct {
		name string
		// change is called before each sync, one a second.
		change func(w *inputs, now int)
		// deletableAt is the first second at which the Node may go, or zero if it must stay for the reason.
		deletableAt int
		reason      Reason
	}{
		{name: "gone throughout", change: func(*inputs, int) {}, deletableAt: 30},
		{name: "no Lease at all", change: func(w *inputs, _ int) { w.lease = nil }, deletableAt: 30},
		{name: "an error starts the window afresh", deletableAt: 60, change: func(w *inputs, now int) {
			if now == 29 {
				w.answer = reading{err: errTest}
			}
		}},
		{name: "a young Node", deletableAt: 200, change: func(w *inputs, _ int) { w.node.CreationTimestamp.Time = second(-100) }},
		{name: "a Lease that stopped a moment ago runs out first", deletableAt: 39, change: func(w *inputs, _ int) { w.lease = leaseOf(second(-1)) }},
		{name: "an old timestamp is not believed of a kubelet that says NotReady", deletableAt: 40, change: func(w *inputs, _ int) {
			w.node.Status.Conditions[0].Status = corev1.ConditionFalse
		}},
		{name: "a timestamp in the future delays only once", deletableAt: 40, change: func(w *inputs, _ int) { w.lease = leaseOf(second(9999)) }},
		{name: "a last renewal", deletableAt: 50, change: func(w *inputs, now int) { w.lease = leaseOf(second(min(now, 10))) }},
		{name: "a renewing Lease on a clock that is hours behind", reason: ReasonLeaseRenewing, change: func(w *inputs, now int) { w.lease = leaseOf(second(now/10*10 - 9999)) }},
		{name: "a Lease that cannot be read", reason: ReasonRequestFailing, change: func(w *inputs, _ int) { w.leaseErr = errTest }},
		{name: "an outage of the API starts the window afresh", deletableAt: 130, change: func(w *inputs, now int) {
			if now < 100 {
				w.leaseErr = errTest
			}
		}},
		{name: "present", reason: ReasonMachinePresent, change: func(w *inputs, _ int) { w.answer.state = Present }},
		{name: "stopped", reason: ReasonMachineStopped, change: func(w *inputs, _ int) { w.answer.state = Stopped }},
		{name: "another's", reason: ReasonNotMine, change: func(w *inputs, _ int) { w.answer.state = NotMine }},
		{name: "opted out", reason: ReasonOptedOut, change: func(w *inputs, _ int) { w.node.Annotations = map[string]string{Annotation: "keep"} }},
		{name: "a mistyped override", reason: ReasonOptedOut, change: func(w *inputs, _ int) { w.node.Annotations = map[string]string{Annotation: "overide"} }},
		{name: "an override shortens nothing", deletableAt: 30, change: func(w *inputs, _ int) { w.node.Annotations = map[string]string{Annotation: " OVERRIDE"} }},
		{name: "etcd alone", reason: ReasonControlPlane, change: func(w *inputs, _ int) { w.node.Labels = map[string]string{"node-role.kubernetes.io/etcd": "true"} }},
		{name: "control plane", reason: ReasonControlPlane, change: func(w *inputs, _ int) { w.node.Labels = map[string]string{"node-role.kubernetes.io/master": ""} }},
		{name: "control plane by opt-in", deletableAt: 30, change: func(w *inputs, _ int) {
			w.node.Labels, w.config.ControlPlane = map[string]string{"node-role.kubernetes.io/control-plane": ""}, true
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			var m nodeMemory
			var f finding
			for now := range 400 {
				w := inputs{node: lostNode(), config: testConfig, answer: reading{state: Gone}, lease: leaseOf(second(-60))}
				test.change(&w, now)
				trimmed, err := Trim(w.node)
				require.NoError(t, err)
				m.period = periodOf(w.node)
				r := readingAt(second(now), w.answer, w.lease, w.leaseErr)
				m = m.with(r)
				require.Equal(t, m, m.with(r), "a reading counts twice")
				f = checkNode(w.config, w.node, m, second(now))
				require.Equal(t, f, checkNode(w.config, trimmed.(*corev1.Node), m, second(now)), "Trim has dropped something")
				if f.Reason == "" {
					require.Equal(t, test.deletableAt, now)
					break
				}
			}
			require.Equal(t, test.reason, Reason(f.Reason))
		})
	}
}

func TestDeletionNeedsAWholeWindowWithNoSignOfLife(t *testing.T) {
	answers := []reading{{state: Gone}, {state: Gone}, {state: Gone}, {state: Gone}, {state: Present}, {state: Stopped}, {state: NotMine}, {err: errTest}, {}}
	deletable := 0
	rapid.Check(t, func(t *rapid.T) {
		node, now, renewal := lostNode(), 0, rapid.IntRange(-9999, 9999).Draw(t, "skew")
		m, lastDoubt, readLease := nodeMemory{period: periodOf(node)}, 0, false
		for range 30 {
			a := rapid.SampledFrom(answers).Draw(t, "answer")
			renews := rapid.IntRange(0, 5).Draw(t, "renews") == 5
			if renews {
				renewal++
			}
			if a.state != Gone || renews && readLease {
				lastDoubt = now
			}
			m = m.with(readingAt(second(now), a, leaseOf(second(renewal)), nil))
			readLease = a.state == Gone
			if checkNode(testConfig, node, m, second(now)).Reason == "" {
				deletable++
				require.GreaterOrEqual(t, now-lastDoubt, 30)
			}
			now += rapid.IntRange(1, 20).Draw(t, "seconds")
		}
	})
	require.Positive(t, deletable)
}

func TestMemoryEndsWithItsUnreadyPeriod(t *testing.T) {
	for name, change := range map[string]func(*corev1.Node){
		"a new Node of that name": func(n *corev1.Node) { n.UID = "other" },
		"a time of being Ready":   func(n *corev1.Node) { n.Status.Conditions[0].LastTransitionTime.Time = epoch },
		"a kubelet that reports":  func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionFalse },
		"a provider ID":           func(n *corev1.Node) { n.Spec.ProviderID = "x://y" },
	} {
		c, node := &reconciler{}, lostNode()
		c.store.Store(node.Name, storedNode{memory: nodeMemory{period: periodOf(node), goneSince: epoch}})
		require.Equal(t, epoch, c.memoryOf(node).goneSince)
		change(node)
		require.Zero(t, c.memoryOf(node).goneSince, name)
	}
}

func TestBudgetRule(t *testing.T) {
	check := func(deletions map[types.UID]deletion, total int, node *corev1.Node, now time.Time) finding {
		return checkBudget(testConfig, budgetState{deletions: deletions, total: total}, node, now)
	}
	two := map[types.UID]deletion{"a": {Time: second(-500)}, "b": {Time: second(-10), ControlPlane: true}, "expired": {Time: second(-600)}}
	worker, master, overriding, retried := lostNode(), lostNode(), lostNode(), lostNode()
	master.Labels, overriding.Annotations, retried.UID = map[string]string{"node-role.kubernetes.io/master": ""}, map[string]string{Annotation: Override}, "a"
	master.Annotations = overriding.Annotations
	require.Empty(t, check(nil, 1, worker, epoch).Reason, "at least one")
	require.Empty(t, check(two, 11, worker, epoch).Reason, "rounded up")
	spent := check(two, 10, worker, epoch)
	require.EqualValues(t, ReasonBudgetSpent, spent.Reason)
	require.Equal(t, second(100), spent.until)
	require.Empty(t, check(two, 10, worker, spent.until).Reason)
	require.Empty(t, check(two, 10, overriding, epoch).Reason)
	require.Empty(t, check(two, 10, retried, epoch).Reason, "a retry is paid for")
	require.EqualValues(t, ReasonControlPlane, check(two, 1000, master, epoch).Reason, "one at a time, override or not")
}

func TestNewNamesEveryBadField(t *testing.T) {
	_, err := New(Config{ConfirmFor: 30, MinimumNodeAge: -time.Minute, MaxDeletions: intstr.FromString("0%"), Concurrency: -1, BudgetNamespace: "A"}, Dependencies{})
	for _, field := range []string{"confirmFor", "minimumNodeAge", "maxDeletions", "concurrency", "budgetNamespace", "dependencies.provider", "dependencies.nodes"} {
		require.ErrorContains(t, err, field+":")
	}
}

func TestDecideDeletesOnlyAfterEveryCheck(t *testing.T) {
	override := map[string]string{Annotation: Override}
	spent := &budgetState{deletions: map[types.UID]deletion{"other": {Time: epoch}}}
	for name, test := range map[string]struct {
		change func(*snapshot, *Config)
		action action
		needs  input
		reason Reason
	}{
		"every check passes":      {change: func(*snapshot, *Config) {}, action: deleteNode},
		"the budget comes first":  {change: func(s *snapshot, _ *Config) { s.budget, s.providerCheck, s.live = nil, 0, nil }, needs: needsBudget},
		"then the provider check": {change: func(s *snapshot, _ *Config) { s.providerCheck, s.live = 0, nil }, needs: needsProviderCheck},
		"then the live reads":     {change: func(s *snapshot, _ *Config) { s.live = nil }, needs: needsLiveReads},
		"a spent budget":          {change: func(s *snapshot, _ *Config) { s.budget, s.providerCheck = spent, 0 }, reason: ReasonBudgetSpent},
		"no Ready Node is found":  {change: func(s *snapshot, _ *Config) { s.providerCheck = findsNoMachine }, reason: ReasonProviderUnproven},
		"no Ready Node is ours":   {change: func(s *snapshot, _ *Config) { s.providerCheck = recognizesNoNode }, reason: ReasonProviderUnproven},
		"another's, among ours":   {change: func(s *snapshot, _ *Config) { s.reading.state = NotMine }, reason: ReasonNotMine},
		"another's, as all are":   {change: func(s *snapshot, _ *Config) { s.reading.state, s.providerCheck = NotMine, recognizesNoNode }, reason: ReasonNoNodeRecognized},
		"a live Node called gone": {change: func(s *snapshot, _ *Config) { s.wronglyGone = "w2" }, reason: ReasonProviderUnproven},
		"a dry run":               {change: func(s *snapshot, c *Config) { s.live, c.DryRun = nil, true }, reason: ReasonDryRun},
		"the last answer differs": {change: func(s *snapshot, _ *Config) { s.reading.state = Stopped }, action: addTaint, reason: ReasonMachineStopped},
		"the Node has gone":       {change: func(s *snapshot, _ *Config) { s.live.node = nil }, reason: ReasonConfirming},
		"the Node was replaced":   {change: func(s *snapshot, _ *Config) { s.live.node.UID = "new" }, reason: ReasonConfirming},
		"no longer Managed":       {change: func(s *snapshot, _ *Config) { s.live.stillManaged = false }, reason: ReasonConfirming},
		"an override withdrawn":   {change: func(s *snapshot, _ *Config) { s.node.Annotations = override }, reason: ReasonConfirming},
		"an override": {action: deleteNode, change: func(s *snapshot, _ *Config) {
			s.node.Annotations, s.live.node.Annotations = override, override
			s.budget, s.providerCheck, s.wronglyGone = spent, 0, "w2"
		}},
	} {
		config := testConfig
		s := snapshot{
			node: lostNode(), management: operatorv1.Managed, reading: reading{state: Gone, at: epoch},
			budget: &budgetState{}, providerCheck: findsMachine, live: &liveNode{node: lostNode(), stillManaged: true},
		}
		test.change(&s, &config)
		p := decide(config, s, nodeMemory{period: periodOf(s.node), goneSince: second(-30)}, epoch)
		require.Equal(t, test.action, p.action, name)
		require.Equal(t, test.needs, p.needs, name)
		require.EqualValues(t, test.reason, p.finding.Reason, name)
	}
}
