package guard

import (
	"fmt"
	"maps"
	"slices"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/planeguard/planeguard/internal/kube"
)

// maxTimesMarked is how often a guard is marked not Ready while its member stays down. A kubelet that keeps reporting
// it Ready again is alive, and a lasting hold is quieter and safer than a fight with that kubelet.
const maxTimesMarked = 3

// readProbes puts each failure of the controller's own probes on its member. An operand that answers on no member is
// likelier hidden from us than dead everywhere, so no member is blamed for it.
func (p *planner) readProbes() {
	p.unanswered = map[string][]string{}
	for _, operand := range p.config.Operands {
		failures, answered := map[*member]string{}, false
		for _, m := range p.members {
			if !p.config.ActiveProbe || m.usesAgent() || !reachable(operand, m, p.members) {
				continue
			}
			url := m.targets[operand.Name].url()
			p.probeURLs = append(p.probeURLs, url)
			result, known := p.state.probes[url]
			p.probesPending = p.probesPending || !known
			answered = answered || result.StatusCode != 0
			if !result.Passed() {
				failures[m] = url + " " + result.Failure
				m.probeRefused = m.probeRefused || result.Refused()
			}
		}
		if !answered && len(failures) > 0 {
			p.unanswered[operand.Name] = slices.Collect(maps.Values(failures))
			continue
		}
		for m, failure := range failures {
			m.probeFailure = failure
		}
	}
}

// reachable reports whether the operand's address means the same from the controller as from the member.
func reachable(operand Operand, m *member, members []*member) bool {
	t := m.targets[operand.Name]
	sharesHost := func(other *member) bool { return other != m && other.targets[operand.Name].Host == t.Host }
	switch {
	case t.Host == "":
		return false
	case operand.Probe.FromOperand:
		return kube.NodeHasAddress(m.node, t.Host) || !t.onLoopback() && !slices.ContainsFunc(members, sharesHost)
	}
	return operand.Probe.Host != Loopback
}

// probesUncertain reports whether it is too early to say that the probes show no member down.
func (p *planner) probesUncertain() bool {
	for operand := range p.unanswered {
		if !p.expired("unreachable/" + operand) {
			return true
		}
	}
	return p.probesPending
}

// planDownMembers deals with guards that are still Ready on members that are down. A hold refuses every drain at
// once, with no help from the controller manager. Marking the guard not Ready then ends the hold, so that the member
// itself can be drained.
func (p *planner) planDownMembers() {
	for _, m := range p.members {
		if !m.isDownButReady() {
			continue
		}
		p.holds = append(p.holds, fmt.Sprintf("the guard on %s is still Ready but the member is down", m.name))
		switch {
		case m.timesMarked >= maxTimesMarked && !m.cordoned:
		case m.nodeNotReady:
			p.do(action{kind: markNotReady, member: m, pod: m.guard, why: "its Node is not Ready"})
		case p.expired("costsNothing/" + m.name),
			(m.cordoned || p.expired("probeFailing/"+m.name)) && p.markIsHarmlessIfWrong(m):
			p.do(action{kind: markNotReady, member: m, pod: m.guard, why: m.probeFailure})
		}
	}
}

// markIsHarmlessIfWrong reports whether marking m's guard could permit only a drain that a healthy m is due anyway.
func (p *planner) markIsHarmlessIfWrong(m *member) bool {
	return p.config.budgetPolicy() == policyv1.IfHealthyBudget && p.othersSuffice(m) && p.holdInForce()
}

// othersSuffice reports whether enough other members are healthy for the budget to do without m.
func (p *planner) othersSuffice(m *member) bool {
	others := namesOf(p.members, func(other *member) bool { return other != m && other.healthy() })
	return int32(len(others)) >= p.usualMinAvailable
}
