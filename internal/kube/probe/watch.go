package probe

import (
	"context"
	"time"
)

// Schedule says how often to probe, and how many results in a row it takes to change the outcome.
type Schedule struct {
	Period           time.Duration
	FailureThreshold int32
	// SuccessThreshold does not apply to the first outcome, for which one pass is enough.
	SuccessThreshold int32
	// FailOnTimeout makes one timeout enough, since it has already taken several periods.
	FailOnTimeout bool
}

// Watch probes until the context ends. It calls changed with the first outcome, and whenever that changes.
func Watch(ctx context.Context, schedule Schedule, probe func() Result, changed func(Result)) {
	ticker := time.NewTicker(schedule.Period)
	defer ticker.Stop()
	var outcome *Result
	var passes, failures int32
	for {
		result := probe()
		if ctx.Err() != nil {
			return
		}
		var convincing bool
		if result.Passed() {
			passes, failures = min(passes+1, schedule.SuccessThreshold), 0
			convincing = outcome == nil || passes == schedule.SuccessThreshold
		} else {
			passes, failures = 0, min(failures+1, schedule.FailureThreshold)
			convincing = failures == schedule.FailureThreshold || result.TimedOut && schedule.FailOnTimeout
		}
		if convincing && (outcome == nil || *outcome != result) {
			outcome = &result
			changed(result)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
