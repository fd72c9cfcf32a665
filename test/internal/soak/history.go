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
	// Down is a member that is broken, from the fault to the last sign of it.
	Down Kind = "down"
	// Drained is a member from its grant until it is uncordoned.
	Drained Kind = "drained"
	// Locked is a member from the grant of its lock until it has rebooted.
	Locked Kind = "locked"
	// LockAwaited runs from a script's first request for a lock until it has it.
	LockAwaited Kind = "lock awaited"
	// OperatorKilled lasts until there is a new leader.
	OperatorKilled Kind = "operator killed"
	ConfigEdited   Kind = "config edited"
	ImageChanged   Kind = "image changed"
	HostRefusing   Kind = "host refusing"
	MachineKilled  Kind = "machine killed"
)

// What it saw. A request runs from its question to its answer.
const (
	// Granted is a drain's eviction of a running guard.
	Granted Kind = "granted"
	// LockGranted runs from the time that the lock records until its caller knew.
	LockGranted Kind = "lock granted"
	// Unguarded is a drain that found no running guard to evict.
	Unguarded Kind = "unguarded"
	// RolledOut and Replaced are the operator's own eviction and deletion of a guard.
	RolledOut Kind = "rolled out"
	Replaced  Kind = "replaced"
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

// History is all that the checker knows.
type History struct {
	Events []Event
	// Length is how long drains were tried.
	Length time.Duration
	// Writes were acknowledged. Refusals were of evictions.
	Writes, Refusals int
	LongestWriteGap  time.Duration
}

func (h History) of(kinds ...Kind) []Event {
	events := slices.DeleteFunc(slices.Clone(h.Events), func(e Event) bool { return !slices.Contains(kinds, e.Kind) })
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.From, b.From) })
	return events
}

// String lists the events in the order of their ends.
func (h History) String() string {
	var text strings.Builder
	for _, e := range h.Events {
		fmt.Fprintln(&text, e)
	}
	return text.String()
}

// Counts sums the history up in one line.
func (h History) Counts() string {
	counts := []string{fmt.Sprintf("%d writes (longest gap %.1fs), %d refused", h.Writes, h.LongestWriteGap.Seconds(), h.Refusals)}
	for _, kind := range []Kind{Granted, LockGranted, Unguarded, RolledOut, Replaced, Down, OperatorKilled, ConfigEdited, ImageChanged, HostRefusing, MachineKilled, NodeRemoved, Assigned} {
		counts = append(counts, fmt.Sprint(len(h.of(kind)), " ", kind))
	}
	overlapping := slices.DeleteFunc(h.of(Down), func(e Event) bool {
		return !slices.ContainsFunc(h.of(Down), func(first Event) bool { return first.From < e.From && e.From < first.To })
	})
	counts = append(counts, fmt.Sprint(len(overlapping), " down during another"))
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
	return fmt.Sprintf("%s; longest unsettled %.1fs, longest without a leader %.0fs, longest wait for a drain %.0fs, "+
		"longest wait for a lock %.0fs, or %.0fs with no other member out", strings.Join(counts, ", "),
		longest(Unsettled), longest(OperatorKilled), h.longestWaitFor(Drained).Seconds(), longest(LockAwaited), needless.Seconds())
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
