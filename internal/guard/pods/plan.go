// Package pods keeps a guard pod on each member, as the turns allow.
//
// A drain waits only for pods, so the pods are how the rule's answer reaches it:
//
//   - A member in service has a guard that the budget counts.
//   - A locked member keeps its guard, without the budget's label.
//   - A drained member has none for as long as the rule says that it may go. When the rule turns to no, a guard is put
//     back, so that the drain is refused if it is run again.
//
// A placeholder stands in where a guard cannot be there at once (placeholder.go). An outdated guard is changed in a
// turn of its own (rollout.go). render.go says what a guard should be, and write.go makes the requests.
package pods

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/gate"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// Kind is what an Action does, in words that an error can follow.
type Kind string

// The kinds.
const (
	Create     Kind = "creating a guard"
	Relabel    Kind = "labelling a guard"
	Delete     Kind = "deleting a guard"
	DryRun     Kind = "trying a guard's replacement"
	Replace    Kind = "replacing a guard"
	PatchImage Kind = "changing a guard's image"
	SetOwners  Kind = "setting a guard's owners"

	CreatePlaceholder Kind = "creating a placeholder"
	GuardFormerMember Kind = "guarding a voter that is no member"
)

// Action is one step of a plan. Each kind uses only some of the fields.
type Action struct {
	Kind   Kind
	Member *Member
	// Pod is the existing one.
	Pod *corev1.Pod
	Why string

	// counted is whether the guard is to have the budget's label afterwards.
	counted bool
	// confirm is whether the guard is to be marked as one that no drain has missed, if its Node is not cordoned.
	confirm bool
	owners  []metav1.OwnerReference
	// formerMember is the name of its node.
	formerMember string
}

// Planner decides about one guard's pods in one sync. It is pure.
type Planner struct {
	Members []*Member
	// Memory is for the next sync.
	Memory Memory
	state  *view.State
	// stored is the rule's input under the stored record.
	stored rule.View
}

// NewPlanner works out what each guard should be.
func NewPlanner(s *view.State, previous Memory, now time.Time) *Planner {
	p := &Planner{state: s, stored: s.View(s.Record), Memory: Memory{members: map[string]memberMemory{}}}
	for _, seen := range s.Members {
		remembered := previous.members[seen.Name].render(s.Guard, seen)
		m := &Member{Member: seen, Desired: remembered.rendered, drift: driftOf(seen, remembered.rendered)}
		locks := s.Record.Of(m.Name, turn.Lock)
		m.inMaintenance = m.Cordoned && !m.AlwaysCordoned || m.Drained || m.Yields || m.Released || locks.Held().Held()
		m.returning = kube.Find(locks, func(t turn.Turn) bool {
			return t.Held() && t.Phase == turn.Ended && !t.AwaitsReboot(m.BootID())
		})
		if m.Guard != nil && !m.Differs() && !m.needsFreshGuard() && !p.lacksPlaceholder(m, s.Record) {
			remembered.refusal, remembered.refusals = nil, 0 // It is history.
		}
		m.Refusal, m.Refusals = remembered.refusal, remembered.refusals
		p.Members, p.Memory.members[m.Name] = append(p.Members, m), remembered
	}
	p.Memory.timers = previous.timers.Advance(now, p.waits())
	return p
}

// Settled reports whether the member of an ended lock has been back for long enough.
func (p *Planner) Settled(lock turn.Turn) bool {
	return slices.ContainsFunc(p.Members, func(m *Member) bool {
		return m.returning.Is(lock.Request) && m.HasGuard() && p.Memory.timers.Expired(m.settledTimer())
	})
}

// Plan returns what to do once this record has been stored. keepAll is whether a guard is to be counted although its
// member is out, which needs a budget that lets none go.
func (p *Planner) Plan(record turn.Record) (actions []Action, keepAll bool) {
	for _, stray := range p.state.Strays {
		// One that is terminating would keep the next of its name away for the rest of its grace period.
		if !ptr.Equal(stray.DeletionGracePeriodSeconds, new(int64(0))) {
			actions = append(actions, Action{Kind: Delete, Pod: stray, Why: "it is no member's guard"})
		}
	}
	for _, former := range p.state.FormerMembers {
		if !slices.ContainsFunc(former.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }) {
			actions = append(actions, Action{Kind: GuardFormerMember, formerMember: former.Name})
		}
	}
	seen, change := p.state.View(record), p.planChange(record)
	for _, m := range p.Members {
		want := p.wantedFor(m, record, rule.MayGo(seen, m.Name))
		keepAll = keepAll || want.keepAll
		if a := p.planPlaceholder(m, want, record); a.Kind != "" {
			actions = append(actions, a)
		}
		a := p.planGuard(m, want)
		if a.Kind == "" && change.Member == m {
			a = change
		}
		if a.Kind == "" {
			a = p.planOwners(m)
		}
		if a.Kind != "" {
			actions = append(actions, a)
		}
	}
	return actions, keepAll
}

// wanted is what a member's guard should be.
type wanted struct {
	// absent says why there should be none, or is "".
	absent string
	// counted is whether it should have the budget's label.
	counted bool
	// confirm is whether it is in service, once it is certain that no drain has missed it.
	confirm bool
	keepAll bool
	// isBack is whether the member's locks and drains are over, if only since this sync.
	isBack bool
}

func (p *Planner) wantedFor(m *Member, record turn.Record, verdict rule.Verdict) wanted {
	s, locks := p.state, record.Of(m.Name, turn.Lock)
	switch {
	case m.Released:
		return wanted{absent: fmt.Sprintf("node %s is released by its %s annotation", m.Name, config.ReleaseAnnotation)}
	case !record.IsAway(m.Name) && !m.Drained:
		isNext := slices.ContainsFunc(locks, func(t turn.Turn) bool { return t.Awaits == turn.AwaitsUnlabelling })
		return wanted{counted: !isNext && (m.InBudget || !locks.In(turn.Preparing)), confirm: !m.Yields, isBack: true}
	}

	// The member is out. Its guard follows the rule's answer, and stays as it is while that is about to be known.
	isUndecided := verdict.Allowed() && s.Uncertain || verdict.Answer == rule.Unknown && !s.BudgetIsSound()
	mayGo := verdict.Allowed() && !isUndecided || isUndecided && !m.HasGuard()
	// With no agent, nothing tells a member that is being worked on from one that is dead, and may have to be emptied.
	isUp := s.Guard.Agent != nil || !m.IsDown() && (m.OperandsReady || m.OperandPods == "" && !s.Guard.DropIn)
	needsGuard := m.returning.Held() && (m.Guard != nil || !m.IsDown())
	isDrained := m.Drained || record.Of(m.Name, turn.Drain).In(turn.Granted)
	switch {
	case isDrained && !needsGuard && (mayGo || !isUp && !m.HasGuard()):
		return wanted{absent: "its member is being drained, and may go"}
	case mayGo || s.EveryServerAsks() || isUndecided && !m.InBudget:
		return wanted{}
	}
	// At an API server that calls no webhook, only the budget can refuse.
	return wanted{counted: m.InBudget || gate.KeepsAll(s), keepAll: true}
}

// planGuard returns the zero value if the guard is as wanted, or nothing can be done about it now.
func (p *Planner) planGuard(m *Member, want wanted) Action {
	a := Action{Member: m, Pod: m.Guard, counted: want.counted, confirm: want.confirm}
	mayCreate := m.Desired != nil && !m.AwaitsOperand && !p.refusedRecently(m)
	switch {
	case m.Guard != nil && !m.HasGuard(), m.Guard == nil && (want.absent != "" || !mayCreate):
		return Action{}
	case want.absent != "":
		a.Kind, a.Why = Delete, want.absent
	case m.Guard == nil:
		a.Kind = Create
		a.counted = a.counted && p.mayJoin(m)
	case kube.IsPodFinished(m.Guard) && p.Memory.timers.Expired(m.guardTimer("finished")) && mayCreate:
		a.Kind, a.Why = Replace, fmt.Sprintf("its phase is %s", m.Guard.Status.Phase)
	case kube.IsPodFinished(m.Guard):
		return Action{}
	// With no webhook, a drain that is being refused would get through between the two pods.
	case !want.isBack && m.returning.Held() && (m.needsFreshGuard() || m.Differs()) && mayCreate &&
		(!want.keepAll || !m.Cordoned || m.AlwaysCordoned):
		a.Kind, a.Why = Replace, "a new one has to show that its member is back"
	case want.counted && !m.InBudget && !p.mayJoin(m):
		return Action{}
	case want.counted != m.InBudget, want.confirm && !m.Confirmed, p.keepsReleaseLabel(m),
		!p.state.Guard.OwnLabels().AsSelector().Matches(labels.Set(m.Guard.Labels)):
		a.Kind = Relabel
	default:
		return Action{}
	}
	if a.Kind == Replace {
		a.counted = false // It joins in the next sync, when the budget has forgotten the old pod.
	}
	return a
}

// keepsReleaseLabel reports whether the guard still has the label that exempts its deletion from the rule, although
// whoever set that has not deleted it.
func (p *Planner) keepsReleaseLabel(m *Member) bool {
	return m.Guard.Labels[config.ReleaseLabel] == config.ReleasedByController ||
		p.Memory.timers.Expired(m.guardTimer("released"))
}

// mayJoin reports whether the member's guard may be given the budget's label.
func (p *Planner) mayJoin(m *Member) bool {
	// The entry of an earlier pod's eviction would stay for two minutes.
	_, isEvicted := view.Disruption(p.state.Budget, p.state.Guard.PodName(m.Name))
	// A drain of a member that is always cordoned leaves a trace only once the guard's boot has been recorded.
	return !isEvicted && (!m.AlwaysCordoned || p.state.GuardedBoots()[m.Name] == m.Boot())
}

// refusedRecently reports whether admission refused the member's guard too recently to ask again.
func (p *Planner) refusedRecently(m *Member) bool {
	return m.Refusal != nil && !p.Memory.timers.Expired(m.refusalTimer())
}
