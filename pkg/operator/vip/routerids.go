package vip

import (
	"net/netip"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// routerIDs are those of one pool's addresses.
type routerIDs map[netip.Addr]v1alpha1.RouterID

// allocate gives each address an ID that is free: its pinned one, else the one it has, else its natural one,
// else the highest left. It returns the addresses for which there was none.
func allocate(addresses []netip.Addr, pinned, current routerIDs, free func(v1alpha1.RouterID) bool) (ids routerIDs, unserved []netip.Addr) {
	ids = routerIDs{}
	var used [protocol.MaxAddresses + 1]bool
	available := func(id v1alpha1.RouterID) bool {
		return id >= 1 && id <= protocol.MaxAddresses && !used[id] && free(id)
	}
	highest := v1alpha1.RouterID(protocol.MaxAddresses)
	for _, wish := range []func(netip.Addr) v1alpha1.RouterID{
		func(ip netip.Addr) v1alpha1.RouterID { return pinned[ip] },
		func(ip netip.Addr) v1alpha1.RouterID { return current[ip] },
		protocol.NaturalRouterID,
		func(netip.Addr) v1alpha1.RouterID {
			for highest > 0 && !available(highest) {
				highest--
			}
			return highest
		},
	} {
		unserved = nil
		for _, ip := range addresses {
			if ids[ip] != 0 {
				continue
			}
			if id := wish(ip); available(id) {
				ids[ip], used[id] = id, true
			} else {
				unserved = append(unserved, ip)
			}
		}
	}
	return ids, unserved
}
