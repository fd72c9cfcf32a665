package vip

import (
	"maps"
	"net/netip"
	"slices"

	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/vip/internal/loadbalancer"
)

const maxPending = 20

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
func allocateServices(config Config, s snapshot, all []allocation) []*loadbalancer.Assignment {
	in := loadbalancer.Input{
		Grants: s.policy.Grants, IsDefault: s.policy.DefaultLoadBalancer, Reserved: map[netip.Addr]string{},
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
		// A namespace's own pools come first.
		slices.SortStableFunc(in.Pools, func(a, b *loadbalancer.Pool) int {
			return kube.TrueFirst(a.Selector == nil, b.Selector == nil)
		})
		in.Services, in.NamespaceLabels, in.Last = s.services.services, s.services.namespaceLabels, s.services.last
		in.NodeAddresses, in.Awaited = nodeAddresses(s.nodes), protocol.Build(&awaited)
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
	ranges := serviceRangesOf(accepted)
	var kept netipx.IPSetBuilder
	kept.AddSet(ranges)
	kept.AddSet(serviceRangesOf(p.Status.Serving))
	if p.Status.Services != nil {
		kept.AddSet(protocol.ParseSet(p.Status.Services.Retained))
	}
	result := &loadbalancer.Pool{
		NamespacedName: types.NamespacedName{Namespace: p.Namespace, Name: p.Name},
		Ranges:         ranges, Kept: protocol.Build(&kept),
	}
	if p.DeletionTimestamp != nil || p.pause.stops() {
		result.Ranges = &netipx.IPSet{}
	}
	if p.Namespace == config.Namespace {
		result.Selector = labels.Everything()
		if accepted != nil && accepted.Services != nil && accepted.Services.NamespaceSelector != nil {
			result.Selector, _ = metav1.LabelSelectorAsSelector(accepted.Services.NamespaceSelector) // It was accepted.
		}
	}
	for _, report := range p.reports {
		result.Subnets = append(result.Subnets, report.Subnets...)
	}
	return result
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
	byIP := map[netip.Addr]serviceAddress{}
	for _, assignment := range assignments {
		for _, address := range assignment.Addresses {
			if address.Pool != of {
				continue
			}
			entry := byIP[address.IP]
			if entry.ip = address.IP; entry.endpointNodes == nil && loadbalancer.IsLocal(assignment.Service) {
				entry.endpointNodes = loadbalancer.EndpointNodes(s.endpointsOf(assignment.Service), address.IP.Is4())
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
		if !byIP[ip].ip.IsValid() && in.Reserved[ip]+in.NodeAddresses[ip] == "" && !loadbalancer.LooksSpecial(ip) {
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
