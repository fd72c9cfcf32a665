package connections

import (
	"net"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// routesLifetime is long enough for a round of attempts, and is over before the next.
const routesLifetime = 250 * time.Millisecond

// routeTo returns the route that the kernel would take, or the zero value if it has none.
func routeTo(ip netip.Addr) netlink.Route {
	if routes, err := netlink.RouteGet(ip.AsSlice()); err == nil && len(routes) > 0 {
		return routes[0]
	}
	return netlink.Route{}
}

func isLocal(route netlink.Route) bool { return route.Type == unix.RTN_LOCAL }

// neighbor is a machine on one of the node's links.
type neighbor struct {
	linkIndex int
	ip        netip.Addr
}

func neighborAt(linkIndex int, address net.IP) neighbor {
	ip, _ := netip.AddrFromSlice(address)
	return neighbor{linkIndex, ip.Unmap()}
}

// routeCache spares thousands of connections from asking the kernel the same questions.
type routeCache struct {
	since  time.Time
	routes map[netip.Addr]netlink.Route
	// macs is nil until one is needed.
	macs map[neighbor]net.HardwareAddr
}

func (c *routeCache) to(ip netip.Addr) netlink.Route {
	if time.Since(c.since) > routesLifetime {
		*c = routeCache{since: time.Now(), routes: map[netip.Addr]netlink.Route{}}
	}
	if _, isKnown := c.routes[ip]; !isKnown {
		c.routes[ip] = routeTo(ip)
	}
	return c.routes[ip]
}

// nextHop returns where the kernel would send a packet. If it has no MAC address for that, it is asked to find one.
func (c *routeCache) nextHop(ip netip.Addr) (linkIndex int, mac net.HardwareAddr) {
	route := c.to(ip)
	next := neighbor{route.LinkIndex, ip}
	if route.Gw != nil {
		next = neighborAt(route.LinkIndex, route.Gw)
	}
	if c.macs == nil {
		c.macs = map[neighbor]net.HardwareAddr{}
		all, _ := netlink.NeighList(0, int(familyOf(ip.Is4()))) // One that is missed is asked for again.
		for _, found := range all {
			if len(found.HardwareAddr) > 0 {
				c.macs[neighborAt(found.LinkIndex, found.IP)] = found.HardwareAddr
			}
		}
	}
	if _, isAsked := c.macs[next]; !isAsked {
		c.macs[next] = nil
		wanted := &netlink.Neigh{LinkIndex: next.linkIndex, IP: next.ip.AsSlice(), Flags: netlink.NTF_USE}
		_ = netlink.NeighAppend(wanted)
	}
	return next.linkIndex, c.macs[next]
}
