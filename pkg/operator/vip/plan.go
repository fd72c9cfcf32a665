package vip

import (
	"slices"
	"strconv"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// memory is what decide knows of a pool that the cluster does not.
type memory struct {
	// started is false until this process has first planned to serve the pool.
	started                  bool
	pingTimers, holderTimers controller.Timers
	cordonTimers             controller.Timers
	ping                     ping
	// rollingOut is true from when an outdated agent is seen until its last replacement runs.
	rollingOut bool
	// assumeRolloutUntil is set if an earlier leader reported a rollout, which may or may not have been of this pool.
	assumeRolloutUntil time.Time
}

// plan is what is wanted for one pool.
type plan struct {
	// action is Managed to write the objects, Removed to delete them, and Unmanaged to write nothing at all.
	action operatorv1.ManagementState
	// reportsPause is whether the Paused condition is written although the action is Unmanaged.
	reportsPause bool
	// status has no conditions. They are made from the findings, once it is known how the writes went.
	status v1alpha1.VirtualIPPoolStatus
	// objects are all nil if no spec has ever been accepted.
	objects objects
	findings
	memory memory
	// recheck is when to decide again if nothing changes, or zero.
	recheck time.Duration
}

// decide plans one pool. It changes none of its inputs.
func decide(config Config, s snapshot, p *pool, a allocation, last memory, now time.Time) plan {
	switch {
	case s.management.State == operatorv1.Unmanaged || p.DeletionTimestamp != nil:
		return plan{action: operatorv1.Unmanaged, memory: last}
	case s.management.State == operatorv1.Removed:
		return planRemoval(p, s.management)
	case p.pause.stops():
		return plan{action: operatorv1.Unmanaged, memory: last, reportsPause: !p.pause.isPending}
	}
	next := plan{action: operatorv1.Managed, memory: last}
	next.memory.started = true
	next.status.Serving = a.spec
	next.addRefusals(p, a.refusals, config.DegradedAfter)
	if endpoint := p.Spec.ControlPlaneEndpoint; endpoint != nil {
		ip, _ := protocol.ParseAddress(endpoint.Host) // What is no address is not among those served.
		// Cluster API's contract has it stay true. The conditions tell if the address is lost again.
		wasProvisioned := p.Status.Initialization != nil && p.Status.Initialization.Provisioned
		isProvisioned := wasProvisioned || slices.Contains(a.addresses, ip)
		next.status.Initialization = &v1alpha1.Initialization{Provisioned: isProvisioned}
	}
	if a.spec == nil {
		next.addHolderFindings(p, nil, nil, nil, holders{}, now)
		return next
	}

	placedBefore := placements{}
	for _, entry := range p.Status.Addresses {
		ip, _ := protocol.ParseAddress(entry.Address) // What is no address is never looked up.
		placedBefore[ip] = placement{preferred: entry.PreferredNode, standby: entry.StandbyNode}
	}
	// A new leader carries on from what the last one reported, so that no condition flaps.
	timeout := pingTimeout
	ready := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.PoolReady)
	if !last.started && ready != nil && ready.Reason == reasonAgentSilent {
		timeout = 0
	}
	if !last.started && v1helpers.IsOperatorConditionTrue(s.management.Reported, progressingType) {
		next.memory.assumeRolloutUntil = now.Add(config.DegradedAfter)
	}
	members := listMembers(p, *a.spec, s.nodes)
	if next.memory.cordonTimers = (controller.Timers{}); servesAPI(*a.spec) {
		members, next.memory.cordonTimers = putOffCordons(members, s.policy, last.cordonTimers, now)
	}
	members = withStandIns(members, s.policy)
	if a.spec.StaticPod != "" {
		members = withStaticPodRoles(members)
	} else {
		members = withNextRoles(p, a.spec.Transport, members)
	}
	h := findHolders(p, members, recordedHolders(p.Status), last.pingTimers, timeout, now)
	next.memory.pingTimers = h.timers
	next.memory.ping, next.recheck = nextPing(p, members, h, last.ping, now)

	for _, m := range members {
		next.status.Nodes = append(next.status.Nodes, v1alpha1.PoolNodeStatus{Name: m.name, Zone: m.zone, Role: m.role})
	}
	var placed placements
	if a.spec.StaticPod == "" { // Static pods rank themselves.
		placed = spread(a.addresses, usable(next.status.Nodes), usable(p.Status.Nodes), placedBefore)
	}
	for _, ip := range a.addresses {
		next.status.Addresses = append(next.status.Addresses, v1alpha1.AddressStatus{
			Address: ip.String(), VirtualRouterID: a.ids[ip], Holder: h.likeliest(ip),
			PreferredNode: placed[ip].preferred, StandbyNode: placed[ip].standby,
		})
	}
	text := agentConfig(p, a, members, placed).Encode()
	data := map[string]string{protocol.ConfigKey: text, protocol.RollCallKey: strconv.Itoa(next.memory.ping.number)}
	var services protocol.Services
	if a.services != nil {
		services = agentServices(p, a, members, now)
		data[protocol.ServicesKey] = kube.JSON(services)
		next.status.Services = new(a.services.status)
		next.status.Services.Holders = serviceHolders(services, members, h)
		next.awaitsServices = !a.services.isKnown
	}
	next.objects = render(config, p, *a.spec, data, members)

	next.addAgentFindings(p, members, h, kube.Digest(text), config.DegradedAfter)
	next.addHolderFindings(p, a.addresses, servableAddresses(services), members, h, now)
	next.addUnselectedStaticPods(p, members)
	next.awaitFirstReports(p, members)
	next.followRollout(members, now)
	next.recheck = controller.Soonest(next.recheck, h.timers.NextExpiry(), next.memory.holderTimers.NextExpiry(),
		next.memory.cordonTimers.NextExpiry())
	return next
}

func agentConfig(p *pool, a allocation, members []member, placed placements) (config protocol.Config) {
	config.Settings, _ = protocol.SettingsOf(*a.spec, nil) // The spec was accepted.
	if len(members) == 0 {
		return config // To an agent, no list of nodes means that any node may serve the addresses.
	}
	for _, m := range members {
		node := protocol.Node{Name: m.name, Role: m.role}
		if config.Transport == v1alpha1.TransportUnicast {
			node.Subnets = m.report.UsableSubnets()
			// An agent that found itself unlisted would stop, so a lost report must not unlist it.
			if len(node.Subnets) == 0 {
				node.Subnets = p.agentConfig.Node(m.name).Subnets
			}
		}
		config.Nodes = append(config.Nodes, node)
	}
	if a.spec.StaticPod != "" {
		config.Reported = a.addresses
		return config
	}
	for _, ip := range a.addresses {
		config.Addresses = append(config.Addresses, protocol.Address{
			IP: ip, RouterID: a.ids[ip], Preferred: placed[ip].preferred, Standby: placed[ip].standby,
		})
	}
	return config
}

// usable returns the nodes to spread over: the Active ones, or failing any, the last resorts.
func usable(nodes []v1alpha1.PoolNodeStatus) zones {
	byRole := map[v1alpha1.PoolRole]zones{v1alpha1.RoleActive: {}, v1alpha1.RoleLastResort: {}}
	for _, node := range nodes {
		if found, mayServe := byRole[node.Role]; mayServe {
			found[node.Name] = node.Zone
		}
	}
	if len(byRole[v1alpha1.RoleActive]) > 0 {
		return byRole[v1alpha1.RoleActive]
	}
	return byRole[v1alpha1.RoleLastResort]
}

// planRemoval is for a pool whose agents are not wanted. Its addresses and IDs stay allocated to it.
func planRemoval(p *pool, management controller.Management) plan {
	next := plan{action: operatorv1.Removed}
	next.unconfigured = conditions.Findings{management.Finding("The pool is not served")}
	next.status = v1alpha1.VirtualIPPoolStatus{Serving: p.Status.Serving, Initialization: p.Status.Initialization}
	if services := p.Status.Services; services != nil {
		next.status.Services = services.DeepCopy()
		next.status.Services.Holders = nil
	}
	for _, entry := range p.Status.Addresses {
		kept := v1alpha1.AddressStatus{Address: entry.Address, VirtualRouterID: entry.VirtualRouterID}
		next.status.Addresses = append(next.status.Addresses, kept)
	}
	return next
}
