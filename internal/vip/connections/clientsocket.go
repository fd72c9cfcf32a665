package connections

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/planeguard/planeguard/internal/vip/layer2"
)

// neighborsLifetime lets one listing of the node's neighbours serve many clients.
const neighborsLifetime = 250 * time.Millisecond

// clientSocket sends clients whole IP packets, since no interface has the address of a Service.
type clientSocket struct {
	routed *net.IPConn
	// onLink is a packet socket, which is below the node's firewall.
	onLink    int
	family    int
	etherType uint16

	neighbors map[neighbor]net.HardwareAddr
	listedAt  time.Time
}

type neighbor struct {
	linkIndex int
	ip        netip.Addr
}

func neighborAt(linkIndex int, address net.IP) neighbor {
	ip, _ := netip.AddrFromSlice(address)
	return neighbor{linkIndex, ip.Unmap()}
}

func openClientSocket(is4 bool) (s *clientSocket, err error) {
	s, network := &clientSocket{family: unix.AF_INET6, etherType: unix.ETH_P_IPV6}, "ip6:255"
	if is4 {
		s, network = &clientSocket{family: unix.AF_INET, etherType: unix.ETH_P_IP}, "ip4:255"
	}
	if s.routed, err = net.ListenIP(network, nil); err != nil {
		return nil, err
	}
	layer2.EnlargeBuffers(s.routed)
	// With no protocol it receives nothing.
	s.onLink, err = unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, errors.Join(err, s.routed.Close())
	}
	return s, nil
}

func (s *clientSocket) Close() error { return errors.Join(s.routed.Close(), unix.Close(s.onLink)) }

// send ignores a failure, such as a client to which there is no route. The next attempt may succeed.
func (s *clientSocket) send(packet []byte, client netip.Addr) {
	if !client.IsGlobalUnicast() {
		return
	}
	// A strict firewall refuses the packet, since that belongs to no connection which this node knows.
	if _, err := s.routed.WriteToIP(packet, &net.IPAddr{IP: client.AsSlice()}); errors.Is(err, unix.EPERM) {
		_ = s.sendOnLink(packet, client)
	}
}

// sendOnLink sends the packet to where the kernel would have. If the kernel has no MAC address for that, it only asks
// the kernel to find one.
func (s *clientSocket) sendOnLink(packet []byte, client netip.Addr) error {
	route := routeTo(client)
	next := neighbor{route.LinkIndex, client}
	if route.Gw != nil {
		next = neighborAt(route.LinkIndex, route.Gw)
	}
	if err := s.listNeighbors(); err != nil {
		return err
	}
	mac := s.neighbors[next]
	if len(mac) == 0 {
		wanted := &netlink.Neigh{LinkIndex: next.linkIndex, IP: next.ip.AsSlice(), Flags: netlink.NTF_USE}
		return netlink.NeighAppend(wanted)
	}
	inNetworkOrder := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, s.etherType))
	to := &unix.SockaddrLinklayer{Ifindex: next.linkIndex, Protocol: inNetworkOrder}
	to.Halen = uint8(copy(to.Addr[:], mac))
	return unix.Sendto(s.onLink, packet, 0, to)
}

func (s *clientSocket) listNeighbors() error {
	if time.Since(s.listedAt) < neighborsLifetime {
		return nil
	}
	all, err := netlink.NeighList(0, s.family)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return err
	}
	s.neighbors, s.listedAt = map[neighbor]net.HardwareAddr{}, time.Now()
	for _, found := range all {
		s.neighbors[neighborAt(found.LinkIndex, found.IP)] = found.HardwareAddr
	}
	return nil
}
