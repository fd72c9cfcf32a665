package pods

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// ownersOf returns those of a guard under OwnedByBudget, or nil until both exist.
func ownersOf(s *view.State) []metav1.OwnerReference {
	budget, account := s.Budget, s.Account
	if !s.Guard.OwnedByBudget || budget == nil || account == nil ||
		budget.DeletionTimestamp != nil || account.DeletionTimestamp != nil {
		return nil
	}
	return []metav1.OwnerReference{
		{
			APIVersion: "policy/v1", Kind: "PodDisruptionBudget", Name: budget.Name, UID: budget.UID,
			Controller: new(true),
		},
		{APIVersion: "v1", Kind: "ServiceAccount", Name: account.Name, UID: account.UID},
	}
}

// planOwners gives the guard its owners in place, also when one of those has been deleted and made again.
func (p *Planner) planOwners(m *Member) Action {
	owners := ownersOf(p.state)
	if owners == nil || !m.HasGuard() {
		return Action{}
	}
	others := kube.Filter(m.Guard.OwnerReferences, func(existing metav1.OwnerReference) bool {
		return !slices.ContainsFunc(owners, func(o metav1.OwnerReference) bool { return o.Kind == existing.Kind })
	})
	hasController := metav1.GetControllerOf(&metav1.ObjectMeta{OwnerReferences: others}) != nil
	owners = append(others, owners...)
	if hasController || equality.Semantic.DeepEqual(owners, m.Guard.OwnerReferences) {
		return Action{}
	}
	return Action{Kind: SetOwners, Pod: m.Guard, owners: owners}
}
