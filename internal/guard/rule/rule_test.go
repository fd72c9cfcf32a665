package rule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// healthy returns members m1, m2 and so on, each with a voter and an API server.
func healthy(members int) View {
	v := View{Voters: members}
	for i := range members {
		v.Members = append(v.Members, Member{
			Name: fmt.Sprint("m", i+1), State: InService, Vote: Voting, Operands: map[string]Health{"api": Passing},
		})
	}
	return v
}

// fail takes the member down with this vote, and leaves its API server as it is.
func (m *Member) fail(vote Vote) { m.State, m.Failed, m.Vote = Down, true, vote }

func (v Verdict) text() string {
	words := []string{string(v.Answer) + ":"}
	for _, reason := range v.Reasons {
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%s(%s)", reason.Cause, reason.Subject), "()"))
	}
	return strings.Join(words, " ")
}

func TestMayGo(t *testing.T) {
	type members = []Member
	for _, test := range []struct {
		name    string
		members int
		change  func(v *View, m members)
		want    string
		minimum int
	}{
		{"one of three healthy members may go", 3, func(*View, members) {}, "yes: OthersInService", 2},
		{"one that is out is asked about anew", 3, func(_ *View, m members) { m[0].State = Out }, "yes: OthersInService", 2},
		{"and stays once another is down", 3, func(_ *View, m members) { m[0].State, m[2].State = Out, Down }, "no: MemberNotInService(m3)", 2},
		{"every state but one stands in the way", 4, func(_ *View, m members) { m[1].State, m[2].State, m[3].State = Leaving, Out, Returning },
			"no: MemberNotInService(m2) MemberNotInService(m3) MemberNotInService(m4)", 3},
		{"five members still lose only one", 5, func(_ *View, m members) { m[4].State = Out }, "no: MemberNotInService(m5)", 4},
		{"a node that is no member is not called safe", 3, func(_ *View, m members) { m[0].Name = "other" }, "unknown: NotAMember(m1)", 2},
		{"a release overrides everything", 2, func(v *View, m members) {
			m[0].Released, m[1].State, v.Unseen = true, Down, []Cause{EtcdNotFound}
		}, "yes: Released", 2},

		{"turns are served in order", 3, func(v *View, _ members) { v.Queue = []string{"m2", "m1"} }, "no: EarlierRequest(m2)", 2},
		{"the first in the queue goes", 3, func(v *View, _ members) { v.Queue = []string{"m1", "m2"} }, "yes: OthersInService", 2},
		{"a request does not keep the repair that it waits for waiting", 3, func(v *View, m members) {
			v.Queue, m[0].State = []string{"m2"}, Down
		}, "yes: OthersInService", 2},
		{"nor does one that can never be granted", 3, func(v *View, m members) {
			v.Queue, m[1].Operands["dns"] = []string{"gone", "m2"}, Passing
		}, "yes: OthersInService", 3},

		{"two voters have none to spare", 2, func(*View, members) {}, "no: VoteNeeded(m1)", 2},
		{"unless the administrator says so", 2, func(v *View, _ members) { v.MayLoseQuorum = true }, "yes: OthersInService", 1},
		{"a member with no voter needs none", 3, func(v *View, m members) { v.Voters, m[0].Vote = 2, NoVoter }, "yes: OthersInService", 3},
		{"a sole member may go", 1, func(*View, members) {}, "yes: OthersInService", 0},
		{"but not the last of three", 1, func(v *View, _ members) { v.Floor = 2 }, "no: BelowFloor", 2},
		{"the floor keeps the last two", 2, func(v *View, _ members) { v.Floor, v.MayLoseQuorum = 2, true }, "no: BelowFloor", 2},
		{"a voter on no member keeps all", 3, func(v *View, _ members) { v.Voters, v.MissingVoters = 4, []string{"ab"} }, "no: EtcdVoterMissing(ab)", 3},
		{"the only copy of an operand stays", 3, func(_ *View, m members) { m[0].Operands["dns"] = Passing }, "no: OnlyCopy(dns)", 3},

		{"what cannot be seen is unknown", 3, func(v *View, _ members) {
			v.Unseen = []Cause{BudgetMissing, TurnsUnreadable, EtcdNotFound, EtcdMembersUnknown, EtcdNotExternal}
		}, "unknown: BudgetMissing LocksUnreadable EtcdNotFound EtcdMembersUnknown EtcdNotExternal", 3},
		{"a known obstacle makes that a no", 3, func(v *View, m members) {
			v.Unseen, m[1].State = []Cause{EtcdNotFound}, Out
		}, "no: MemberNotInService(m2) EtcdNotFound", 3},
		{"not even a dead member goes unseen", 3, func(v *View, m members) {
			v.Unseen = []Cause{EtcdMembersUnknown}
			m[0].fail(Lost)
		}, "unknown: EtcdMembersUnknown", 3},

		{"a lost voter may go beside a member that is out", 3, func(_ *View, m members) { m[0].fail(Lost); m[1].State = Out }, "yes: AlreadyDown", 2},
		{"one that only seems lost may not", 3, func(_ *View, m members) { m[0].fail(SeemsLost); m[1].State = Out }, "no: MemberNotInService(m2)", 2},
		{"nor beside one that is leaving", 3, func(_ *View, m members) { m[0].fail(SeemsLost); m[1].State = Leaving }, "no: MemberNotInService(m2)", 2},
		{"unless a quorum stays without both", 5, func(_ *View, m members) { m[0].fail(SeemsLost); m[1].State = Out }, "yes: AlreadyDown", 4},
		{"with no quorum, a lost voter is needed back", 3, func(_ *View, m members) { m[0].fail(Lost); m[1].fail(Lost) }, "no: MemberNotInService(m2)", 2},
		{"a failed member that votes is not down", 5, func(_ *View, m members) { m[0].fail(Voting); m[1].State = Out }, "no: MemberNotInService(m2)", 4},
		{"nor is one that may", 5, func(_ *View, m members) { m[0].fail(MayBeVoting); m[1].State = Out }, "no: MemberNotInService(m2)", 4},
		{"nor one of which nothing is known", 3, func(_ *View, m members) {
			m[0].State, m[0].Vote, m[1].State = Down, NoVoter, Down
		}, "no: MemberNotInService(m2)", 2},
		{"a failed member keeps the last API server that may work", 3, func(_ *View, m members) {
			m[0].fail(Lost)
			m[0].Operands["api"], m[1].State, m[2].Operands["api"] = 0, Out, Failing
		}, "no: MemberNotInService(m2)", 2},
		{"but not one that fails", 3, func(_ *View, m members) {
			m[0].fail(Lost)
			m[0].Operands["api"], m[1].State, m[2].Operands["api"] = Failing, Out, Failing
		}, "yes: AlreadyDown", 2},

		{"AlwaysAllow lets any unready member go", 3, func(v *View, m members) { v.AlwaysAllow, m[0].Unready, m[1].State = true, true, Out }, "yes: AlreadyDown", 2},
		{"and no other", 3, func(v *View, m members) { v.AlwaysAllow, m[1].State = true, Out }, "no: MemberNotInService(m2)", 2},
	} {
		t.Run(test.name, func(t *testing.T) {
			v := healthy(test.members)
			test.change(&v, v.Members)
			require.Equal(t, test.want, MayGo(v, "m1").text())
			require.Equal(t, test.minimum, MinAvailable(v))
		})
	}
}

func TestAMemberIsBackOnlyWhenHealthySettledAndRebooted(t *testing.T) {
	require.True(t, IsBack(Return{Healthy: true, Settled: true}))
	require.False(t, IsBack(Return{Healthy: true, Settled: true, AwaitsReboot: true}))
	require.False(t, IsBack(Return{Healthy: true}))
	require.False(t, IsBack(Return{Settled: true}))
}

// randomView returns one that could be true, with no release and none of the settings that waive the promise.
func randomView(random *rand.Rand) View {
	v, seldom := View{Floor: random.IntN(3)}, func() bool { return random.IntN(5) == 0 }
	hasEtcd := !seldom()
	for _, m := range healthy(2 + random.IntN(5)).Members {
		if !hasEtcd || seldom() {
			m.Vote = NoVoter
		} else {
			v.Voters++
		}
		if random.IntN(3) == 0 {
			m.State, m.Operands["api"] = []State{Down, Leaving, Out, Returning}[random.IntN(4)], Health(random.IntN(3))
			if m.Vote != NoVoter {
				m.Vote = []Vote{Voting, MayBeVoting, SeemsLost, Lost}[random.IntN(4)]
			}
			m.Failed = m.Vote == SeemsLost || m.Vote == Lost || m.Operands["api"] == Failing
		}
		if seldom() {
			m.Operands = nil
		}
		if seldom() {
			v.Queue = slices.Insert(v.Queue, random.IntN(len(v.Queue)+1), m.Name)
		}
		v.Members = append(v.Members, m)
	}
	if hasEtcd && seldom() {
		v.Voters, v.MissingVoters = v.Voters+1, []string{"missing"}
	}
	if random.IntN(25) == 0 {
		v.Unseen = []Cause{EtcdMembersUnknown}
	}
	return v
}

func TestAYesKeepsThePromise(t *testing.T) {
	random, yeses := rand.New(rand.NewPCG(1, 1)), map[Cause]int{}
	for range 10000 {
		v := randomView(random)
		for _, m := range v.Members {
			verdict := MayGo(v, m.Name)
			if !verdict.Allowed() {
				continue
			}
			yeses[verdict.Reasons[0].Cause]++
			// At worst, every vote or copy that is in doubt works on m and on no other, and all who may go down do.
			var othersAway, votes, copies int
			for _, other := range v.Members {
				stays := other.Name != m.Name && other.State != Out && other.State != Leaving
				if other.Name != m.Name && other.State != InService {
					othersAway++
				}
				if stays && other.Vote == Voting {
					votes++
				}
				if stays && other.Operands["api"] == Passing {
					copies++
				}
			}
			health, hasAPI := m.Operands["api"]
			require.Empty(t, v.Unseen, "%s of %+v", m.Name, v)
			require.True(t, m.Vote == NoVoter || m.Vote == Lost || 2*votes > v.Voters, "the quorum goes with %s of %+v", m.Name, v)
			require.True(t, !hasAPI || health == Failing || copies > 0, "the last copy goes with %s of %+v", m.Name, v)
			require.True(t, othersAway == 0 || m.Failed && m.Vote != Voting, "%s is the second to go of %+v", m.Name, v)
		}
	}
	require.Greater(t, min(yeses[OthersInService], yeses[AlreadyDown]), 1000, "too few answers were checked")
}

func TestTheBudgetLetsOneHealthyMemberGoOnlyIfAnyOneMay(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 5000 {
		v := randomView(random)
		minimum := MinAvailable(v)
		v.Queue = nil
		for i := range v.Members {
			v.Members[i].State, v.Members[i].Failed = InService, false
		}
		anyMayGo := !slices.ContainsFunc(v.Members, func(m Member) bool { return !MayGo(v, m.Name).Allowed() })
		require.GreaterOrEqual(t, minimum, len(v.Members)-1, "%+v", v)
		require.Equal(t, anyMayGo, minimum < len(v.Members), "%+v", v)
	}
}
