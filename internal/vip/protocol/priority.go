package protocol

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"net/netip"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	// HealthPenalty is taken off the priorities of an unhealthy node. It puts every healthy node above every
	// unhealthy one, and still leaves a node to serve the address when all are unhealthy.
	HealthPenalty = 127

	topPriority = 254
	noTier      = 4
)

// A backup waits (256 - priority) / 256 of an advert interval before it takes over. The standby should hardly wait,
// and the next few need gaps wide enough to hear it first.
var firstPriorities = []int{topPriority, 250, 226, 206, 192}

// Priority returns the node's VRRP priority for an address while it is healthy, or zero if it takes no part.
// source is the node's own address on that network.
func (c Config) Priority(address Address, node string, source netip.Addr) int {
	if len(c.Nodes) == 0 {
		// Static pods have no list of nodes. This formula gives any 61 consecutive node addresses different
		// priorities, and puts neighbours far apart.
		return topPriority - (int(source.As16()[15])+int(address.RouterID))*20%61
	}
	self, _ := c.Node(node)
	if address.tier(self) == noTier {
		return 0
	}
	rank, affinity := 0, Affinity(address.IP, node)
	for _, other := range c.Nodes {
		if cmp.Or(address.tier(other)-address.tier(self), cmp.Compare(Affinity(address.IP, other.Name), affinity)) < 0 {
			rank++
		}
	}
	last := len(firstPriorities) - 1
	return max(firstPriorities[min(rank, last)]-max(rank-last, 0), HealthPenalty+1)
}

// tier says how early a node takes the address. The lowest tier goes first, and Affinity decides within a tier.
func (a Address) tier(node Node) int {
	switch {
	case node.Role != v1alpha1.RoleActive && node.Role != v1alpha1.RoleLastResort:
		return noTier
	case node.Name == a.Preferred:
		return 0
	case node.Name == a.Standby:
		return 1
	case node.Role == v1alpha1.RoleActive:
		return 2
	}
	return 3
}

// Affinity orders nodes differently for each address, so that ties do not all go to one node.
func Affinity(ip netip.Addr, node string) uint64 {
	sum := sha256.Sum256(append(ip.AsSlice(), node...))
	return binary.BigEndian.Uint64(sum[:])
}
