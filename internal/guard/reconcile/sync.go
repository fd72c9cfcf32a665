package reconcile

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/openshift/library-go/pkg/operator/events"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/agents"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/gate"
	"github.com/planeguard/planeguard/internal/guard/pods"
	"github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

const syncTimeout = 15 * time.Second

// Options are what the loops need.
type Options struct {
	Guard    config.Guard
	Client   kubernetes.Interface
	Recorder events.Recorder
	// Publish is called at the end of each sync.
	Publish func(ctx context.Context, sync report.Sync, next, last report.Report) error
	// OnLock is that of guard.Dependencies, and OtherGuards gives view.Snapshot's. Either may be nil.
	OnLock      func(node string) (waitingFor string)
	OtherGuards func() view.OtherGuards

	Clock clock.PassiveClock
	// ID differs from that of every other process.
	ID           string
	Observe      func() (Observation, error)
	SetProbeURLs func([]string)
	// Agents is nil for a guard that has none. WakeAgents is called when it has new orders.
	Agents     *agents.Reconciler
	WakeAgents func()
}

// Reconciler is the main loop.
type Reconciler struct {
	Options
	memory     memory
	lastReport report.Report
}

// outcome is what came of a plan.
type outcome struct {
	plan
	// budget is as it was last read or written, and nil if there is none.
	budget *policyv1.PodDisruptionBudget
	err    error
}

// Sync is that of a controller.Loop.
func (r *Reconciler) Sync(ctx context.Context, _ string) (time.Duration, error) {
	seen, err := r.Observe()
	if err != nil {
		return 0, err
	}
	result := outcome{plan: r.decide(seen, r.memory, r.Clock.Now()), budget: seen.Budget}
	r.SetProbeURLs(result.state.ProbeURLs)
	r.orderAgents(result.plan)
	if result.hasWork {
		result = r.apply(ctx, result)
		r.orderAgents(result.plan)
	}
	r.memory = result.memory
	if kube.IsStale(result.err) {
		return 0, result.err // What we know is out of date, so it is not reported.
	}
	sync := r.describe(result)
	next := report.New(sync, r.lastReport, r.Clock.Now())
	err = r.Publish(ctx, sync, next, r.lastReport)
	r.lastReport = next
	return controller.Soonest(result.requeueAfter, next.NextExpiry()), errors.Join(result.err, err)
}

func (r *Reconciler) orderAgents(p plan) {
	if r.Agents == nil {
		return
	}
	var orders *agents.Orders
	if p.inactive == "" {
		orders = new(agents.NewOrders(p.state, p.Agent.Webhook, p.memory.check))
	}
	if r.Agents.SetOrders(orders) {
		r.WakeAgents()
	}
}

// apply decides again from the API server's own state, and carries that plan out. The cached plan only showed that
// there is work: acting on it could take a second guard away before the first is seen to be gone.
func (r *Reconciler) apply(ctx context.Context, cached outcome) outcome {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	fresh, err := cached.Refreshed(ctx, r.Client, r.Guard)
	// The probes and reports are read after the budget. If that has a hold from the other loop, they then show why.
	seen, observeErr := r.Observe()
	if cached.err = cmp.Or(err, observeErr); cached.err != nil {
		return cached
	}
	fresh.Probes = seen.Probes
	seen.Snapshot = fresh
	result := outcome{plan: r.decide(seen, cached.memory, r.Clock.Now()), budget: seen.Budget}
	switch result.inactive {
	case report.Removing:
		result.err = Remove(ctx, r.Guard, r.Client, r.Recorder, seen, seen.Management.Why)
	case "":
		result.err = r.write(ctx, &result)
	default:
	}
	return result
}

func (r *Reconciler) write(ctx context.Context, o *outcome) (err error) {
	budgets := gate.Writer{Guard: r.Guard, Client: r.Client, Recorder: r.Recorder}
	o.budget, err = budgets.Apply(ctx, o.state, o.gate, r.Clock.Now())
	if o.budget != nil && o.state.RecordErr == nil && o.budget.Annotations[turn.Annotation] == o.record.Encode() {
		r.announce(o.state.Record, o.record)
	}
	if err != nil {
		return err
	}
	// Each action is for another pod, so one that fails keeps none of the others from being tried.
	for _, a := range o.actions {
		failure := pods.Writer{Guard: r.Guard, Client: r.Client, Recorder: r.Recorder}.Apply(ctx, o.state, a)
		refusal, isRefused := errors.AsType[pods.RefusedError](failure)
		if failure != nil && !isRefused {
			err = cmp.Or(err, failure)
			continue
		}
		o.memory.pods = o.memory.pods.After(a, refusal.Unwrap())
		if isRefused || a.Kind == pods.DryRun { // Unlike a write, it brings no event.
			o.requeueAfter = controller.FirstRetry
		}
	}
	if o.removesAgent && err == nil {
		if err = (agents.Writer{Guard: r.Guard, Client: r.Client}).Remove(ctx); err == nil {
			err = budgets.ForgetAgent(ctx, o.budget)
		}
	}
	return err
}

// announce makes an event of each lock that has been granted or freed, and of each release.
func (r *Reconciler) announce(before, after turn.Record) {
	for _, t := range after {
		switch isNew := t.Phase == turn.Granted && before.Find(t.Request).Phase != turn.Granted; {
		case isNew && t.Kind() == turn.Lock:
			r.Recorder.Event("LockGranted", t.Describe())
		case isNew && t.Kind() == turn.Release:
			r.Recorder.Warningf("MemberReleased", "Node %s is released by its %s annotation", t.Node,
				config.ReleaseAnnotation)
		}
	}
	for _, t := range before {
		if t.Kind() == turn.Lock && t.GrantedAt != nil && !after.IsLocked(t.Node) {
			r.Recorder.Eventf("LockFreed", "The maintenance of %s by %s is over", t.Node, t.Owner)
		}
	}
}

// describe has the budget and the record as they are stored, which may not be what the plan wanted.
func (r *Reconciler) describe(o outcome) report.Sync {
	state := *o.state
	state.Budget = o.budget
	sync := report.Sync{
		Subject:    report.Subject{State: &state, Planner: o.planner, Turns: state.Record},
		Management: o.Management, Inactive: o.inactive, Gate: o.gate, HadWork: o.hasWork, Err: o.err,
		HasWebhook: o.Agent.Webhook != nil,
	}
	if o.budget != nil && o.budget.Annotations[turn.Annotation] == o.record.Encode() {
		sync.Turns = o.record
	}
	if r.Agents != nil {
		sync.AgentDigest, sync.Err = r.Agents.PodDigest(), cmp.Or(o.err, r.Agents.Err())
	}
	return sync
}
