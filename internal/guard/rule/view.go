package rule

// View is all that the rule knows of one guard at one moment.
type View struct {
	Members []Member
	// Queue has the members that are waiting for a turn, the one that asked first in front.
	Queue []string
	// Floor is how many members must stay, however few Nodes are left.
	Floor int

	// Voters is how many etcd has. It is zero for a guard that does not cover etcd.
	Voters int
	// MissingVoters has the IDs of those that run on no member.
	MissingVoters []string
	// MayLoseQuorum is whether the administrator has said that the cluster is too small to keep one.
	MayLoseQuorum bool

	// AlwaysAllow is the eviction policy of that name, under which any unready member may go.
	AlwaysAllow bool
	// Unseen lists what the guard would have to see, and cannot.
	Unseen []Cause
}

// Member is one node of the guard.
type Member struct {
	Name  string
	State State
	// Released is whether an administrator has let it go, whatever the state of the others.
	Released bool
	// Unready is whether Kubernetes itself says that its guard is not Ready.
	Unready bool

	// The rest is known only from a member agent.

	// Failed is whether it is gone, or one of its operands is known to fail. An agent that has stopped shows neither.
	Failed bool
	// Operands has the health of each that it has to run, apart from etcd.
	Operands map[string]Health
	Vote     Vote
}

// State is where a member stands. It is in exactly one.
type State string

const (
	// InService means that it is healthy, has no turn, and has a guard that the budget counts.
	InService State = "InService"
	// Down means that it has no turn, and is not known to be healthy.
	Down State = "Down"
	// Leaving means that its turn is being prepared.
	Leaving State = "Leaving"
	// Out means that it may go down at any moment: it has a turn, or no guard that the budget counts.
	Out State = "Out"
	// Returning means that the work of its turn is over, and it is not back yet.
	Returning State = "Returning"
)

// Health is what is known of one operand. The zero value means nothing.
type Health int

// The known results of a check.
const (
	Passing Health = iota + 1
	Failing
)

// Vote is a member's part in etcd's quorum.
type Vote int

const (
	// NoVoter means that none of etcd's voters runs on the member.
	NoVoter Vote = iota
	// Voting means that its etcd has just answered a read through the quorum.
	Voting
	// MayBeVoting means that it runs a voter, and nothing shows whether that works.
	MayBeVoting
	// SeemsLost means that its etcd fails, or its machine is gone, and no other voter says that it hears from it.
	SeemsLost
	// Lost means that besides, the other voters say that they do not hear from it.
	Lost
)

// Quorum returns how many voters etcd needs.
func (v View) Quorum() int { return v.Voters/2 + 1 }

// others returns every member but m that passes the test.
func (v View) others(m Member, test func(Member) bool) (found []Member) {
	for _, other := range v.Members {
		if other.Name != m.Name && test(other) {
			found = append(found, other)
		}
	}
	return found
}

// mayGoDown reports whether the member cannot be relied on, however healthy it is now.
func (m Member) mayGoDown() bool { return m.State == Leaving || m.State == Out }
