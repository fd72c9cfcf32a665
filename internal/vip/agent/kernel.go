package agent

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// kernelAddress is an address of one of the node's interfaces.
type kernelAddress struct {
	prefix netip.Prefix
	link   string
	index  int
	// leased is whether it has the short lifetime that only an agent gives.
	leased bool
}

// network is what the kernel has at one moment.
type network struct {
	links []string
	// addresses leave out those that this agent manages, which are in held.
	addresses []kernelAddress
	held      []netip.Addr
}

// sameSubnets reports whether a plan made for one network holds for the other.
func (n network) sameSubnets(other network) bool {
	return slices.Equal(n.links, other.links) && slices.Equal(n.addresses, other.addresses)
}

// kernel reads and writes addresses over one netlink socket.
type kernel struct {
	handle *netlink.Handle
	// names are those of the links by index. A node may have hundreds, so they are not listed at every look.
	names map[int]string
}

func (k *kernel) listLinks() error {
	links, err := net.Interfaces()
	if err != nil {
		return err
	}
	k.names = map[int]string{}
	for _, link := range links {
		if link.Flags&net.FlagLoopback == 0 {
			k.names[link.Index] = link.Name
		}
	}
	return nil
}

// addresses returns the usable ones in a fixed order.
func (k *kernel) addresses() ([]kernelAddress, error) {
	listed, err := k.handle.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, err
	}
	var all []kernelAddress
	for _, a := range listed {
		ip, _ := netip.AddrFromSlice(a.IP)
		ip = ip.Unmap()
		bits, _ := a.Mask.Size()
		// For IPv4 the bit of a temporary address means a secondary one.
		passing := ip.Is6() && a.Flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED|unix.IFA_F_TEMPORARY) != 0
		if link, known := k.names[a.LinkIndex]; known && ip.IsGlobalUnicast() && !passing {
			all = append(all, kernelAddress{prefix: netip.PrefixFrom(ip, bits), link: link, index: a.LinkIndex, leased: a.ValidLft >= 0 && a.ValidLft <= leaseSeconds})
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

// renew gives the address a new lease. A preferred lifetime of zero keeps it from being picked as a source.
func (k *kernel) renew(a kernelAddress) error {
	link, address := a.forNetlink()
	if address.ValidLft = leaseSeconds; a.prefix.Addr().Is6() {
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

// requireCapabilities spares a worse failure: without NET_ADMIN, keepalived wins elections and holds nothing.
func requireCapabilities() error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return err
	}
	if needed := uint32(1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_NET_RAW); sets[0].Effective&needed != needed {
		return errors.New("the agent needs the capabilities NET_ADMIN and NET_RAW")
	}
	return nil
}
