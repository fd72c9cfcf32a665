package view

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// Each sync reads every member's config and report, and they seldom change.
var (
	decodeConfig = kube.Memoize(protocol.Decode[protocol.Config])
	decodeReport = kube.Memoize(protocol.Decode[protocol.Report])
)

// Agent is what is known about one member's agent.
type Agent struct {
	// Pod is the one that made the report if that still runs, and otherwise any, or nil.
	Pod *corev1.Pod
	// Config is the stored one, in which [Observe] has brought Operands and Ping up to date.
	Config protocol.Config
	// Report is the last one, or nil. It is current only if Running is set, and Silent is not.
	Report  *protocol.Report
	Running bool
	// Silent is whether the member has seemed to be gone, and its agent has not answered the ping that asks.
	Silent bool
}

// isSilent goes by the last ping alone if the agent runs. A member that can be reached again may still be unwell, and
// its last report be from before it was cut off.
func (a Agent) isSilent(seemsGone bool) bool {
	if a.Running {
		return a.Report.Ping != a.Config.Ping
	}
	return seemsGone
}

// Failure returns what the agent finds wrong with an operand now. It is not known while there is no current report.
func (a Agent) Failure(operand string) (failure string, isKnown bool) {
	if !a.Running || a.Silent {
		return "", false
	}
	failure, isKnown = a.Report.Failures[operand]
	return failure, isKnown
}

// Passes reports whether the operand is known to be healthy.
func (a Agent) Passes(operand string) bool {
	failure, isKnown := a.Failure(operand)
	return isKnown && failure == ""
}

// Fails reports whether the operand is known to be unhealthy.
func (a Agent) Fails(operand string) bool {
	failure, _ := a.Failure(operand)
	return failure != ""
}

// HasAnswered reports whether the agent has checked its operands since it was given this protocol.Config.Check.
func (a Agent) HasAnswered(check string) bool {
	return check != "" && a.Running && a.Report.Check == check
}

// Operands returns the names of those that the member has to run.
func (a Agent) Operands() (names []string) {
	for _, operand := range a.Config.Operands {
		if !operand.Optional {
			names = append(names, operand.Name)
		}
	}
	return names
}

// health leaves out etcd, for which the rule counts votes.
func (a Agent) health() map[string]rule.Health {
	health := map[string]rule.Health{}
	for _, operand := range a.Operands() {
		switch {
		case operand == protocol.Etcd:
		case a.Passes(operand):
			health[operand] = rule.Passing
		case a.Fails(operand):
			health[operand] = rule.Failing
		default:
			health[operand] = 0
		}
	}
	return health
}

// AgentPods returns every pod of the agent, also one that waits to take over from another.
func (s *State) AgentPods() []*corev1.Pod {
	return kube.Filter(s.Pods, func(pod *corev1.Pod) bool { return s.Guard.OwnsAsAgent(pod) })
}

// EveryServerAsks reports whether the webhook is enforced, and no API server has been found to skip it.
func (s *State) EveryServerAsks() bool {
	isSkipped := func(m *Member) bool { return m.Agent.Running && m.Agent.Report.WebhookFailure != "" }
	return s.WebhookEnforced && !slices.ContainsFunc(s.Members, isSkipped)
}

// findAgents pairs each member with its agent.
func (s *State) findAgents() {
	pods := s.AgentPods()
	for _, m := range s.Members {
		a := &m.Agent
		a.Report = decodeReport(s.AgentReports[m.Name])
		if stored := decodeConfig(s.AgentConfigs[m.Name]); stored != nil {
			a.Config = *stored
		}
		for _, pod := range pods {
			if AgentNode(pod) == m.Name && !a.Running {
				stopped, _ := StoppedContainer(pod)
				a.Pod = pod
				a.Running = a.Report != nil && a.Report.Pod == pod.UID && stopped == "" && !kube.IsPodFinished(pod)
			}
		}
	}
}

// AgentNode returns the node of a DaemonSet's pod, which may not be scheduled yet.
func AgentNode(pod *corev1.Pod) string {
	if pod.Spec.NodeName != "" || pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
		return pod.Spec.NodeName
	}
	if required := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		for _, term := range required.NodeSelectorTerms {
			if len(term.MatchFields) == 1 && len(term.MatchFields[0].Values) == 1 {
				return term.MatchFields[0].Values[0]
			}
		}
	}
	return ""
}

// pingAgents finds the members that seem to be gone. An agent cannot report a power cut, and a lost connection may be
// no more than a firewall, so such a member counts as down only until its agent has answered a ping.
func (s *State) pingAgents() {
	timestamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
	for _, m := range s.Members {
		var signs []string
		if m.NodeNotReady {
			since := kube.NodeReadyCondition(m.Node).LastTransitionTime
			signs = append(signs, "Node not Ready since "+timestamp(since.Time))
		}
		var unreachable string
		if address := s.watchedAddress(m); s.Guard.ActiveProbe && address != "" {
			s.ProbeURLs = append(s.ProbeURLs, address)
			result, isKnown := s.Probes[address]
			s.Uncertain = s.Uncertain || !isKnown
			if !result.Passed() {
				unreachable = address + " " + result.Failure
				signs = append(signs, "unreachable since "+timestamp(result.Since))
			}
		}
		a := &m.Agent
		if signs != nil {
			a.Config.Ping = message.List(signs)
		}
		a.Silent = a.isSilent(signs != nil)
		if a.Silent && unreachable != "" {
			m.Failure = unreachable + ", and the member agent has not answered since"
		}
	}
}

// readReports puts on each member what its own agent finds wrong, and finds the voters that no member accounts for.
func (s *State) readReports() {
	s.accountForVoters()
	for _, m := range s.Members {
		var failures []string
		operands := m.Agent.Operands()
		if m.EtcdID != "" && !slices.Contains(operands, protocol.Etcd) { // It has been found since the config was made.
			operands = append(operands, protocol.Etcd)
		}
		for _, operand := range operands {
			switch failure, isKnown := m.Agent.Failure(operand); {
			case failure != "":
				failures = append(failures, operand+" at "+failure)
			case !isKnown && m.Agent.Running:
				failures = append(failures, operand+" has not been checked yet")
			}
		}
		switch {
		case m.Failure != "":
		case failures != nil:
			m.Failure = message.Clip(strings.Join(failures, "; "))
		case m.EtcdID != "" && s.Etcd.connectionOf(m) == protocol.Disconnected:
			m.Failure = "the other members of etcd do not hear from it"
		case !m.Agent.Running:
			m.Failure = "its member agent is not running"
		}
	}
}

// readsEtcd reports whether the agents are to find etcd on the members. The webhook has only their configs to go by.
func (s *State) readsEtcd() bool {
	looksForIt := func(m *Member) bool { return m.Agent.Config.Find(protocol.Etcd).Name != "" }
	return s.Guard.ReadsEtcd() || slices.ContainsFunc(s.Members, looksForIt)
}
