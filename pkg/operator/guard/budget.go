package guard

import (
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
)

// statusLag is how long the budget's status may count a guard that is no longer Ready. A working controller
// manager needs milliseconds; one that died with the member needs 15 s or more to be replaced.
const statusLag = 300 * time.Millisecond

// sizeBudget works out minAvailable for when nothing is held: one less than the members, or the floor.
func (p *planner) sizeBudget() {
	count, expected := int32(len(p.members)), p.config.ExpectedMembers
	floor := expected - 1
	if p.config.RememberMembers {
		p.remembered = largestOdd(expected)
		if expected == 0 {
			p.remembered = max(largestOdd(count), p.state.rememberedMembers())
			if p.remembered > 1 {
				floor = p.remembered/2 + 1
			}
		}
	}
	p.baseline = max(count-1, floor)
}

func largestOdd(count int32) int32 {
	return max(count-1+count%2, 0)
}

// rememberedMembers reads the count from both objects that carry it, so that losing one loses nothing.
func (s snapshot) rememberedMembers() int32 {
	var count int32
	if s.budget != nil {
		count = kube.RememberedMembers(s.budget)
	}
	if s.account != nil {
		count = max(count, kube.RememberedMembers(s.account))
	}
	return count
}

// planBudget runs after everything that can ask for a hold.
func (p *planner) planBudget() {
	existing := p.state.budget
	current := minAvailableOf(existing)
	overcounts := existing != nil && existing.Status.CurrentHealthy > p.readyGuards()
	if overcounts && p.clock.Lasted("overcounts", statusLag) {
		p.holds = append(p.holds, "kube-controller-manager has not updated the budget's status")
	}

	// A Ready orphan counts as healthy for as long as it exists, so each is paid for.
	wanted, why := p.baseline+p.readyOrphans(), "it follows the members"
	if len(p.holds) > 0 {
		wanted, why = max(wanted, int32(len(p.members))+p.readyOrphans()), message.List(p.holds)
		if overcounts {
			wanted = max(wanted, existing.Status.CurrentHealthy)
		}
	}
	if wanted < current && (overcounts || p.probesUnsure) {
		wanted = current
	}
	p.status.MinAvailable = wanted

	budget := renderBudget(p.config, existing, wanted, p.remembered)
	save := action{kind: saveBudget, budget: budget, isNew: existing == nil, why: why}
	switch {
	case equality.Semantic.DeepEqual(budget, existing):
		if lagsBehindRaise(existing) || len(p.holds) > 0 && overcounts && letsUnreadyGo(existing) {
			p.tighten = &action{kind: closeBudget, budget: budget}
		}
	case existing != nil && wanted > current:
		p.tighten = &save
	default:
		// A new budget waits for a fresh snapshot too: a stale one could make it too small.
		p.actions = slices.Insert(p.actions, 0, save)
	}
}

func (p *planner) readyGuards() int32 {
	return int32(len(namesOf(p.members, (*member).readsReady))) + p.readyOrphans()
}

func (p *planner) readyOrphans() int32 {
	var count int32
	for _, orphan := range p.orphans {
		if p.config.counts(orphan) && kube.IsPodReady(orphan) {
			count++
		}
	}
	return count
}

// holdInForce reports whether the budget refuses every drain, and its status was computed knowing so.
func (p *planner) holdInForce() bool {
	return minAvailableOf(p.state.budget) >= int32(len(p.members)) && p.budgetCurrent()
}

// budgetCurrent reports whether the budget selects our guards and its status is of its latest spec.
func (p *planner) budgetCurrent() bool {
	budget := p.state.budget
	return budget != nil && budget.Status.ObservedGeneration == budget.Generation && selectsGuards(p.config, budget)
}

// budgetIsForeign reports whether a budget of our name exists with no sign that this guard was ever here.
// library-go's guard uses such names, and would not repair a selector that we overwrote.
func (s snapshot) budgetIsForeign(config Config) bool {
	return s.budget != nil && !config.owns(s.budget) && !selectsGuards(config, s.budget) && (s.account == nil || !config.owns(s.account))
}

func selectsGuards(config Config, budget *policyv1.PodDisruptionBudget) bool {
	return equality.Semantic.DeepEqual(budget.Spec.Selector, &metav1.LabelSelector{MatchLabels: config.budgetLabels()})
}

// letsUnreadyGo reports whether the status would let an unready guard be evicted. For those, the Eviction API
// believes the status however outdated it is.
func letsUnreadyGo(budget *policyv1.PodDisruptionBudget) bool {
	return budget.Status.DesiredHealthy > 0 && budget.Status.CurrentHealthy >= budget.Status.DesiredHealthy
}

// lagsBehindRaise reports whether the status is still that of a lower minimum, and so lets too much go.
func lagsBehindRaise(budget *policyv1.PodDisruptionBudget) bool {
	return budget.Status.DesiredHealthy < minAvailableOf(budget) && letsUnreadyGo(budget)
}

// minAvailableOf returns -1 unless there is a budget with a whole-number minimum.
func minAvailableOf(budget *policyv1.PodDisruptionBudget) int32 {
	if budget == nil || budget.Spec.MinAvailable == nil || budget.Spec.MinAvailable.Type != intstr.Int {
		return -1
	}
	return budget.Spec.MinAvailable.IntVal
}
