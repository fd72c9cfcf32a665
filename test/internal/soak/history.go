package soak

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// Kind says what an Event is.
type Kind string

// What the soak did.
const (
	// Down is a member whose etcd has no vote, from the fault to the last sign of it.
	Down Kind = "down"
	// Ailing is the same for a member that has lost another operand, and still votes.
	Ailing Kind = "ailing"
	// Drained is a member from its drain's first return until it is about to be uncordoned.
	Drained Kind = "drained"
	// Locked is a member from its lock's first return until it has rebooted, or the script gives up.
	Locked Kind = "locked"
	// LockAwaited runs from a script's first request for a lock until it has it.
	LockAwaited Kind = "lock awaited"
	// LockEnding runs from the end of a script's work under a lock until it has seen the lock freed.
	LockEnding Kind = "lock ending"
	// OperatorKilled lasts until there is a new leader.
	OperatorKilled Kind = "operator killed"
	ConfigEdited   Kind = "config edited"
	ImageChanged   Kind = "image changed"
	HostRefusing   Kind = "host refusing"
	MachineKilled  Kind = "machine killed"
)

// What it saw. A request runs from its question to its answer.
const (
	// DrainReturned is a run of kubectl drain that succeeded.
	DrainReturned Kind = "drain returned"
	// LockReturned is a run of planeguard maintenance begin that succeeded. It begins at the time of the grant, if the
	// lock records one and the command had to wait for it.
	LockReturned Kind = "lock returned"
	// Granted is an eviction or deletion of a guard by anyone but the operator.
	Granted Kind = "granted"
	// RolledOut and Deleted are the operator's own eviction and deletion of a guard.
	RolledOut Kind = "rolled out"
	Deleted   Kind = "guard deleted"
	// Replaced is such a deletion while a placeholder is on the node, so that a drain still has to ask.
	Replaced Kind = "guard replaced"
	// Unguarded is a member from any of those four until it is given a new guard.
	Unguarded Kind = "unguarded"
	// Leaderless runs from a leader's last renewal of the operator's Lease until another has it.
	Leaderless Kind = "leaderless"
	// WriteGap runs from one acknowledged write to the next.
	WriteGap Kind = "no write"
	// QuorumLost is two members that are Down at once. The checker derives it.
	QuorumLost Kind = "quorum lost"
	// Unsettled is an address that no node serves, or several do.
	Unsettled   Kind = "unsettled"
	NodeRemoved Kind = "node removed"
	WriteLost   Kind = "write lost"
	// Assigned is an address from when a Service was seen to have it until the Service's deletion was asked for.
	Assigned Kind = "assigned"
	// AddressChanged is a Service that lost the address that it had.
	AddressChanged Kind = "address changed"
	// Stuck is something that the soak could not do in time.
	Stuck Kind = "stuck"
)

// Event is a stretch of time, counted from the start of the soak.
type Event struct {
	Kind Kind
	// Subject is a node or an address.
	Subject  string
	From, To time.Duration
	Detail   string
}

func (e Event) String() string {
	return strings.TrimSpace(fmt.Sprintf("%.1fs-%.1fs %s %s %s", e.From.Seconds(), e.To.Seconds(), e.Kind, e.Subject, e.Detail))
}

func (e Event) covers(moment time.Duration) bool { return e.From <= moment && moment < e.To }

// longestOutside returns the longest stretch of the event that none of the others covers. They are in order of their starts.
func (e Event) longestOutside(others []Event) (longest time.Duration) {
	since := e.From
	for _, other := range others {
		if other.From < e.To {
			longest, since = max(longest, other.From-since), max(since, other.To)
		}
	}
	return max(longest, e.To-since)
}

// History is all that the checker knows.
type History struct {
	Events []Event
	// Length is how long drains were tried.
	Length time.Duration
	// Writes were acknowledged. Refusals were of drains, evictions and repeated requests for a lock.
	Writes, Refusals int
}

func (h History) of(kinds ...Kind) []Event {
	events := slices.DeleteFunc(slices.Clone(h.Events), func(e Event) bool { return !slices.Contains(kinds, e.Kind) })
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.From, b.From) })
	return events
}

// String lists the events in the order of their ends.
func (h History) String() string {
	var text strings.Builder
	for _, e := range slices.SortedStableFunc(slices.Values(h.Events), func(a, b Event) int { return cmp.Compare(a.To, b.To) }) {
		fmt.Fprintln(&text, e)
	}
	return text.String()
}

// Counts sums the history up in one line.
func (h History) Counts() string {
	counts := []string{fmt.Sprintf("%d writes, %d refused", h.Writes, h.Refusals)}
	for _, kind := range []Kind{
		Drained, DrainReturned, Locked, LockReturned, RolledOut, Deleted, Replaced, Down, Ailing,
		OperatorKilled, ConfigEdited, ImageChanged, HostRefusing, MachineKilled, NodeRemoved, Assigned,
	} {
		counts = append(counts, fmt.Sprint(len(h.of(kind)), " ", kind))
	}
	overlapping := slices.DeleteFunc(h.of(Down, Ailing), func(e Event) bool {
		return !slices.ContainsFunc(h.of(Down, Ailing), func(first Event) bool { return first.Subject != e.Subject && first.From < e.From && e.From < first.To })
	})
	counts = append(counts, fmt.Sprint(len(overlapping), " broken during another"))
	longest := func(kind Kind) (seconds float64) {
		for _, e := range h.of(kind) {
			seconds = max(seconds, (e.To - e.From).Seconds())
		}
		return seconds
	}
	var needless time.Duration
	for _, wait := range h.of(LockAwaited) {
		needless = max(needless, h.longestWithOthersIn(wait))
	}
	return fmt.Sprintf("%s; longest without a write %.1fs, longest unsettled %.1fs, longest without a leader %.0fs, longest wait for a drain %.0fs, "+
		"longest wait for a lock %.0fs, or %.0fs with no other member out", strings.Join(counts, ", "),
		longest(WriteGap), longest(Unsettled), longest(Leaderless), h.longestWaitFor(Drained).Seconds(), longest(LockAwaited), needless.Seconds())
}

// recorder writes a History from many goroutines.
type recorder struct {
	began time.Time
	log   func(...any)

	mu      sync.Mutex
	history History
}

func (r *recorder) record(kind Kind, subject string, from, to time.Time, detail string) {
	event := Event{Kind: kind, Subject: subject, From: from.Sub(r.began), To: to.Sub(r.began), Detail: detail}
	r.log(event)
	r.update(func(h *History) { h.Events = append(h.Events, event) })
}

func (r *recorder) update(change func(*History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.history)
}
