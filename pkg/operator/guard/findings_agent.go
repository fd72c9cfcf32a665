package guard

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// diagnoseByAgent explains an unhealthy member whose guard runs, and says how long that may last.
func (p *planner) diagnoseByAgent(m *member) (found finding, wait time.Duration) {
	wait = p.config.DegradedAfter
	switch {
	case !m.agent.running:
		found = newFinding("AgentNotRunning", "Node %s is not known to be healthy: %s", m.name, p.agentProblem(m))
		found.remedy = p.agentRemedy()
		wait *= silentKubeletFactor
	case m.probeFailure == "":
		found = newFinding("OperandNotReady", "Node %s is not healthy: waiting for its kubelet's next report", m.name)
		found.remedy = p.podRemedy(m, false)
		wait *= silentKubeletFactor
	case m.operandsReady && !kubeletSaysReady(m.guard):
		found = newFinding("ProbeFailing", "The operand pods on %s are Ready, but %s", m.name, m.probeFailure)
		found.remedy = "check that operand on the node; if it is etcd and listens elsewhere, set etcd.endpoint"
	default:
		found = newFinding("OperandNotReady", "Node %s is not healthy: %s", m.name, m.probeFailure)
		found.remedy = "check that operand's logs on the node, or correct the node's role if it is not to run there"
		wait *= operandDownFactor
	}
	return found, wait
}

func (p *planner) agentProblem(m *member) string {
	switch {
	case p.state.agent == nil:
		return "the controller may not read the member agent's objects"
	case m.agent.pod == nil:
		return "its member agent has no pod"
	}
	if stopped, _ := stoppedContainer(m.agent.pod); stopped != "" {
		return "its member agent is not running: " + stopped
	}
	return "its member agent has not reported"
}

func (p *planner) agentRemedy() string {
	if p.state.agent == nil {
		return "apply this release's manifests, which grant that"
	}
	return fmt.Sprintf("check the events and logs of DaemonSet %s/%s, and set memberAgentPort if port %d is taken",
		p.config.Namespace, p.config.agentName(), p.config.Agent.Port)
}

// diagnoseAgents reports what is lost where the agent does not run, and the members that cannot be spared.
func (p *planner) diagnoseAgents() {
	if p.config.Agent == nil {
		return
	}
	for _, m := range p.members {
		if !m.usesAgent() && !m.down() && m.guard != nil {
			found := newFinding("AgentNotRunning", "On %s only the kubelet's probes are used, and etcd's voters are "+
				"not read, because %s; %s", m.name, p.agentProblem(m), p.agentRemedy())
			found.unverified = true
			p.findings = append(p.findings, found)
		}
		if why := p.required[m]; why != "" {
			found := newFinding("MemberRequired", "Node %s cannot be drained, because %s", m.name, why)
			found.blocksDrains, found.ofLayout = true, true
			found.degradeAfter = controller.Waits{"required/" + m.name: p.config.DegradedAfter}
			found.remedy = "add a member that runs the same, or accept the outage and annotate the Node " +
				ReleaseAnnotation + "=true"
			p.findings = append(p.findings, found)
		}
	}
	p.diagnoseAgentRollout()
}

// diagnoseAgentRollout reports a new agent that cannot start. The old one keeps running meanwhile.
func (p *planner) diagnoseAgentRollout() {
	for _, m := range p.members {
		for _, pod := range p.state.pods {
			stopped, badImage := stoppedContainer(pod)
			if m.agent.outdated && p.config.ownsAsAgent(pod) && agentNode(pod) == m.name && stopped != "" {
				found := newFinding("AgentNotRunning", "The new member agent on %s is not running: %s", m.name, stopped)
				found.degraded, found.remedy = badImage, p.agentRemedy()
				wait := silentKubeletFactor * p.config.DegradedAfter
				found.degradeAfter = controller.Waits{"newAgent/" + m.name: wait}
				p.findings = append(p.findings, found)
			}
		}
	}
}

func (p *planner) diagnoseEtcd() {
	unverified := func(found finding) {
		found.unverified = true
		p.findings = append(p.findings, found)
	}
	anyAgent := slices.ContainsFunc(p.members, func(m *member) bool { return m.agent.running })
	pods := operandPods(kube.Find(p.config.Operands, Operand.isEtcd), p.state.pods)
	switch hosts := namesOf(p.members, func(m *member) bool { return pods[m.name] != nil }); {
	case p.config.Agent == nil:
	case p.config.Agent.Etcd.External && len(hosts) > 0:
		unverified(newFinding("EtcdNotExternal", "etcd's quorum is not guarded, because etcd.external is set, "+
			"though it runs on %s; remove that field", message.List(hosts)))
	case !p.config.readsEtcd():
	case len(p.etcd.members) == 0 && !anyAgent:
		unverified(newFinding("AgentNotRunning", "etcd's voters are not known, because no member agent has reported"))
	case len(p.etcd.members) == 0:
		unverified(newFinding("EtcdNotFound", "No member agent can read etcd, so its quorum is not guarded; "+
			"set etcd.endpoint and etcd.hostCertificates, or etcd.external if it runs on no member"))
	case !p.etcd.complete:
		unverified(newFinding("EtcdMembersUnknown", "This etcd's metrics do not list the voters that are down, "+
			"as those of etcd 3.6 do; set etcd.hostCertificates"))
	case p.everyVoteIsNeeded() && p.acceptsLossOfQuorum():
		unverified(newFinding("QuorumNotKept", "A drain would cost etcd its quorum, and is allowed because "+
			"expectedMembers is %d; add a voter, or remove that field", p.config.ExpectedMembers))
	}
	for _, e := range p.etcd.missing {
		p.findings = append(p.findings, p.diagnoseMissingVoter(e))
	}
	if len(p.etcd.alarms) > 0 {
		found := newFinding("EtcdAlarm", "etcd has raised the alarm %s", message.List(p.etcd.alarms))
		found.degraded, found.remedy = true, "mend its cause, and then run etcdctl alarm disarm"
		p.findings = append(p.findings, found)
	}
	for _, m := range p.members {
		// Where etcd is down or does not run, it is no fault of the endpoint that it gives no answer.
		isWrong := m.agent.passes(protocol.Etcd) || len(p.etcd.members) == 0
		if m.agent.running && !m.agent.silent && m.agent.report.EndpointFailure != "" && isWrong {
			found := newFinding("EtcdEndpointFailing", "On %s, %s", m.name, m.agent.report.EndpointFailure)
			found.remedy = "correct etcd.endpoint or etcd.hostCertificates"
			found.degradeAfter = controller.Waits{"endpoint/" + m.name: p.config.DegradedAfter}
			p.findings = append(p.findings, found)
		}
	}
}

func (p *planner) diagnoseMissingVoter(e *etcdMember) finding {
	name := e.ID
	details := kube.Filter([]string{e.Name, e.PeerHost}, func(detail string) bool { return detail != "" })
	if len(details) > 0 {
		name += " (" + strings.Join(details, " at ") + ")"
	}
	found := newFinding("EtcdVoterMissing", "Drains are refused because etcd's voter %s runs on no member; "+
		"add its node to nodeSelectors, or run etcdctl member remove %s if it is gone", name, e.ID)
	// Nothing would stop the drain of the node that it does run on.
	found.unverified = e.Connection != protocol.Disconnected
	if !found.unverified {
		found = newFinding(found.Reason, "Drains are refused because etcd's voter %s is down and runs on no member; "+
			"start it, or run etcdctl member remove %s", name, e.ID)
	}
	if e.PeerHost == "" { // Only the metrics have been read.
		found.Message += ". If it is a learner, set etcd.hostCertificates, without which it looks like a voter"
	}
	found.blocksDrains, found.ofLayout = true, true
	found.degradeAfter = controller.Waits{"missingVoter/" + e.ID: p.config.DegradedAfter}
	return found
}
