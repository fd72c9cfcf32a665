package guard

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	// agentCachesWait is how long the caches of the agent's objects may take, before the guard goes on without them.
	agentCachesWait = 5 * time.Second
	// agentPodWait is how long a new member's guard waits to see whether there will be an agent to probe.
	agentPodWait = 2 * time.Second
)

// Each sync reads every member's config and report, and they seldom change.
var (
	decodeConfig = kube.Memoize(protocol.Decode[protocol.Config])
	decodeReport = kube.Memoize(protocol.Decode[protocol.Report])
)

// memberAgent is what is known about one member's agent.
type memberAgent struct {
	// pod is the one that made the report if that still runs, and otherwise any, or nil.
	pod *corev1.Pod
	// stored is the config in the cluster, and config is what it should be.
	stored, config protocol.Config
	// report is the last one, or nil. It is current only if running is set, and silent is not.
	report  *protocol.Report
	running bool
	// outdated is whether it runs, and was made from another config.
	outdated bool
	// silent is whether the member seems to be gone, and its agent has not answered the ping that asks.
	silent bool
}

// failure returns what the agent finds wrong with an operand now. It is not known while there is no current report.
func (a memberAgent) failure(operand string) (failure string, known bool) {
	if !a.running || a.silent {
		return "", false
	}
	failure, known = a.report.Failures[operand]
	return failure, known
}

func (a memberAgent) passes(operand string) bool {
	failure, known := a.failure(operand)
	return known && failure == ""
}

func (a memberAgent) fails(operand string) bool {
	failure, _ := a.failure(operand)
	return failure != ""
}

// operands returns the names of those that the member has to run.
func (a memberAgent) operands() []string {
	required := kube.Filter(a.config.Operands, func(o protocol.Operand) bool { return !o.Optional })
	return kube.Map(required, func(o protocol.Operand) string { return o.Name })
}

// findAgents pairs each member with its agent, and works out where that is to look for the operands.
func (p *planner) findAgents(previous memory, now time.Time) {
	if p.config.Agent == nil {
		return
	}
	if p.memory.daemonSet = previous.daemonSet; p.memory.daemonSet == nil {
		p.memory.daemonSet = renderDaemonSet(p.config)
	}
	digest := p.memory.daemonSet.Spec.Template.Annotations[specAnnotation]
	waits := controller.Waits{}
	if !p.state.seesWebhook {
		waits["webhookCache"] = agentCachesWait
	}
	var configs, reports map[string]string
	if objects := p.state.agent; objects == nil {
		waits["caches"] = agentCachesWait
	} else {
		configs, reports = dataOf(objects.config), dataOf(objects.reports)
	}
	agentPods := p.agentPods()
	for _, m := range p.members {
		a := &m.agent
		a.report = decodeReport(reports[m.name])
		if stored := decodeConfig(configs[m.name]); stored != nil {
			a.stored = *stored
		}
		for _, pod := range agentPods {
			if agentNode(pod) == m.name && !a.running {
				stopped, _ := stoppedContainer(pod)
				a.pod = pod
				a.running = a.report != nil && a.report.Pod == pod.UID && stopped == "" && !kube.IsPodFinished(pod)
			}
		}
		a.outdated = a.running && !m.nodeNotReady && a.pod.Annotations[specAnnotation] != digest
		if a.pod == nil {
			waits["noPod/"+m.name] = agentPodWait
		}
		if !a.running && !m.nodeNotReady {
			waits["notRunning/"+m.name] = p.config.DegradedAfter / 2
		}
	}
	for _, operand := range p.config.Operands {
		pods := operandPods(operand, p.state.pods)
		for _, m := range p.members {
			// Whether a member has to run etcd is known only once etcd has been read.
			if operand.isEtcd() && p.config.readsEtcd() || !operand.isEtcd() && p.expects(operand, m, pods) {
				m.agent.config.Operands = append(m.agent.config.Operands, localTarget(operand, m, p.members, pods))
			}
		}
	}
	p.memory.agentTimers = previous.agentTimers.Advance(now, waits)
	p.awaitsCaches = p.state.agent == nil && !p.memory.agentTimers.Expired("caches")
}

func dataOf(configMap *corev1.ConfigMap) map[string]string {
	if configMap == nil {
		return nil
	}
	return configMap.Data
}

// agentNode returns the node of a DaemonSet's pod, which may not be scheduled yet.
func agentNode(pod *corev1.Pod) string {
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

// expects reports whether, by its roles and pods, m is to run the operand. Without an agent, every member runs all.
func (p *planner) expects(operand Operand, m *member, pods map[string]*corev1.Pod) bool {
	hasEtcdRole := func(m *member) bool { return kube.HasEtcdRole(m.node) }
	switch {
	case p.config.Agent == nil:
		return true
	case !operand.isEtcd():
		return pods[m.name] != nil || kube.IsControlPlane(m.node) || !hasEtcdRole(m)
	case p.config.Agent.Etcd.External:
		return false
	case pods[m.name] != nil || hasEtcdRole(m):
		return true
	}
	// Its mirror pod may only be missing, unless this is a cluster that gives etcd's nodes a role.
	wasCovered := recordedTargets(m.guard)[operand.Name].Host != "" || m.agent.stored.EtcdID != ""
	return operand.Selector != nil && (wasCovered || !slices.ContainsFunc(p.members, hasEtcdRole))
}

// chooseGuard says whether m's guard is to probe the agent, and not each operand, or whether it is too early to tell.
func (p *planner) chooseGuard(m *member) (useAgent, undecided bool) {
	if p.config.Agent == nil {
		return false, false
	}
	timers, a := p.memory.agentTimers, m.agent
	// An etcd that runs outside Kubernetes has no probe to copy.
	needsAgent := len(m.targets) == 0 || a.stored.EtcdID != "" && m.targets[protocol.Etcd].Host == ""
	givenUp := timers.Expired("notRunning/" + m.name)
	switch {
	case a.running || needsAgent:
		return true, false
	case m.hasGuard():
		return probesAgent(m.guard) && !givenUp, false
	case a.pod != nil || m.alwaysCordoned: // The guard of such a member could not be replaced later.
		return !givenUp, false
	}
	return false, !timers.Expired("noPod/" + m.name)
}

// usesAgent reports whether the member's health is the agent's to tell, and not that of the controller's own probes.
func (m *member) usesAgent() bool { return m.agent.running || probesAgent(m.guard) }

// pingAgents finds the members that seem to be gone. An agent cannot report a power cut, and a lost connection may be
// no more than a firewall, so such a member counts as down only until its agent has answered a ping.
func (p *planner) pingAgents() {
	for _, m := range p.members {
		var signs []string
		if m.nodeNotReady {
			since := kube.NodeReadyCondition(m.node).LastTransitionTime
			signs = append(signs, "Node not Ready since "+timestamp(since.Time))
		}
		var unreachable string
		if address := p.watchedAddress(m); p.config.ActiveProbe && m.usesAgent() && address != "" {
			p.probeURLs = append(p.probeURLs, address)
			result, known := p.state.probes[address]
			p.probesPending = p.probesPending || !known
			if !result.Passed() {
				unreachable = address + " " + result.Failure
				signs = append(signs, "unreachable since "+timestamp(result.Since))
			}
		}
		a := &m.agent
		a.config.Ping = a.stored.Ping
		if signs != nil {
			a.config.Ping = message.List(signs)
			a.silent = !a.running || a.report.Ping != a.config.Ping
		}
		if a.silent && unreachable != "" {
			m.probeFailure = unreachable + ", and the member agent has not answered since"
		}
	}
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// readReports puts on each member what its own agent finds wrong.
func (p *planner) readReports() {
	for _, m := range p.members {
		var failures []string
		for _, operand := range m.agent.operands() {
			switch failure, known := m.agent.failure(operand); {
			case failure != "":
				failures = append(failures, operand+" at "+failure)
			case !known && m.agent.running:
				failures = append(failures, operand+" has not been checked yet")
			}
		}
		switch {
		case m.probeFailure != "":
		case failures != nil:
			m.probeFailure = message.Clip(strings.Join(failures, "; "))
		case m.etcdID != "" && p.etcd.connectionOf(m) == protocol.Disconnected:
			m.probeFailure = "the other members of etcd do not hear from it"
		case !m.agent.running && probesAgent(m.guard) && m.countsAsReady() && p.state.agent != nil:
			// The guard is about to turn unready. Until then nothing vouches for it.
			m.probeFailure = "its member agent has stopped"
		}
	}
}

// planAgent brings the agent's objects up to date, or removes those of an earlier config once no guard needs them.
func (p *planner) planAgent(previous memory) {
	if p.config.Agent == nil {
		needed := slices.ContainsFunc(p.members, func(m *member) bool { return probesAgent(m.guard) })
		if p.state.mayHaveAgent() && !needed {
			p.do(action{kind: removeAgent, independent: true})
		}
		return
	}
	existing := p.state.agent
	if existing == nil {
		return
	}
	members := kube.Map(p.members, func(m *member) protocol.Member {
		return protocol.Member{
			Node: m.name, Guard: p.config.PodName(m.name), HasAgent: m.usesAgent(), APIServer: p.apiServerAddress(m),
		}
	})
	configs, inUse := map[string]string{}, sets.New[string]()
	for _, m := range p.members {
		config := m.agent.config
		config.EtcdID, config.Members, config.Webhook = m.etcdID, members, p.webhookVersion(m)
		configs[m.name] = kube.JSON(config)
		inUse.Insert(m.name, protocol.PingsKey(m.name))
	}
	for _, pod := range p.agentPods() {
		inUse.Insert(protocol.CertificatesKey(pod.UID))
	}
	desired := renderAgent(p.config, configs, p.guardNames())
	desired.webhook = p.desiredWebhook()
	if existing.daemonSet == nil || existing.daemonSet != previous.upToDateDaemonSet {
		desired.daemonSet = p.memory.daemonSet
	}
	changed := desired.differingFrom(*existing)
	if changed.daemonSet == nil {
		p.memory.upToDateDaemonSet = existing.daemonSet
	}
	if changed != (agentObjects{}) {
		p.do(action{kind: saveAgent, agent: changed, independent: true})
	}
	unused := sets.List(sets.KeySet(dataOf(existing.reports)).Difference(inUse))
	if len(unused) > 0 && changed.config == nil { // Otherwise the agent would report again.
		p.do(action{kind: pruneReports, keys: unused, independent: true})
	}
}
