package controller

import "time"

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
