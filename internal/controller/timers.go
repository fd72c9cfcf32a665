package controller

import (
	"context"
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
)

// Timers tell whether something has been true for long enough. They use the controller's clock alone, so a node with
// a wrong clock cannot shorten a wait. A Timers value never changes: a decide function takes one from its memory,
// and returns the next. The zero value has no timer.
type Timers struct {
	now       time.Time
	deadlines map[string]time.Time
}

// Waits has a key for each thing that is true now, with how long it must stay true before its timer expires.
type Waits map[string]time.Duration

// Advance returns the timers as they are at now. A timer starts for each new key of waits. One that is already running
// keeps its deadline, and one whose key is not in waits is dropped.
func (t Timers) Advance(now time.Time, waits Waits) Timers {
	next := Timers{now: now, deadlines: make(map[string]time.Time, len(waits))}
	for key, wait := range waits {
		deadline, running := t.deadlines[key]
		if !running {
			deadline = now.Add(wait)
		}
		next.deadlines[key] = deadline
	}
	return next
}

// Fault is a finding that counts only once it has lasted for a while. The Key names its timer.
type Fault struct {
	conditions.Finding
	Key   string
	After time.Duration
}

// Lasting advances the timers of the faults, and returns those that have lasted. A change of leader or an upgrade must
// not clear a condition, only for it to come back when the timers expire. So if these are a controller's first timers,
// and one of the faults has the reason that is already reported, all of them count at once.
func (t Timers) Lasting(now time.Time, faults []Fault, reported conditions.Reason) (conditions.Findings, Timers) {
	inherited := !t.Started() && slices.ContainsFunc(faults, func(f Fault) bool { return f.Reason == reported })
	waits := Waits{}
	for _, fault := range faults {
		waits[fault.Key] = fault.After
		if inherited {
			waits[fault.Key] = 0
		}
	}
	next := t.Advance(now, waits)
	lasting := kube.Filter(faults, func(f Fault) bool { return next.Expired(f.Key) })
	return kube.Map(lasting, func(f Fault) conditions.Finding { return f.Finding }), next
}

// Started reports whether these timers have ever been advanced.
func (t Timers) Started() bool { return t.deadlines != nil }

// Expired reports whether the key has a timer, and its deadline has come.
func (t Timers) Expired(key string) bool {
	deadline, running := t.deadlines[key]
	return running && !deadline.After(t.now)
}

// NextExpiry returns the time until another timer expires, or zero if none will.
func (t Timers) NextExpiry() time.Duration {
	var next time.Duration
	for _, deadline := range t.deadlines {
		next = Soonest(next, deadline.Sub(t.now))
	}
	return next
}

// Soonest returns the shortest delay that is above zero, or zero if there is none.
func Soonest(delays ...time.Duration) time.Duration {
	var soonest time.Duration
	for _, delay := range delays {
		if delay > 0 && (soonest == 0 || delay < soonest) {
			soonest = delay
		}
	}
	return soonest
}

// Sleep waits for the delay, or until the context ends. It reports whether the context is still alive.
func Sleep(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(delay):
	}
	return ctx.Err() == nil
}
