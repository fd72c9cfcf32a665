package vip

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// This file has what is special to a pool with spec.staticPod. Its addresses and router IDs are read from the mirror
// pods, and its agents only pass messages between the controller and the static pods.

func staticOwner(name string) string { return "static pod " + name }

// ofStaticPod takes the oldest mirror pod's router ID, where they differ.
func (a allocator) ofStaticPod(spec *poolSpec) allocation {
	allocated := allocation{spec: spec, ids: routerIDs{}}
	for _, address := range a.static[spec.StaticPod] {
		if allocated.ids[address.IP] == 0 {
			allocated.addresses, allocated.ids[address.IP] = append(allocated.addresses, address.IP), address.RouterID
		}
	}
	return allocated
}

func (a allocator) checkStaticPod(p *pool) (refusals conditions.Findings) {
	name := p.Spec.StaticPod
	isOlderTwin := func(other *pool) bool {
		return other.Namespace == p.Namespace && other.Spec.StaticPod == name && byAge(other, p) < 0
	}
	switch other := kube.Find(a.pools, isOlderTwin); {
	case p.Namespace != a.config.Namespace: // Its agents can move the cluster's own endpoint.
		refusals.Add("AddressNotGranted", "spec.staticPod: only a pool in namespace %s may have it", a.config.Namespace)
	case other != nil:
		refusals.Add("AddressInUse", "spec.staticPod: %s reports on %s already; remove one of the two",
			other.owner(), name)
	case len(a.static[name]) == 0:
		refusals.Add(reasonNoNodes, "spec.staticPod: no node has a static pod named %s; "+
			"give the --name of vip-manifest, without a node's name", name)
	}
	return refusals
}

// withStaticPodRoles makes a node Active only if its static pod could be moved off it again.
func withStaticPodRoles(members []member) (next []member) {
	for _, m := range members {
		switch {
		case !m.mayBeActive():
			m.role = v1alpha1.RoleLastResort
		case m.report.StaticPodAnswers:
			m.role = v1alpha1.RoleActive
		default:
			m.role = v1alpha1.RoleJoining
		}
		next = append(next, m)
	}
	return next
}

// staticPodProblem is agentProblem for the static pod beside a running agent.
func staticPodProblem(p *pool, m member) conditions.Finding {
	switch pod := p.staticPods[m.name]; {
	case pod == nil:
		return conditions.Found("AgentNotRunning", "there is no static pod %s; "+
			"add its file, or leave the node out of spec.nodeSelector", p.Spec.StaticPod)
	case !kube.IsPodReady(pod):
		return conditions.Found("AgentNotRunning", "static pod %s is not Ready; see its events and log", pod.Name)
	}
	return conditions.Finding{}
}

const staticPodSilent = "its static pod does not answer, so its addresses do not move before maintenance; " +
	"write its file again with this release's vip-manifest"

func (next *plan) addUnselectedStaticPods(p *pool, members []member) {
	for _, node := range slices.Sorted(maps.Keys(p.staticPods)) {
		if !slices.ContainsFunc(members, func(m member) bool { return m.name == node }) {
			next.unready.Add("AgentNotRunning", "Node %s has the static pod too, and is not reported on; "+
				"change spec.nodeSelector or spec.tolerations", node)
		}
	}
}

// awaitFirstReports keeps a new pool from saying that nothing serves an address, while the static pod that does may be
// beside an agent that has not started.
func (next *plan) awaitFirstReports(p *pool, members []member) {
	isNew := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.PoolAvailable) == nil
	isUnheard := slices.ContainsFunc(members, func(m member) bool { return m.nodeReady && !m.reported })
	if p.Spec.StaticPod != "" && isNew && isUnheard && len(next.unavailable) > 0 {
		next.awaitsReports, next.unavailable = true, nil
	}
}
