package protocol

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	// HealthPenalty is taken off the priorities of an unhealthy node. It puts every healthy node above every
	// unhealthy one, and still leaves someone to hold the address when all are unhealthy.
	HealthPenalty = 127

	topPriority = 254
)

// A backup waits (256 - priority) / 256 of an advert interval before it takes over. The standby should hardly wait,
// and the next few need gaps wide enough to hear it first.
var firstPriorities = []int{topPriority, 250, 226, 206, 192}

// Priority returns the node's VRRP priority for an address while it is healthy, or zero if it takes no part.
// source is the node's own address on that network.
func (c Config) Priority(address Address, node string, source netip.Addr) int {
	if len(c.Nodes) == 0 {
		// Static pods know no list of nodes. This is distinct for any 61 consecutive addresses, and puts neighbours far apart.
		return topPriority - (int(source.As16()[15])+int(address.RouterID))*20%61
	}
	rank, last := slices.Index(c.ranking(address), node), len(firstPriorities)-1
	if rank < 0 {
		return 0
	}
	return max(firstPriorities[min(rank, last)]-max(rank-last, 0), HealthPenalty+1)
}

// ranking returns the nodes in the order in which they take the address.
func (c Config) ranking(address Address) []string {
	type entry struct {
		name     string
		class    int
		affinity uint64
	}
	var entries []entry
	for _, node := range c.Nodes {
		e := entry{name: node.Name, affinity: Affinity(address.IP, node.Name)}
		switch {
		case node.Role != v1alpha1.RoleActive && node.Role != v1alpha1.RoleLastResort:
			continue
		case node.Name == address.Preferred:
		case node.Name == address.Standby:
			e.class = 1
		case node.Role == v1alpha1.RoleActive:
			e.class = 2
		default:
			e.class = 3
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(a.affinity, b.affinity))
	})
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.name
	}
	return names
}

// Affinity orders nodes differently for each address, so that ties do not all go to one node.
func Affinity(ip netip.Addr, node string) uint64 {
	sum := sha256.Sum256(append(ip.AsSlice(), node...))
	return binary.BigEndian.Uint64(sum[:])
}
