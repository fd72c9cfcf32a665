package view

import (
	"maps"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/planeguard/planeguard/internal/guard/config"
)

// HeldCondition is in the budget's status while that has holds. Its lastTransitionTime is the time of their entries in
// disruptedPods, which tells them from those of evictions. Package gate says what a hold is.
const HeldCondition = "planeguard.dev/Held"

// Disruption says whether the budget's status leaves the pod out, and if so, whether for a hold or an eviction.
func Disruption(budget *policyv1.PodDisruptionBudget, pod string) (isHeld, isEvicted bool) {
	if budget == nil {
		return false, false
	}
	since, isListed := budget.Status.DisruptedPods[pod]
	held := meta.FindStatusCondition(budget.Status.Conditions, HeldCondition)
	isHeld = isListed && held != nil && held.LastTransitionTime.Unix() == since.Unix()
	return isHeld, isListed && !isHeld
}

// MinAvailable returns -1 unless there is a budget with a whole-number minimum.
func MinAvailable(budget *policyv1.PodDisruptionBudget) int {
	if budget == nil || budget.Spec.MinAvailable == nil || budget.Spec.MinAvailable.Type != intstr.Int {
		return -1
	}
	return int(budget.Spec.MinAvailable.IntVal)
}

// SelectsGuards reports whether the budget has the selector that it should.
func SelectsGuards(guard config.Guard, budget *policyv1.PodDisruptionBudget) bool {
	selector := budget.Spec.Selector
	return selector != nil && len(selector.MatchExpressions) == 0 &&
		maps.Equal(selector.MatchLabels, guard.BudgetLabels())
}

// BudgetIsSound reports whether the budget exists, and by its spec lets no two members go.
func (s *State) BudgetIsSound() bool {
	return MinAvailable(s.Budget) >= max(len(s.Members)-1, 0) && SelectsGuards(s.Guard, s.Budget)
}
