package guard

import (
	"fmt"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/planeguard/planeguard/internal/message"
)

const (
	// blindAfter is how long no operand may answer before the fault is taken for the controller's own.
	// It outlasts an etcd election, which silences every API server for a moment.
	blindAfter = 10 * time.Second
	// markAfter is how long the controller's probe must fail before it overrules the kubelet, unless a drain is
	// waiting. A hold ends with the suspicion, but a kubelet takes up to 10 s to take a mark back.
	markAfter = 10 * time.Second
)

// readProbes turns the results of the controller's own probes into suspicions.
func (p *planner) readProbes() {
	if !p.config.ActiveProbe {
		return
	}
	var failures []string
	anyAnswer := false
	for _, m := range p.members {
		for _, operand := range p.config.Operands {
			target := m.targets[operand.Name]
			if !reachable(target, operand, m) {
				continue
			}
			url := target.url()
			p.probeURLs = append(p.probeURLs, url)
			result, known := p.memory.probes[url]
			p.probesUnsure = p.probesUnsure || !known
			anyAnswer = anyAnswer || result.answered
			if result.failure != "" {
				m.suspicion = fmt.Sprintf("%s %s", url, result.failure)
				failures = append(failures, m.suspicion)
			}
		}
	}
	if anyAnswer || len(failures) == 0 {
		return
	}
	for _, m := range p.members {
		m.suspicion = ""
	}
	if !p.clock.Lasted("blind", blindAfter) {
		p.probesUnsure = true
	} else if slices.ContainsFunc(p.members, (*member).healthy) {
		p.findings = append(p.findings, finding{
			reason: "OperandsUnreachable", degraded: true,
			message: "The operator cannot reach any operand, so only the kubelets can report a failure; " +
				"check network policies and firewalls, or turn activeProbe off: " + message.List(failures),
		})
	}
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
		case m.nodeDown:
			p.do(action{kind: markGuard, pod: m.guard, why: "its Node is not Ready"})
		case (lasting || m.cordoned) && p.harmlessIfWrong(m):
			p.do(action{kind: markGuard, pod: m.guard, why: m.suspicion})
		}
	}
}

// harmlessIfWrong reports whether marking m's guard could permit only a drain that a healthy m is due anyway.
func (p *planner) harmlessIfWrong(m *member) bool {
	others := int32(len(namesOf(p.members, func(other *member) bool { return other != m && other.healthy() })))
	return p.config.UnhealthyPodEvictionPolicy == policyv1.IfHealthyBudget && others >= p.baseline && p.holdInForce()
}
