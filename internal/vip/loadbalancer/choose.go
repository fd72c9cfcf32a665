package loadbalancer

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

// manyAvoided is how many addresses that others answer for make a pool try further ones only slowly. With proxy ARP
// that is all of them.
const manyAvoided = 32

// claimant is all that decides which addresses a Service may get.
type claimant struct {
	pool      *Pool
	namespace string
	ofGuest   bool
	family    corev1.IPFamily
}

func (a allocator) poolsFor(service *corev1.Service) []*Pool {
	_, name := requestedPool(service)
	requested, _ := requestedAddresses(service)
	return kube.Filter(a.Pools, func(p *Pool) bool {
		serves := p.Selector == nil && p.Namespace == service.Namespace ||
			p.Selector != nil && (p.Selector.Empty() || p.Selector.Matches(a.NamespaceLabels(service.Namespace)))
		if name != "" {
			return serves && name == p.Name
		}
		return serves && (!p.OnlyOnRequest || slices.ContainsFunc(requested, p.Ranges.Contains))
	})
}

func (a allocator) meetRequest(next *Assignment) {
	service := next.Service
	requested, problem := requestedAddresses(service)
	if problem.Reason != "" {
		next.fail(problem)
	}
	for _, ip := range requested {
		if slices.Contains(next.IPs(), ip) {
			continue
		}
		p := kube.Find(next.Pools, func(p *Pool) bool { return a.allowedFor(service, p, familyOf(ip)).Contains(ip) })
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
	for _, other := range a.users[ip] {
		if !agreeToShare(service, other, ip) {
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
	}
	return a.limitProblem(p)
}

func (a allocator) limitProblem(p *Pool) conditions.Finding {
	if a.assigned[p] < protocol.MaxServiceAddresses {
		return conditions.Finding{}
	}
	return conditions.Found("PoolExhausted", "Pool %s has its limit of %d addresses in use; add another pool",
		p.Name, protocol.MaxServiceAddresses)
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
	return claimant{p, service.Namespace, isOfGuest(service), family}
}

// complete finds an address for each family that lacks one, or has one of another pool than the Service asks for.
func (a allocator) complete(next *Assignment) {
	service := next.Service
	annotation, poolName := requestedPool(service)
	requested, invalid := requestedAddresses(service)
	var lacking []corev1.IPFamily
	for _, family := range service.Spec.IPFamilies {
		current := firstOf(next.Addresses, family).Pool
		// MetalLB's annotation moves no Service, since our pool of its address may have another name.
		isSettled := current != nil && (annotation != kube.PoolAnnotation || current.Name == poolName)
		isRequested := slices.ContainsFunc(requested, func(ip netip.Addr) bool { return familyOf(ip) == family })
		if invalid.Reason != "" || isRequested || isSettled {
			continue
		}
		if address, found := a.choose(next, family); found {
			a.give(next, address)
		} else if current != nil || !needsOneFamily(service) {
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
	mayHave := func(ip netip.Addr, p *Pool) bool {
		return a.allowedFor(service, p, family).Contains(ip) && a.claimProblem(service, ip, p).Reason == ""
	}
	for _, other := range a.byKey[sharingKey(service)] {
		shared := firstOf(other.Addresses, family)
		if slices.Contains(next.Pools, shared.Pool) && mayHave(shared.IP, shared.Pool) {
			return shared, true
		}
	}
	last := a.lastOf(service)
	candidate := firstOf(last.Candidates, family).IP
	for _, p := range next.Pools {
		mustWait := len(p.Avoided) >= manyAvoided && a.Now.Sub(last.chosenAt) < CheckPatience
		if (mustWait || !p.Avoided.Has(candidate)) && mayHave(candidate, p) {
			return Address{candidate, p}, true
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
			if len(a.users[ip]) == 0 && !a.candidates[ip] && !p.Avoided.Has(ip) && !LooksSpecial(ip) && mayHave(ip, p) {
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
	if annotation, name := requestedPool(service); name != "" {
		which = fmt.Sprintf("no pool named %q, which annotation %s asks for,", name, annotation)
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
	p := kube.Find(next.Pools, isAllowed)
	const exhausted = "No %s address is free; add some to spec.services of pool %s"
	return cmp.Or(a.limitProblem(p), conditions.Found("PoolExhausted", exhausted, family, p.Name))
}
