package vip

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/loadbalancer"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	maxPending = 20
	// avoidFor is how long an address is given to no Service after another machine has answered for it.
	avoidFor = 10 * time.Minute
)

// serviceAllocation is what one pool has given to Services.
type serviceAllocation struct {
	// addresses are in order. They are not known while isKnown is false, and the agents then keep what they have.
	addresses []serviceAddress
	isKnown   bool
	// status lacks the holders.
	status v1alpha1.PoolServicesStatus
}

type serviceAddress struct {
	ip netip.Addr
	// endpointNodes is nil unless a Service has externalTrafficPolicy Local.
	endpointNodes sets.Set[string]
}

// usesServices reports whether the pool has spec.services, or has had.
func (p *pool) usesServices() bool { return p.Spec.Services != nil || p.Status.Services != nil }

// serviceOwners returns the pool of each address that a Service is known to have.
func serviceOwners(s snapshot) map[netip.Addr]string {
	owners := map[netip.Addr]string{}
	for _, p := range s.pools {
		for _, address := range p.agentServices.Addresses {
			owners[address.IP] = p.owner()
		}
	}
	if s.services != nil {
		for _, assignment := range s.services.last {
			for _, address := range assignment.Addresses {
				owners[address.IP] = "pool " + address.Pool.String()
			}
		}
	}
	return owners
}

// allocateServices follows allocate, and fills in the services of each allocation. It changes no other input.
func allocateServices(config Config, s snapshot, all []allocation, now time.Time) []*loadbalancer.Assignment {
	in := loadbalancer.Input{
		Grants: s.policy.Grants, IsDefault: s.policy.DefaultLoadBalancer, Classes: s.policy.LoadBalancerClasses,
		Reserved: map[netip.Addr]string{}, Now: now,
	}
	var awaited netipx.IPSetBuilder
	pools := make([]*loadbalancer.Pool, len(all))
	for i, p := range s.pools {
		for _, ip := range all[i].addresses {
			in.Reserved[ip] = p.owner()
		}
		if p.usesServices() {
			pools[i] = servicePool(config, p, all[i].spec)
			in.Pools = append(in.Pools, pools[i])
			// Only a pool that could be given its ranges may hold another's Service back.
			if p.Namespace == config.Namespace || s.policy.Grants[p.Namespace] != nil {
				awaited.AddSet(serviceRangesOf(&p.Spec))
			}
		}
	}
	var assignments []*loadbalancer.Assignment
	if s.services != nil {
		for name, addresses := range s.static {
			for _, address := range addresses {
				in.Reserved[address.IP] = staticOwner(name)
			}
		}
		s.services.duplicates.update(in.Pools, now)
		// A namespace's own pools come first.
		slices.SortStableFunc(in.Pools, func(a, b *loadbalancer.Pool) int {
			return kube.TrueFirst(a.Selector == nil, b.Selector == nil)
		})
		in.Services, in.NamespaceLabels, in.Last = s.services.services, s.services.namespaceLabels, s.services.last
		in.NodeAddresses, in.Awaited = protocol.NodeAddresses(s.nodes), protocol.Build(&awaited)
		assignments = loadbalancer.Allocate(in)
	}
	for i, p := range s.pools {
		if pools[i] != nil && all[i].spec != nil {
			all[i].services = summarizeServices(p, pools[i], s.services, assignments, in)
		}
	}
	return assignments
}

func servicePool(config Config, p *pool, accepted *poolSpec) *loadbalancer.Pool {
	accepted = cmp.Or(accepted, &poolSpec{})
	name := types.NamespacedName{Namespace: p.Namespace, Name: p.Name}
	result := loadbalancer.NewPool(name, accepted.Services, p.Namespace == config.Namespace)
	var kept netipx.IPSetBuilder
	kept.AddSet(result.Ranges)
	kept.AddSet(serviceRangesOf(p.Status.Serving))
	if p.Status.Services != nil {
		kept.AddSet(protocol.ParseSet(p.Status.Services.Retained))
	}
	result.Kept, result.Duplicates = protocol.Build(&kept), map[netip.Addr]string{}
	if !accepted.SkipDuplicateCheck {
		result.Serves = p.serves
	}
	if p.DeletionTimestamp != nil || p.pause.stops() {
		result.Ranges = &netipx.IPSet{}
	}
	for _, report := range p.reports {
		result.Subnets = append(result.Subnets, report.Subnets...)
		for _, duplicate := range report.Duplicates {
			result.Duplicates[duplicate.IP] = max(result.Duplicates[duplicate.IP], duplicate.MAC)
		}
	}
	return result
}

// lateDuplicates has the time at which each pool's agents last heard another machine answer for an address.
type lateDuplicates map[types.NamespacedName]map[netip.Addr]time.Time

// update takes in the pools' Duplicates, and sets their Avoided.
func (d lateDuplicates) update(pools []*loadbalancer.Pool, now time.Time) {
	before := maps.Clone(d)
	clear(d)
	for _, p := range pools {
		heard := map[netip.Addr]time.Time{}
		maps.Copy(heard, before[p.NamespacedName])
		for ip := range p.Duplicates {
			if p.Serves != nil && !p.Serves(ip) {
				heard[ip] = now
			}
		}
		maps.DeleteFunc(heard, func(_ netip.Addr, at time.Time) bool { return now.Sub(at) > avoidFor })
		d[p.NamespacedName], p.Avoided = heard, sets.KeySet(heard)
	}
}

// summarizeServices returns nil once the pool has no ranges, and no Service has an address of it.
func summarizeServices(
	p *pool, of *loadbalancer.Pool, s *serviceSnapshot, assignments []*loadbalancer.Assignment, in loadbalancer.Input,
) *serviceAllocation {
	result := &serviceAllocation{isKnown: s != nil}
	var retained netipx.IPSetBuilder
	if s == nil {
		if p.Status.Services != nil {
			result.status = *p.Status.Services
		}
		retained.AddSet(of.Kept)
		retained.RemoveSet(of.Ranges)
		result.status.Retained = protocol.FormatSet(protocol.Build(&retained))
		return result
	}
	byIP, namespaces := map[netip.Addr]serviceAddress{}, map[netip.Addr]string{}
	for _, assignment := range assignments {
		for _, candidate := range assignment.Candidates { // Any node can check one, with an endpoint or not.
			if candidate.Pool == of && !byIP[candidate.IP].ip.IsValid() {
				byIP[candidate.IP] = serviceAddress{ip: candidate.IP}
			}
		}
		for _, address := range assignment.Addresses {
			if address.Pool != of {
				continue
			}
			entry := byIP[address.IP]
			if entry.ip = address.IP; entry.endpointNodes == nil && loadbalancer.IsLocal(assignment.Service) {
				entry.endpointNodes = loadbalancer.EndpointNodes(s.endpointsOf(assignment.Service), address.IP.Is4())
			}
			// No Service decides where that of another namespace is served.
			first := cmp.Or(namespaces[address.IP], assignment.Service.Namespace)
			if namespaces[address.IP] = first; first != assignment.Service.Namespace {
				entry.endpointNodes, namespaces[address.IP] = nil, "several namespaces"
			}
			byIP[address.IP] = entry
			if !of.Ranges.Contains(address.IP) {
				retained.Add(address.IP)
			}
			noteUnreachableEndpoints(p, assignment, entry.endpointNodes)
		}
		// A tenant's pool lists only its own namespace's Services, since it serves no others.
		isPending := assignment.Problem.Reason != "" && slices.Contains(assignment.Pools, of)
		if isPending && len(result.status.Pending) < maxPending {
			result.status.Pending = append(result.status.Pending, v1alpha1.PendingService{
				Name:   cache.MetaObjectToName(assignment.Service).String(),
				Reason: string(assignment.Problem.Reason), Message: assignment.Problem.Message,
			})
		}
	}
	if len(byIP) == 0 && len(of.Ranges.Ranges()) == 0 {
		return nil
	}
	byAddress := func(a, b serviceAddress) int { return a.ip.Compare(b.ip) }
	result.addresses = slices.SortedFunc(maps.Values(byIP), byAddress)
	result.status.Assigned, result.status.Retained = int32(len(byIP)), protocol.FormatSet(protocol.Build(&retained))
	for ip := range protocol.AddressesIn(2*protocol.MaxServiceAddresses, of.Ranges.Ranges()...) {
		isTaken := byIP[ip].ip.IsValid() || in.Reserved[ip]+in.NodeAddresses[ip] != "" || of.Avoided.Has(ip)
		if !isTaken && !loadbalancer.LooksSpecial(ip) {
			result.status.Free++
		}
	}
	result.status.Free = max(min(result.status.Free, protocol.MaxServiceAddresses-result.status.Assigned), 0)
	return result
}

// noteUnreachableEndpoints tells a Local Service that its endpoints are all on nodes outside the pool.
func noteUnreachableEndpoints(p *pool, assignment *loadbalancer.Assignment, endpointNodes sets.Set[string]) {
	hasEndpoint := func(node v1alpha1.PoolNodeStatus) bool { return endpointNodes.Has(node.Name) }
	if len(endpointNodes) > 0 && len(p.Status.Nodes) > 0 && !slices.ContainsFunc(p.Status.Nodes, hasEndpoint) &&
		assignment.Problem.Reason == "" {
		assignment.Problem = conditions.Found("NoEndpointInPool", "Its externalTrafficPolicy is Local, and no node of "+
			"pool %s has one of its endpoints; run its pods there, or let the pool select their nodes", p.Name)
	}
}
