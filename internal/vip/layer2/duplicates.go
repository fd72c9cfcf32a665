package layer2

import "time"

// firstWaits are the times for which each of the first probes waits. A Service's address is taken after the first of
// them, since a machine on the same network answers within a few milliseconds. If one answers later, it is given back.
var firstWaits = []time.Duration{20 * time.Millisecond, 200 * time.Millisecond, 500 * time.Millisecond}

const (
	// A machine has let go once it has missed this many probes in a row, which follow each other quickly.
	missedProbes = 3
	missedWait   = 100 * time.Millisecond
)

// Duplicate is another machine that answers for an address.
type Duplicate struct {
	MAC MAC
	// Since is when it was first heard. It is zero if there is no such machine.
	Since time.Time
	// KeepsServiceDown is whether the address is a Service's that has never been found unused, and so is not taken.
	KeepsServiceDown bool
}

// duplicateCheck looks for another machine that has one address. It makes no system call, and reads no clock.
type duplicateCheck struct {
	found Duplicate
	// passed is whether the address has been found unused, or in the pool's own use. It stays true, so that a failover
	// waits for no check, and a newcomer cannot take an address down.
	passed bool
	// sent counts all probes, and unanswered those since the last answer.
	sent, unanswered int
	// next is when step is due, or zero if never.
	next time.Time
}

// allowsServing reports whether a Service's address may be taken.
func (c *duplicateCheck) allowsServing() bool {
	return c.passed || c.sent > 1 && c.found.Since.IsZero()
}

// hasVerdict reports whether the first probe has had its time.
func (c *duplicateCheck) hasVerdict() bool { return c.passed || c.sent > 1 }

func (c *duplicateCheck) hear(mac MAC, now time.Time) {
	c.unanswered = 0
	if c.found.Since.IsZero() {
		c.found, c.next = Duplicate{MAC: mac, Since: now}, earliest(c.next, now.Add(missedWait))
	}
}

// step is called when next has come, and reports whether to send a probe. A machine that answers is asked again after
// the time retry. An unused address is probed again after the time recheck, or never if that is zero.
func (c *duplicateCheck) step(now time.Time, retry, recheck time.Duration) (probe bool) {
	wait := recheck
	switch isFound := !c.found.Since.IsZero(); {
	case c.passed && recheck == 0:
		c.found = Duplicate{}
	case isFound && c.unanswered == 0:
		probe, wait = true, retry
	case isFound && c.unanswered < missedProbes:
		probe, wait = true, missedWait
	case isFound, !c.passed && c.sent >= len(firstWaits):
		c.found, c.passed = Duplicate{}, true
	case !c.passed:
		probe, wait = true, firstWaits[c.sent]
	default:
		probe = true
	}
	if probe {
		c.sent++
		c.unanswered++
	}
	c.next = time.Time{}
	if wait > 0 {
		c.next = now.Add(wait)
	}
	return probe
}
