package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/vip/layer2"
)

const loopback = "lo"

// kernelAddress is an address of one of the node's interfaces.
type kernelAddress struct {
	prefix netip.Prefix
	link   string
	index  int
	// expires is whether it has the short lifetime that only an agent gives.
	expires bool
	// deprecated is whether the kernel avoids it as a source, as it does every address of keepalived's.
	deprecated bool
}

// route says that a subnet is on an interface's own network.
type route struct {
	subnet netip.Prefix
	link   string
}

// network is what the kernel has at one moment.
type network struct {
	// links gives the index of each interface, which is never zero.
	links map[string]int
	// addresses leave out those that this agent manages, which are in served.
	addresses []kernelAddress
	served    []netip.Addr
	// routes are listed only once an agent has asked for them.
	routes []route
	// down has the interfaces with no carrier, and macs has the MAC address of each.
	down map[string]bool
	macs map[string]layer2.MAC
	// hasIPv6Loopback is false where IPv6 is turned off on that interface.
	hasIPv6Loopback bool
	// rivals counts how often another node has been heard to serve one of this node's addresses too.
	rivals int
}

func (n network) serves(ip netip.Addr) bool {
	_, isServed := slices.BinarySearchFunc(n.served, ip, netip.Addr.Compare)
	return isServed
}

// sameLayout compares all that a plan depends on.
func (n network) sameLayout(other network) bool {
	return maps.Equal(n.links, other.links) && slices.Equal(n.addresses, other.addresses) &&
		slices.Equal(n.routes, other.routes) && n.hasIPv6Loopback == other.hasIPv6Loopback
}

// kernel reads and writes addresses over one netlink socket.
type kernel struct {
	handle *netlink.Handle
	// A node may have hundreds of links, so they are listed only every two seconds. Each listing makes new maps.
	links    map[string]int
	names    map[int]string
	down     map[string]bool
	macs     map[string]layer2.MAC
	listedAt time.Time
	// It may have thousands of routes, and few nodes need them.
	wantsRoutes atomic.Bool
	routes      []route
	// hasIPv6Loopback is as of the last listing of addresses.
	hasIPv6Loopback bool
}

func newNetlinkHandle() (*netlink.Handle, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("opening a netlink socket: %w", err)
	}
	return handle, nil
}

func (k *kernel) listLinks() {
	links, err := net.Interfaces()
	k.listedAt = time.Now()
	if err != nil {
		klog.ErrorS(err, "Cannot list the node's interfaces, and will keep trying")
		return
	}
	k.links, k.names = map[string]int{}, map[int]string{}
	k.down, k.macs = map[string]bool{}, map[string]layer2.MAC{}
	for _, link := range links {
		k.links[link.Name], k.names[link.Index] = link.Index, link.Name
		k.down[link.Name] = link.Flags&net.FlagRunning == 0
		if len(link.HardwareAddr) == len(layer2.MAC{}) {
			k.macs[link.Name] = layer2.MAC(link.HardwareAddr)
		}
	}
	if k.wantsRoutes.Load() {
		k.listRoutes()
	}
}

func (k *kernel) listRoutes() {
	listed, err := k.handle.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		klog.ErrorS(err, "Cannot list the node's routes, and will keep trying")
		return
	}
	k.routes = nil
	for _, r := range listed {
		if r.Dst == nil || r.Gw != nil || r.Via != nil || r.Type != unix.RTN_UNICAST {
			continue
		}
		subnet, _ := netipx.FromStdIPNet(r.Dst)
		link, known := k.names[r.LinkIndex]
		if known && link != loopback && subnet.Addr().IsGlobalUnicast() && !subnet.IsSingleIP() {
			k.routes = append(k.routes, route{subnet, link})
		}
	}
}

// addresses returns the usable ones in a fixed order.
func (k *kernel) addresses() ([]kernelAddress, error) {
	if time.Since(k.listedAt) >= 2*time.Second {
		k.listLinks()
	}
	listed, err := k.handle.AddrList(nil, netlink.FAMILY_ALL)
	// Any change to an address, such as another pool's renewal, spoils a listing under way.
	for tries := 0; errors.Is(err, netlink.ErrDumpInterrupted) && tries < 20; tries++ {
		time.Sleep(time.Millisecond)
		listed, err = k.handle.AddrList(nil, netlink.FAMILY_ALL)
	}
	if err != nil {
		return nil, err
	}
	k.hasIPv6Loopback = slices.ContainsFunc(listed, func(a netlink.Addr) bool { return a.IP.Equal(net.IPv6loopback) })
	var all []kernelAddress
	for _, a := range listed {
		ip, _ := netip.AddrFromSlice(a.IP)
		ip = ip.Unmap()
		bits, _ := a.Mask.Size()
		// For IPv4 the bit of a temporary address means a secondary one.
		transient := ip.Is6() && a.Flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED|unix.IFA_F_TEMPORARY) != 0
		if link, known := k.names[a.LinkIndex]; known && ip.IsGlobalUnicast() && !transient {
			expires := a.ValidLft >= 0 && a.ValidLft <= lifetimeSeconds
			deprecated := a.PreferedLft == 0
			all = append(all, kernelAddress{netip.PrefixFrom(ip, bits), link, a.LinkIndex, expires, deprecated})
		}
	}
	slices.SortStableFunc(all, func(a, b kernelAddress) int { return cmp.Compare(a.index, b.index) })
	return all, nil
}

func (a kernelAddress) forNetlink() (netlink.Link, *netlink.Addr) {
	ip := a.prefix.Addr()
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: a.index}},
		&netlink.Addr{IPNet: &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(ip.BitLen(), ip.BitLen())}}
}

// renew restarts the address's lifetime. A preferred lifetime of zero keeps it from being picked as a source.
func (k *kernel) renew(a kernelAddress) error {
	link, address := a.forNetlink()
	address.ValidLft = lifetimeSeconds
	if a.prefix.Addr().Is6() {
		address.Flags = unix.IFA_F_NODAD
	}
	return k.handle.AddrReplace(link, address)
}

func (k *kernel) remove(a kernelAddress) error {
	if err := k.handle.AddrDel(a.forNetlink()); !errors.Is(err, unix.EADDRNOTAVAIL) {
		return err
	}
	return nil
}

// restore adds an address that keepalived believes it has.
func (k *kernel) restore(ip netip.Addr, link string) error {
	return k.renew(kernelAddress{prefix: netip.PrefixFrom(ip, ip.BitLen()), index: k.links[link]})
}

// requireCapabilities prevents a worse failure: without NET_ADMIN, keepalived wins elections and serves nothing.
func requireCapabilities() error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return err
	}
	if needed := uint32(1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_NET_RAW); sets[0].Effective&needed != needed {
		return errors.New("the agent needs the capabilities NET_ADMIN and NET_RAW: add them to its securityContext")
	}
	return nil
}
