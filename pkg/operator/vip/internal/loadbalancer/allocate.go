package loadbalancer

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

// reasonOutsidePools marks a Service whose status still has another load balancer's addresses.
const reasonOutsidePools = "AddressOutsidePools"

// Pool is what the allocation needs to know of one.
type Pool struct {
	types.NamespacedName
	// Ranges are where new addresses come from. Kept has those too, and any that a Service may go on having.
	Ranges, Kept *netipx.IPSet
	// Selector picks the namespaces that it serves. If it is nil, the pool serves only its own.
	Selector labels.Selector
	// Subnets are the own addresses of its nodes.
	Subnets []netip.Prefix
}

// Input is all that the allocation depends on.
type Input struct {
	// Pools and Services are in the order of their claims. Services has all for which Concerns is true.
	Pools           []*Pool
	Services        []*corev1.Service
	NamespaceLabels func(name string) labels.Set
	Grants          map[string][]netip.Prefix
	// IsDefault is whether Services with no class are served.
	IsDefault bool
	// Reserved are the virtual IPs of pools and static pods, which no Service can have.
	Reserved map[netip.Addr]string
	// NodeAddresses are given to no Service. One that a Service has already stays, since it may only be listed there.
	NodeAddresses map[netip.Addr]string
	// Awaited are ranges that a pool asks for, and has not been given yet.
	Awaited *netipx.IPSet
	// Last is the outcome of the last allocation, which the cached Services may not show yet.
	Last []*Assignment
}

// Assignment is the outcome for one Service.
type Assignment struct {
	Service   *corev1.Service
	Addresses []Address
	// Problem is why it lacks something that it asks for. It may have addresses all the same.
	Problem conditions.Finding
	// Pools are those that could serve it.
	Pools []*Pool
	// keepsIngress is whether the addresses in its status are to be left alone, though no pool serves them.
	keepsIngress bool
	// isReleased is whether it is no longer ours, and only has our condition to lose.
	isReleased bool
}

// Address is one that a Service has.
type Address struct {
	IP   netip.Addr
	Pool *Pool
}

// IPs returns the Service's addresses.
func (a *Assignment) IPs() []netip.Addr {
	return kube.Map(a.Addresses, func(address Address) netip.Addr { return address.IP })
}

func (a *Assignment) of(family corev1.IPFamily) Address {
	return kube.Find(a.Addresses, func(address Address) bool { return familyOf(address.IP) == family })
}

type allocator struct {
	Input
	// users are the Services that have each address. None is ever removed, so an address that one gives up is free only
	// once its status shows that.
	users map[netip.Addr][]*corev1.Service
	// shown has a Service whose status or externalIPs show the address, whoever gave it that.
	shown    map[netip.Addr]*corev1.Service
	byKey    map[string][]*Assignment
	assigned map[*Pool]int
	// allowed is what each kind of Service may get from a pool, and free is the part that is still to be searched.
	allowed map[claimant]*netipx.IPSet
	free    map[claimant][]netipx.IPRange
}

// claimant is all that decides which addresses a Service may get.
type claimant struct {
	pool      *Pool
	namespace string
	ofGuest   bool
	family    corev1.IPFamily
}

// Allocate returns an Assignment for each Service that is ours, or was. Addresses in use come first, then those that
// are asked for, and then the rest. A request that cannot be met takes nothing away from a running Service.
func Allocate(in Input) (all []*Assignment) {
	a := allocator{
		Input: in, users: map[netip.Addr][]*corev1.Service{}, shown: map[netip.Addr]*corev1.Service{},
		byKey: map[string][]*Assignment{}, assigned: map[*Pool]int{},
		allowed: map[claimant]*netipx.IPSet{}, free: map[claimant][]netipx.IPRange{},
	}
	last := map[types.UID][]netip.Addr{}
	for _, assignment := range in.Last {
		last[assignment.Service.UID] = assignment.IPs()
	}
	var wanting []*Assignment
	for _, service := range in.Services {
		external := kube.Map(service.Spec.ExternalIPs, func(text string) netip.Addr {
			ip, _ := netip.ParseAddr(text)
			return ip
		})
		for _, ip := range append(external, ingressOf(service)...) {
			a.shown[ip] = cmp.Or(a.shown[ip], service)
		}
		next := &Assignment{Service: service, isReleased: !isOurs(service, in.IsDefault)}
		if all = append(all, next); !next.isReleased {
			next.Pools = a.poolsFor(service)
			if a.keep(next, last[service.UID]) {
				wanting = append(wanting, next)
			}
		}
	}
	for _, next := range wanting {
		a.meetRequest(next)
	}
	for _, next := range wanting {
		a.complete(next)
	}
	return all
}

func (a allocator) poolsFor(service *corev1.Service) []*Pool {
	name := requestedPool(service)
	return kube.Filter(a.Pools, func(p *Pool) bool {
		serves := p.Selector == nil && p.Namespace == service.Namespace ||
			p.Selector != nil && (p.Selector.Empty() || p.Selector.Matches(a.NamespaceLabels(service.Namespace)))
		return serves && (name == "" || name == p.Name)
	})
}

// keep gives the Service the addresses that it has, and reports whether it may get others.
func (a allocator) keep(next *Assignment, last []netip.Addr) bool {
	service, current := next.Service, last
	if len(current) == 0 {
		current = ingressOf(service)
	}
	poolOf := func(ip netip.Addr) *Pool {
		mayKeep := kube.Filter(a.Pools, func(p *Pool) bool {
			mayServe := p.Selector != nil || p.Namespace == service.Namespace
			return mayServe && p.Kept.Contains(ip) && a.Reserved[ip] == ""
		})
		// A range that moves to another pool takes its Services along.
		if p := kube.Find(mayKeep, func(p *Pool) bool { return p.Ranges.Contains(ip) }); p != nil || len(mayKeep) == 0 {
			return p
		}
		return mayKeep[0]
	}
	// Another load balancer may have given an address to a Service that was pending with us.
	wasAssigned := len(last) > 0 || meta.IsStatusConditionTrue(service.Status.Conditions, kube.ServiceAddressAssigned)
	isForeign := service.Spec.LoadBalancerClass == nil && !wasAssigned
	for _, ip := range current {
		switch {
		case poolOf(ip) != nil:
		case isForeign:
			next.keepsIngress = true
			next.Problem = conditions.Found(reasonOutsidePools, "Its address is from another load balancer, and in no "+
				"pool; add it to one, or annotate the Service with %s for a new address", kube.PoolAnnotation)
			return requestedPool(service) != "" || service.Annotations[kube.AddressesAnnotation] != ""
		case a.Awaited.Contains(ip) && a.Reserved[ip] == "":
			next.keepsIngress = true
			next.Problem = conditions.Found("PoolNotConfigured", "The pool that has %s is not accepted; "+
				"its Configured condition says why", ip)
			return false
		}
	}
	for _, ip := range current {
		p, key := poolOf(ip), sharingKey(service)
		// Two Services that have one address and no key in common are a mistake, which the younger pays for.
		isStranger := func(other *corev1.Service) bool { return key == "" || sharingKey(other) != key }
		if p == nil || !slices.Contains(service.Spec.IPFamilies, familyOf(ip)) || next.of(familyOf(ip)).Pool != nil ||
			slices.ContainsFunc(a.users[ip], isStranger) {
			continue
		}
		next.Problem = cmp.Or(next.Problem, a.sharingProblem(service, ip))
		a.give(next, Address{ip, p})
	}
	return service.DeletionTimestamp == nil
}

func (a allocator) give(next *Assignment, address Address) {
	if len(a.users[address.IP]) == 0 {
		a.assigned[address.Pool]++
	}
	a.users[address.IP] = append(a.users[address.IP], next.Service)
	if key := sharingKey(next.Service); key != "" && len(next.Addresses) == 0 {
		a.byKey[key] = append(a.byKey[key], next)
	}
	sameFamily := func(other Address) bool { return other.IP.Is4() == address.IP.Is4() }
	next.Addresses = append(slices.DeleteFunc(next.Addresses, sameFamily), address)
	if next.keepsIngress {
		next.keepsIngress, next.Problem = false, conditions.Finding{}
	}
	slices.SortFunc(next.Addresses, func(x, y Address) int {
		families := next.Service.Spec.IPFamilies
		return slices.Index(families, familyOf(x.IP)) - slices.Index(families, familyOf(y.IP))
	})
}

// fail keeps the first problem. A Service that has another load balancer's address must keep the reason that says so.
func (a *Assignment) fail(problem conditions.Finding) {
	if a.keepsIngress {
		a.Problem.Message = problem.Message
	}
	a.Problem = cmp.Or(a.Problem, problem)
}

func (a allocator) sharingProblem(service *corev1.Service, ip netip.Addr) conditions.Finding {
	for _, other := range a.users[ip] {
		if why := sharingObstacle(service, other); why != "" {
			return conditions.Found("CannotShare", "It cannot share %s with %s, because %s",
				ip, describe(other, service), why)
		}
	}
	return conditions.Finding{}
}

// describe names another Service only to its own namespace.
func describe(other, to *corev1.Service) string {
	if other.Namespace != to.Namespace {
		return "a Service of another namespace"
	}
	return "Service " + other.Name
}

func (a allocator) meetRequest(next *Assignment) {
	service := next.Service
	requested, problem := requestedAddresses(service)
	if problem.Reason != "" {
		next.fail(problem)
	}
	for _, family := range service.Spec.IPFamilies {
		ip := requested[family]
		if !ip.IsValid() || ip == next.of(family).IP {
			continue
		}
		p := kube.Find(next.Pools, func(p *Pool) bool { return a.allowedFor(service, p, family).Contains(ip) })
		if p == nil { // First, so that a tenant learns nothing of the others.
			next.fail(conditions.Found("AddressNotAllowed", "%s is in no pool that may give it to this Service; "+
				"check spec.services of the pools, and the addressGrants", ip))
		} else if problem := a.claimProblem(service, ip, p); problem.Reason != "" {
			next.fail(problem)
		} else {
			a.give(next, Address{ip, p})
		}
	}
}

// claimProblem says why the Service cannot have an address of the pool, if it cannot.
func (a allocator) claimProblem(service *corev1.Service, ip netip.Addr, p *Pool) conditions.Finding {
	inUse := func(by string) conditions.Finding {
		return conditions.Found("AddressInUse", "%s belongs to %s; ask for another", ip, by)
	}
	key := sharingKey(service)
	for _, other := range a.users[ip] {
		if key == "" || sharingKey(other) != key || other.Namespace != service.Namespace {
			return inUse(describe(other, service))
		}
	}
	isOwn := func(subnet netip.Prefix) bool { return subnet.Addr() == ip || protocol.IsEdgeOf(subnet, ip) }
	switch other := a.shown[ip]; {
	case len(a.users[ip]) > 0:
		return a.sharingProblem(service, ip)
	case other != nil && other != service:
		return inUse(describe(other, service))
	case a.Reserved[ip] != "":
		return inUse(a.Reserved[ip])
	case a.NodeAddresses[ip] != "" || slices.ContainsFunc(p.Subnets, isOwn):
		return inUse("a node, or is the network or broadcast address of its subnet")
	case a.assigned[p] >= protocol.MaxServiceAddresses:
		return conditions.Found("PoolExhausted", "Pool %s has its limit of %d addresses in use; add another pool",
			p.Name, protocol.MaxServiceAddresses)
	}
	return conditions.Finding{}
}

// allowedFor keeps a guest within its grant, and everyone else out of that.
func (a allocator) allowedFor(service *corev1.Service, p *Pool, family corev1.IPFamily) *netipx.IPSet {
	who := claimantOf(service, p, family)
	if allowed := a.allowed[who]; allowed != nil {
		return allowed
	}
	var builder netipx.IPSetBuilder
	for _, r := range p.Ranges.Ranges() {
		if familyOf(r.From()) == family {
			builder.AddRange(r)
		}
	}
	for namespace, cidrs := range a.Grants {
		if namespace != service.Namespace && p.Selector != nil {
			for _, cidr := range cidrs {
				builder.RemovePrefix(cidr)
			}
		}
	}
	if who.ofGuest || p.Selector == nil {
		builder.Intersect(protocol.SetOfPrefixes(a.Grants[service.Namespace]))
	}
	a.allowed[who] = protocol.Build(&builder)
	a.free[who] = a.allowed[who].Ranges()
	return a.allowed[who]
}

func claimantOf(service *corev1.Service, p *Pool, family corev1.IPFamily) claimant {
	_, ofGuest := service.Labels[kube.GuestServiceLabel]
	return claimant{p, service.Namespace, ofGuest, family}
}

// complete finds an address for each family that lacks one, or has one of another pool than the Service asks for.
func (a allocator) complete(next *Assignment) {
	service, poolName := next.Service, requestedPool(next.Service)
	requested, invalid := requestedAddresses(service)
	var lacking []corev1.IPFamily
	for _, family := range service.Spec.IPFamilies {
		current := next.of(family).Pool
		isSettled := current != nil && (poolName == "" || current.Name == poolName)
		if invalid.Reason != "" || requested[family].IsValid() || isSettled {
			continue
		}
		if address, found := a.choose(next, family); found {
			a.give(next, address)
		} else if current != nil || ptr.Deref(service.Spec.IPFamilyPolicy, "") != corev1.IPFamilyPolicyPreferDualStack {
			next.fail(a.explainLack(next, family))
		} else {
			lacking = append(lacking, family)
		}
	}
	if len(lacking) > 0 && len(next.Addresses) == 0 {
		next.fail(a.explainLack(next, lacking[0]))
	}
}

func (a allocator) choose(next *Assignment, family corev1.IPFamily) (Address, bool) {
	service := next.Service
	for _, other := range a.byKey[sharingKey(service)] {
		shared := other.of(family)
		if slices.Contains(next.Pools, shared.Pool) && a.allowedFor(service, shared.Pool, family).Contains(shared.IP) &&
			a.claimProblem(service, shared.IP, shared.Pool).Reason == "" {
			return shared, true
		}
	}
	for _, p := range next.Pools {
		a.allowedFor(service, p, family)
		who := claimantOf(service, p, family)
		for len(a.free[who]) > 0 && a.assigned[p] < protocol.MaxServiceAddresses {
			r := a.free[who][0]
			if a.free[who][0] = netipx.IPRangeFrom(r.From().Next(), r.To()); r.From() == r.To() {
				a.free[who] = a.free[who][1:]
			}
			ip := r.From()
			if len(a.users[ip]) == 0 && !LooksSpecial(ip) && a.claimProblem(service, ip, p).Reason == "" {
				return Address{ip, p}, true
			}
		}
	}
	return Address{}, false
}

// LooksSpecial reports whether an address is given only to a Service that asks for it. Some equipment takes one that
// ends in .0 or .255 for a broadcast, and the first of an IPv6 subnet belongs to its routers.
func LooksSpecial(ip netip.Addr) bool {
	b := ip.As16()
	if ip.Is4() {
		return b[15] == 0 || b[15] == 255
	}
	return [8]byte(b[8:]) == [8]byte{}
}

func (a allocator) explainLack(next *Assignment, family corev1.IPFamily) conditions.Finding {
	service := next.Service
	which := "no pool"
	if name := requestedPool(service); name != "" {
		which = fmt.Sprintf("no pool named %q, which annotation %s asks for,", name, kube.PoolAnnotation)
	}
	isAllowed := func(p *Pool) bool { return len(a.allowedFor(service, p, family).Ranges()) > 0 }
	switch {
	case len(next.Pools) == 0:
		return conditions.Found("NoPool", "There is %s that serves namespace %s; create a VirtualIPPool with "+
			"spec.services, or change its namespaceSelector", which, service.Namespace)
	case !slices.ContainsFunc(next.Pools, isAllowed):
		return conditions.Found("NoPool", "There is %s that may give namespace %s an %s address; "+
			"check spec.services of the pools, and the addressGrants", which, service.Namespace, family)
	}
	return conditions.Found("PoolExhausted", "No %s address is free; add some to spec.services of pool %s",
		family, kube.Find(next.Pools, isAllowed).Name)
}
