package vip

import (
	"net/netip"
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// poolMemory is what the controller knows of a pool that the cluster does not. Losing it only restarts some waits.
type poolMemory struct {
	starts controller.Starts
	call   rollCall
	// written is the pool as our last write left it, which the cache may not show yet.
	written *v1alpha1.VirtualIPPool
	// failure is why the last writes failed, and retryAt is when to try again.
	failure string
	retryAt time.Time
	// unrecorded is whether it was the status that failed.
	unrecorded bool
	// configWritten is whether the last write of the config succeeded.
	configWritten bool
}

// plan is what is wanted for one pool.
type plan struct {
	status v1alpha1.VirtualIPPoolStatus
	// objects are all nil if the pool has never had a good spec.
	objects objects
	call    rollCall
	// What the pool adds to the operator's conditions.
	unavailable, degraded, progressing conditions.Notes
}

// judge is one pool's state in the middle of being decided.
type judge struct {
	config Config
	pool   *pool
	admission
	attendance
	members []member
	// digest is that of the agents' config.
	digest string
	memory poolMemory
	now    time.Time
	clock  *controller.Pass
	// mandate has what the operator's conditions say so far.
	mandate controller.Management
	plan    plan
}

// decide is a pure function of the judge's inputs.
func (j *judge) decide(s snapshot) plan {
	p, status := j.pool, &j.plan.status
	status.Serving, status.Conditions = j.spec, p.Status.DeepCopy().Conditions
	if endpoint := p.Spec.ControlPlaneEndpoint; endpoint != nil {
		ip, _ := protocol.ParseAddress(endpoint.Host) // What is no address is not among those served.
		status.Initialization = &v1alpha1.Initialization{Provisioned: slices.Contains(j.addresses, ip)}
	}
	if j.spec == nil {
		j.assess()
		return j.plan
	}
	before, holders := placements{}, map[netip.Addr]string{}
	for _, entry := range p.Status.Addresses {
		ip, _ := protocol.ParseAddress(entry.Address) // What is no address is never looked up.
		before[ip], holders[ip] = placement{preferred: entry.PreferredNode, standby: entry.StandbyNode}, entry.Holder
	}
	j.members = enrol(p, *j.spec, s.nodes)
	j.attendance = attend(p, j.members, holders, j.memory.call, j.now, j.clock)
	j.plan.call = j.call

	var agents protocol.Config
	agents.Settings, _ = protocol.SettingsOf(*j.spec, nil) // It was accepted.
	for _, m := range j.members {
		node := protocol.Node{Name: m.name, Role: m.role}
		if agents.Transport == v1alpha1.TransportUnicast {
			// An agent that found itself unlisted would stop, so a lost report must not unlist it.
			listed, _ := p.agentConfig.Node(m.name)
			if node.Subnets = m.report.UsableSubnets(); len(node.Subnets) == 0 {
				node.Subnets = listed.Subnets
			}
		}
		agents.Nodes = append(agents.Nodes, node)
		status.Nodes = append(status.Nodes, v1alpha1.PoolNodeStatus{Name: m.name, Zone: m.zone, Role: m.role})
	}
	after := spread(j.addresses, usable(status.Nodes), usable(p.Status.Nodes), before)
	for _, ip := range j.addresses {
		entry := v1alpha1.AddressStatus{Address: ip.String(), VirtualRouterID: j.ids[ip], PreferredNode: after[ip].preferred, StandbyNode: after[ip].standby}
		if claims := j.claims[ip]; len(claims) > 0 {
			entry.Holder = claims[0]
		}
		status.Addresses = append(status.Addresses, entry)
		// To an agent, no list of nodes means that any may serve.
		if len(agents.Nodes) > 0 {
			agents.Addresses = append(agents.Addresses, protocol.Address{IP: ip, RouterID: j.ids[ip], Preferred: after[ip].preferred, Standby: after[ip].standby})
		}
	}
	text := agents.Encode()
	j.digest, j.plan.objects = protocol.Digest(text), render(j.config, p, *j.spec, text, j.call.number, j.members)
	j.assess()
	return j.plan
}

// usable returns the nodes to spread over: the Active ones, or failing any, the last resorts.
func usable(nodes []v1alpha1.PoolNodeStatus) zones {
	found := zones{}
	for _, role := range []v1alpha1.PoolRole{v1alpha1.RoleActive, v1alpha1.RoleLastResort} {
		for _, node := range nodes {
			if node.Role == role {
				found[node.Name] = node.Zone
			}
		}
		if len(found) > 0 {
			break
		}
	}
	return found
}

// dormant is the status of a pool whose agents are not wanted. Its addresses and IDs stay booked.
func dormant(p *pool, reason, why string, now time.Time) v1alpha1.VirtualIPPoolStatus {
	status := *p.Status.DeepCopy()
	status.Nodes = nil
	for i, entry := range status.Addresses {
		status.Addresses[i] = v1alpha1.AddressStatus{Address: entry.Address, VirtualRouterID: entry.VirtualRouterID}
	}
	message := "The pool is not served because " + why
	for _, conditionType := range []string{v1alpha1.PoolConfigured, v1alpha1.PoolAvailable, v1alpha1.PoolConflict, v1alpha1.PoolReady} {
		conditions.Set(&status.Conditions, conditions.New(conditionType, false, reason, message), p.Generation, now)
	}
	return status
}
