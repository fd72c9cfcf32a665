package loadbalancer

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// CheckPatience is how long a Service is told nothing while the agents check its new address.
const CheckPatience = 5 * time.Second

// Pool is what the allocation needs to know of one.
type Pool struct {
	types.NamespacedName
	// Ranges are where new addresses come from. Kept has those too, and any that a Service may go on having.
	Ranges, Kept *netipx.IPSet
	// Selector picks the namespaces that it serves. If it is nil, the pool serves only its own.
	Selector labels.Selector
	// OnlyOnRequest is whether a Service has to name the pool, or one of its addresses.
	OnlyOnRequest bool
	// Subnets are the own addresses of its nodes.
	Subnets []netip.Prefix

	// Serves reports whether an agent serves the address, and so has found it unused. It is nil if none checks that.
	Serves func(netip.Addr) bool
	// Duplicates has the MAC address of each other machine that answers for an address now.
	Duplicates map[netip.Addr]string
	// Avoided has the addresses for which one has answered lately. They go only to a Service that asks for them.
	Avoided sets.Set[netip.Addr]
}

// NewPool takes an accepted spec, which may be nil. isShared is whether the pool serves other namespaces than its own.
func NewPool(name types.NamespacedName, spec *v1alpha1.PoolServices, isShared bool) *Pool {
	spec = cmp.Or(spec, &v1alpha1.PoolServices{})
	ranges := protocol.ParseSet(spec.Addresses)
	p := &Pool{NamespacedName: name, Ranges: ranges, Kept: ranges, OnlyOnRequest: spec.OnlyOnRequest}
	if isShared {
		p.Selector, _ = metav1.LabelSelectorAsSelector(cmp.Or(spec.NamespaceSelector, &metav1.LabelSelector{}))
	}
	return p
}

func (p *Pool) isChecked(ip netip.Addr) bool { return p.Serves == nil || p.Serves(ip) }

// Input is all that the allocation depends on.
type Input struct {
	// Pools and Services are in the order of their claims. Services has all for which Concerns is true.
	Pools           []*Pool
	Services        []*corev1.Service
	NamespaceLabels func(name string) labels.Set
	Grants          map[string][]netip.Prefix
	// IsDefault is whether Services with no class are served, and Classes are those served besides our own.
	IsDefault bool
	Classes   []string
	// Reserved are the virtual IPs of pools and static pods, which no Service can have.
	Reserved map[netip.Addr]string
	// NodeAddresses are given to no Service. One that a Service has already stays, since it may only be listed there.
	NodeAddresses map[netip.Addr]string
	// Awaited are ranges that a pool asks for, and has not been given yet.
	Awaited *netipx.IPSet
	// Last is the outcome of the last allocation, which the cached Services may not show yet.
	Last []*Assignment
	Now  time.Time
}

// Assignment is the outcome for one Service.
type Assignment struct {
	Service *corev1.Service
	// Addresses are those that it has. Candidates are to join or replace them, once the agents serve them all.
	Addresses, Candidates []Address
	// Problem is why it lacks something that it asks for. It may have addresses all the same.
	Problem conditions.Finding
	// Pools are those that could serve it.
	Pools []*Pool

	// stranded are the entries of its status that no pool has. They stay, so that it loses nothing by a gap in the
	// pools.
	stranded []corev1.LoadBalancerIngress
	// candidatesSince is when it came to have any Candidates, and chosenAt when it got these.
	candidatesSince, chosenAt time.Time
	// recordsPorts is whether it shares an address with another namespace. See [changedPorts].
	recordsPorts bool
	// isReleased is whether it is no longer ours, and only has our condition to lose.
	isReleased bool
}

// Address is one of a pool.
type Address struct {
	IP   netip.Addr
	Pool *Pool
}

// IPs returns the Service's addresses.
func (a *Assignment) IPs() []netip.Addr {
	return kube.Map(a.Addresses, func(address Address) netip.Addr { return address.IP })
}

// AwaitsCheck reports whether the Service has Candidates.
func (a *Assignment) AwaitsCheck() bool { return len(a.Candidates) > 0 }

func firstOf(addresses []Address, family corev1.IPFamily) Address {
	return kube.Find(addresses, func(address Address) bool { return familyOf(address.IP) == family })
}

// fail keeps the first problem.
func (a *Assignment) fail(problem conditions.Finding) { a.Problem = cmp.Or(a.Problem, problem) }

type allocator struct {
	Input
	last map[types.UID]*Assignment
	// users are the Services that have each address. None is ever removed, so an address that one gives up is free only
	// once its status shows that.
	users map[netip.Addr][]*corev1.Service
	// shown has a Service whose status or externalIPs show the address, whoever gave it that.
	shown map[netip.Addr]*corev1.Service
	// candidates has those of the last allocation, each of which is kept for its Service.
	candidates map[netip.Addr]bool
	byKey      map[string][]*Assignment
	assigned   map[*Pool]int
	// allowed is what each kind of Service may get from a pool, and free is the part that is still to be searched.
	allowed map[claimant]*netipx.IPSet
	free    map[claimant][]netipx.IPRange
}

func newAllocator(in Input) allocator {
	a := allocator{
		Input: in, last: map[types.UID]*Assignment{}, users: map[netip.Addr][]*corev1.Service{},
		shown: map[netip.Addr]*corev1.Service{}, candidates: map[netip.Addr]bool{},
		byKey: map[string][]*Assignment{}, assigned: map[*Pool]int{},
		allowed: map[claimant]*netipx.IPSet{}, free: map[claimant][]netipx.IPRange{},
	}
	for _, assignment := range in.Last {
		a.last[assignment.Service.UID] = assignment
	}
	for _, service := range in.Services {
		for _, ip := range append(kube.Map(service.Spec.ExternalIPs, parseIP), ingressOf(service)...) {
			a.shown[ip] = cmp.Or(a.shown[ip], service)
		}
		for _, candidate := range a.lastOf(service).Candidates {
			a.candidates[candidate.IP] = true
		}
	}
	return a
}

func (a allocator) lastOf(service *corev1.Service) *Assignment {
	return cmp.Or(a.last[service.UID], &Assignment{})
}

// Allocate returns an Assignment for each Service, in their order. Addresses in use come first, then those that are
// asked for, and then the rest. A request that cannot be met takes nothing away from a running Service.
func Allocate(in Input) []*Assignment {
	a := newAllocator(in)
	all := kube.Map(in.Services, func(service *corev1.Service) *Assignment {
		return &Assignment{Service: service, isReleased: !in.IsOurs(service)}
	})
	ours := kube.Filter(all, func(next *Assignment) bool { return !next.isReleased })
	// Of two that have come to clash on a shared address, the one that has changed or is new there gives way.
	for _, givesWay := range []bool{false, true} {
		for _, next := range ours {
			isShown := sets.New(ingressOf(next.Service)...).HasAll(a.lastOf(next.Service).IPs()...)
			if givesWay == (changedPorts(next.Service) || !isShown) {
				a.keep(next)
			}
		}
	}
	kept := kube.Map(ours, func(next *Assignment) Assignment { return *next })
	inUse := sets.KeySet(a.users)
	for _, step := range []func(*Assignment){a.meetRequest, a.complete} {
		for _, next := range ours {
			if next.mayGetAddresses() {
				step(next)
			}
		}
	}
	for i, next := range ours {
		a.awaitCheck(next, kept[i], inUse)
		a.explain(next)
		next.recordsPorts = a.sharesAcrossNamespaces(next)
	}
	return all
}

// give replaces the Service's other addresses of that family, unless it asks for those too.
func (a allocator) give(next *Assignment, address Address) {
	if len(a.users[address.IP]) == 0 {
		a.assigned[address.Pool]++
	}
	a.users[address.IP] = append(a.users[address.IP], next.Service)
	if key := sharingKey(next.Service); key != "" && len(next.Addresses) == 0 {
		a.byKey[key] = append(a.byKey[key], next)
	}
	next.Addresses = append(kube.Filter(next.Addresses, func(other Address) bool {
		return other.IP.Is4() != address.IP.Is4() || keepsBesideAnother(next.Service, other.IP)
	}), address)
	slices.SortStableFunc(next.Addresses, func(x, y Address) int {
		families := next.Service.Spec.IPFamilies
		return slices.Index(families, familyOf(x.IP)) - slices.Index(families, familyOf(y.IP))
	})
}

// awaitCheck leaves the Service as it was kept until the agents serve all its new addresses. One that another machine
// has would otherwise be in its status, from where DNS and kube-proxy take it.
func (a allocator) awaitCheck(next *Assignment, kept Assignment, inUse sets.Set[netip.Addr]) {
	isNew := func(address Address) bool { return !slices.Contains(kept.Addresses, address) }
	added := kube.Filter(next.Addresses, isNew)
	isUnchecked := func(address Address) bool { return !inUse.Has(address.IP) && !address.Pool.isChecked(address.IP) }
	if slices.ContainsFunc(added, isUnchecked) {
		last, wanted := a.lastOf(next.Service), next.Addresses
		next.Addresses, next.Candidates = kept.Addresses, added
		next.candidatesSince, next.chosenAt = cmp.Or(last.candidatesSince, a.Now), a.Now
		if slices.EqualFunc(added, last.Candidates, func(x, y Address) bool { return x.IP == y.IP }) {
			next.chosenAt = last.chosenAt
		}
		hasNone := len(kept.Addresses)+len(next.stranded) == 0
		if hasNone && needsOneFamily(next.Service) && a.Now.Sub(next.candidatesSince) >= CheckPatience {
			next.Addresses, next.Candidates = slices.DeleteFunc(wanted, isUnchecked), kube.Filter(added, isUnchecked)
		}
		return
	}
	next.stranded = kube.Filter(next.stranded, func(entry corev1.LoadBalancerIngress) bool {
		ip := parseIP(entry.IP)
		return !slices.ContainsFunc(added, func(x Address) bool { return !ip.IsValid() || x.IP.Is4() == ip.Is4() })
	})
}

// explain adds the problems that the addresses themselves have.
func (a allocator) explain(next *Assignment) {
	if len(next.stranded) > 0 {
		stranded := a.explainStranded(next)
		next.Problem = conditions.Finding{Reason: stranded.Reason, Message: cmp.Or(next.Problem, stranded).Message}
	}
	for _, address := range slices.Concat(next.Addresses, next.Candidates) {
		if mac := address.Pool.Duplicates[address.IP]; mac != "" && !address.Pool.isChecked(address.IP) {
			next.fail(conditions.Found("DuplicateAddress", "The machine with MAC address %s answers for %s; take the "+
				"address off it, or ask for another with annotation %s", mac, address.IP, kube.AddressesAnnotation))
		}
	}
	if len(next.Candidates) > 0 && a.Now.Sub(next.candidatesSince) >= CheckPatience {
		next.fail(conditions.Found("AddressNotServed", "It gets an address once an agent of pool %s has found that "+
			"unused; the pool's Ready condition says what keeps them", next.Candidates[0].Pool.Name))
	}
}
