package connections

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/planeguard/planeguard/internal/vip/layer2"
)

// clientSocket sends clients whole IP packets, since no interface has the address of a Service.
type clientSocket struct {
	routed *net.IPConn
	// onLink is a packet socket, which is below the node's firewall.
	onLink    int
	etherType uint16
	routes    *routeCache
}

func openClientSocket(is4 bool, routes *routeCache) (s *clientSocket, err error) {
	s, network := &clientSocket{etherType: unix.ETH_P_IPV6, routes: routes}, "ip6:255"
	if is4 {
		s.etherType, network = unix.ETH_P_IP, "ip4:255"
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
	if _, err := s.routed.WriteToIP(packet, &net.IPAddr{IP: client.AsSlice()}); !errors.Is(err, unix.EPERM) {
		return
	}
	if linkIndex, mac := s.routes.nextHop(client); mac != nil {
		inNetworkOrder := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, s.etherType))
		to := &unix.SockaddrLinklayer{Ifindex: linkIndex, Protocol: inNetworkOrder}
		to.Halen = uint8(copy(to.Addr[:], mac))
		_ = unix.Sendto(s.onLink, packet, 0, to)
	}
}
