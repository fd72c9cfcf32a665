package guardset

import (
	"errors"
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

var (
	a, b  = guardID{Namespace: "x", Name: "a"}, guardID{Namespace: "x", Name: "b"}
	ready = guardState{status: &guard.Status{Active: true}}
	begin = time.Unix(1000, 0)
)

func snapshotWanting(wanted ...guardID) snapshot {
	return snapshot{
		planeGuard: &v1alpha1.PlaneGuard{ObjectMeta: metav1.ObjectMeta{UID: "this"}},
		wanted:     wanted,
		budgets:    map[guardID]*policyv1.PodDisruptionBudget{},
		running:    map[guardID]guardState{},
		topology:   &conditional.Pair{},
	}
}

func budgetListedBy(uid string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{kube.ListedByAnnotation: uid}}}
}

func TestBudgetIsAnnotatedOnlyWhileTheStatusLacksItsGuard(t *testing.T) {
	s := snapshotWanting(a, b)
	s.budgets[a], s.budgets[b] = budgetListedBy(""), budgetListedBy("")
	s.planeGuard.Status.Guards = []v1alpha1.GuardStatus{{Namespace: "x", Name: "a"}}
	require.Equal(t, []guardID{b}, decide(s, memory{}).annotate)
	s.budgets[b] = budgetListedBy("this")
	require.Empty(t, decide(s, memory{}).annotate)
}

func TestGuardKnownOnlyByItsBudgetWaitsForEveryOther(t *testing.T) {
	s := snapshotWanting(b)
	s.planeGuard.Status.Guards = []v1alpha1.GuardStatus{{Namespace: "x", Name: "b"}}
	s.budgets[a] = budgetListedBy("this")
	require.Empty(t, decide(s, memory{}).remove)
	s.running[b] = ready
	require.Equal(t, []guardID{a}, decide(s, memory{}).remove)

	s.budgets[a] = budgetListedBy("a deleted PlaneGuard")
	require.Empty(t, decide(s, memory{}).remove)
}

func TestMemoryRemovesNothingForAnotherPlaneGuard(t *testing.T) {
	m := decide(snapshotWanting(a), memory{}).memory
	s := snapshotWanting()
	require.Equal(t, []guardID{a}, decide(s, m).remove)
	s.planeGuard.UID = "another"
	require.Empty(t, decide(s, m).remove)
}

func TestGuardIsReportedUntilItsRemovalSucceedsAndIsRemovedOnce(t *testing.T) {
	s := snapshotWanting()
	s.planeGuard.Status.Guards = []v1alpha1.GuardStatus{{Namespace: "x", Name: "a"}}
	r, m := summarize(s, decide(s, memory{}).memory, map[guardID]error{a: errors.New("refused")}, begin)
	require.Len(t, r.guards, 1)
	require.Empty(t, m.removed)

	r, m = summarize(s, decide(s, m).memory, map[guardID]error{a: nil}, begin)
	require.Empty(t, r.guards)
	require.Equal(t, []string{"a"}, r.owners, "its conditions go too")
	require.Empty(t, decide(s, m).remove, "the status still lists it")
	s.planeGuard.Status.Guards = nil
	require.Empty(t, decide(s, m).memory.removed)
}

func TestNewLeaderTakesOverDegraded(t *testing.T) {
	var m memory
	sync := func(s snapshot, after time.Duration) []operatorv1.OperatorCondition {
		var r report
		r, m = summarize(s, decide(s, m).memory, nil, begin.Add(after))
		return r.conditions
	}
	s := snapshotWanting(a, b)
	s.planeGuard.Status.Conditions = []operatorv1.OperatorCondition{conditions.New(degradedType, true, reasonNotStarting, "")}
	starting := guardState{launch: launch{resumed: true}}
	s.running[a], s.running[b] = starting, ready
	require.True(t, v1helpers.IsOperatorConditionTrue(sync(s, 0), degradedType))

	// A later fault gets its full grace, though the cached status still has the same reason.
	s.running[a], s.running[b] = ready, starting
	require.True(t, v1helpers.IsOperatorConditionFalse(sync(s, time.Second), degradedType))
	require.True(t, v1helpers.IsOperatorConditionTrue(sync(s, time.Second+failureGrace), degradedType))
}

func TestColumnsSayWhoIsOutUnderAnyGuard(t *testing.T) {
	healthy := func(node string) v1alpha1.MemberStatus { return v1alpha1.MemberStatus{Node: node, Healthy: true} }
	first := v1alpha1.GuardStatus{Members: []v1alpha1.MemberStatus{healthy("m1"), healthy("m2"), healthy("m3")}}
	count, out := columnsOf([]v1alpha1.GuardStatus{first})
	require.Equal(t, "3/3 none", count+" "+out)

	second := v1alpha1.GuardStatus{
		Members: []v1alpha1.MemberStatus{healthy("m1"), {Node: "m2", State: "Out"}, {Node: "m3", State: "Down"}},
		Locks:   []v1alpha1.LockStatus{{Kind: "Lock", Node: "m2", Phase: "Granted"}, {Kind: "Drain", Node: "m3", Phase: "Waiting"}},
	}
	count, out = columnsOf([]v1alpha1.GuardStatus{second, first})
	require.Equal(t, "1/3 m2 (locked), m3 (down)", count+" "+out)
}
