package vip

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/planeguard/planeguard/internal/vip/protocol"
)

// zones maps each node that can take addresses to its zone.
type zones map[string]string

// placement is where an address is first, and where it goes next.
type placement struct{ preferred, standby string }

type placements map[netip.Addr]placement

// spread places the addresses evenly over the nodes, such that they are still even after any one node fails.
//
// If the nodes are the same as before, no address moves. A move breaks connections, which is too high a price for
// the unevenness that removing an address can leave. Otherwise as few move as evenness allows.
func spread(addresses []netip.Addr, nodes, nodesBefore zones, before placements) placements {
	after := placements{}
	if len(nodes) == 0 {
		return after
	}
	settled := maps.Equal(nodes, nodesBefore)
	preferred, load, holders := map[netip.Addr]string{}, map[string]int{}, map[netip.Addr]string{}
	// Where a node has too many, those that it only stood in for go first.
	var residents, strays []netip.Addr
	for _, ip := range addresses {
		switch _, stays := nodes[before[ip].preferred]; {
		case stays && settled:
			preferred[ip] = before[ip].preferred
			load[preferred[ip]]++
		case stays:
			holders[ip], residents = before[ip].preferred, append(residents, ip)
		default:
			holders[ip], strays = before[ip].standby, append(strays, ip)
		}
	}
	share(append(residents, strays...), nodes, load, holders, "", preferred)

	standbys, standbysBefore, owned := map[netip.Addr]string{}, map[netip.Addr]string{}, map[string][]netip.Addr{}
	for _, ip := range addresses {
		standbysBefore[ip], owned[preferred[ip]] = before[ip].standby, append(owned[preferred[ip]], ip)
		// An address waits where it is until its new node is healthy.
		if _, stays := nodes[holders[ip]]; stays && holders[ip] != preferred[ip] {
			standbysBefore[ip] = holders[ip]
		}
	}
	for failed, orphans := range owned {
		survivors := maps.Clone(nodes)
		delete(survivors, failed)
		share(orphans, survivors, maps.Clone(load), standbysBefore, nodes[failed], standbys)
	}
	for _, ip := range addresses {
		after[ip] = placement{preferred: preferred[ip], standby: standbys[ip]}
	}
	return after
}

// share adds addresses to the nodes' load as evenly as it can: by node first, and then by zone. Within that, an
// address stays where it was, or else avoids the shunned zone.
func share(addresses []netip.Addr, nodes zones, load map[string]int, was map[netip.Addr]string, shunned string, into map[netip.Addr]string) {
	if len(nodes) == 0 {
		return
	}
	names := slices.Sorted(maps.Keys(nodes))
	zoneLoad, claims, quota := map[string]int{}, map[string]int{}, map[string]int{}
	for node, zone := range nodes {
		zoneLoad[zone] += load[node]
	}
	for _, ip := range addresses {
		claims[was[ip]]++
	}
	var slots []string
	for _, ip := range addresses {
		node := slices.MinFunc(names, func(a, b string) int {
			if order := cmp.Or(
				cmp.Compare(load[a], load[b]),
				cmp.Compare(zoneLoad[nodes[a]], zoneLoad[nodes[b]]),
				trueFirst(claims[a] > quota[a], claims[b] > quota[b]),
				trueFirst(nodes[a] != shunned, nodes[b] != shunned),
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
	var homeless []netip.Addr
	for _, ip := range addresses {
		if i := slices.Index(slots, was[ip]); i >= 0 {
			into[ip], slots = was[ip], slices.Delete(slots, i, i+1)
		} else {
			homeless = append(homeless, ip)
		}
	}
	for i, ip := range homeless {
		into[ip] = slots[i]
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
