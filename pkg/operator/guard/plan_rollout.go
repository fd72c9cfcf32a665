package guard

import (
	"slices"

	"github.com/openshift/library-go/pkg/operator/v1helpers"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/planeguard/planeguard/internal/kube"
)

// planRollout takes at most one step towards replacing the guards that differ from what they should be.
func (p *planner) planRollout() {
	allStable := true
	for _, m := range p.members {
		allStable = allStable && m.hasGuard() && p.expired(m.stableTimer())
		if m.restarting && m.countsAsReady() && !awaitsRestart(m.guard) {
			p.do(action{kind: endRestart, pod: m.guard, budget: p.state.budget, independent: true})
		}
	}
	for _, m := range p.members {
		if m.needsRepair() && (p.gapIsHarmless(m) || p.expired(m.guardTimer("unready"))) && p.mayRepair(m) {
			p.repair(m)
			return
		}
	}
	next := kube.Find(p.members, (*member).needsReplacement)
	if next != nil && allStable && p.canSpareAMember() {
		p.replace(next)
	}
}

// canSpareAMember reports whether, if all members are healthy, only a required one has to stay.
func (p *planner) canSpareAMember() bool {
	return p.floor < int32(len(p.members)) && len(p.etcd.missing) == 0 && p.readyStrays() == 0
}

// needsReplacement leaves out a cordoned node, which would get no new guard, and a member that is down, which could
// not start one.
func (m *member) needsReplacement() bool {
	if m.alwaysCordoned && !m.canPatchImage() { // A drain that began between the two pods would go unnoticed.
		return false
	}
	return m.drift() != noDrift && !m.inMaintenance() && !m.down() && m.inBudget && !kube.IsPodFinished(m.guard)
}

// needsRepair reports whether the guard is to be replaced and is not Ready, so that the budget may never release it.
func (m *member) needsRepair() bool {
	return m.needsReplacement() && !kubeletSaysReady(m.guard)
}

// gapIsHarmless reports whether replacing m's guard would permit no drain that is refused now. Otherwise it is
// replaced only if it stays unready, and its new probe could cure that.
func (p *planner) gapIsHarmless(m *member) bool {
	return !m.guardStarted() || m.canPatchImage() || p.othersSuffice(m)
}

func (m *member) probeChanges() bool {
	return !slices.EqualFunc(m.guard.Spec.Containers, m.desired.Spec.Containers, func(a, b corev1.Container) bool {
		return equality.Semantic.DeepEqual(a.ReadinessProbe, b.ReadinessProbe)
	})
}

// mayRepair reports whether m's unready guard may be replaced without asking the budget. That is how a wrong config
// is corrected, so it must not wait for anything to be Ready.
func (p *planner) mayRepair(m *member) bool {
	if !m.guarded() {
		return true // Replacing a guard that is not running takes nothing away.
	}
	// The crash of an agent must not open the gap between two guard pods where a drain would do harm.
	isOut := func(other *member) bool { return other != m && (other.inMaintenance() || other.down()) }
	drainHarms := p.required[m] != "" || !p.canSpareAMember() || slices.ContainsFunc(p.members, isOut)
	if drainHarms && probesAgent(m.guard) && !probesAgent(m.desired) {
		return false
	}
	var oldWorks, newWorks, newFails bool
	for _, other := range p.members {
		if other == m || other.inMaintenance() || other.down() {
			continue
		}
		if other.drift() == noDrift && other.desired != nil && !other.guardStarted() {
			return false // One at a time: the last replacement must at least be running.
		}
		if other.hasGuard() {
			oldWorks = oldWorks || other.outdated() && other.healthy()
			newWorks = newWorks || !other.outdated() && other.healthy()
			newFails = newFails || !other.outdated() && !other.healthy()
		}
	}
	// If the new config has failed wherever it was tried, and the old one works somewhere, the new one is to blame.
	newConfigIsBad := oldWorks && newFails && !newWorks
	return !m.outdated() || !newConfigIsBad
}

func (p *planner) repair(m *member) {
	switch {
	case p.refusedRecently(m):
	case m.canPatchImage():
		p.do(action{kind: repairImage, member: m, pod: m.guard})
	default:
		p.do(action{kind: repairGuard, member: m, pod: m.guard})
	}
}

// replace uses the one disruption that the budget allows on a Ready guard.
func (p *planner) replace(m *member) {
	budget := p.state.budget
	noHold := len(p.holds) == 0 && p.budgetIsCurrent() && minAvailableOf(budget) == p.usualMinAvailable
	if !noHold || p.refusedRecently(m) || p.probesUncertain() {
		return
	}
	isOpen := budget.Status.DisruptionsAllowed > 0
	closedForRequired := len(p.required) > 0 && budget.Status.CurrentHealthy == int32(len(p.members))
	switch {
	case !isOpen && !closedForRequired:
	case m.canPatchImage():
		p.do(action{kind: restartGuard, member: m, pod: m.guard, budget: budget})
	case isOpen:
		p.do(action{kind: evictGuard, member: m, pod: m.guard})
	default:
		const why = "it is outdated"
		p.do(action{kind: replaceGuard, member: m, pod: m.guard, budget: budget, why: why, needsOthers: true})
	}
}

// canPatchImage reports whether the guard can be changed in place. It then stays Running, and keeps protecting its
// member, even if the new image cannot be pulled.
func (m *member) canPatchImage() bool {
	return m.drift() == imageDrift && m.guarded() &&
		len(m.guard.Status.ContainerStatuses) == len(m.guard.Spec.Containers)
}

// isRollingOut reports whether some guard is outdated, or the guards of a rollout or an install are not yet Ready.
func (p *planner) isRollingOut(previous memory) bool {
	reported := v1helpers.IsOperatorConditionTrue(p.state.management.Reported, p.config.controllerName()+"Progressing")
	wasRollingOut := previous.rollingOut || !previous.timers.Started() && reported
	installing := !slices.ContainsFunc(p.members, func(m *member) bool { return m.guard != nil })
	starting := slices.ContainsFunc(p.members, func(m *member) bool {
		return !m.inMaintenance() && !m.nodeNotReady && (!m.countsAsReady() || awaitsRestart(m.guard))
	})
	outdated := slices.ContainsFunc(p.members, func(m *member) bool { return m.outdated() || m.agent.outdated })
	return outdated || starting && (wasRollingOut || installing)
}
