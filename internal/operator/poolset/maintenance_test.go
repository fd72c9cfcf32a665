package poolset

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func TestLockWaitsForAddressesThatCanMove(t *testing.T) {
	status := v1alpha1.VirtualIPPoolStatus{
		Addresses: []v1alpha1.AddressStatus{{Address: "192.0.2.1", Holder: "m1", PreferredNode: "m2"}},
		// Every move begins with a new config, which the agents lack for a moment.
		Nodes: []v1alpha1.PoolNodeStatus{{Name: "m2", Role: v1alpha1.RoleActive, Message: "it has an old config"}},
	}
	require.Equal(t, "192.0.2.1", addressToMove(status, "m1"))
	require.Empty(t, addressToMove(status, "m2"), "it is the only node")
	require.Empty(t, addressToMove(status, "m3"))
	status.Nodes[0].Role = v1alpha1.RoleLastResort
	require.Equal(t, "192.0.2.1", addressToMove(status, "m1"), "a cordoned node stands in")
	status.Nodes[0].Role = v1alpha1.RoleJoining
	require.Empty(t, addressToMove(status, "m1"))
}

func TestAddressesLeaveOnlyForALockWhoseTurnHasCome(t *testing.T) {
	lock := func(node string, phase turn.Phase, grantedAt *metav1.Time) turn.Turn {
		return turn.Turn{Request: turn.Request{Node: node, Owner: "alice"}, Phase: phase, GrantedAt: grantedAt}
	}
	now, budget := metav1.Now(), &policyv1.PodDisruptionBudget{}
	turn.Record{
		lock("waiting", turn.Waiting, nil), lock("preparing", turn.Preparing, nil), lock("granted", turn.Granted, &now),
		lock("ended", turn.Ended, &now), lock("freed", turn.Freed, &now), turn.New(turn.Rollout, "rollout", turn.Preparing, now.Time),
	}.Write(&budget.ObjectMeta)
	inMaintenance, _ := nodesWithTurns([]*policyv1.PodDisruptionBudget{budget, budget})
	require.Equal(t, []string{"ended", "granted", "preparing"}, inMaintenance)
}

func TestADrainIsOverOnlyWhenItHasEveryGuard(t *testing.T) {
	budgetWith := func(ofSecond turn.Phase) *policyv1.PodDisruptionBudget {
		budget := &policyv1.PodDisruptionBudget{}
		turn.Record{turn.New(turn.Drain, "m1", turn.Granted, time.Now()), turn.New(turn.Drain, "m2", ofSecond, time.Now())}.Write(&budget.ObjectMeta)
		return budget
	}
	inMaintenance, draining := nodesWithTurns([]*policyv1.PodDisruptionBudget{budgetWith(turn.Granted), budgetWith(turn.Waiting)})
	require.Equal(t, [][]string{{"m1"}, {"m2"}}, [][]string{inMaintenance, draining})
}
