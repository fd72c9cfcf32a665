package guard

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// restartHoldLimit bounds the hold that waits for a kubelet to act on a new image.
const restartHoldLimit = 30 * time.Second

// planRollout takes at most one step towards replacing the drifted guards.
func (p *planner) planRollout() {
	settled := true
	for _, m := range p.members {
		settled = p.settled(m) && settled
		// Until the kubelet stops the old container, the budget does not know that this guard is spoken for.
		if m.readsReady() && awaitsRestart(m.guard) && !p.clock.Lasted("restart/"+m.name, restartHoldLimit) {
			p.holds = append(p.holds, imageHold(m))
		}
	}

	// A cordoned node would get no replacement, and a member that is down could not start one.
	candidates := slices.DeleteFunc(slices.Clone(p.members), func(m *member) bool {
		return m.drift() == noDrift || m.cordoned || m.released || m.down() || !m.counted || finished(m.guard)
	})
	repairable := slices.DeleteFunc(slices.Clone(candidates), func(m *member) bool {
		return kubeletSaysReady(m.guard) || !p.worthTheGap(m) || !p.mayRepair(m)
	})
	if len(repairable) > 0 {
		p.repair(repairable[0])
		return
	}
	if len(candidates) > 0 && settled && p.baseline < int32(len(p.members)) && p.readyOrphans() == 0 {
		p.replace(candidates[0])
	}
}

// settled reports whether the member has been healthy for MinReady. A cordon starts the wait again, which
// gives a drain that is retrying the first claim on the budget.
func (p *planner) settled(m *member) bool {
	if !m.healthy() || awaitsRestart(m.guard) {
		return false
	}
	since := podCondition(m.guard, corev1.PodReady).LastTransitionTime.Unix()
	return p.clock.Lasted(fmt.Sprint("settled/", m.guard.UID, "/", since, runs(m.guard), m.cordoned), p.config.MinReady)
}

// worthTheGap reports whether m may be left without a running guard for a moment. If the budget would refuse
// its drain, that is only for a lasting fault which the new guard could cure.
func (p *planner) worthTheGap(m *member) bool {
	if !started(m) || patchable(m) || p.healthyBesides(m) >= p.baseline {
		return true
	}
	sameProbe := func(a, b corev1.Container) bool {
		return equality.Semantic.DeepEqual(a.ReadinessProbe, b.ReadinessProbe)
	}
	return !slices.EqualFunc(m.guard.Spec.Containers, m.wanted.Spec.Containers, sameProbe) &&
		p.clock.Lasted("unready/"+string(m.guard.UID), p.config.MinReady)
}

// mayRepair reports whether m's unready guard may be replaced without budget. That is how a wrong config is
// corrected, so it must not wait for anything to be Ready.
func (p *planner) mayRepair(m *member) bool {
	var oldWorks, newWorks, newFails bool
	for _, other := range p.members {
		if other == m || other.cordoned || other.released || other.down() {
			continue
		}
		// One at a time: the last replacement must at least be running. Replacing a guard that is not running
		// itself takes nothing away.
		if m.guarded() && other.drift() == noDrift && other.wanted != nil && !started(other) {
			return false
		}
		if other.guard == nil || other.guard.DeletionTimestamp != nil {
			continue
		}
		oldWorks = oldWorks || other.outdated() && other.healthy()
		newWorks = newWorks || !other.outdated() && other.healthy()
		newFails = newFails || !other.outdated() && !other.healthy()
	}
	// A config that has only failed so far does not spread while the old one is seen to work.
	suspectConfig := m.outdated() && oldWorks && newFails && !newWorks
	return !suspectConfig || !m.guarded()
}

func started(m *member) bool {
	if !m.guarded() {
		return false
	}
	stopped, _ := stoppedContainer(m.guard)
	return stopped == "" && !awaitsRestart(m.guard)
}

func (p *planner) repair(m *member) {
	switch {
	case p.refusedLately(m):
	case patchable(m):
		p.do(action{kind: changeImage, member: m, pod: m.guard})
	default:
		p.do(action{kind: repairGuard, member: m, pod: m.guard})
	}
}

// replace spends the budget on a Ready guard: by eviction, or by a hold if only the image changes.
func (p *planner) replace(m *member) {
	switch {
	case p.refusedLately(m) || len(p.holds) > 0 || p.probesUnsure:
	case !patchable(m):
		if p.budgetCurrent() && minAvailableOf(p.state.budget) == p.baseline && p.state.budget.Status.DisruptionsAllowed > 0 {
			p.do(action{kind: evictGuard, member: m, pod: m.guard})
		}
	case p.memory.refused(m.name):
		// Drains are not held for a change that admission is likely to refuse again.
		p.do(action{kind: rehearseImage, member: m, pod: m.guard})
	default:
		p.holds = append(p.holds, imageHold(m))
		if p.holdInForce() && p.state.budget.Status.CurrentHealthy == int32(len(p.members)) {
			p.do(action{kind: changeImage, member: m, pod: m.guard})
		}
	}
}

func imageHold(m *member) string {
	return fmt.Sprintf("the guard on %s is changing image", m.name)
}

// patchable reports whether the guard can be changed in place. It then stays Running, and keeps protecting its
// member, even if the new image cannot be pulled.
func patchable(m *member) bool {
	return m.drift() == imageDrift && m.guarded() && len(m.guard.Status.ContainerStatuses) == len(m.guard.Spec.Containers)
}
