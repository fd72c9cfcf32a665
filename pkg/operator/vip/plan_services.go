package vip

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// maxLocalNodes is how many nodes are named for a Local Service. The controller refills the list when one fails.
const maxLocalNodes = 4

// agentServices returns what the agents are to be told of Services.
func agentServices(p *pool, a allocation, members []member, now time.Time) protocol.Services {
	before := p.agentServices
	if !a.services.isKnown {
		return before
	}
	// A pool that is restored from a backup has another UID, and its agents must go on hearing each other.
	sum := sha256.Sum256([]byte(p.UID))
	services := protocol.Services{
		PoolID: cmp.Or(before.PoolID, binary.BigEndian.Uint64(sum[:])), Generation: before.Generation,
		Ranges: protocol.FormatSet(serviceRangesOf(a.spec)),
	}
	indexes, outOfReach := map[string]int{}, map[string]*netipx.IPSet{}
	for i, m := range members {
		services.Nodes = append(services.Nodes, protocol.ServiceNode{
			Name: m.name, Excluded: m.excluded, NotForwarding: m.lacksNetwork || !m.nodeReady,
		})
		indexes[m.name] = i
		if len(m.report.OutOfReach) > 0 {
			outOfReach[m.name] = protocol.ParseSet(m.report.OutOfReach)
		}
	}
	rankedBefore := map[netip.Addr][]string{}
	for _, address := range before.Addresses {
		if address.Local {
			rankedBefore[address.IP] = before.NodesOf(address)
		}
	}
	for _, address := range a.services.addresses {
		address.endpointNodes = nodesInReach(address, indexes, outOfReach)
		entry := protocol.ServiceAddress{IP: address.ip, Local: address.endpointNodes != nil}
		if entry.Local {
			ranked := rankLocalNodes(address, rankedBefore[address.ip], members)
			entry.Nodes = kube.Map(ranked, func(node string) int { return indexes[node] })
		}
		services.Addresses = append(services.Addresses, entry)
	}
	if !reflect.DeepEqual(services, before) {
		// The clock keeps it rising even if the ConfigMap is lost, while some agent still has the last one.
		services.Generation = max(services.Generation+1, uint64(now.UnixMilli()))
	}
	return services
}

// nodesInReach returns the address's endpointNodes, less those that lack its network. The others would leave the
// address to such a node. If every node lacks it, none is left out, so that the address is reported as unserved.
func nodesInReach(
	address serviceAddress, members map[string]int, outOfReach map[string]*netipx.IPSet,
) sets.Set[string] {
	var lacking []string
	for node, addresses := range outOfReach {
		if addresses.Contains(address.ip) {
			lacking = append(lacking, node)
		}
	}
	if len(lacking) == 0 {
		return address.endpointNodes
	}
	nodes := sets.KeySet(members).Delete(lacking...)
	if address.endpointNodes != nil {
		nodes = nodes.Intersection(address.endpointNodes)
	}
	if len(nodes) == 0 {
		return address.endpointNodes
	}
	return nodes
}

// rankLocalNodes puts a node with a new endpoint last. So the address stays where it is while that node has one, and
// does not go to a node whose kube-proxy has yet to learn of its endpoint.
func rankLocalNodes(address serviceAddress, before []string, members []member) []string {
	candidates, isActive := sets.New[string](), map[string]bool{}
	for _, m := range members {
		if address.endpointNodes.Has(m.name) {
			candidates.Insert(m.name)
			isActive[m.name] = m.role == v1alpha1.RoleActive
		}
	}
	added := sets.List(candidates.Difference(sets.New(before...)))
	protocol.SortByAffinity(address.ip, added)
	ranked := append(kube.Filter(before, candidates.Has), added...)
	if len(ranked) > maxLocalNodes {
		slices.SortStableFunc(ranked, func(a, b string) int { return kube.TrueFirst(isActive[a], isActive[b]) })
		return ranked[:maxLocalNodes]
	}
	return ranked
}

// servableAddresses leaves out those of Local Services with no endpoint in the pool, which no node is to serve.
func servableAddresses(services protocol.Services) (addresses []netip.Addr) {
	for _, address := range services.Addresses {
		if !address.Local || len(address.Nodes) > 0 {
			addresses = append(addresses, address.IP)
		}
	}
	return addresses
}

func serviceHolders(services protocol.Services, members []member, h holders) (all []v1alpha1.ServiceHolder) {
	isActive := map[string]bool{}
	for _, m := range members {
		isActive[m.name] = m.role == v1alpha1.RoleActive
	}
	held, withoutStandby := map[string][]netip.Addr{}, map[string]int32{}
	for _, address := range services.Addresses {
		holder := h.likeliest(address.IP)
		held[holder] = append(held[holder], address.IP)
		isStandby := func(node string) bool { return node != holder && isActive[node] }
		if !slices.ContainsFunc(services.NodesOf(address), isStandby) {
			withoutStandby[holder]++
		}
	}
	delete(held, "")
	for _, node := range slices.Sorted(maps.Keys(held)) {
		all = append(all, v1alpha1.ServiceHolder{
			Node: node, Count: int32(len(held[node])), WithoutStandby: withoutStandby[node],
			Addresses: protocol.FormatSet(protocol.SetOf(held[node]...)),
		})
	}
	return all
}

// recordedHolders returns the holder of each address, as the pool's status has it.
func recordedHolders(status v1alpha1.VirtualIPPoolStatus) nodeOf {
	recorded := nodeOf{}
	for _, entry := range status.Addresses {
		ip, _ := protocol.ParseAddress(entry.Address) // What is no address is never looked up.
		recorded[ip] = entry.Holder
	}
	for _, holder := range cmp.Or(status.Services, &v1alpha1.PoolServicesStatus{}).Holders {
		ranges := protocol.ParseSet(holder.Addresses).Ranges()
		for ip := range protocol.AddressesIn(protocol.MaxServiceAddresses, ranges...) {
			recorded[ip] = holder.Node
		}
	}
	return recorded
}
