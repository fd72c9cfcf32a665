package vip

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// member is a node that the pool selects, or that still has one of its agents.
type member struct {
	name, zone string
	role       v1alpha1.PoolRole
	selected   bool
	// up is whether the Node is Ready, and inService whether it is also selected and not cordoned.
	up, inService bool
	// agent is nil if there is no pod, and report is zero if none has come.
	agent    *corev1.Pod
	report   protocol.Report
	reported bool
}

// running is whether the cluster believes that the agent is at work.
func (m member) running() bool { return m.up && m.agent != nil && kube.IsPodReady(m.agent) }

func (m member) admitted() bool { return m.role != v1alpha1.RoleJoining }

func matches(spec v1alpha1.VirtualIPPoolSpec, node *corev1.Node) bool {
	for key, wanted := range spec.NodeSelector {
		if value, found := node.Labels[key]; !found || value != wanted {
			return false
		}
	}
	return true
}

// selects reports whether the DaemonSet wants an agent on the node.
func (p *pool) selects(spec v1alpha1.VirtualIPPoolSpec, node *corev1.Node) bool {
	hasAgent := p.agents[node.Name] != nil && p.agents[node.Name].DeletionTimestamp == nil
	return matches(spec, node) && !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		// The taints of a node's own state pass, or are tolerated by every DaemonSet.
		passing := strings.HasPrefix(taint.Key, "node.kubernetes.io/") && taint.Key != corev1.TaintNodeOutOfService
		binding := taint.Effect == corev1.TaintEffectNoExecute || taint.Effect == corev1.TaintEffectNoSchedule && !hasAgent
		return binding && !passing && !slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, false) })
	})
}

// enrol returns the pool's members by name, each with its role.
func enrol(p *pool, spec v1alpha1.VirtualIPPoolSpec, nodes []*corev1.Node) []member {
	members := gather(p, spec, nodes)
	founding := !slices.ContainsFunc(members, member.admitted)
	mayJoin := func(m member) bool {
		// Like a node that comes back, a newcomer is preferred only once it can serve, or its addresses would move twice.
		return founding || m.report.Digest != ""
	}
	if spec.Transport == v1alpha1.TransportUnicast {
		mayJoin = unicastGate(p, members)
	}
	for i, m := range members {
		switch {
		case !m.admitted() && (!m.selected || !mayJoin(m)):
		case m.inService && (m.role != v1alpha1.RoleLastResort || m.running()):
			members[i].role = v1alpha1.RoleActive
		default:
			members[i].role = v1alpha1.RoleLastResort
		}
	}
	return members
}

// gather gives each member the role that it has on record.
func gather(p *pool, spec v1alpha1.VirtualIPPoolSpec, nodes []*corev1.Node) []member {
	roles := map[string]v1alpha1.PoolRole{}
	for _, recorded := range p.Status.Nodes {
		roles[recorded.Name] = recorded.Role
	}
	byName := map[string]member{}
	for name := range p.agents {
		byName[name] = member{}
	}
	for _, node := range nodes {
		if selected := p.selects(spec, node); selected || p.agents[node.Name] != nil {
			up := kube.IsNodeReady(node)
			byName[node.Name] = member{zone: node.Labels[corev1.LabelTopologyZone], selected: selected, up: up, inService: selected && up && !node.Spec.Unschedulable}
		}
	}
	// If the selection has outgrown the limit, which is reported, those on record keep their places.
	places := protocol.MaxNodes
	for name := range roles {
		if byName[name].selected {
			places--
		}
	}
	var members []member
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		m := byName[name]
		m.name, m.agent, m.role = name, p.agents[name], roles[name]
		m.report, m.reported = p.reports[name]
		if m.role == "" {
			if !m.selected || places <= 0 {
				continue
			}
			m.role = v1alpha1.RoleJoining
			places--
		}
		members = append(members, m)
	}
	return members
}

// unicastGate lets a newcomer in once every running member sends to it. Before that it would hear no holder,
// and claim every address.
func unicastGate(p *pool, members []member) func(member) bool {
	digest := protocol.Digest(p.published(protocol.ConfigKey))
	lagging := slices.ContainsFunc(members, func(m member) bool { return m.admitted() && m.running() && m.report.Digest != digest })
	return func(m member) bool {
		listed, _ := p.agentConfig.Node(m.name)
		return !lagging && m.report.Digest != "" && len(listed.Subnets) > 0 && slices.Equal(listed.Subnets, m.report.UsableSubnets())
	}
}
