package loadbalancer

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
)

// reasonOutsidePools marks a Service whose status has an address that no pool has.
const reasonOutsidePools = "AddressOutsidePools"

// keep gives the Service the addresses that it has.
func (a allocator) keep(next *Assignment) {
	service := next.Service
	next.Pools = a.poolsFor(service)
	for _, entry := range service.Status.LoadBalancer.Ingress {
		if ip := parseIP(entry.IP); a.poolOf(service, ip) == nil && !a.isTakenAway(service, ip) {
			next.stranded = append(next.stranded, entry)
		}
	}
	isReplaced := func(ip netip.Addr, by []netip.Addr) bool {
		hasItsFamily := func(other netip.Addr) bool { return other.Is4() == ip.Is4() }
		return slices.ContainsFunc(by, hasItsFamily) && !keepsBesideAnother(service, ip)
	}
	current := a.lastOf(service).IPs()
	// What the status shows counts too, since a pool may have come to have it since the last allocation.
	for _, ip := range ingressOf(service) {
		if !slices.Contains(current, ip) && !isReplaced(ip, current) {
			current = append(current, ip)
		}
	}
	for _, ip := range current {
		p := a.poolOf(service, ip)
		if p != nil && slices.Contains(service.Spec.IPFamilies, familyOf(ip)) && !a.isTakenAway(service, ip) &&
			!isReplaced(ip, next.IPs()) && a.mayGoOnSharing(service, ip) {
			next.fail(a.sharingProblem(service, ip))
			a.give(next, Address{ip, p})
		}
	}
}

// poolOf returns the one that can serve an address which the Service has, or nil.
func (a allocator) poolOf(service *corev1.Service, ip netip.Addr) *Pool {
	mayKeep := kube.Filter(a.Pools, func(p *Pool) bool {
		mayServe := p.Selector != nil || p.Namespace == service.Namespace
		return mayServe && p.Kept.Contains(ip) && a.Reserved[ip] == ""
	})
	// A range that moves to another pool takes its Services along.
	return cmp.Or(kube.Find(mayKeep, func(p *Pool) bool { return p.Ranges.Contains(ip) }), cmp.Or(mayKeep...))
}

// isTakenAway reports whether the Service has to give up an address that we gave it. That is so if it depended on a
// grant which is gone, or has turned out to be a virtual IP.
func (a allocator) isTakenAway(service *corev1.Service, ip netip.Addr) bool {
	p := a.poolOf(service, ip)
	switch {
	case a.Reserved[ip] != "":
		return meta.IsStatusConditionTrue(service.Status.Conditions, kube.ServiceAddressAssigned)
	case isGranted(a.Grants[service.Namespace], ip):
		return false
	case isOfGuest(service) || p != nil && p.Selector == nil:
		return true
	}
	for _, grant := range a.Grants {
		if p == nil && isGranted(grant, ip) { // Whoever has the grant now could not use the address otherwise.
			return hasOurClass(service)
		}
	}
	return false
}

func isGranted(grant []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(grant, func(cidr netip.Prefix) bool { return cidr.Contains(ip) })
}

// mayGetAddresses is false for a Service whose address no pool has, until someone asks for another in our own terms.
func (a *Assignment) mayGetAddresses() bool {
	asksUs := a.Service.Annotations[kube.PoolAnnotation]+a.Service.Annotations[kube.AddressesAnnotation] != ""
	return a.Service.DeletionTimestamp == nil && (len(a.stranded) == 0 || asksUs)
}

func (a allocator) explainStranded(next *Assignment) conditions.Finding {
	entry := next.stranded[0]
	if a.Awaited.Contains(parseIP(entry.IP)) && a.Reserved[parseIP(entry.IP)] == "" {
		return conditions.Found("PoolNotConfigured", "The pool that has %s is not accepted; "+
			"its Configured condition says why", entry.IP)
	}
	finding := conditions.Found(reasonOutsidePools, "Its address %s is in no pool, and is not served by one; "+
		"add it to a pool, or annotate the Service with %s for a new address",
		cmp.Or(entry.IP, entry.Hostname), kube.PoolAnnotation)
	if next.Service.DeletionTimestamp != nil && slices.Contains(next.Service.Finalizers, cleanupFinalizer) {
		finding.Message = "Its address is from another load balancer, whose finalizer " + cleanupFinalizer +
			" keeps it from being deleted; if that one is gone, remove the finalizer"
	}
	return finding
}
