package vip

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// admission is what a pool is to serve.
type admission struct {
	// spec is the last one accepted, or nil if none ever was.
	spec      *v1alpha1.VirtualIPPoolSpec
	addresses []netip.Addr
	ids       routerIDs
	// refusal is why the pool's own spec is not that one.
	refusal conditions.Notes
}

// ledger says who has each address and router ID. An owner is a phrase, such as "pool blue/api".
type ledger struct {
	addresses map[netip.Addr]string
	ids       map[v1alpha1.RouterID]string
	nodes     map[netip.Addr]string
}

// admit settles which pool serves what. Static pods come first, then whatever is being served, then new wishes.
// What an edit gives up stays booked until the edit is on record and the agents have been told.
func admit(config Config, s snapshot) []admission {
	l := newLedger(s)
	admissions := make([]admission, len(s.pools))
	for i, p := range s.pools {
		admissions[i] = l.incumbent(p)
		l.book(p, admissions[i])
	}
	for _, p := range s.pools {
		for _, address := range p.agentConfig.Addresses {
			l.addresses[address.IP], l.ids[address.RouterID] = cmp.Or(l.addresses[address.IP], p.owner()), cmp.Or(l.ids[address.RouterID], p.owner())
		}
	}
	for i, p := range s.pools {
		if p.DeletionTimestamp == nil {
			admissions[i] = l.consider(config, s, p, admissions[i])
			l.book(p, admissions[i])
		}
	}
	return admissions
}

func newLedger(s snapshot) ledger {
	l := ledger{addresses: map[netip.Addr]string{}, ids: map[v1alpha1.RouterID]string{}, nodes: map[netip.Addr]string{}}
	for _, pod := range s.static {
		for _, address := range pod.addresses {
			l.addresses[address.IP] = "static pod " + pod.name
			l.ids[address.RouterID] = l.addresses[address.IP]
		}
	}
	for _, node := range s.nodes {
		for _, address := range node.Status.Addresses {
			if address.Type == corev1.NodeInternalIP || address.Type == corev1.NodeExternalIP {
				if ip, err := protocol.ParseAddress(address.Address); err == nil {
					l.nodes[ip] = node.Name
				}
			}
		}
	}
	return l
}

func (p *pool) owner() string { return "pool " + p.String() }

func (l ledger) book(p *pool, a admission) {
	for _, ip := range a.addresses {
		if l.addresses[ip] = p.owner(); a.ids[ip] != 0 {
			l.ids[a.ids[ip]] = p.owner()
		}
	}
}

// rival returns who else has the key, if anyone has.
func rival[K comparable](owners map[K]string, key K, p *pool) string {
	if owner := owners[key]; owner != p.owner() {
		return owner
	}
	return ""
}

// incumbent returns what the pool has on record, less what has turned out to be another's.
func (l ledger) incumbent(p *pool) admission {
	a := admission{spec: p.Status.Serving, ids: routerIDs{}}
	own := p.reportedAddresses()
	for _, entry := range p.Status.Addresses {
		ip, err := protocol.ParseAddress(entry.Address)
		if err != nil || l.addresses[ip] != "" || own[ip] != "" {
			continue
		}
		if a.addresses = append(a.addresses, ip); l.ids[entry.VirtualRouterID] == "" {
			a.ids[ip] = entry.VirtualRouterID
		}
	}
	return a
}

// reportedAddresses are those that the agents report as their nodes' own, even if no Node lists them, as with a
// second card. A pool believes only its own agents.
func (p *pool) reportedAddresses() map[netip.Addr]string {
	own := map[netip.Addr]string{}
	for _, node := range slices.Sorted(maps.Keys(p.reports)) {
		for _, subnet := range p.reports[node].Subnets {
			own[subnet.Addr()] = node
		}
	}
	return own
}

// consider accepts the pool's spec whole, or else keeps the last good one.
func (l ledger) consider(config Config, s snapshot, p *pool, last admission) admission {
	unbooked := func(id v1alpha1.RouterID) bool { return rival(l.ids, id, p) == "" }
	r, errs := parseSpec(p.Spec)
	for _, fault := range errs {
		last.refusal.Add("InvalidSpec", fault.Error())
	}
	if len(errs) == 0 {
		l.checkAddresses(config, s.policy, p, r, &last)
		checkNodes(p, s.nodes, &last.refusal)
		excluded := slices.Concat(r.excluded, s.policy.ExcludedRouterIDs)
		l.checkPins(p, r, excluded, &last.refusal)
		ids, unserved := allocate(r.addresses, r.pinned, last.ids, func(id v1alpha1.RouterID) bool { return unbooked(id) && !slices.Contains(excluded, id) })
		if len(unserved) > 0 {
			last.refusal.Addf("RouterIDsExhausted", "No router ID is left for %s: each of the %d is in use or excluded", message.List(texts(unserved)), protocol.MaxAddresses)
		}
		if last.refusal.Empty() {
			return admission{spec: &p.Spec, addresses: r.addresses, ids: ids}
		}
	}
	// An address whose ID went to a static pod or an older pool needs another.
	current := last.ids
	last.ids, _ = allocate(last.addresses, nil, current, func(id v1alpha1.RouterID) bool {
		return unbooked(id) && (!slices.Contains(s.policy.ExcludedRouterIDs, id) || slices.Contains(slices.Collect(maps.Values(current)), id))
	})
	last.addresses = slices.DeleteFunc(last.addresses, func(ip netip.Addr) bool { return last.ids[ip] == 0 })
	return last
}

func (l ledger) checkAddresses(config Config, policy Policy, p *pool, r request, last *admission) {
	own := p.reportedAddresses()
	for i, ip := range r.addresses {
		name := fmt.Sprintf("%s: %s", specPath.Child("addresses").Index(i), ip)
		granted := p.Namespace == config.Namespace || slices.ContainsFunc(policy.Grants[p.Namespace], func(cidr netip.Prefix) bool { return cidr.Contains(ip) })
		// Some cloud providers list every address of a machine, so one that is being served may show up on its holder.
		node := own[ip]
		onMember := slices.ContainsFunc(p.Status.Nodes, func(n v1alpha1.PoolNodeStatus) bool { return n.Name == l.nodes[ip] })
		if node == "" && (!onMember || !slices.Contains(last.addresses, ip)) {
			node = l.nodes[ip]
		}
		switch owner := rival(l.addresses, ip, p); {
		case !granted: // First, so that a tenant learns nothing of other addresses.
			last.refusal.Addf("AddressNotGranted", "%s is outside the addressGrants of namespace %s", name, p.Namespace)
		case owner != "":
			last.refusal.Addf("AddressInUse", "%s belongs to %s", name, owner)
		case node != "":
			last.refusal.Addf("NodeAddress", "%s is an address of node %s", name, node)
		}
	}
}

func (l ledger) checkPins(p *pool, r request, excluded []v1alpha1.RouterID, refusal *conditions.Notes) {
	for _, ip := range r.addresses {
		name := fmt.Sprintf("%s: ID %d of %s", specPath.Child("virtualRouterIDs", "pinned"), r.pinned[ip], ip)
		if id, isPinned := r.pinned[ip]; !isPinned {
			continue
		} else if owner := rival(l.ids, id, p); owner != "" {
			refusal.Addf("RouterIDInUse", "%s belongs to %s", name, owner)
		} else if slices.Contains(excluded, id) {
			refusal.Addf("RouterIDInUse", "%s is excluded", name)
		}
	}
}

const reasonNoNodes = "NoNodes"

func checkNodes(p *pool, nodes []*corev1.Node, refusal *conditions.Notes) {
	matching, selected := 0, 0
	for _, node := range nodes {
		if matches(p.Spec, node) {
			matching++
		}
		if p.selects(p.Spec, node) {
			selected++
		}
	}
	switch path := specPath.Child("nodeSelector"); {
	case matching == 0:
		refusal.Addf(reasonNoNodes, "%s: no node has the labels %v", path, p.Spec.NodeSelector)
	case selected == 0:
		refusal.Addf(reasonNoNodes, "%s: every selected node has a taint that is not tolerated", specPath.Child("tolerations"))
	case selected > protocol.MaxNodes:
		refusal.Addf("TooManyNodes", "%s: it selects %d nodes, and the limit is %d", path, selected, protocol.MaxNodes)
	}
}

func texts(addresses []netip.Addr) []string {
	all := make([]string, len(addresses))
	for i, ip := range addresses {
		all[i] = ip.String()
	}
	return all
}
