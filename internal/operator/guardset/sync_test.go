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
	require.Empty(t, r.removed)

	r, m = summarize(s, decide(s, m).memory, map[guardID]error{a: nil}, begin)
	require.Empty(t, r.guards)
	require.Equal(t, []guardID{a}, r.removed)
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
	s.planeGuard.Status.Conditions = []operatorv1.OperatorCondition{conditions.New("GuardsDegraded", true, reasonDeadlocked, "")}
	s.running[a], s.running[b] = guardState{launch: launch{resumed: true}}, guardState{launch: launch{resumed: true}}
	require.Nil(t, sync(s, 0), "nothing is known of the deadlock yet")

	drainWonBy := func(winner, loser string) guardState {
		members := []guard.MemberStatus{{Node: winner, Cordoned: true}, {Node: loser, Cordoned: true, Guarded: true}}
		return guardState{status: &guard.Status{Active: true, Members: members}}
	}
	s.running[a], s.running[b] = drainWonBy("m1", "m2"), drainWonBy("m2", "m1")
	require.True(t, v1helpers.IsOperatorConditionTrue(sync(s, time.Second), "GuardsDegraded"))

	// A later fault gets its full grace, though the cached status still has the same reason.
	s.running[a], s.running[b] = drainWonBy("m1", "m3"), drainWonBy("m3", "m1")
	require.True(t, v1helpers.IsOperatorConditionFalse(sync(s, 2*time.Second), "GuardsDegraded"))
	require.True(t, v1helpers.IsOperatorConditionTrue(sync(s, 2*time.Second+cacheGrace), "GuardsDegraded"))
}
