package vip

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// The reasons that code looks at, as well as writes.
const (
	reasonNothingServed = "NothingServed"
	reasonNoNodes       = "NoNodes"
	reasonAgentSilent   = "AgentSilent"
)

// handoverTime is how long an address may be between two agents' reports before Available turns False.
const handoverTime = 2 * time.Second

// serviceCachesWait is how long the caches of Services may take before Ready turns False.
const serviceCachesWait = 10 * time.Second

// findings are what is wrong with one pool. The add methods below fill them in while decide builds its plan.
type findings struct {
	// These make the pool's own conditions.
	unconfigured, unavailable, conflicts, unready conditions.Findings
	// These go to the operator's Degraded and Progressing.
	faults      []controller.Fault
	progressing bool
	// awaitsServices is whether the pool needs the caches of Services, which have not synced.
	awaitsServices bool
	// awaitsReports is whether it is too soon to say whether the pool is Available.
	awaitsReports bool
}

// fault returns a finding as the operator's conditions report it. The subject tells it from the pool's other faults.
func (p *pool) fault(f conditions.Finding, subject string, after time.Duration) controller.Fault {
	f = conditions.Found(f.Reason, "Pool %s: %s", p, f.Message)
	return controller.Fault{Finding: f, Key: p.String() + " " + subject, After: after}
}

func (next *plan) addRefusals(p *pool, refusals conditions.Findings, wait time.Duration) {
	next.unconfigured = refusals
	next.faults = kube.Map(refusals, func(refusal conditions.Finding) controller.Fault {
		if refusal.Reason == reasonNoNodes { // It may be a node that is being replaced.
			return p.fault(refusal, "nodes", wait)
		}
		return p.fault(refusal, fmt.Sprint(refusal.Reason, p.Generation), 0)
	})
}

// addAgentFindings counts only nodes in service as faults, so a drain or a reboot is none.
func (next *plan) addAgentFindings(p *pool, members []member, h holders, digest string, wait time.Duration) {
	for i, m := range members {
		problem := agentProblem(p, m, h.silent[m.name], digest)
		next.status.Nodes[i].Message = problem.Message
		if problem.Reason == "" {
			next.status.Nodes[i].Message = agentWarning(p, m)
		}
		if problem.Reason != "" && m.inService() {
			finding := conditions.Found(problem.Reason, "On node %s, %s", m.name, problem.Message)
			next.unready = append(next.unready, finding)
			next.faults = append(next.faults, p.fault(finding, "agent on "+m.name, wait))
		}
	}
}

// agentWarning returns what is wrong on a member that could take over all the same, or "".
func agentWarning(p *pool, m member) string {
	switch {
	case m.report.Unhealthy != "":
		return message.Clip("its health check fails: " + m.report.Unhealthy)
	case p.usesServices() && m.whyNotForwarding() != "":
		return m.whyNotForwarding()
	case p.Spec.StaticPod != "" && !m.report.StaticPodAnswers:
		return staticPodSilent
	}
	return message.Clip(m.report.Warning)
}

// agentProblem returns why the member could not take over an address, if it could not.
func agentProblem(p *pool, m member, silent bool, digest string) conditions.Finding {
	switch {
	case !m.nodeReady:
		return conditions.Found("AgentNotRunning", "the Node is not Ready")
	case m.agent == nil:
		return conditions.Found("AgentNotRunning", "no agent runs; see the events of DaemonSet %s/%s, "+
			"whose namespace must be at the privileged Pod Security level", p.agentNamespace(), p.objectName())
	case !kube.IsPodReady(m.agent):
		state := m.report.Problem
		for _, container := range m.agent.Status.ContainerStatuses {
			if container.State.Waiting != nil {
				state = cmp.Or(state, container.State.Waiting.Reason)
			}
		}
		return conditions.Found("AgentNotRunning", "agent %s is not running: %s; see the pod's events and log",
			m.agent.Name, cmp.Or(state, "it is not Ready"))
	case !m.reported || silent:
		return conditions.Found(reasonAgentSilent, "the agent does not report, and may be serving its last config; "+
			"check that the node is up, and that pod %s reaches the API server", m.agent.Name)
	case m.report.Problem != "":
		return conditions.Found("AgentProblem", "%s", m.report.Problem)
	case p.Spec.StaticPod != "":
		return staticPodProblem(p, m)
	case m.report.Digest != digest:
		return conditions.Found("Converging", "the agent has yet to apply the config; if this lasts, see its log")
	case !m.joined():
		return conditions.Found("Converging", "the agent waits for the others to send to it; see their logs")
	}
	return conditions.Finding{}
}

// addHolderFindings looks for addresses that no node serves, or several nodes, or an unhealthy one.
func (next *plan) addHolderFindings(
	p *pool, plain, ofServices []netip.Addr, members []member, h holders, now time.Time,
) {
	addresses := slices.Concat(plain, ofServices)
	waits := controller.Waits{}
	for _, ip := range addresses {
		if len(h.claims[ip]) == 0 {
			waits["unserved/"+ip.String()] = handoverTime
		} else if len(h.claims[ip]) > 1 {
			waits[ip.String()] = conflictAfter
		}
	}
	if next.awaitsServices {
		waits["services"] = serviceCachesWait
	}
	timers := next.memory.holderTimers.Advance(now, waits)
	next.memory.holderTimers = timers

	if len(plain) == 0 && next.status.Services == nil {
		next.unavailable.Add(reasonNothingServed, "No address has been accepted; the Configured condition says why")
		next.unready = append(next.unready, next.unavailable...)
	}
	wasAvailable := meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.PoolAvailable)
	for i, ip := range addresses {
		if len(h.claims[ip]) > 0 {
			continue
		}
		// Services come and go all day, so the moment before a new one is served changes no condition.
		isLasting := !wasAvailable || timers.Expired("unserved/"+ip.String())
		unserved := conditions.Found("NoHolder",
			"No agent reports serving %s; see status.nodes for the state of each", ip)
		if isLasting {
			next.unavailable = append(next.unavailable, unserved)
		}
		if isLasting || i < len(plain) {
			next.unready = append(next.unready, unserved)
		}
	}

	wasConflict := meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.PoolConflict)
	for _, ip := range addresses {
		if len(h.claims[ip]) > 1 && (wasConflict || timers.Expired(ip.String())) {
			next.conflicts.Add("MultipleHolders", "%s is served by %s at once; "+
				"check that VRRP, which is IP protocol 112, passes between them", ip, message.List(h.claims[ip]))
		}
	}
	for _, m := range members {
		for _, router := range m.report.Foreign {
			if m.agent != nil && !h.silent[m.name] {
				next.conflicts.Add("ForeignRouter", "Router %s has also advertised with ID %d; "+
					"add that ID to spec.virtualRouterIDs.excluded", router.Sender, router.RouterID)
			}
		}
		for _, duplicate := range m.report.Duplicates {
			if m.agent != nil && !h.silent[m.name] && slices.Contains(addresses, duplicate.IP) {
				next.conflicts = append(next.conflicts, describeDuplicate(duplicate, m, h))
			}
		}
		// This is no fault of the operator's, since the service is someone else's.
		serves := func(ip netip.Addr) bool { return h.likeliest(ip) == m.name }
		if m.report.Unhealthy != "" && slices.ContainsFunc(addresses, serves) {
			next.unready.Add("Unhealthy", "Node %s serves an address but fails the health check: %s; "+
				"repair the service, or correct spec.healthcheck", m.name, m.report.Unhealthy)
		}
		if why := m.whyNotForwarding(); why != "" && slices.ContainsFunc(ofServices, serves) {
			next.unready.Add("NotForwarding", "Node %s serves the address of a Service, for want of a better node, "+
				"but %s; repair that", m.name, why)
		}
	}
	for _, conflict := range next.conflicts {
		next.faults = append(next.faults, p.fault(conflict, string(conflict.Reason), 0))
	}
}

func describeDuplicate(duplicate protocol.Duplicate, m member, h holders) conditions.Finding {
	switch {
	case duplicate.MAC == "":
		return conditions.Found("AddressCopied", "Something else has added %s to interface %s of node %s; "+
			"remove it there, and keep it out of DHCP and the node's own settings",
			duplicate.IP, duplicate.Interface, m.name)
	case len(h.claims[duplicate.IP]) == 0:
		return conditions.Found("DuplicateAddress", "%s is not taken, because the machine with MAC address %s answers "+
			"for it; it is served once that one lets go", duplicate.IP, duplicate.MAC)
	}
	return conditions.Found("DuplicateAddress", "The machine with MAC address %s answers for %s too; take the address "+
		"off it or, if it is a node, let IP protocol 112 through and give kube-proxy's IPVS mode strictARP",
		duplicate.MAC, duplicate.IP)
}

// followRollout ends a rollout when its last replacement runs. Outside one, an agent that starts is no news.
func (next *plan) followRollout(members []member, now time.Time) {
	wanted := next.objects.daemonSet.Spec.Template.Annotations[templateAnnotation]
	var outdated, starting bool
	for _, m := range members {
		if m.nodeReady && m.selected {
			outdated = outdated || m.agent != nil && m.agent.Annotations[templateAnnotation] != wanted
			starting = starting || !kube.IsPodReady(m.agent)
		}
	}
	next.memory.rollingOut = outdated || starting && next.memory.rollingOut
	if !starting {
		next.memory.assumeRolloutUntil = time.Time{}
	}
	next.progressing = next.memory.rollingOut || now.Before(next.memory.assumeRolloutUntil)
}
