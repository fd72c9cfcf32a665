package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const reasonAgentNotRunning conditions.Reason = "AgentNotRunning"

// diagnoseByAgent explains an unhealthy member whose guard runs, and says how long that may last.
func (s Subject) diagnoseByAgent(m *view.Member) (found finding, wait time.Duration) {
	wait = s.Guard.DegradedAfter
	switch {
	case !m.Agent.Running:
		found = newFinding(reasonAgentNotRunning, "Node %s is not known to be healthy: %s", m.Name, agentProblem(m))
		found.remedy = s.agentRemedy()
		wait *= silentKubeletFactor
	case m.Failure == "":
		found = newFinding("OperandNotReady", "Node %s is not healthy: waiting for its kubelet's next report", m.Name)
		found.remedy = s.podRemedy(m, false)
		wait *= silentKubeletFactor
	case m.OperandsReady && !view.KubeletSaysReady(m.Guard):
		found = newFinding("ProbeFailing", "The operand pods on %s are Ready, but %s", m.Name, m.Failure)
		found.remedy = "check that operand on the node; if it is etcd and listens elsewhere, set etcd.endpoint"
	default:
		found = newFinding("OperandNotReady", "Node %s is not healthy: %s", m.Name, m.Failure)
		found.remedy = "check that operand's logs on the node, or correct the node's role if it is not to run there"
		wait *= operandDownFactor
	}
	return found, wait
}

func agentProblem(m *view.Member) string {
	if m.Agent.Pod == nil {
		return "its member agent has no pod"
	}
	if stopped, _ := view.StoppedContainer(m.Agent.Pod); stopped != "" {
		return "its member agent is not running: " + stopped
	}
	return "its member agent has not reported"
}

func (s Subject) agentRemedy() string {
	return fmt.Sprintf("check the events and logs of DaemonSet %s/%s, and set memberAgentPort if port %d is taken",
		s.Guard.Namespace, s.Guard.AgentName(), s.Guard.Agent.Port)
}

// hasOutdatedAgent reports whether the member's agent runs, and was made from another config.
func (y Sync) hasOutdatedAgent(m *view.Member) bool {
	return m.Agent.Running && !m.NodeNotReady && m.Agent.Pod.Annotations[config.SpecAnnotation] != y.AgentDigest
}

// diagnoseAgentRollout reports a new agent that cannot start. The old one keeps running meanwhile.
func (y Sync) diagnoseAgentRollout() (findings []finding) {
	for _, pod := range y.AgentPods() {
		stopped, badImage := view.StoppedContainer(pod)
		if m := y.Member(view.AgentNode(pod)); m != nil && y.hasOutdatedAgent(m) && stopped != "" {
			found := newFinding(reasonAgentNotRunning, "The new member agent on %s is not running: %s", m.Name, stopped)
			found.degraded, found.remedy = badImage, y.agentRemedy()
			found.degradeAfter = controller.Waits{"newAgent/" + m.Name: silentKubeletFactor * y.Guard.DegradedAfter}
			findings = append(findings, found)
		}
	}
	return findings
}

// diagnoseWebhook says where evictions are not checked.
func (y Sync) diagnoseWebhook() (findings []finding) {
	unchecked := func(reason conditions.Reason, format string, args ...any) {
		found := newFinding(reason, format, args...)
		found.unchecked = true
		findings = append(findings, found)
	}
	consequence := "Only the budget judges the evictions that go through"
	if y.WebhookEnforced {
		consequence = "No guard can be evicted through"
	}
	runsAPIServer := func(m *view.Member) bool { return slices.Contains(m.Agent.Operands(), protocol.APIServer) }
	switch {
	case !y.HasWebhook:
		unchecked("WebhookMissing", "Only the budget judges evictions, because ValidatingWebhookConfiguration %s "+
			"does not exist yet", y.Guard.WebhookName())
		return findings
	case !slices.ContainsFunc(y.Members, runsAPIServer):
		unchecked("WebhookNotCalled", "No member runs an operand named %s, so no agent can test whether it is asked "+
			"about evictions", protocol.APIServer)
	}
	for _, m := range y.Members {
		switch report := m.Agent.Report; {
		case !runsAPIServer(m):
		case !m.Agent.Running:
			unchecked(reasonAgentNotRunning, "%s the API server on %s, because %s; %s",
				consequence, m.Name, agentProblem(m), y.agentRemedy())
		case report.WebhookCalled && y.WebhookEnforced:
		case report.WebhookFailure == "":
			unchecked("WebhookNotCalled", "The member agent on %s has yet to test its webhook", m.Name)
		default:
			unchecked("WebhookNotCalled", "%s the API server on %s, because %s; look for webhook %s in its log",
				consequence, m.Name, report.WebhookFailure, y.Guard.WebhookName())
		}
	}
	return findings
}
