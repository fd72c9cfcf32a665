package soak

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// replacementTime is how long a member may lack a guard after the operator has taken it.
	replacementTime = time.Minute
	settlingTime    = 10 * time.Second
	// lockPatience is the longest that a lock may be refused while no other member is out. It allows for the last one's
	// guard to become Ready, and for a new leader.
	lockPatience = 90 * time.Second
	// patience is the longest wait for the next drain or lock, and for a dead Node's removal.
	patience = 5 * time.Minute
)

// Violations is a pure function of the history.
func (h History) Violations() []string {
	return slices.Concat(h.brokenPromises(), h.stalls(), h.unsettledAddresses(), h.sharedAddresses(), h.wrongNodes())
}

// brokenPromises allows no time for a fault to be noticed.
func (h History) brokenPromises() (found []string) {
	for _, grant := range h.of(Granted, LockGranted, Unguarded, RolledOut) {
		follows := func(kinds []Kind, within time.Duration) bool {
			return slices.ContainsFunc(h.of(kinds...), func(e Event) bool {
				return e.Subject == grant.Subject && e.From < grant.To && grant.From-e.To < within
			})
		}
		// The promise covers only a running guard, but nothing else excuses a missing one.
		if grant.Kind == Unguarded && follows([]Kind{RolledOut, Replaced}, replacementTime) {
			continue
		}
		for _, out := range h.of(Down, Drained, Locked) {
			// Of two members that are down, one may be repaired if the other keeps its vote.
			isRepair := grant.Kind == LockGranted && follows([]Kind{Down}, 0) && strings.HasPrefix(out.Detail, "kube-")
			if out.Subject != grant.Subject && out.From < grant.From && grant.To < out.To && !isRepair {
				found = append(found, fmt.Sprintf("promise: [%s] during [%s]", grant, out))
			}
		}
	}
	return found
}

// longestWaitFor returns the longest time in which no event of these kinds began.
func (h History) longestWaitFor(kinds ...Kind) (longest time.Duration) {
	var last time.Duration
	for _, e := range h.of(kinds...) {
		longest, last = max(longest, e.From-last), e.From
	}
	return max(longest, h.Length-last)
}

// longestWithOthersIn returns the longest stretch of the wait in which no other member was out. A lock must be refused
// for the rest, however long that is.
func (h History) longestWithOthersIn(wait Event) (longest time.Duration) {
	since := wait.From
	for _, out := range h.of(Down, Drained, Locked) {
		if out.Subject != wait.Subject && out.From < wait.To {
			longest, since = max(longest, out.From-since), max(since, out.To)
		}
	}
	return max(longest, wait.To-since)
}

func (h History) stalls() (found []string) {
	for _, wait := range h.of(LockAwaited) {
		if needless := h.longestWithOthersIn(wait); needless > lockPatience {
			found = append(found, fmt.Sprintf("progress: [%s] for %s with no other member out", wait, needless.Round(time.Second)))
		}
	}
	if wait := h.longestWaitFor(Drained, Locked); wait > patience {
		found = append(found, fmt.Sprintf("progress: no drain or lock was granted for %s", wait.Round(time.Second)))
	}
	// Drains compete with locks, and lose about every other turn.
	if wait := h.longestWaitFor(Drained); wait > 2*patience || len(h.of(Drained)) == 0 {
		found = append(found, fmt.Sprintf("progress: no drain completed for %s", wait.Round(time.Second)))
	}
	if h.Writes == 0 {
		found = append(found, "progress: no write was acknowledged")
	}
	for _, e := range h.of(Stuck, WriteLost, AddressChanged) {
		found = append(found, e.String())
	}
	return found
}

func (h History) unsettledAddresses() (found []string) {
	for _, e := range h.of(Unsettled) {
		if e.To-e.From > settlingTime {
			found = append(found, "address: "+e.String())
		}
	}
	return found
}

func (h History) sharedAddresses() (found []string) {
	latest := map[string]Event{}
	for _, assignment := range h.of(Assigned) {
		earlier := latest[assignment.Subject]
		if earlier.Kind == Assigned && assignment.From < earlier.To {
			found = append(found, fmt.Sprintf("given twice: [%s] during [%s]", assignment, earlier))
		}
		latest[assignment.Subject] = assignment
	}
	return found
}

func (h History) wrongNodes() (found []string) {
	dead := map[string]Event{}
	for _, kill := range h.of(MachineKilled) {
		dead[kill.Subject] = kill
	}
	for _, removal := range h.of(NodeRemoved) {
		if kill, killed := dead[removal.Subject]; !killed || removal.To < kill.From {
			found = append(found, "live Node: "+removal.String())
		} else if removal.From-kill.To <= patience {
			delete(dead, removal.Subject)
		}
	}
	for _, kill := range dead {
		found = append(found, "dead Node not removed in time: "+kill.String())
	}
	return found
}
