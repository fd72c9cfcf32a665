package guard

import (
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// minFaultTolerantVoters is the smallest etcd that keeps its quorum without one voter.
const minFaultTolerantVoters = 3

// findRequiredMembers finds the members that cannot be drained even while all are healthy.
func (p *planner) findRequiredMembers() {
	p.required = map[*member]string{}
	if p.config.Agent == nil || len(p.members) == 1 {
		return
	}
	for _, m := range p.members {
		for _, operand := range m.agent.operands() {
			runsIt := func(other *member) bool { return other != m && slices.Contains(other.agent.operands(), operand) }
			if operand != protocol.Etcd && !slices.ContainsFunc(p.members, runsIt) && p.required[m] == "" {
				p.required[m] = "it runs the only " + operand
			}
		}
		if p.everyVoteIsNeeded() && !p.acceptsLossOfQuorum() && len(p.etcd.votersOn(m)) > 0 {
			p.required[m] = fmt.Sprintf("etcd needs %d of its %d voters", p.etcd.quorum(), len(p.etcd.voters()))
		}
	}
}

func (p *planner) everyVoteIsNeeded() bool {
	return p.etcd.complete && len(p.etcd.voters()) < minFaultTolerantVoters
}

// acceptsLossOfQuorum reports whether the administrator has said that the cluster is too small to keep one.
func (p *planner) acceptsLossOfQuorum() bool {
	return p.config.ExpectedMembers > 0 && p.config.ExpectedMembers < minFaultTolerantVoters
}

// planGrants lets through the drains that the budget refuses only because it cannot tell one member from another. It
// deletes the guard of a cordoned member that the others can do without, and the drain then goes on.
func (p *planner) planGrants() {
	granted := false
	for _, m := range p.members {
		var why string
		switch {
		// The check at eviction refuses a Pending guard too.
		case !m.inBudget || !m.hasGuard() || m.locked() || m.alwaysCordoned:
			continue
		case p.state.budget == nil || p.othersSuffice(m):
			continue
		case p.expired("costsNothing/" + m.name):
			p.down = append(p.down, m.name)
			why = "its member is down and is being drained, which costs etcd no vote"
		case p.isSpare(m):
			p.spare = append(p.spare, m.name)
			why = "its member is being drained, and the others are healthy and can do without it"
		default:
			continue
		}
		if m.cordoned && !m.released && !granted {
			isSpare := slices.Contains(p.spare, m.name)
			p.do(action{kind: grantDrain, pod: m.guard, budget: p.state.budget, why: why, needsOthers: isSpare})
			granted = true
		}
	}
}

// isSpare reports whether the budget refuses m's drain only for the sake of another member, which is required.
func (p *planner) isSpare(m *member) bool {
	if len(p.required) == 0 || p.required[m] != "" || !p.canSpareAMember() || len(p.holds) > 0 || p.probesUncertain() {
		return false
	}
	isOut := func(other *member) bool { return other != m && !other.healthy() }
	return p.statusAgrees() && !slices.ContainsFunc(p.members, isOut)
}

// drainCostsNothing reports whether m is down already, and its drain would take neither a vote nor the last healthy
// copy of an operand. An agent that has merely stopped is no sign of that.
func (p *planner) drainCostsNothing(m *member) bool {
	connection := p.etcd.connectionOf(m)
	isGone := m.agent.silent &&
		(connection == protocol.Disconnected || m.nodeNotReady && connection != protocol.Connected)
	switch {
	case !isGone && !slices.ContainsFunc(m.agent.operands(), m.agent.fails):
		return false
	case p.config.UnhealthyPodEvictionPolicy == policyv1.AlwaysAllow:
		return true
	}
	if p.config.readsEtcd() {
		hasLostVote := isGone || m.agent.fails(protocol.Etcd) && connection != protocol.Connected
		mayVote := len(p.etcd.votersOn(m)) > 0 || !p.etcd.complete
		// Even if all that is wrong, the others are a quorum by themselves. Unless etcd itself says that the vote is
		// lost, that must hold without the members that are about to go down too.
		voting := kube.Filter(p.etcd.voters(), func(e *etcdMember) bool {
			votes := e.host != nil && e.host != m && e.host.agent.passes(protocol.Etcd)
			return votes && (connection == protocol.Disconnected || !e.host.mayGoDown())
		})
		if mayVote && !hasLostVote || len(voting) < p.etcd.quorum() {
			return false
		}
	}
	return !slices.ContainsFunc(m.agent.operands(), func(operand string) bool {
		hasCopy := func(other *member) bool { return other != m && !other.mayGoDown() && other.agent.passes(operand) }
		return !m.agent.fails(operand) && !slices.ContainsFunc(p.members, hasCopy)
	})
}
