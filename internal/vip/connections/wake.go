package connections

import (
	"encoding/binary"
	"math/rand/v2"
	"net"
	"slices"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/planeguard/planeguard/internal/vip/layer2"
)

const (
	tcpHeaderBytes = 20
	hopLimit       = 64
)

// waker sends clients the packet that makes them speak.
type waker struct{ conn *net.IPConn }

// openWaker opens a socket that writes its own IP header, since no interface has the address of a Service.
func openWaker(is4 bool) (waker, error) {
	network := "ip6:255"
	if is4 {
		network = "ip4:255"
	}
	conn, err := net.ListenIP(network, nil)
	if err == nil {
		layer2.EnlargeBuffers(conn)
	}
	return waker{conn}, err
}

// wake ignores a failure, such as a client to which there is no route. It is repeated.
func (w waker) wake(c connection) {
	if c.client.Addr().IsGlobalUnicast() {
		_, _ = w.conn.WriteToIP(wakingPacket(c), &net.IPAddr{IP: c.client.Addr().AsSlice()})
	}
}

// wakingPacket returns a SYN-ACK from the server, which a client answers with an ACK whatever its numbers (RFC 5961).
//
// A plain ACK with wrong numbers would not do. Linux's connection tracking mostly calls that invalid, so that a
// client's firewall drops it and its NAT does not translate it. On this node it would start a tracked connection, and
// the client's answer would then bypass kube-proxy. A SYN-ACK is let through there, and starts nothing here.
func wakingPacket(c connection) []byte {
	source, destination := c.server.Addr(), c.client.Addr()
	tcp := make([]byte, tcpHeaderBytes)
	binary.BigEndian.PutUint16(tcp, c.server.Port())
	binary.BigEndian.PutUint16(tcp[2:], c.client.Port())
	binary.BigEndian.PutUint64(tcp[4:], rand.Uint64()) //nolint:gosec // The two numbers only have to be wrong.
	tcp[12], tcp[tcpFlagsOffset] = tcpHeaderBytes/4<<4, tcpSYN|tcpACK
	addresses := slices.Concat(source.AsSlice(), destination.AsSlice())
	pseudoHeader := append(slices.Clip(addresses), 0, unix.IPPROTO_TCP, 0, tcpHeaderBytes)
	binary.BigEndian.PutUint16(tcp[16:], checksum(append(pseudoHeader, tcp...)))
	if source.Is6() {
		return layer2.IPv6Packet(unix.IPPROTO_TCP, hopLimit, source, destination, tcp)
	}
	// The kernel fills in the length, the ID and the checksum.
	header := []byte{ipv4.Version<<4 | ipv4.HeaderLen/4, 0, 0, 0, 0, 0, 0, 0, hopLimit, unix.IPPROTO_TCP, 0, 0}
	return slices.Concat(header, addresses, tcp)
}

// checksum is that of RFC 1071, for an even number of bytes.
func checksum(data []byte) uint16 {
	var sum uint32
	for word := range slices.Chunk(data, 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
	}
	sum = sum>>16 + sum&0xffff
	return ^uint16(sum + sum>>16)
}
