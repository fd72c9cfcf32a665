package vip

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// member is a node that the pool selects, or that still has one of its agents.
type member struct {
	name, zone                    string
	role                          v1alpha1.PoolRole
	selected, nodeReady, cordoned bool
	// standsIn is whether it is to be Active in spite of its cordon.
	standsIn bool
	// excluded is whether it has Kubernetes' label that keeps it out of load balancers.
	excluded bool
	// lacksNetwork is whether its pod network is reported to be unavailable.
	lacksNetwork bool
	// agent is nil if there is no pod, and oldAgent unless that is its successor. report is zero if none has come.
	agent, oldAgent *corev1.Pod
	report          protocol.Report
	reported        bool
}

func (m member) inService() bool   { return m.selected && m.nodeReady && !m.cordoned }
func (m member) mayBeActive() bool { return m.inService() || m.standsIn }
func (m member) joined() bool      { return m.role != v1alpha1.RoleJoining }

// running counts an old agent too, which serves until its successor does.
func (m member) running() bool {
	return m.nodeReady && (kube.IsPodReady(m.agent) || kube.IsPodReady(m.oldAgent))
}

// isExcluded reads the label as Kubernetes does: any value but a false one excludes.
func isExcluded(node *corev1.Node) bool {
	value, labelled := node.Labels[corev1.LabelNodeExcludeBalancers]
	excluded, err := strconv.ParseBool(value)
	return labelled && (excluded || err != nil)
}

func lacksNetwork(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeNetworkUnavailable && c.Status == corev1.ConditionTrue
	})
}

// whyNotForwarding says why the node would not pass on the traffic of a Service, or is "".
func (m member) whyNotForwarding() string {
	switch {
	case m.lacksNetwork:
		return "its condition NetworkUnavailable is True"
	case m.report.KubeProxyFails:
		return "its kube-proxy says that it is not healthy"
	}
	return ""
}

func matches(spec poolSpec, node *corev1.Node) bool {
	return labels.ValidatedSetSelector(spec.NodeSelector).Matches(labels.Set(node.Labels))
}

// selects reports whether the DaemonSet wants an agent on the node.
func (p *pool) selects(spec poolSpec, node *corev1.Node) bool {
	hasAgent := p.agents[node.Name] != nil && p.agents[node.Name].DeletionTimestamp == nil
	return matches(spec, node) && !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		// The taints of a node's own state are temporary, or are tolerated by every DaemonSet.
		temporary := strings.HasPrefix(taint.Key, "node.kubernetes.io/") && taint.Key != corev1.TaintNodeOutOfService
		keepsOut := taint.Effect == corev1.TaintEffectNoSchedule && !hasAgent
		tolerates := func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, false) }
		return (keepsOut || taint.Effect == corev1.TaintEffectNoExecute) && !temporary &&
			!slices.ContainsFunc(spec.Tolerations, tolerates)
	})
}

// checkNodes refuses a spec that selects no node, or too many.
func checkNodes(p *pool, nodes []*corev1.Node) (refusals conditions.Findings) {
	selected := len(kube.Filter(nodes, func(node *corev1.Node) bool { return p.selects(p.Spec, node) }))
	switch {
	case !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return matches(p.Spec, node) }):
		refusals.Add(reasonNoNodes, "spec.nodeSelector: no node has the labels %s; label one, or change this",
			labels.Set(p.Spec.NodeSelector))
	case selected == 0:
		refusals.Add(reasonNoNodes, "spec.tolerations: every selected node has a taint; add a toleration for it")
	case selected > protocol.MaxNodes:
		refusals.Add("TooManyNodes", "spec.nodeSelector: it selects %d nodes, and the limit is %d; select fewer",
			selected, protocol.MaxNodes)
	}
	return refusals
}

func (p *pool) recordedRoles() map[string]v1alpha1.PoolRole {
	roles := map[string]v1alpha1.PoolRole{}
	for _, node := range p.Status.Nodes {
		roles[node.Name] = node.Role
	}
	return roles
}

// listMembers returns the pool's members by name, each with the role that it has in the status.
func listMembers(p *pool, spec poolSpec, nodes []*corev1.Node) (members []member) {
	byName := map[string]member{}
	for name := range p.agents {
		byName[name] = member{}
	}
	for _, node := range nodes {
		if selected := p.selects(spec, node); selected || p.agents[node.Name] != nil {
			byName[node.Name] = member{
				zone: node.Labels[corev1.LabelTopologyZone], selected: selected,
				nodeReady: kube.IsNodeReady(node), cordoned: node.Spec.Unschedulable, excluded: isExcluded(node),
				lacksNetwork: lacksNetwork(node),
			}
		}
	}
	// If the selection has outgrown the limit, which is reported, those in the status keep their places.
	roles := p.recordedRoles()
	places := protocol.MaxNodes
	for name := range roles {
		if byName[name].selected {
			places--
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		m := byName[name]
		m.name, m.agent, m.oldAgent, m.role = name, p.agents[name], p.oldAgents[name], roles[name]
		m.report, m.reported = p.reports[name]
		if m.role == "" && m.selected && places > 0 {
			m.role = v1alpha1.RoleJoining
			places--
		}
		if m.role != "" {
			members = append(members, m)
		}
	}
	return members
}

// withNextRoles returns the members with the roles that they should have now.
func withNextRoles(p *pool, transport v1alpha1.Transport, members []member) (next []member) {
	isNewPool := !slices.ContainsFunc(members, member.joined)
	digest := kube.Digest(p.published(protocol.ConfigKey))
	lagging := slices.ContainsFunc(members, func(m member) bool {
		return m.joined() && m.running() && m.report.Digest != digest
	})
	for _, m := range members {
		// Like a node that comes back, a new one is preferred only once it can serve, or addresses would move twice.
		mayJoin := isNewPool || m.report.Digest != ""
		if transport == v1alpha1.TransportUnicast {
			// Until every running member sends to it, it would hear no advert, and take every address.
			listed := p.agentConfig.Node(m.name)
			isPeer := len(listed.Subnets) > 0 && slices.Equal(listed.Subnets, m.report.UsableSubnets())
			mayJoin = isPeer && !lagging && m.report.Digest != ""
		}
		switch {
		case !m.joined() && (!m.selected || !mayJoin):
		case m.mayBeActive() && (m.role != v1alpha1.RoleLastResort || m.running()):
			m.role = v1alpha1.RoleActive
		default:
			m.role = v1alpha1.RoleLastResort
		}
		next = append(next, m)
	}
	return next
}
