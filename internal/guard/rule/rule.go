// Package rule is the one place that decides whether a member may go. Evictions, deletions, locks, rollouts, the
// budget's minimum and every status come from it. The promise that it keeps is:
//
//	A drain, lock or rollout goes ahead only if, at that moment, it cannot cost etcd its quorum or take a second
//	member out before the first is back. Whatever cannot be seen is not called safe.
//
// It has no clock, no memory and no words. Package view gathers its input, and package report words its answers.
package rule

import (
	"maps"
	"slices"
)

// MayGo says whether the member on the node may go down now. It answers for a member that is already out too, since a
// drain or a lock that is asked for again needs a new yes.
func MayGo(v View, node string) Verdict {
	i := slices.IndexFunc(v.Members, func(m Member) bool { return m.Name == node })
	if i < 0 {
		return Verdict{Answer: Unknown, Reasons: []Reason{{Cause: NotAMember, Subject: node}}}
	}
	m := v.Members[i]
	switch {
	case m.Released:
		return yes(Released)
	case len(v.Unseen) == 0 && costsNothing(v, m):
		return yes(AlreadyDown)
	}
	verdict := Verdict{Answer: No, Reasons: obstacles(v, m)}
	if len(verdict.Reasons) == 0 {
		verdict.Answer = Unknown
	}
	for _, cause := range v.Unseen {
		verdict.Reasons = append(verdict.Reasons, Reason{Cause: cause})
	}
	if len(verdict.Reasons) > 0 {
		return verdict
	}
	if first := firstInQueue(v); first != "" && first != m.Name {
		return Verdict{Answer: No, Reasons: []Reason{{Cause: EarlierRequest, Subject: first}}}
	}
	return yes(OthersInService)
}

// MinAvailable returns the budget's minimum: one less than the members. A budget cannot tell one member from another,
// so it keeps them all if any one has to stay.
func MinAvailable(v View) int {
	mustStay := func(m Member) bool { return len(Lasting(v, m)) > 0 }
	if len(v.Unseen) > 0 || slices.ContainsFunc(v.Members, mustStay) {
		return max(len(v.Members), v.Floor)
	}
	return max(len(v.Members)-1, 0)
}

// Lasting returns why the member could not go even if every other one were in service.
func Lasting(v View, m Member) (reasons []Reason) {
	if v.Floor >= len(v.Members) {
		reasons = append(reasons, Reason{Cause: BelowFloor})
	}
	for _, id := range v.MissingVoters {
		reasons = append(reasons, Reason{Cause: VoterMissing, Subject: id})
	}
	if len(v.Members) == 1 { // There is nothing to choose: every restart is an outage.
		return reasons
	}
	if m.Vote != NoVoter && v.Voters-1 < v.Quorum() && !v.MayLoseQuorum {
		reasons = append(reasons, Reason{Cause: VoteNeeded, Subject: m.Name})
	}
	for _, operand := range slices.Sorted(maps.Keys(m.Operands)) {
		runsIt := func(other Member) bool { _, runs := other.Operands[operand]; return runs }
		if len(v.others(m, runsIt)) == 0 {
			reasons = append(reasons, Reason{Cause: OnlyCopy, Subject: operand})
		}
	}
	return reasons
}

// obstacles returns why the others cannot do without m.
func obstacles(v View, m Member) (reasons []Reason) {
	for _, other := range v.others(m, func(other Member) bool { return other.State != InService }) {
		reasons = append(reasons, Reason{Cause: MemberNotInService, Subject: other.Name})
	}
	return append(reasons, Lasting(v, m)...)
}

// firstInQueue returns the member whose turn is next, or "". A request that cannot be granted keeps nobody waiting,
// since it may be waiting for the repair of the very member behind it.
func firstInQueue(v View) string {
	for _, node := range v.Queue {
		if slices.ContainsFunc(v.Members, func(m Member) bool { return m.Name == node && len(obstacles(v, m)) == 0 }) {
			return node
		}
	}
	return ""
}

// costsNothing reports whether m is down already, and its going would take neither a vote nor the last working copy of
// an operand. Protection must not prevent repair, so such a member may go even while another is out.
func costsNothing(v View, m Member) bool {
	if v.AlwaysAllow {
		return m.Unready
	}
	if !m.Failed || m.Vote == Voting || m.Vote == MayBeVoting {
		return false
	}
	// A vote that only seems lost may still count, so the quorum must then hold without those who may go down too.
	votes := func(other Member) bool { return other.Vote == Voting && (m.Vote == Lost || !other.mayGoDown()) }
	if v.Voters > 0 && len(v.others(m, votes)) < v.Quorum() {
		return false
	}
	for operand, health := range m.Operands {
		hasCopy := func(other Member) bool { return other.Operands[operand] == Passing && !other.mayGoDown() }
		if health != Failing && len(v.others(m, hasCopy)) == 0 {
			return false
		}
	}
	return true
}

// Return is what is known of a member whose work is over.
type Return struct {
	// AwaitsReboot is whether a reboot was announced, and has not been seen. A node looks healthy until it goes down.
	AwaitsReboot bool
	// Healthy is whether its operands pass their checks.
	Healthy bool
	// Settled is whether that has been so for long enough to rule out a report from before the work.
	Settled bool
}

// IsBack reports whether the member's turn is over, so that another member may have one.
func IsBack(r Return) bool { return !r.AwaitsReboot && r.Healthy && r.Settled }
