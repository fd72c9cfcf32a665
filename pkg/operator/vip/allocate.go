package vip

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// allocation is what a pool is to serve.
type allocation struct {
	// spec is the last one accepted, or nil if none ever was.
	spec      *poolSpec
	addresses []netip.Addr
	ids       routerIDs
	// refusals say why the pool's present spec is not that one.
	refusals conditions.Findings
	// services is nil for a pool that has nothing to do with Services.
	services *serviceAllocation
}

// routerIDs are those of one pool's addresses.
type routerIDs map[netip.Addr]v1alpha1.RouterID

// allocator knows who has each address and router ID. An owner is a phrase, such as "pool blue/api".
type allocator struct {
	snapshot
	config        Config
	addressOwners map[netip.Addr]string
	idOwners      map[v1alpha1.RouterID]string
	nodeByAddress map[netip.Addr]string
	// serviceOwners has the addresses that Services are known to have, and rangeOwners the ranges of each pool.
	serviceOwners map[netip.Addr]string
	rangeOwners   map[*pool]*netipx.IPSet
}

// allocate returns an allocation for each of s.pools. Static pods come first, then whatever is being served, then
// new requests. What an edit gives up stays reserved until the edit is in the status and the agents have been told.
func allocate(config Config, s snapshot) []allocation {
	a := allocator{
		snapshot: s, config: config, nodeByAddress: protocol.NodeAddresses(s.nodes),
		addressOwners: map[netip.Addr]string{}, idOwners: map[v1alpha1.RouterID]string{},
		serviceOwners: serviceOwners(s), rangeOwners: map[*pool]*netipx.IPSet{},
	}
	for _, name := range slices.Sorted(maps.Keys(s.static)) {
		for _, address := range s.static[name] {
			a.reserve(staticOwner(name), address.IP, address.RouterID)
		}
	}
	all := make([]allocation, len(s.pools))
	for i, p := range s.pools {
		all[i] = a.recorded(p)
		a.reserveAll(p, all[i])
	}
	for _, p := range s.pools {
		for _, address := range p.agentConfig.Addresses {
			a.reserve(p.owner(), address.IP, address.RouterID)
		}
	}
	for i, p := range s.pools {
		if p.DeletionTimestamp == nil && !p.pause.stops() {
			all[i] = a.acceptOrKeep(p, all[i])
			a.reserveAll(p, all[i])
		}
	}
	return all
}

func (p *pool) owner() string { return "pool " + p.String() }

// reserve takes nothing from an earlier owner.
func (a allocator) reserve(owner string, ip netip.Addr, id v1alpha1.RouterID) {
	a.addressOwners[ip] = cmp.Or(a.addressOwners[ip], owner)
	a.idOwners[id] = cmp.Or(a.idOwners[id], owner)
}

func (a allocator) reserveAll(p *pool, allocated allocation) {
	var ranges netipx.IPSetBuilder
	ranges.AddSet(serviceRangesOf(allocated.spec))
	ranges.Intersect(a.grantedTo(p))
	a.rangeOwners[p] = protocol.Build(&ranges)
	for _, ip := range allocated.addresses {
		a.reserve(p.owner(), ip, allocated.ids[ip])
	}
}

// isTaken reports whether an address or ID with this owner belongs to someone other than the pool.
func (p *pool) isTaken(owner string) bool { return owner != "" && owner != p.owner() }

// grantedTo returns every address for a pool in the operator's namespace.
func (a allocator) grantedTo(p *pool) *netipx.IPSet {
	if p.Namespace != a.config.Namespace {
		return protocol.SetOfPrefixes(a.policy.Grants[p.Namespace])
	}
	var everything netipx.IPSetBuilder
	everything.Complement()
	return protocol.Build(&everything)
}

// recorded returns what the pool's status has, less what has turned out to be another's, or is no longer granted.
func (a allocator) recorded(p *pool) allocation {
	last := allocation{spec: p.Status.Serving, ids: routerIDs{}}
	if last.spec != nil && last.spec.StaticPod != "" {
		if p.Namespace != a.config.Namespace { // Only a tenant who writes the status can have put that there.
			return allocation{ids: routerIDs{}}
		}
		return a.ofStaticPod(last.spec)
	}
	granted := a.grantedTo(p)
	for _, entry := range p.Status.Addresses {
		ip, err := protocol.ParseAddress(entry.Address)
		if err == nil && a.addressOwners[ip] == "" && granted.Contains(ip) {
			last.addresses = append(last.addresses, ip)
			if a.idOwners[entry.VirtualRouterID] == "" {
				last.ids[ip] = entry.VirtualRouterID
			}
		}
	}
	return last
}

// reportedNodeAddresses are those that the agents report as their nodes' own, even if no Node lists them, as with a
// second network card. A pool believes only its own agents.
func (p *pool) reportedNodeAddresses() map[netip.Addr]string {
	byAddress := map[netip.Addr]string{}
	for _, node := range slices.Sorted(maps.Keys(p.reports)) {
		for _, subnet := range p.reports[node].Subnets {
			byAddress[subnet.Addr()] = node
		}
	}
	return byAddress
}

// acceptOrKeep accepts the pool's spec whole, or else keeps the last allocation.
func (a allocator) acceptOrKeep(p *pool, last allocation) allocation {
	r, errs := parseSpec(p.Spec)
	for _, err := range errs {
		last.refusals.Add("InvalidSpec", "%v", err)
	}
	if len(errs) == 0 && p.Spec.StaticPod != "" {
		last.refusals = slices.Concat(a.checkStaticPod(p), checkNodes(p, a.nodes))
		if len(last.refusals) == 0 {
			return a.ofStaticPod(&p.Spec)
		}
	} else if len(errs) == 0 {
		r.excluded = slices.Concat(r.excluded, a.policy.ExcludedRouterIDs)
		last.refusals = slices.Concat(a.checkAddresses(p, r, last), a.checkServiceRanges(p, r),
			checkNodes(p, a.nodes), a.checkPins(p, r))
		r.excluded = append(r.excluded, p.foreignIDs(r, last.ids)...)
		ids, without := a.assignIDs(p, r, last.ids)
		if len(without) > 0 {
			last.refusals.Add("RouterIDsExhausted", "No router ID is left for %s: all %d are in use or excluded; "+
				"remove addresses from a pool, or exclude fewer IDs", message.List(without), protocol.MaxAddresses)
		}
		if len(last.refusals) == 0 {
			return allocation{spec: &p.Spec, addresses: r.addresses, ids: ids}
		}
	}
	if last.spec != nil && last.spec.StaticPod != "" {
		return last
	}
	// An address whose ID went to a static pod or an older pool needs another. The rest keep theirs, even if excluded.
	inUse := slices.Collect(maps.Values(last.ids))
	isUnused := func(id v1alpha1.RouterID) bool { return !slices.Contains(inUse, id) }
	excluded := kube.Filter(a.policy.ExcludedRouterIDs, isUnused)
	last.ids, _ = a.assignIDs(p, request{addresses: last.addresses, excluded: excluded}, last.ids)
	last.addresses = slices.DeleteFunc(last.addresses, func(ip netip.Addr) bool { return last.ids[ip] == 0 })
	return last
}

func (a allocator) checkAddresses(p *pool, r request, last allocation) (refusals conditions.Findings) {
	reported, granted := p.reportedNodeAddresses(), a.grantedTo(p)
	for _, ip := range r.addresses {
		refuse := func(reason conditions.Reason, format, name string) {
			refusals.Add(reason, "spec.addresses[%d]: %s "+format, r.entries[ip], ip, name)
		}
		// An accepted address may show up on a member because something has copied it, or because a cloud provider
		// lists every address of a machine. The agents report that, and take no address that is really a node's.
		node := cmp.Or(reported[ip], a.nodeByAddress[ip])
		if node != "" && p.recordedRoles()[node] != "" && slices.Contains(last.addresses, ip) {
			node = ""
		}
		switch {
		// This is first, so that a tenant learns nothing of the others.
		case !granted.Contains(ip):
			refuse("AddressNotGranted", "is outside the addressGrants of namespace %s; "+
				"use a granted address, or ask the cluster's administrator for a grant", p.Namespace)
		case p.isTaken(a.addressOwners[ip]):
			refuse("AddressInUse", "belongs to %s; remove it there, or use another", a.addressOwners[ip])
		case a.serviceOwners[ip] != "" && !slices.Contains(last.addresses, ip):
			refuse("AddressInUse", "belongs to a Service of %s; use another", a.serviceOwners[ip])
		case node != "":
			refuse("NodeAddress", "is an address of node %s; use one that no machine has", node)
		}
	}
	return refusals
}

func (a allocator) checkServiceRanges(p *pool, r request) (refusals conditions.Findings) {
	if p.Spec.Services != nil && !a.servesServices {
		refusals.Add("ServicesNotSupported", "spec.services: this operator serves no Services; remove the field")
	}
	granted := a.grantedTo(p)
	for i, entry := range r.serviceRanges {
		const field = "spec.services.addresses[%d]: %s "
		overlaps := func(other *pool) bool { return other != p && a.rangeOwners[other].OverlapsRange(entry) }
		if !granted.ContainsRange(entry) {
			refusals.Add("AddressNotGranted", field+"is not within the addressGrants of namespace %s; use granted "+
				"addresses, or ask the cluster's administrator for a grant", i, entry, p.Namespace)
		} else if other := kube.Find(a.pools, overlaps); other != nil {
			refusals.Add("AddressInUse", field+"overlaps a range of %s; remove it there, or use another",
				i, entry, other.owner())
		}
	}
	return refusals
}

func (a allocator) checkPins(p *pool, r request) (refusals conditions.Findings) {
	const format = "spec.virtualRouterIDs.pinned: ID %d of %s %s; pin another ID"
	for _, ip := range r.addresses {
		id, isPinned := r.pinned[ip]
		if isPinned && p.isTaken(a.idOwners[id]) {
			refusals.Add("RouterIDInUse", format, id, ip, "belongs to "+a.idOwners[id])
		} else if isPinned && slices.Contains(r.excluded, id) {
			refusals.Add("RouterIDInUse", format, id, ip, "is excluded")
		}
	}
	return refusals
}

// foreignIDs returns those to avoid because a foreign router has kept an address from being served. With the ID that it
// uses go the free ones that were tried before, so that the address never returns to one of those.
func (p *pool) foreignIDs(r request, current routerIDs) (avoided []v1alpha1.RouterID) {
	inUse := slices.Collect(maps.Values(current))
	for ip, id := range current {
		if r.pinned[ip] != 0 || p.serves(ip) || !p.hearsForeignRouter(id) {
			continue
		}
		natural := protocol.NaturalRouterID(ip)
		for tried := range v1alpha1.RouterID(protocol.MaxAddresses + 1) {
			isFree := !slices.Contains(inUse, tried) && !slices.Contains(slices.Collect(maps.Values(r.pinned)), tried)
			if tried == id || isFree && (tried == natural || tried > id && id != natural) {
				avoided = append(avoided, tried)
			}
		}
	}
	return avoided
}

// assignIDs gives each address an ID that is free: its pinned one, else the one it has, else its natural one,
// else the highest left. It also returns the addresses for which there was none.
func (a allocator) assignIDs(p *pool, r request, current routerIDs) (ids routerIDs, without []string) {
	ids = routerIDs{}
	var used [protocol.MaxAddresses + 1]bool
	available := func(id v1alpha1.RouterID) bool {
		return id >= 1 && id <= protocol.MaxAddresses && !used[id] &&
			!p.isTaken(a.idOwners[id]) && !slices.Contains(r.excluded, id)
	}
	highest := v1alpha1.RouterID(protocol.MaxAddresses)
	for _, choose := range []func(netip.Addr) v1alpha1.RouterID{
		func(ip netip.Addr) v1alpha1.RouterID { return r.pinned[ip] },
		func(ip netip.Addr) v1alpha1.RouterID { return current[ip] },
		protocol.NaturalRouterID,
		func(netip.Addr) v1alpha1.RouterID {
			for highest > 0 && !available(highest) {
				highest--
			}
			return highest
		},
	} {
		var remaining []netip.Addr
		for _, ip := range r.addresses {
			if id := choose(ip); available(id) {
				ids[ip] = id
				used[id] = true
			} else {
				remaining = append(remaining, ip)
			}
		}
		r.addresses = remaining
	}
	return ids, kube.Map(r.addresses, netip.Addr.String)
}
