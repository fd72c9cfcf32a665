package pods

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// NeedsRollout reports whether the member is to have a turn in which its guard is changed.
func (p *Planner) NeedsRollout(m *Member) bool {
	remembered := p.Memory.members[m.Name]
	hasTurn := slices.ContainsFunc(p.state.Record.Of(m.Name, turn.Rollout), func(t turn.Turn) bool {
		return t.Phase != turn.Ended
	})
	return hasTurn && p.mayChange(m) || m == p.next() && remembered.admitted == remembered.rendered
}

// next returns the member whose guard is changed next, once every guard has been stable for MinReady, or nil.
func (p *Planner) next() *Member {
	isUnstable := func(m *Member) bool { return !m.HasGuard() || !p.Memory.timers.Expired(m.stableTimer()) }
	if !slices.ContainsFunc(p.Members, (*Member).Differs) || len(p.state.Record) > 0 ||
		slices.ContainsFunc(p.Members, isUnstable) {
		return nil
	}
	// One at a time and in order, so that a guard which admission refuses stops the rollout.
	if first := kube.Find(p.Members, p.needsReplacement); first != nil && p.mayChange(first) {
		return first
	}
	return nil
}

func (p *Planner) mayChange(m *Member) bool {
	return p.needsReplacement(m) && !p.refusedRecently(m) && (p.state.WebhookEnforced || p.gapIsHarmless(m))
}

// needsReplacement leaves out a member that is being worked on, and one that is down, which could not start a guard.
func (p *Planner) needsReplacement(m *Member) bool {
	return m.Differs() && !p.IsKeptByCordon(m) && !m.inMaintenance && !m.IsDown() && m.InBudget && !m.Evicted &&
		!kube.IsPodFinished(m.Guard)
}

// IsKeptByCordon reports whether the guard is left as it is, because a drain could slip between it and a new one.
func (p *Planner) IsKeptByCordon(m *Member) bool {
	return m.Cordoned && (!m.AlwaysCordoned || !m.CanPatchImage() && !p.state.WebhookEnforced)
}

// gapIsHarmless reports whether changing m's guard would permit no drain that is refused now, even with no
// placeholder.
func (p *Planner) gapIsHarmless(m *Member) bool {
	return m.CanPatchImage() || !m.guardStarted() || rule.MayGo(p.stored, m.Name).Allowed()
}

// planChange returns at most one step towards replacing the guards that differ from what they should be.
func (p *Planner) planChange(record turn.Record) Action {
	change := func(m *Member, why string) Action {
		if m.CanPatchImage() {
			return Action{Kind: PatchImage, Member: m, Pod: m.Guard}
		}
		return Action{Kind: Replace, Member: m, Pod: m.Guard, Why: why}
	}
	for _, m := range p.Members {
		switch {
		case record.Of(m.Name, turn.Rollout).In(turn.Granted) && p.mayChange(m):
			return change(m, "it is outdated")
		case p.needsRepair(m) && !p.refusedRecently(m) && p.mayRepair(m):
			return change(m, "it is outdated and not Ready")
		}
	}
	// A turn is asked for only when admission would take the new guard.
	if m := p.next(); m != nil && !p.NeedsRollout(m) {
		return Action{Kind: DryRun, Member: m, Pod: m.Guard}
	}
	return Action{}
}

// needsRepair reports whether the guard is to be replaced and is not Ready, so that it might wait for a turn for ever.
func (p *Planner) needsRepair(m *Member) bool {
	return p.needsReplacement(m) && !view.KubeletSaysReady(m.Guard)
}

func (m *Member) probeChanges() bool {
	return !slices.EqualFunc(m.Guard.Spec.Containers, m.Desired.Spec.Containers, func(a, b corev1.Container) bool {
		return equality.Semantic.DeepEqual(a.ReadinessProbe, b.ReadinessProbe)
	})
}

// mayRepair reports whether m's unready guard may be replaced with no turn. That is how a wrong config is corrected, so
// it must not wait for anything to be Ready. If the gap could do harm, the guard must have stayed unready, and its new
// probe be able to cure that.
func (p *Planner) mayRepair(m *Member) bool {
	if !m.GuardRuns() {
		return true // Replacing a guard that is not running takes nothing away.
	}
	var oldWorks, newWorks, newFails bool
	for _, other := range p.Members {
		if other == m || other.inMaintenance || other.IsDown() {
			continue
		}
		if !other.Differs() && other.Desired != nil && !other.guardStarted() {
			return false // One at a time: the last replacement must at least be running.
		}
		if other.HasGuard() {
			oldWorks = oldWorks || other.Outdated() && other.IsHealthy()
			newWorks = newWorks || !other.Outdated() && other.IsHealthy()
			newFails = newFails || !other.Outdated() && !other.IsHealthy()
		}
	}
	// If the new config has failed wherever it was tried, and the old one works somewhere, the new one is to blame.
	newConfigIsBad := m.Outdated() && oldWorks && newFails && !newWorks
	return !newConfigIsBad && (p.gapIsHarmless(m) || p.Memory.timers.Expired(m.guardTimer("unready")))
}
