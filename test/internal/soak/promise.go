package soak

import (
	"fmt"
	"slices"
	"time"
)

// A fault can always come between a check and what follows from it. Nothing but these windows excuses a grant.
const (
	// deletionWindow runs from the operator's last check until it asks for a guard's deletion. An eviction has no such
	// window, since it is checked on arrival.
	deletionWindow = time.Second
	// returnWindow runs from the last moment at which a request can be refused until the command returns. For a drain
	// that is the guard's grace period of 3 s, and two of kubectl's polls of 1 s.
	returnWindow = 5 * time.Second
	// putBackWindow runs from a fault until a drained member has a pod again, without which a repeated drain sends no
	// request that could be refused. Its agent notices a fault within 3 s, and etcd may need 2 s to elect a leader.
	putBackWindow = 5 * time.Second
)

// probeResolution is how long after its last failed probe a member may still have been down.
const probeResolution = 2 * time.Second

var (
	// removals take a guard pod away, and grants are all that lets a member go.
	removals = []Kind{Granted, RolledOut, Deleted, Replaced}
	grants   = append([]Kind{DrainReturned, LockReturned}, removals...)
	// turns are a member's leave to be out, and absences are all that keeps another from going.
	turns    = []Kind{Drained, Locked, Unguarded}
	absences = append([]Kind{Down, Ailing}, turns...)
)

// judgeGrants compares each grant with the other members' state at the moment of its answer. It returns those that broke the
// promise, and those that only a window excuses.
func (h History) judgeGrants() (broken, excused []string) {
	for _, grant := range slices.DeleteFunc(h.of(grants...), h.endsLock) {
		for _, out := range h.of(absences...) {
			if out.Subject == grant.Subject || !out.covers(grant.To) || h.hadNoVote(grant.Subject, grant.To) {
				continue
			}
			conflict := fmt.Sprintf("[%s] during [%s]", grant, out)
			if since, isSudden := h.conflictBegan(grant, out); isSudden && h.couldNotKnow(grant, since) {
				excused = append(excused, "within a window: "+conflict)
			} else {
				broken = append(broken, "promise: "+conflict)
			}
		}
	}
	return broken, excused
}

// endsLock reports whether the event is the fresh guard that shows a locked member to be back. That member has its turn
// already, and is never without a pod that refuses its drain. Any other replacement is a rollout, which has to wait.
func (h History) endsLock(e Event) bool {
	return e.Kind == Replaced && slices.ContainsFunc(h.of(LockEnding), func(ending Event) bool {
		return ending.Subject == e.Subject && ending.covers(e.From)
	})
}

// hadNoVote reports whether letting the member go at that moment was a repair, which costs no further vote.
func (h History) hadNoVote(member string, moment time.Duration) bool {
	return slices.ContainsFunc(h.of(Down), func(down Event) bool {
		return down.Subject == member && down.From <= moment && moment < down.To+probeResolution
	})
}

// conflictBegan returns since when the absence has forbidden the grant, and whether it began with something that nobody
// asked for: a fault, or the recovery of a member that was free to go while it was dead. A turn that was given in the
// ordinary way is known from its first instant.
func (h History) conflictBegan(grant, out Event) (since time.Duration, isSudden bool) {
	since, isSudden = out.From, !slices.Contains(turns, out.Kind) || h.hadNoVote(out.Subject, out.From)
	for _, down := range h.of(Down) {
		if recovered := down.To + probeResolution; down.Subject == grant.Subject && since < recovered && recovered <= grant.To {
			since, isSudden = recovered, true
		}
	}
	return since, isSudden
}

// couldNotKnow reports whether a change at that time came too late to stop the grant.
func (h History) couldNotKnow(grant Event, change time.Duration) bool {
	switch grant.Kind {
	case LockReturned:
		return change >= grant.From && h.timeWithWrites(change, grant.To) <= returnWindow
	case DrainReturned:
		removal, found := h.lastRemovalDuring(grant)
		if !found {
			return grant.To-change <= putBackWindow
		}
		return h.couldNotKnow(removal, change) && h.timeWithWrites(max(change, removal.To), grant.To) <= returnWindow
	case Deleted, Replaced:
		if h.isGranted(grant.Subject, grant.From) { // The operator takes back a guard that it had put back.
			return grant.From-change <= putBackWindow
		}
		return grant.From-change <= deletionWindow
	default:
		return change >= grant.From
	}
}

// timeWithWrites leaves out the time in which the API did not answer, and so no command could learn that it was done.
// That time has a limit of its own.
func (h History) timeWithWrites(from, to time.Duration) time.Duration {
	length := to - from
	for _, gap := range h.of(WriteGap) {
		length -= max(0, min(to, gap.To)-max(from, gap.From))
	}
	return length
}

func (h History) lastRemovalDuring(drain Event) (last Event, found bool) {
	for _, removal := range h.of(removals...) {
		if removal.Subject == drain.Subject && drain.covers(removal.From) {
			last, found = removal, true
		}
	}
	return last, found
}

func (h History) isGranted(member string, moment time.Duration) bool {
	return slices.ContainsFunc(h.of(Drained, Locked), func(turn Event) bool { return turn.Subject == member && turn.covers(moment) })
}
