package roll

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/planeguard/planeguard/internal/kube"
)

func order(r Roll, nodes []Node) string {
	return strings.Join(kube.Map(r.Remaining(nodes), func(m Member) string { return m.Node }), " ")
}

func TestOrder(t *testing.T) {
	for name, test := range map[string]struct {
		change func(a, b, c *Node, r Roll)
		want   string
	}{
		"the leader is last":                      {func(a, _, _ *Node, _ Roll) { a.Leader = true }, "b c a"},
		"one that is down is first":               {func(_, b, c *Node, _ Roll) { b.Out, c.Down = true, true }, "c b a"},
		"also if it was last seen to lead":        {func(_, _, c *Node, _ Roll) { c.Down, c.Leader = true, true }, "c a b"},
		"one that was begun is before even that":  {func(_, b, c *Node, r Roll) { b.Down, r.Find(c.UID).Step = true, Failed }, "c b a"},
		"someone's cordon would block the leader": {func(a, b, _ *Node, _ Roll) { a.Cordoned, b.Leader = true, true }, "c b a"},
		"what is done is left out":                {func(a, _, _ *Node, r Roll) { a.Down, r.Find(a.UID).Step = true, Done }, "b c"},
	} {
		t.Run(name, func(t *testing.T) {
			nodes := []Node{{Name: "c", UID: "3"}, {Name: "b", UID: "2"}, {Name: "a", UID: "1"}}
			var r Roll
			r.Follow(nodes)
			test.change(&nodes[2], &nodes[1], &nodes[0], r)
			require.Equal(t, test.want, order(r, nodes))
		})
	}
}

func TestAReplacedMachineIsNotDone(t *testing.T) {
	r := Roll{Members: []Member{{Node: "a", UID: "1", Step: Done}, {Node: "b", UID: "2", Step: Pending}, {Node: "c", UID: "3", Step: Running}}}
	nodes := []Node{{Name: "a", UID: "4"}}
	added, dropped := r.Follow(nodes)
	require.Equal(t, "c a", order(r, nodes), "c has left, and its lock has yet to be ended")
	require.Equal(t, [][]string{{"a"}, {"b"}}, [][]string{added, dropped})
}

func TestAMachineThatTheCommandHasReplacedIsDone(t *testing.T) {
	r, nodes := Roll{Members: []Member{{Node: "a", UID: "1", Step: Done, Rejoins: true}}}, []Node{{Name: "a", UID: "2"}}
	r.Follow(nodes)
	require.Equal(t, []Member{{Node: "a", UID: "2", Step: Done}}, r.Members)
}

func TestOfTwoProcessesOnlyOneWrites(t *testing.T) {
	client := fake.NewClientset().CoreV1()
	newStore := func(name string) *Store { return &Store{ConfigMaps: client, Namespace: "n", Name: name} }
	first, second, other := newStore("a"), newStore("a"), newStore("b")
	r := Roll{Name: "a", RunID: "first", Members: []Member{{Node: "m1", Step: Running}}}
	require.NoError(t, first.Save(t.Context(), r))
	require.NoError(t, newStore("a").Save(t.Context(), r), "it is the same write, whose answer was lost")
	require.NoError(t, other.Save(t.Context(), Roll{Name: "b"}))

	r.RunID = "second"
	require.ErrorIs(t, second.Save(t.Context(), r), ErrChanged)
	require.ErrorIs(t, second.Delete(t.Context()), ErrChanged)
	loaded, err := second.Load(t.Context())
	require.NoError(t, err)
	require.Equal(t, "first", loaded.RunID)
	require.NoError(t, second.Save(t.Context(), r))
	require.ErrorIs(t, first.Save(t.Context(), loaded), ErrChanged)
}

// Every later release must read this.
const stored = `{"name":"kernel","command":"3f1c","runBy":"alice@laptop","runID":"X","members":[
{"node":"m1","uid":"1","step":"Running","since":"2027-01-01T00:00:00Z","message":"note","cordoned":true,"rebootsFrom":"boot","rejoins":true}]}`

func TestWhatIsStoredIsReadWhole(t *testing.T) {
	r, err := decode("kernel", stored)
	require.NoError(t, err)
	require.JSONEq(t, stored, kube.JSON(r))
	for _, damaged := range []string{"{", strings.Replace(stored, "Running", "Flying", 1)} {
		_, err := decode("kernel", damaged)
		require.ErrorIs(t, err, ErrUnreadable)
	}
}

func TestOnlyTheOldestFinishedRollsAreDropped(t *testing.T) {
	at := func(step Step, hour int) string {
		return kube.JSON(Roll{Members: []Member{{Step: step, Since: metav1.NewTime(time.Unix(int64(hour)*3600, 0))}}})
	}
	configMap := &corev1.ConfigMap{Data: map[string]string{"unfinished": at(Failed, 0), "damaged": "{"}}
	for i := range keptFinished {
		configMap.Data[fmt.Sprint(i)] = at(Done, i+1)
	}
	kept := withRoll(configMap, "new", at(Done, 1000)).Data
	require.Len(t, kept, keptFinished+2)
	require.NotContains(t, kept, "0")
}
