package controller

import "time"

// Starts maps each fact to the time it was first seen. A fact that a pass does not mention is forgotten.
type Starts map[string]time.Time

// Pass is one look at the world.
type Pass struct {
	now      time.Time
	previous Starts
	current  Starts
	next     time.Duration
}

// NewPass continues from the previous pass's Starts, which it does not change.
func NewPass(previous Starts, now time.Time) *Pass {
	return &Pass{now: now, previous: previous, current: Starts{}}
}

// Lasted notes that the fact is true now, and reports whether it has been for at least d.
func (p *Pass) Lasted(fact string, d time.Duration) bool {
	start, seen := p.previous[fact]
	if !seen {
		start = p.now
	}
	p.current[fact] = start
	return p.Reached(start.Add(d))
}

// Reached reports whether the deadline has come.
func (p *Pass) Reached(deadline time.Time) bool {
	left := deadline.Sub(p.now)
	if left > 0 && (p.next == 0 || left < p.next) {
		p.next = left
	}
	return left <= 0
}

// Starts returns what the next pass continues from.
func (p *Pass) Starts() Starts {
	return p.current
}

// Next returns the time until an answer of this pass would change, or zero if none would.
func (p *Pass) Next() time.Duration {
	return p.next
}
