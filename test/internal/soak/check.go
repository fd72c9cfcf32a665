package soak

import (
	"fmt"
	"slices"
	"time"
)

const (
	// detectionWindow is how long a fault may go unnoticed, a change of leader included.
	detectionWindow = 20 * time.Second
	// newLeaderWindow is how long it may go unnoticed once a killed leader has a successor.
	newLeaderWindow = 10 * time.Second
	// replacementTime is how long a member may lack a guard after the operator has taken it.
	replacementTime = time.Minute
	settlingTime    = 10 * time.Second
	// patience is the longest wait for the next drain, and for a dead Node's removal.
	patience = 5 * time.Minute
)

// Violations is a pure function of the history.
func (h History) Violations() []string {
	return slices.Concat(h.brokenPromises(), h.stalls(), h.unsettledAddresses(), h.wrongNodes())
}

func (h History) brokenPromises() (found []string) {
	for _, grant := range h.of(Granted, Unguarded, RolledOut) {
		// The promise covers only a running guard, but nothing else excuses a missing one.
		if grant.Kind == Unguarded && slices.ContainsFunc(h.of(RolledOut, Replaced), func(e Event) bool {
			return e.Subject == grant.Subject && e.From < grant.To && grant.From-e.To < replacementTime
		}) {
			continue
		}
		for _, out := range h.of(Down, Drained) {
			if out.Subject != grant.Subject && h.knownBy(out) < grant.From && grant.To < out.To {
				found = append(found, fmt.Sprintf("promise: [%s] during [%s]", grant, out))
			}
		}
	}
	return found
}

// knownBy returns from when a member's absence must stop other evictions.
func (h History) knownBy(out Event) time.Duration {
	if out.Kind == Drained {
		return out.From
	}
	known := out.From + detectionWindow
	for _, kill := range h.of(OperatorKilled) {
		if out.From < kill.To && kill.From < known {
			known = max(known, kill.To+newLeaderWindow)
		}
	}
	return known
}

func (h History) longestWait() (longest time.Duration) {
	var last time.Duration
	for _, drain := range h.of(Drained) {
		longest, last = max(longest, drain.From-last), drain.From
	}
	return max(longest, h.Length-last)
}

func (h History) stalls() (found []string) {
	if wait := h.longestWait(); wait > patience || len(h.of(Drained)) == 0 {
		found = append(found, fmt.Sprintf("progress: no drain completed for %s", wait.Round(time.Second)))
	}
	if h.Writes == 0 {
		found = append(found, "progress: no write was acknowledged")
	}
	for _, e := range h.of(Stuck, WriteLost) {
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
