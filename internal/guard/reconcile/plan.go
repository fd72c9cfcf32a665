package reconcile

import (
	"fmt"
	"slices"
	"strings"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/gate"
	"github.com/planeguard/planeguard/internal/guard/pods"
	"github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// checkLifetime is how old the agents' answers may be when a turn is granted on them.
	checkLifetime = 3 * time.Second
	// preparationPeriod is how often Options.OnLock is asked again.
	preparationPeriod = 100 * time.Millisecond
	// otherGuardsPeriod is how often Options.OtherGuards is.
	otherGuardsPeriod = time.Second
)

// memory is what the main loop carries from one sync to the next. Losing it can only make the controller wait longer.
type memory struct {
	view   view.Memory
	pods   pods.Memory
	timers controller.Timers
	// check is what the agents have been asked for the sake of the turns in checkFor, or "". checks counts them.
	check, checkFor string
	checks          int
}

// plan is what one sync is to do.
type plan struct {
	Observation
	// inactive is "" unless the guard is removed, or left exactly as it is. state then has no members.
	inactive report.Inactivity
	state    *view.State
	planner  *pods.Planner
	record   turn.Record
	gate     gate.Plan
	actions  []pods.Action
	// removesAgent is whether an earlier config has left an agent that no guard probes any more.
	removesAgent bool

	hasWork      bool
	memory       memory
	requeueAfter time.Duration // Zero means that only an event can change the plan.
}

func inactivity(guard config.Guard, seen Observation) report.Inactivity {
	switch {
	case seen.Management.State == operatorv1.Unmanaged:
		return report.Unmanaged
	case seen.Management.State == operatorv1.Removed && hasObjects(guard, seen):
		return report.Removing
	case seen.Management.State == operatorv1.Removed:
		return report.Removed
	case len(seen.Nodes) == 0: // A mistyped selector is likelier than a cluster with no members.
		return report.NoMembers
	case seen.HasForeignBudget(guard):
		return report.BudgetTaken
	}
	return ""
}

// decide makes no request, and changes none of its inputs.
func (o Options) decide(seen Observation, previous memory, now time.Time) plan {
	seen.Snapshot = seen.Agent.AddTo(seen.Snapshot)
	p := plan{Observation: seen, inactive: inactivity(o.Guard, seen), memory: memory{checks: previous.checks}}
	if p.inactive != "" {
		p.state = &view.State{Guard: o.Guard, Snapshot: seen.Snapshot}
		p.hasWork, p.requeueAfter = p.inactive == report.Removing, seen.Management.Recheck
		return p
	}
	if o.OtherGuards != nil && slices.ContainsFunc(seen.Nodes, view.IsCordoned) {
		seen.OtherGuards = o.OtherGuards()
	}
	p.state, p.memory.view = view.Observe(o.Guard, seen.Snapshot, previous.view, now)
	p.planner = pods.NewPlanner(p.state, previous.pods, now)
	p.memory.pods = p.planner.Memory
	if p.state.RecordErr == nil {
		o.stepTurns(&p, previous, now)
	}
	var keepAll bool
	p.actions, keepAll = p.planner.Plan(p.record)
	p.gate = gate.Decide(p.state, p.record, keepAll)
	p.removesAgent = o.Guard.Agent == nil && mayHaveAgent(seen) &&
		!slices.ContainsFunc(p.state.Members, func(m *view.Member) bool { return pods.ProbesAgent(m.Guard) })

	p.hasWork = p.gate.HasWork(p.state, now) || len(p.actions) > 0 || p.removesAgent
	p.requeueAfter = controller.Soonest(p.requeueAfter,
		p.memory.view.NextExpiry(), p.memory.pods.NextExpiry(), p.memory.timers.NextExpiry())
	if seen.Budget != nil && len(p.gate.Holds.Pods) > 0 {
		p.requeueAfter = controller.Soonest(p.requeueAfter, p.gate.Holds.RenewalIn(seen.Budget, now))
	}
	mayYield := slices.ContainsFunc(p.state.Members, func(m *view.Member) bool { return m.Drained || m.Yields })
	if o.OtherGuards != nil && (mayYield || len(seen.OtherGuards.AwayLater) > 0) {
		p.requeueAfter = controller.Soonest(p.requeueAfter, otherGuardsPeriod)
	}
	return p
}

// stepTurns takes the record one step on.
func (o Options) stepTurns(p *plan, previous memory, now time.Time) {
	s, m := p.state, &p.memory
	preparing := kube.Filter(s.Record, func(t turn.Turn) bool { return t.Phase == turn.Preparing })
	m.checkFor = strings.Join(kube.Map(preparing, turn.Turn.Key), " ")
	waits := turnWaits(s.Record)
	if previous.check != "" && previous.checkFor == m.checkFor {
		waits[previous.check] = checkLifetime
	}
	m.timers = previous.timers.Advance(now, waits)
	if waits[previous.check] > 0 && !m.timers.Expired(previous.check) {
		m.check = previous.check
	}

	words := report.Waits{
		Check: m.check, Preparations: map[string]string{},
		Silent: func(t turn.Turn) bool { return m.timers.Expired(renewalTimer(t)) },
	}
	for _, t := range preparing {
		if o.OnLock != nil && t.Kind() == turn.Lock && !m.timers.Expired(preparationTimer(t)) {
			words.Preparations[t.Node] = o.OnLock(t.Node)
		}
	}
	record := turn.Step(s.Record, turn.Input{
		Now: now, Uncertain: s.Uncertain, Silent: words.Silent, Settled: p.planner.Settled,
		View: s.View, Checked: func(record turn.Record) rule.View { return s.Checked(record, m.check) },
		Members: kube.Map(p.planner.Members, func(member *pods.Member) turn.Member {
			return p.turnMember(member, words.Preparations[member.Name] == "")
		}),
	})
	p.record = report.Subject{State: s, Turns: record, Planner: p.planner}.Explained(words)

	awaits := func(wait turn.Wait) bool {
		return slices.ContainsFunc(record, func(t turn.Turn) bool { return t.Awaits == wait })
	}
	if awaits(turn.AwaitsCheck) && m.check == "" && o.Guard.Agent != nil {
		m.checks++
		m.check = fmt.Sprint(o.ID, "-", m.checks)
		waits[m.check] = checkLifetime
		m.timers = m.timers.Advance(now, waits)
	}
	if awaits(turn.AwaitsPreparation) {
		p.requeueAfter = preparationPeriod
	}
}

func turnWaits(record turn.Record) controller.Waits {
	waits := controller.Waits{}
	for _, t := range record {
		if t.Pending() || t.Renewing {
			waits[renewalTimer(t)] = turn.RequestLifetime
		}
		if t.Phase == turn.Preparing {
			waits[preparationTimer(t)] = turn.MaxPreparation
		}
	}
	return waits
}

// renewalTimer starts again with each renewal.
func renewalTimer(t turn.Turn) string {
	return fmt.Sprint("renewal/", t.Key(), "/", t.RenewedAt.Unix())
}

func preparationTimer(t turn.Turn) string { return "preparation/" + t.Key() }

func (p *plan) turnMember(m *pods.Member, isPrepared bool) turn.Member {
	s := p.state
	// With no webhook, no drain asks for its turn. So one is presumed of a cordoned member whose eviction the budget
	// refuses only because it cannot tell one member from another.
	presumesDrain := !s.WebhookEnforced && m.Cordoned && !m.AlwaysCordoned && !m.Yields &&
		gate.WouldRefuse(s, m.Member) && (!m.IsHealthy() || rule.MinAvailable(s.View(s.Record)) >= len(s.Members))
	return turn.Member{
		Name: m.Name, BootID: m.BootID(), OperandPods: m.OperandPods, Boot: m.Boot(),
		Released: m.Released, Cordoned: m.Cordoned && !m.Yields, Drained: m.Drained,
		AwaitsDrainGrant: presumesDrain, NeedsRollout: p.planner.NeedsRollout(m),
		Uncounted: gate.Uncounts(s, m.Member), InBudget: m.InBudget && m.HasGuard(),
		Prepared: isPrepared, Healthy: m.IsBack(), AwayLater: slices.Contains(s.OtherGuards.AwayLater, m.Name),
	}
}
