package view

import (
	"slices"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// View returns the rule's input, were this the record of turns.
func (s *State) View(record turn.Record) rule.View {
	v := rule.View{
		Floor: s.Policy.Floor, MayLoseQuorum: s.Policy.MayLoseQuorum, Unseen: s.unseen(),
		AlwaysAllow:   s.Guard.UnhealthyPodEvictionPolicy == policyv1.AlwaysAllow,
		MissingVoters: kube.Map(s.Etcd.Missing, func(e *EtcdMember) string { return e.ID }),
	}
	if s.Etcd.Complete {
		v.Voters = len(s.Etcd.Voters())
	}
	for _, t := range record {
		if t.Phase == turn.Waiting {
			v.Queue = append(v.Queue, t.Node)
		}
	}
	for _, m := range s.Members {
		v.Members = append(v.Members, rule.Member{
			Name: m.Name, State: s.StateOf(m, record), Released: m.Released,
			Unready: m.isUnready(),
			Failed:  s.isGone(m) || slices.ContainsFunc(m.Agent.Operands(), m.Agent.Fails),
			Vote:    s.voteOf(m), Operands: m.Agent.health(),
		})
	}
	return v
}

// Checked is [State.View], but nothing counts in a member's favour unless its agent has answered this very check.
func (s *State) Checked(record turn.Record, check string) rule.View {
	v := s.View(record)
	for i, m := range s.Members {
		if s.Guard.Agent == nil || m.Agent.HasAnswered(check) {
			continue
		}
		seen := &v.Members[i]
		for operand, health := range seen.Operands {
			if health == rule.Passing {
				seen.Operands[operand] = 0
			}
		}
		if seen.State == rule.InService {
			seen.State = rule.Down
		}
		if seen.Vote == rule.Voting {
			seen.Vote = rule.MayBeVoting
		}
	}
	return v
}

// StateOf says where the member stands, were this the record of turns.
func (s *State) StateOf(m *Member, record turn.Record) rule.State {
	var isLeaving, isReturning, isWaiting bool
	for _, t := range record {
		// The webhook does not read the other members' Nodes, and so has no boot ID.
		mayStillReboot := (t.Reboot || t.SettleSeconds > 0) && (m.BootID() == t.BootID || m.BootID() == "")
		switch {
		case t.Node != m.Name:
		case t.Held() && (t.Phase != turn.Ended || mayStillReboot):
			return rule.Out
		case t.Held():
			isReturning = isReturning || t.Kind() == turn.Lock || t.AwayLater || !m.IsHealthy()
		case t.Phase == turn.Preparing:
			isLeaving = true
		case t.Phase == turn.Waiting:
			isWaiting = !s.WebhookEnforced // Its hold then only keeps its place in the queue.
		}
	}
	switch {
	case m.Released || m.Evicted || m.Drained || !m.HasGuard():
		return rule.Out
	case isLeaving:
		return rule.Leaving
	case isReturning:
		return rule.Returning
	case !m.InBudget:
		return rule.Out
	case !m.IsHealthy(), m.Held && s.trustsHolds && (!isWaiting || s.Uncertain):
		return rule.Down
	}
	return rule.InService
}

func (s *State) unseen() (causes []rule.Cause) {
	for _, blind := range []struct {
		cause  rule.Cause
		isTrue bool
	}{
		{rule.BudgetMissing, !s.BudgetIsSound()},
		{rule.TurnsUnreadable, s.RecordErr != nil},
		{rule.EtcdNotExternal, len(s.Policy.EtcdNotExternal) > 0},
		{rule.EtcdNotFound, s.readsEtcd() && len(s.Etcd.Members) == 0},
		{rule.EtcdMembersUnknown, len(s.Etcd.Members) > 0 && !s.Etcd.Complete},
	} {
		if blind.isTrue {
			causes = append(causes, blind.cause)
		}
	}
	return causes
}

// isGone reports whether the machine is off or cut off. An agent that is silent is no sign of that by itself.
func (s *State) isGone(m *Member) bool {
	connection := s.Etcd.connectionOf(m)
	return m.Agent.Silent && (connection == protocol.Disconnected || m.NodeNotReady && connection != protocol.Connected)
}

func (s *State) voteOf(m *Member) rule.Vote {
	switch connection := s.Etcd.connectionOf(m); {
	case !s.Etcd.Complete || len(s.Etcd.votersOn(m)) == 0:
		return rule.NoVoter
	case m.Agent.Passes(protocol.Etcd) && connection != protocol.Disconnected:
		return rule.Voting
	case connection == protocol.Connected || !s.isGone(m) && !m.Agent.Fails(protocol.Etcd):
		return rule.MayBeVoting
	case connection == protocol.Disconnected:
		return rule.Lost
	}
	return rule.SeemsLost
}
