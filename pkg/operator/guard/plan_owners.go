package guard

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/kube"
)

// owners returns those of a guard under OwnedByBudget, or nil until both exist.
func (p *planner) owners() []metav1.OwnerReference {
	budget, account := p.state.budget, p.state.account
	if budget == nil || account == nil || budget.DeletionTimestamp != nil || account.DeletionTimestamp != nil {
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

// planOwners gives the guards their owners in place, also when one of those has been deleted and made again.
func (p *planner) planOwners() {
	owners := p.owners()
	for _, m := range p.members {
		if !p.config.OwnedByBudget || owners == nil || !m.hasGuard() {
			continue
		}
		others := kube.Filter(m.guard.OwnerReferences, func(existing metav1.OwnerReference) bool {
			return !slices.ContainsFunc(owners, func(o metav1.OwnerReference) bool { return o.Kind == existing.Kind })
		})
		hasController := metav1.GetControllerOf(&metav1.ObjectMeta{OwnerReferences: others}) != nil
		wanted := append(others, owners...)
		if !hasController && !equality.Semantic.DeepEqual(wanted, m.guard.OwnerReferences) {
			p.do(action{kind: setOwners, pod: m.guard, owners: wanted, independent: true})
		}
	}
}
