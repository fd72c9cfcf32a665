package soak

import (
	"fmt"
	"slices"
	"time"
)

const (
	// lockPatience is the longest that a lock may be refused while no other member is out. It allows for the last one's
	// guard to become Ready, and for a new leader.
	lockPatience = 90 * time.Second
	// patience is the longest wait for the next drain or lock, and for a dead Node's removal.
	patience = 5 * time.Minute
)

// Violations is a pure function of the history.
func (h History) Violations() []string {
	brokenPromises, _ := h.judgeGrants()
	return slices.Concat(brokenPromises, h.outages(), h.stalls(), h.sharedAddresses(), h.wrongNodes())
}

// Notices are what a reader must know although it is no violation: each use of a window, and each loss of quorum.
func (h History) Notices() []string {
	_, notices := h.judgeGrants()
	for _, loss := range h.quorumLosses() {
		notices = append(notices, loss.String())
	}
	return notices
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
func (h History) longestWithOthersIn(wait Event) time.Duration {
	return wait.longestOutside(slices.DeleteFunc(h.of(Down, Ailing, Drained, Locked), func(out Event) bool { return out.Subject == wait.Subject }))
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
