package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/gate"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// holdTimeout is short because etcd drops writes while it elects a leader, and would keep us waiting for 7 s.
	// It grows while the writes keep failing, so that a slow API server still gets its turn.
	holdTimeout = 500 * time.Millisecond
	// quickRetriesFor is how long a failing write is retried without back-off. It outlasts a change of API server.
	quickRetriesFor = 3 * time.Second
	// overcountedAfter is how long the budget's status may count a guard that is gone or not Ready. It outlasts the lag
	// between two caches.
	overcountedAfter = 300 * time.Millisecond
)

// HoldReconciler is the loop that refuses drains as soon as a member is seen to be down. It acts on the caches alone,
// which is safe because it only ever closes the budget. Ending a hold, and reporting it, are left to the main loop.
type HoldReconciler struct {
	Options
	memory       view.Memory
	timers       controller.Timers
	firstAttempt time.Time
	isFailing    bool
}

// Sync is that of a controller.Loop.
func (h *HoldReconciler) Sync(ctx context.Context, _ string) (time.Duration, error) {
	seen, err := h.Observe()
	if err != nil {
		return 0, err
	}
	if !h.isFailing {
		h.firstAttempt = h.Clock.Now()
	}
	failingFor := h.Clock.Since(h.firstAttempt)
	ctx, cancel := context.WithTimeout(ctx, min(max(holdTimeout, failingFor/2), syncTimeout))
	defer cancel()

	err = h.hold(ctx, seen)
	if kube.IsStale(err) {
		// The cache may be watching the API server that has died, so it is not waited for.
		budgets := h.Client.PolicyV1().PodDisruptionBudgets(h.Guard.Namespace)
		if seen.Budget, err = kube.Get(ctx, budgets.Get, h.Guard.BudgetName()); err == nil {
			err = h.hold(ctx, seen)
		}
	}
	h.isFailing = err != nil
	if h.isFailing && failingFor < quickRetriesFor {
		return controller.FirstRetry, nil
	}
	return controller.Soonest(h.memory.NextExpiry(), h.timers.NextExpiry()), err
}

func (h *HoldReconciler) hold(ctx context.Context, seen Observation) error {
	if inactivity(h.Guard, seen) != "" || seen.Budget == nil {
		h.memory, h.timers = view.Memory{}, controller.Timers{}
		return nil
	}
	now := h.Clock.Now()
	var s *view.State
	s, h.memory = view.Observe(h.Guard, seen.Agent.AddTo(seen.Snapshot), h.memory, now)
	holds, waits := gate.WantedHolds(s, s.Record), controller.Waits{}
	if holds.Overcounted(s.Budget) {
		waits["overcounted"] = overcountedAfter
	}
	h.timers = h.timers.Advance(now, waits)
	isCountedThoughDown := func(m *view.Member) bool {
		return m.IsDown() && m.InBudget && kube.IsPodReady(m.Guard) && !m.Held && !m.Evicted
	}
	if !slices.ContainsFunc(s.Members, isCountedThoughDown) && !h.timers.Expired("overcounted") {
		return nil
	}
	_, err := gate.Writer{Guard: h.Guard, Client: h.Client}.Hold(ctx, s.Budget, holds.Besides(s.Budget), now)
	return err
}
