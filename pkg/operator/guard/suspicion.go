package guard

import (
	"fmt"
	"maps"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/planeguard/planeguard/internal/controller/message"
)

const (
	// blindAfter is how long no operand may answer before the fault is taken for the controller's own.
	// It outlasts an etcd election, which silences every API server for a moment.
	blindAfter = 10 * time.Second
	// markAfter is how long the controller's probe must fail before it overrules the kubelet, unless a drain is
	// waiting. A hold ends with the suspicion, but a kubelet takes up to 10 s to take a mark back.
	markAfter = 10 * time.Second
	// maxMarks is how often a guard is marked in one spell. A kubelet that keeps taking the mark back is alive,
	// and a standing hold is quieter and safer than a fight with it.
	maxMarks = 3
)

// readProbes turns the results of the controller's own probes into suspicions. An operand that answers on no
// member is likelier hidden from us than dead everywhere, and raises none.
func (p *planner) readProbes() {
	if !p.config.ActiveProbe {
		return
	}
	var unreachable []string
	for _, operand := range p.config.Operands {
		failures, anyAnswer := p.readProbesOf(operand)
		switch {
		case anyAnswer || len(failures) == 0:
			for m, failure := range failures {
				m.suspicion = failure
			}
		case p.clock.Lasted("blind/"+operand.Name, blindAfter):
			unreachable = slices.AppendSeq(unreachable, maps.Values(failures))
		default:
			p.probesUnsure = true
		}
	}
	if len(unreachable) > 0 && slices.ContainsFunc(p.members, (*member).healthy) {
		p.findings = append(p.findings, finding{
			reason: "OperandsUnreachable", degraded: true,
			message: "The operator cannot reach an operand on any member, so only the kubelets can report its failure; " +
				"check network policies and firewalls, or turn activeProbe off: " + message.List(unreachable),
		})
	}
}

func (p *planner) readProbesOf(operand Operand) (failures map[*member]string, anyAnswer bool) {
	failures = map[*member]string{}
	for _, m := range p.members {
		if target := m.targets[operand.Name]; reachable(target, operand, m) {
			url := target.url()
			p.probeURLs = append(p.probeURLs, url)
			result, known := p.memory.probes[url]
			p.probesUnsure = p.probesUnsure || !known
			anyAnswer = anyAnswer || result.answered
			if result.failure != "" {
				failures[m] = url + " " + result.failure
			}
		}
	}
	return failures, anyAnswer
}

// reachable reports whether the target means the same from the controller as from the member.
func reachable(t target, operand Operand, m *member) bool {
	switch {
	case t.Host == "":
		return false
	case operand.Probe.FromOperand:
		return !t.onLoopback() || hasAddress(m.node, t.Host)
	}
	return operand.Probe.Host != Loopback
}

// planDownMembers deals with guards that read Ready on members that are down. A hold refuses every drain at
// once, with no help from the controller manager. Marking the guard not Ready then lets the hold go, so that
// the member itself can be drained.
func (p *planner) planDownMembers() {
	for _, m := range p.members {
		lasting := m.suspicion != "" && p.clock.Lasted("suspect/"+m.name, markAfter)
		if !m.down() || !m.readsReady() {
			continue
		}
		p.holds = append(p.holds, fmt.Sprintf("the guard on %s reads Ready but the member is down", m.name))
		switch {
		case p.memory.marks[m.name] >= maxMarks && !m.cordoned:
		case m.nodeDown:
			p.do(action{kind: markGuard, pod: m.guard, why: "its Node is not Ready"})
		case (lasting || m.cordoned) && p.harmlessIfWrong(m):
			p.do(action{kind: markGuard, pod: m.guard, why: m.suspicion})
		}
	}
}

// harmlessIfWrong reports whether marking m's guard could permit only a drain that a healthy m is due anyway.
func (p *planner) harmlessIfWrong(m *member) bool {
	return p.config.UnhealthyPodEvictionPolicy == policyv1.IfHealthyBudget && p.healthyBesides(m) >= p.baseline && p.holdInForce()
}

func (p *planner) healthyBesides(m *member) int32 {
	return int32(len(namesOf(p.members, func(other *member) bool { return other != m && other.healthy() })))
}
