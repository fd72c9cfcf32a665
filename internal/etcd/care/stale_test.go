package care

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

var (
	start   = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	errDown = errors.New("does not answer")
)

func runningMember(number int) etcd.Member {
	return etcd.Member{
		ID: etcd.ID(number), Name: fmt.Sprint("m", number), PeerURL: fmt.Sprintf("https://192.0.2.%d:2380", number), Running: true,
	}
}

func nodeFor(number int) *corev1.Node {
	node := &corev1.Node{}
	node.Name, node.Labels = fmt.Sprint("m", number), map[string]string{kube.ControlPlaneLabel: ""}
	node.Status.Addresses = []corev1.NodeAddress{{Address: fmt.Sprint("192.0.2.", number)}}
	return node
}

// withFirstGone has healthy members from 2 on. Member 1 is down, and has no Node.
func withFirstGone(count int) Membership {
	m := Membership{Hears: map[etcd.ID]sets.Set[string]{}}
	for number := 1; number <= count; number++ {
		m.Members, m.Nodes = append(m.Members, runningMember(number)), append(m.Nodes, nodeFor(number))
		m.Hears[etcd.ID(number)] = sets.New[string]()
	}
	m.stop(1)
	m.Nodes = m.Nodes[1:]
	return m
}

func (m *Membership) stop(number int) {
	m.Members[number-1].Running, m.Members[number-1].Failure = false, errDown
	delete(m.Hears, etcd.ID(number))
}

func (m *Membership) addTurn(kind turn.Kind, node string, phase turn.Phase) {
	t := turn.New(kind, node, phase, start)
	if !t.Pending() {
		t.GrantedAt = &metav1.Time{Time: start}
	}
	m.Turns = append(m.Turns, t)
}

// watchFor adds the same Membership every period, and returns the time of the last.
func (w *Watch) watchFor(m Membership, from time.Time, duration time.Duration) time.Time {
	for passed := time.Duration(0); passed <= duration; passed += WatchPeriod {
		w.Add(m, from.Add(passed))
	}
	return w.seenAt
}

func TestAMemberIsRemovedOnlyIfNothingSpeaksForIt(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(*Membership)
		refusal string
	}{
		"it is lost, and has no Node": {func(*Membership) {}, ""},
		"it has never started":        {func(m *Membership) { m.Members[0].Name, m.Members[0].Learner = "", true }, ""},
		"another is lost too":         {func(m *Membership) { m.stop(2); m.Nodes = m.Nodes[1:] }, ""},
		"a drain waits for it":        {func(m *Membership) { m.addTurn(turn.Drain, "m2", turn.Waiting) }, ""},
		"its own lock has been ended": {func(m *Membership) { m.addTurn(turn.Lock, "m1", turn.Ended) }, ""},
		"only the workers are Cluster API's": {func(m *Membership) {
			worker := nodeFor(9)
			worker.Labels, worker.Annotations = nil, map[string]string{"cluster.x-k8s.io/machine": "a"}
			m.Nodes = append(m.Nodes, worker)
		}, ""},

		"a Node has its name": {func(m *Membership) {
			m.Nodes = append(m.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "m1"}})
			m.Members[0].Name = "M1"
		}, "kubectl delete node m1"},
		"a Node has its address":   {func(m *Membership) { m.Nodes, m.Members[0].Name = append(m.Nodes, nodeFor(1)), "etcd1" }, "has a Node"},
		"it answers":               {func(m *Membership) { m.Members[0].Running = true }, "is running"},
		"one voter hears from it":  {func(m *Membership) { m.Hears[5].Insert("1") }, "still connected"},
		"a voter is down":          {func(m *Membership) { m.stop(3) }, "member 3 (m3) cannot say"},
		"a voter has no metrics":   {func(m *Membership) { delete(m.Hears, 3) }, "member 3 (m3) cannot say"},
		"voters run with no Nodes": {func(m *Membership) { m.Nodes = nil }, "no Node has its name or address"},
		"there is no quorum": {func(m *Membership) {
			for number := 2; number <= 5; number++ {
				m.stop(number)
			}
		}, "no quorum"},
		"members may differ":     {func(m *Membership) { m.Members[1].Alarms = []string{protocol.AlarmCorrupt} }, "CORRUPT"},
		"another is a learner":   {func(m *Membership) { m.Members[4].Learner = true }, "member 5 (m5) is joining"},
		"another has a turn":     {func(m *Membership) { m.addTurn(turn.Drain, "m2", turn.Granted) }, "Node m2 has a turn"},
		"another is getting one": {func(m *Membership) { m.addTurn(turn.Lock, "m2", turn.Preparing) }, "Node m2 has a turn"},
		"it is still locked":     {func(m *Membership) { m.addTurn(turn.Lock, "m1", turn.Granted) }, "Node m1 has a turn"},
		"k3s made the cluster":   {func(m *Membership) { m.Nodes[0].Status.NodeInfo.KubeletVersion = "v1.33.4+k3s1" }, "k3s manages"},
		"RKE2 did":               {func(m *Membership) { m.Nodes[0].Status.NodeInfo.KubeletVersion = "v1.33.4+rke2r1" }, "RKE2 manages"},
		"k0s did":                {func(m *Membership) { m.Nodes[0].Status.NodeInfo.KubeletVersion = "v1.33.4+k0s" }, "k0s manages"},
		"Talos did":              {func(m *Membership) { m.Nodes[0].Status.NodeInfo.OSImage = "Talos (v1.11.0)" }, "Talos manages"},
		"OpenShift did":          {func(m *Membership) { m.Nodes[0].Labels["node.openshift.io/os_id"] = "rhcos" }, "OpenShift manages"},
		"Cluster API did": {func(m *Membership) {
			m.Nodes[0].Annotations = map[string]string{"cluster.x-k8s.io/machine": "a"}
		}, "Cluster API manages"},
	} {
		t.Run(name, func(t *testing.T) {
			m, watch := withFirstGone(5), &Watch{StaleAfter: StaleAfter}
			test.change(&m)
			watch.watchFor(m, start, StaleAfter)
			timeLeft, err := watch.MayRemove(m.Members[0])
			if test.refusal == "" {
				require.NoError(t, err)
				require.Zero(t, timeLeft)
				return
			}
			require.ErrorContains(t, err, test.refusal)
			require.True(t, turn.IsRefused(err))
		})
	}
}

func TestAMemberMustBeSeenToBeLostAllTheTime(t *testing.T) {
	lost, watch := withFirstGone(3), &Watch{StaleAfter: StaleAfter}
	requireLeft := func(want time.Duration) {
		t.Helper()
		timeLeft, err := watch.MayRemove(lost.Members[0])
		require.NoError(t, err)
		require.Equal(t, want, timeLeft)
	}
	now := watch.watchFor(lost, start, 4*time.Minute)
	requireLeft(time.Minute)

	registered := withFirstGone(3)
	registered.Nodes = append(registered.Nodes, nodeFor(1))
	watch.Add(registered, now)
	now = watch.watchFor(lost, now, 3*time.Minute)
	requireLeft(2 * time.Minute)

	now = watch.watchFor(lost, now.Add(2*time.Minute), time.Minute) // It went unwatched in between.
	requireLeft(4 * time.Minute)

	now = watch.watchFor(lost, now, 4*time.Minute)
	requireLeft(0)
	lost.Members = append(slices.Clone(lost.Members), etcd.Member{ID: 4, Learner: true, Failure: errDown})
	watch.Add(lost, now)
	requireLeft(StaleAfter) // The new one may be about to start.
}

func TestAMemberThatHasRunWithNoNodeIsNotTakenForGone(t *testing.T) {
	running, watch := withFirstGone(3), &Watch{StaleAfter: StaleAfter}
	running.Members[0] = runningMember(1)
	watch.Add(running, start)
	watch.watchFor(withFirstGone(3), start, time.Hour)
	_, err := watch.MayRemove(withFirstGone(3).Members[0])
	require.ErrorContains(t, err, "may only be rebooting")
}
