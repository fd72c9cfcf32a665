package guard

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/openshift/library-go/pkg/operator/v1helpers"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	syncTimeout = 15 * time.Second
	// reportTimeout bounds how long a status that cannot be written delays the next sync.
	reportTimeout = 5 * time.Second
)

// reconciler runs the main loop, which does everything that the guard does.
type reconciler struct {
	observer     *observer
	writer       writer
	clock        clock.PassiveClock
	operator     v1helpers.OperatorClient
	onStatus     func(Status)
	setProbeURLs func([]string)

	memory     memory
	lastReport report
}

// outcome is what came of a plan.
type outcome struct {
	plan
	// budget is as it was last read or written, and nil if there is none.
	budget *policyv1.PodDisruptionBudget
	err    error
}

func (r *reconciler) sync(ctx context.Context, _ string) (time.Duration, error) {
	state, err := r.observer.observe()
	if err != nil {
		return 0, err
	}
	result := outcome{plan: decide(r.writer.config, state, r.memory, r.clock.Now()), budget: state.budget}
	r.setProbeURLs(result.probeURLs)
	if len(result.actions) > 0 {
		result = r.apply(ctx, state, result)
	}
	r.memory = result.memory
	if kube.IsStale(result.err) {
		return 0, result.err // What we know is out of date, so it is not reported.
	}
	if result.awaitsCaches {
		return result.requeueAfter, result.err
	}
	next := newReport(r.writer.config, state.management, result, r.lastReport, r.clock.Now())
	err = r.publish(ctx, next)
	r.lastReport = next
	return controller.Soonest(result.requeueAfter, next.timers.NextExpiry()), errors.Join(result.err, err)
}

// apply decides again from the API server's own state, and carries that plan out. The cached plan only showed that
// there is work: acting on it could take a second guard away before the first is seen to be gone.
func (r *reconciler) apply(ctx context.Context, state snapshot, cached outcome) outcome {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	state, cached.err = state.refreshed(ctx, r.writer.client, r.writer.config)
	if cached.err == nil && state.budget == nil { // The service account then has the only record of the locks.
		accounts := r.writer.client.CoreV1().ServiceAccounts(r.writer.config.Namespace)
		state.account, cached.err = kube.Get(ctx, accounts.Get, r.writer.config.accountName())
	}
	if cached.err != nil {
		return cached
	}
	// The probes and reports are read after the budget. If that has a hold from the other loop, they then show why.
	state.probes = r.observer.probes()
	if r.observer.agent != nil {
		state.agent, state.seesWebhook = r.observer.agent()
	}
	result := outcome{plan: decide(r.writer.config, state, cached.memory, r.clock.Now()), budget: state.budget}
	for _, a := range result.actions {
		stored, err := r.writer.apply(ctx, a)
		if stored != nil {
			result.budget = stored
		}
		refused, isRefused := errors.AsType[refusedError](err)
		if err != nil && !isRefused {
			result.err = cmp.Or(result.err, err)
			if a.independent {
				continue
			}
			break
		}
		result.memory = result.memory.after(a, refused.error)
		if isRefused { // Unlike a write, it brings no event.
			result.requeueAfter = controller.FirstRetry
		}
	}
	return result
}
