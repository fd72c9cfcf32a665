package guard

import (
	"context"
	"time"

	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// holdTimeout is short because etcd drops writes while it elects a leader, and would keep us waiting for 7 s.
	// It grows while the writes keep failing, so that a slow API server still gets its turn.
	holdTimeout = 500 * time.Millisecond
	// quickRetriesFor is how long a failing write is retried without back-off. It outlasts a change of API server.
	quickRetriesFor = 3 * time.Second
)

// holdReconciler runs the loop that refuses drains as soon as a member is seen to be down. It acts on the caches
// alone, which is safe because it only ever makes the budget stricter. Ending a hold, and reporting it, are left to
// the main loop.
type holdReconciler struct {
	observer *observer
	writer   writer
	clock    clock.PassiveClock

	memory       memory
	firstAttempt time.Time
	failing      bool
}

func (h *holdReconciler) sync(ctx context.Context, _ string) (time.Duration, error) {
	state, err := h.observer.observe()
	if err != nil {
		return 0, err
	}
	if !h.failing {
		h.firstAttempt = h.clock.Now()
	}
	failingFor := h.clock.Since(h.firstAttempt)
	ctx, cancel := context.WithTimeout(ctx, min(max(holdTimeout, failingFor/2), syncTimeout))
	defer cancel()

	requeueAfter, err := h.tighten(ctx, state)
	if kube.IsStale(err) {
		// The cache may be watching the API server that has died, so it is not waited for.
		state.budget, err = getBudget(ctx, h.writer.client, h.writer.config)
		if err == nil {
			requeueAfter, err = h.tighten(ctx, state)
		}
	}
	h.failing = err != nil
	if h.failing && failingFor < quickRetriesFor {
		return controller.FirstRetry, nil
	}
	return requeueAfter, err
}

func (h *holdReconciler) tighten(ctx context.Context, state snapshot) (requeueAfter time.Duration, err error) {
	p := decideHold(h.writer.config, state, h.memory, h.clock.Now())
	h.memory = p.memory
	if len(p.actions) > 0 {
		_, err = h.writer.apply(ctx, p.actions[0])
	}
	return p.requeueAfter, err
}
