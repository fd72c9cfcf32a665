package rule

import "slices"

// Answer says whether a member may go. Unknown is never to be taken for Yes.
type Answer string

// The answers.
const (
	Yes     Answer = "yes"
	No      Answer = "no"
	Unknown Answer = "unknown"
)

// Verdict is an answer, with one reason for a yes, and otherwise with every reason against.
type Verdict struct {
	Answer  Answer
	Reasons []Reason
}

// Reason is one ground for an answer.
type Reason struct {
	Cause Cause
	// Subject is the member, operand or voter that the Cause speaks of, if any.
	Subject string
}

// Cause is a kind of reason. Its value is also the reason of a condition.
type Cause string

// These are the causes of a yes.
const (
	OthersInService Cause = "OthersInService"
	Released        Cause = "Released"
	AlreadyDown     Cause = "AlreadyDown"
)

// These are the causes of a no that ends by itself, or when a member is repaired.
const (
	// MemberNotInService names another member.
	MemberNotInService Cause = "MemberNotInService"
	// EarlierRequest names a member that may go now, and asked first.
	EarlierRequest Cause = "EarlierRequest"
)

// These are the causes of a no that lasts while every member is healthy.
const (
	// OnlyCopy names an operand that no other member runs.
	OnlyCopy Cause = "OnlyCopy"
	// VoteNeeded means that etcd has no voter to spare.
	VoteNeeded Cause = "VoteNeeded"
	// VoterMissing names one that runs on no member.
	VoterMissing Cause = "EtcdVoterMissing"
	BelowFloor   Cause = "BelowFloor"
)

// These are the causes of an unknown.
const (
	NotAMember Cause = "NotAMember"
	// BudgetMissing also covers one that has been edited so that it allows too much.
	BudgetMissing      Cause = "BudgetMissing"
	TurnsUnreadable    Cause = "LocksUnreadable"
	EtcdNotFound       Cause = "EtcdNotFound"
	EtcdMembersUnknown Cause = "EtcdMembersUnknown"
	EtcdNotExternal    Cause = "EtcdNotExternal"
)

// Allowed reports whether the answer is Yes.
func (v Verdict) Allowed() bool { return v.Answer == Yes }

// AwaitsOthers reports whether another member is out or goes first. If not, only the layout can stand in the way.
func (v Verdict) AwaitsOthers() bool {
	return slices.ContainsFunc(v.Reasons, func(r Reason) bool {
		return r.Cause == MemberNotInService || r.Cause == EarlierRequest
	})
}

func yes(cause Cause) Verdict { return Verdict{Answer: Yes, Reasons: []Reason{{Cause: cause}}} }
