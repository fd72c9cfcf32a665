package guard

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/openshift/library-go/pkg/controller/factory"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
)

const (
	syncTimeout = 15 * time.Second
	// tightenTimeout is short because etcd drops writes while it elects a leader, and would keep us waiting for
	// 7 s. It grows with each failure, so a slow API server still gets its turn.
	tightenTimeout = 500 * time.Millisecond
	// urgentAttempts is how often a hold is retried before any time is spent on reporting.
	urgentAttempts = 6
	retryStep      = 50 * time.Millisecond
	maxRetryDelay  = 5 * time.Second
)

// decider turns a snapshot into a plan.
type decider func(snapshot) plan

func (c *reconciler) sync(ctx context.Context, syncContext factory.SyncContext) error {
	recheck, err := c.reconcile(ctx)
	if recheck > 0 {
		syncContext.Queue().AddAfter(factory.DefaultQueueKey, recheck)
	}
	return err
}

// reconcile is one sync: observe, decide, apply, report. It returns when to look again, or zero.
func (c *reconciler) reconcile(ctx context.Context) (time.Duration, error) {
	slowCtx, interrupt := context.WithTimeout(ctx, syncTimeout)
	defer interrupt()
	c.interrupt.Store(&interrupt)

	decide, err := c.chooseDecider()
	if err != nil {
		return 0, err
	}
	state, err := c.caches.observe(c.config)
	if err != nil {
		return 0, err
	}
	p := decide(state)
	c.watchURLs(p.probeURLs)

	if p.tighten != nil && !c.cacheOutrun {
		err = c.tighten(ctx, *p.tighten)
	}
	if err == nil && (len(p.actions) > 0 || p.tighten != nil && c.cacheOutrun) {
		p, err = c.applyFresh(slowCtx, state, p, decide)
	}

	c.cacheOutrun = outrun(err)
	switch {
	case c.cacheOutrun, errors.Is(slowCtx.Err(), context.Canceled):
		return retryStep, nil
	case err == nil:
		c.failures = 0
		return p.recheck, c.report(slowCtx, p)
	}
	return c.fail(ctx, p, err)
}

// chooseDecider asks the operator's resource and the conditionals what is wanted of the guard.
func (c *reconciler) chooseDecider() (decider, error) {
	m, err := c.mandate.Read()
	if err != nil {
		return nil, err
	}
	// The last report may have been another process's.
	c.memory.degraded = m.MessageIfTrue(c.config.controllerName() + "Degraded")
	if len(c.announced) == 0 {
		c.memory.progressing = m.MessageIfTrue(c.config.controllerName()+"Progressing") != ""
	}
	if m.Decision == conditional.Leave {
		return func(snapshot) plan {
			p := idle(finding{reason: m.Reason, degraded: m.Failed, message: "The guard is left as it is because " + m.Why})
			p.recheck = m.Recheck
			return p
		}, nil
	}
	if m.Decision == conditional.Delete {
		return func(state snapshot) plan {
			p := idle(finding{reason: m.Reason, message: "There is no guard because " + m.Why})
			p.status.Unwanted = true
			if p.actions = decideRemoval(c.config, state, m.Why); len(p.actions) > 0 {
				p.findings[0].reason, p.findings[0].message = "Removing", "The guard is being removed because "+m.Why
			}
			return p
		}, nil
	}
	return func(state snapshot) plan {
		c.memory.probes = c.probes()
		p := decide(c.config, state, c.memory, c.clock.Now())
		c.memory.starts = p.starts
		maps.DeleteFunc(c.memory.refusals, func(node string, _ refusal) bool { return !slices.Contains(p.needGuards, node) })
		maps.DeleteFunc(c.memory.marks, func(node string, _ int) bool { return !slices.Contains(p.down, node) })
		return p
	}, nil
}

func (c *reconciler) tighten(ctx context.Context, a action) error {
	ctx, cancel := context.WithTimeout(ctx, min(tightenTimeout*time.Duration(1+c.failures*c.failures/4), syncTimeout))
	defer cancel()
	return c.writer.apply(ctx, a)
}

// applyFresh decides again from the API server's own state, and carries that plan out. The cached plan only
// showed that there is work: acting on it could take a second guard away before the first is seen to be gone.
func (c *reconciler) applyFresh(ctx context.Context, state snapshot, cached plan, decide decider) (plan, error) {
	state, err := state.refreshed(ctx, c.writer.client, c.config)
	if err != nil {
		return cached, err
	}
	p := decide(state)
	if p.tighten != nil {
		if err := c.tighten(ctx, *p.tighten); err != nil {
			return p, err
		}
	}
	for _, a := range p.actions {
		err := c.writer.apply(ctx, a)
		switch refused, isRefusal := errors.AsType[refusedError](err); {
		case isRefusal:
			c.memory.refusals[a.member.name] = refusal{message: message.Clip(refused.Error()), at: c.clock.Now(), mayPass: apierrors.IsInternalError(refused)}
		case err != nil:
			return p, err // Later actions may rely on this one.
		case a.kind == markGuard:
			c.memory.marks[a.pod.Spec.NodeName]++
		case a.member != nil:
			delete(c.memory.refusals, a.member.name)
		}
		// Most writes bring an event, but a refusal or a dry run does not.
		if err != nil || a.kind == rehearseImage {
			p.recheck = retryStep
		}
	}
	return p, nil
}

// fail schedules a retry, and reports the error once it has lasted.
func (c *reconciler) fail(ctx context.Context, p plan, err error) (time.Duration, error) {
	if c.failures++; c.failures == 1 {
		c.failingSince = c.clock.Now()
	}
	if p.tighten != nil && c.failures <= urgentAttempts {
		return retryStep, err
	}
	// Missing rights or a missing namespace will not pass by themselves.
	hopeless := c.failures > urgentAttempts && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err))
	if hopeless || c.clock.Since(c.failingSince) >= c.config.DegradedAfter {
		p.findings = append(p.findings, finding{reason: "RequestFailing", degraded: true, message: "The controller keeps failing at " + message.Clip(err.Error())})
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return min(retryStep*time.Duration(c.failures*c.failures), maxRetryDelay), errors.Join(err, c.report(ctx, p))
}
