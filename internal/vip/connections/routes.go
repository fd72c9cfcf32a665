package connections

import (
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// routeTo returns the route that the kernel would take, or the zero value if it has none.
func routeTo(ip netip.Addr) netlink.Route {
	if routes, err := netlink.RouteGet(ip.AsSlice()); err == nil && len(routes) > 0 {
		return routes[0]
	}
	return netlink.Route{}
}

func isLocal(ip netip.Addr) bool { return routeTo(ip).Type == unix.RTN_LOCAL }
