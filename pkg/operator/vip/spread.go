package vip

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

// zones maps each node that can take addresses to its zone.
type zones map[string]string

// placement is where an address is first, and where it goes next.
type placement struct{ preferred, standby string }

type placements map[netip.Addr]placement

// nodeOf maps each address to a node.
type nodeOf map[netip.Addr]string

// spread places the addresses evenly over the nodes, such that they are still even after any one node fails.
//
// If the nodes are the same as before, no address moves. A move breaks connections, which is too high a price for
// the unevenness that removing an address can leave. Otherwise as few move as evenness allows.
func spread(addresses []netip.Addr, nodes, nodesBefore zones, before placements) placements {
	after := placements{}
	if len(nodes) == 0 {
		return after
	}
	sameNodes := maps.Equal(nodes, nodesBefore)
	preferred, current := nodeOf{}, nodeOf{}
	load := map[string]int{}
	// Where a node has too many, those that it only took over as a standby go first.
	var own, takenOver []netip.Addr
	for _, ip := range addresses {
		switch _, stays := nodes[before[ip].preferred]; {
		case stays && sameNodes:
			preferred[ip] = before[ip].preferred
			load[preferred[ip]]++
		case stays:
			current[ip] = before[ip].preferred
			own = append(own, ip)
		default:
			current[ip] = before[ip].standby
			takenOver = append(takenOver, ip)
		}
	}
	share(append(own, takenOver...), nodes, load, current, "", preferred)

	standbys, standbysBefore := nodeOf{}, nodeOf{}
	byNode := map[string][]netip.Addr{}
	for _, ip := range addresses {
		byNode[preferred[ip]] = append(byNode[preferred[ip]], ip)
		standbysBefore[ip] = before[ip].standby
		// An address waits where it is until its new node is healthy.
		if _, stays := nodes[current[ip]]; stays && current[ip] != preferred[ip] {
			standbysBefore[ip] = current[ip]
		}
	}
	for failed, itsAddresses := range byNode {
		survivors := maps.Clone(nodes)
		delete(survivors, failed)
		share(itsAddresses, survivors, maps.Clone(load), standbysBefore, nodes[failed], standbys)
	}
	for _, ip := range addresses {
		after[ip] = placement{preferred: preferred[ip], standby: standbys[ip]}
	}
	return after
}

// share adds addresses to the nodes' load as evenly as it can: by node first, and then by zone. Within that, an
// address stays where it was, or else keeps out of the zone to avoid.
func share(addresses []netip.Addr, nodes zones, load map[string]int, was nodeOf, avoid string, into nodeOf) {
	if len(nodes) == 0 {
		return
	}
	names := slices.Sorted(maps.Keys(nodes))
	zoneLoad, had, quota := map[string]int{}, map[string]int{}, map[string]int{}
	for node, zone := range nodes {
		zoneLoad[zone] += load[node]
	}
	for _, ip := range addresses {
		had[was[ip]]++
	}
	var slots []string
	for _, ip := range addresses {
		node := slices.MinFunc(names, func(a, b string) int {
			if order := cmp.Or(
				cmp.Compare(load[a], load[b]),
				cmp.Compare(zoneLoad[nodes[a]], zoneLoad[nodes[b]]),
				kube.TrueFirst(had[a] > quota[a], had[b] > quota[b]),
				kube.TrueFirst(nodes[a] != avoid, nodes[b] != avoid),
			); order != 0 {
				return order
			}
			return cmp.Compare(protocol.Affinity(ip, a), protocol.Affinity(ip, b))
		})
		slots = append(slots, node)
		quota[node]++
		load[node]++
		zoneLoad[nodes[node]]++
	}
	var moving []netip.Addr
	for _, ip := range addresses {
		if i := slices.Index(slots, was[ip]); i >= 0 {
			into[ip] = was[ip]
			slots = slices.Delete(slots, i, i+1)
		} else {
			moving = append(moving, ip)
		}
	}
	for i, ip := range moving {
		into[ip] = slots[i]
	}
}
