package guard

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/lock"
)

// sizeBudget works out minAvailable for when there is no hold: one less than the members, or the floor. It is all of
// the members while the drain of some member could cost etcd its quorum, or an operand its last copy.
func (p *planner) sizeBudget() {
	count, expected := int32(len(p.members)), p.config.ExpectedMembers
	floor := expected - 1
	switch {
	case !p.config.RememberMembers:
	case expected > 0:
		p.rememberedMembers = largestOdd(expected)
	case p.etcd.complete: // Its voters are then kept by the rules below.
		p.rememberedMembers = int32(len(p.etcd.voters()))
	case p.config.Agent != nil && p.config.Agent.Etcd.External: // There is no quorum to keep.
	default:
		// Two objects carry the count, so that losing one of them loses nothing.
		p.rememberedMembers = largestOdd(count)
		if p.state.budget != nil {
			p.rememberedMembers = max(p.rememberedMembers, kube.RememberedMembers(p.state.budget))
		}
		if p.state.account != nil {
			p.rememberedMembers = max(p.rememberedMembers, kube.RememberedMembers(p.state.account))
		}
		if p.rememberedMembers > 1 {
			floor = p.rememberedMembers/2 + 1
		}
	}
	p.floor, p.usualMinAvailable = floor, max(count-1, floor)
	p.findRequiredMembers()
	if len(p.required) > 0 || len(p.etcd.missing) > 0 {
		p.usualMinAvailable = max(count, floor)
	}
}

// records returns the annotations that both the budget and the service account carry. "" removes one.
func (p *planner) records() map[string]string {
	records := map[string]string{MembersAnnotation: "", bootsAnnotation: ""}
	if p.locksErr == nil {
		records[lock.Annotation] = p.heldLocks().Encode()
	}
	if p.rememberedMembers > 0 {
		records[MembersAnnotation] = strconv.Itoa(int(p.rememberedMembers))
	}
	if p.config.AlwaysCordoned {
		stored, boots := guardedBoots(p.state), map[string]string{}
		for _, m := range p.members {
			boots[m.name] = stored[m.name]
			if m.hasGuard() {
				boots[m.name] = bootOf(m.node)
			}
		}
		records[bootsAnnotation] = kube.JSON(boots)
	}
	return records
}

func largestOdd(count int32) int32 {
	return max(count-1+count%2, 0)
}

// chooseMinAvailable runs after everything that can ask for a hold.
func (p *planner) chooseMinAvailable() {
	if p.expired("staleStatus") {
		p.holds = append(p.holds, "kube-controller-manager has not updated the budget's status")
	}
	// A Ready stray counts as healthy for as long as it exists, so the minimum is one higher for each.
	p.minAvailable = p.usualMinAvailable + p.readyStrays()
	if len(p.holds) > 0 {
		p.minAvailable = max(p.minAvailable, int32(len(p.members))+p.readyStrays())
		// The hold must also cover the guards that are counted wrongly. It takes one more to refuse an unready guard
		// when kube-controller-manager computes the status again from the same outdated pods.
		if p.statusOvercounts() {
			p.minAvailable = max(p.minAvailable, p.state.budget.Status.CurrentHealthy+1)
		}
		// So it does for a guard that must stay and is about to turn unready, since the status will still count it.
		// Where no member can be spared, that is also any guard whose image is changing.
		mustStay := func(m *member) bool { return m.isDownButReady() && !p.othersSuffice(m) }
		if p.usualMinAvailable >= int32(len(p.members)) || slices.ContainsFunc(p.members, mustStay) {
			p.minAvailable = max(p.minAvailable, p.readyGuards()+1)
		}
	}
	// The minimum is lowered only when it is certain that the reason for a higher one has passed.
	switch stored := minAvailableOf(p.state.budget); {
	case stored <= p.minAvailable:
	case p.statusOvercounts() || awaitsFirstStatus(p.state.budget):
		p.minAvailable, p.loweringAwaits = stored, "kube-controller-manager has updated the budget's status"
	case p.probesUncertain():
		p.minAvailable, p.loweringAwaits = stored, "the operator's own probes have an answer from each operand"
	}
}

// planBudget returns the write that brings the budget to minAvailable, or nil if it needs none.
func (p *planner) planBudget() *action {
	p.chooseMinAvailable()
	existing := p.state.budget
	annotations := p.records()
	annotations[downAnnotation], annotations[spareAnnotation] = strings.Join(p.down, ","), strings.Join(p.spare, ",")
	if p.locksErr == nil {
		annotations[lock.Annotation] = p.locks.Encode()
	}
	if p.config.Agent != nil {
		annotations[agentAnnotation] = "true"
	}
	desired := renderBudget(p.config, existing, p.minAvailable, annotations)
	why := cmp.Or(message.List(p.holds), "it follows the members")
	switch {
	case existing == nil:
		// This does not count as tightening: a stale snapshot could make a new budget too small.
		return &action{kind: saveBudget, budget: desired, why: why, isNew: true}
	case !sameMeta(desired, existing) || !sameBudgetSpec(p.config, desired, existing):
		tightens := p.minAvailable > minAvailableOf(existing)
		return &action{kind: saveBudget, budget: desired, why: why, tightens: tightens, freed: p.freed}
	case statusIgnoresRaise(existing):
		// The spec is right, but the status is behind, and would still let an unready guard go.
		return &action{kind: closeBudget, budget: desired, tightens: true}
	}
	return nil
}

// statusOvercounts reports whether the budget's status counts more healthy guards than there are. It already leaves
// out a restarting guard, which must not make up for another that it counts wrongly.
func (p *planner) statusOvercounts() bool {
	restarting := kube.Filter(p.members, func(m *member) bool { return m.restarting && m.countsAsReady() })
	return p.state.budget != nil && p.state.budget.Status.CurrentHealthy > p.readyGuards()-int32(len(restarting))
}

// awaitsFirstStatus reports whether nothing shows yet which guards kube-controller-manager counts.
func awaitsFirstStatus(budget *policyv1.PodDisruptionBudget) bool {
	return budget.Generation > 0 && budget.Status.ObservedGeneration == 0
}

// statusAgrees reports whether the budget's status counts as many healthy guards as the pods show. The budget is read
// after them, so it knows of a guard that has gone since.
func (p *planner) statusAgrees() bool {
	return p.budgetIsCurrent() && p.state.budget.Status.CurrentHealthy == p.readyGuards()
}

func (p *planner) readyGuards() int32 {
	return int32(len(namesOf(p.members, (*member).countsAsReady))) + p.readyStrays()
}

func (p *planner) readyStrays() int32 {
	counts := func(stray *corev1.Pod) bool { return p.config.budgetSelects(stray) && kube.IsPodReady(stray) }
	return int32(len(kube.Filter(p.strays, counts)))
}

// holdInForce reports whether the budget refuses every drain, and its status was computed knowing so.
func (p *planner) holdInForce() bool {
	return minAvailableOf(p.state.budget) >= int32(len(p.members)) && p.budgetIsCurrent()
}

// budgetIsCurrent reports whether the budget selects our guards and its status is of its latest spec.
func (p *planner) budgetIsCurrent() bool {
	budget := p.state.budget
	return budget != nil && budget.Status.ObservedGeneration == budget.Generation && selectsGuards(p.config, budget)
}

func selectsGuards(config Config, budget *policyv1.PodDisruptionBudget) bool {
	selector := budget.Spec.Selector
	return selector != nil && len(selector.MatchExpressions) == 0 &&
		maps.Equal(selector.MatchLabels, config.budgetLabels())
}

func sameBudgetSpec(config Config, desired, existing *policyv1.PodDisruptionBudget) bool {
	return minAvailableOf(desired) == minAvailableOf(existing) && selectsGuards(config, existing) &&
		ptr.Equal(desired.Spec.UnhealthyPodEvictionPolicy, existing.Spec.UnhealthyPodEvictionPolicy)
}

// allowsUnreadyEviction reports whether the status would let an unready guard be evicted. For such a pod, the
// Eviction API believes the status however outdated it is.
func allowsUnreadyEviction(budget *policyv1.PodDisruptionBudget) bool {
	return budget.Status.DesiredHealthy > 0 && budget.Status.CurrentHealthy >= budget.Status.DesiredHealthy
}

// statusIgnoresRaise reports whether the status is still that of a lower minimum, and so allows too much.
func statusIgnoresRaise(budget *policyv1.PodDisruptionBudget) bool {
	return budget.Status.DesiredHealthy < minAvailableOf(budget) && allowsUnreadyEviction(budget)
}

// minAvailableOf returns -1 unless there is a budget with a whole-number minimum.
func minAvailableOf(budget *policyv1.PodDisruptionBudget) int32 {
	if budget == nil || budget.Spec.MinAvailable == nil || budget.Spec.MinAvailable.Type != intstr.Int {
		return -1
	}
	return budget.Spec.MinAvailable.IntVal
}
