package connections

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/planeguard/planeguard/internal/vip/layer2"
)

const (
	tcpHeaderBytes                 = 20
	tcpAckOffset, tcpFlagsOffset   = 8, 13
	tcpSYN, tcpRST, tcpPSH, tcpACK = 0x02, 0x04, 0x08, 0x10
	hopLimit                       = 64
)

// wakingPacket returns a SYN-ACK from the server, which a client answers with an ACK whatever its numbers (RFC 5961).
//
// A plain ACK with wrong numbers would not do. Linux's connection tracking mostly calls that invalid, so that a
// client's firewall drops it and its NAT does not translate it. On this node it would start a tracked connection, and
// the client's answer would then bypass kube-proxy. A SYN-ACK is let through there, and starts nothing here.
func wakingPacket(c connection) []byte {
	return packetFromServer(c, tcpSYN|tcpACK, rand.Uint32(), rand.Uint32()) //nolint:gosec // They need only be wrong.
}

// resetPacket returns what a kernel replies to a segment of a connection that it does not know.
func resetPacket(to segment) []byte {
	return packetFromServer(to.connection, tcpRST, to.acknowledged, 0)
}

// packetFromServer returns a whole IP packet with no data.
func packetFromServer(c connection, flags byte, sequence, acknowledged uint32) []byte {
	source, destination := c.server.Addr(), c.client.Addr()
	tcp := make([]byte, tcpHeaderBytes)
	binary.BigEndian.PutUint16(tcp, c.server.Port())
	binary.BigEndian.PutUint16(tcp[2:], c.client.Port())
	binary.BigEndian.PutUint32(tcp[4:], sequence)
	binary.BigEndian.PutUint32(tcp[tcpAckOffset:], acknowledged)
	tcp[12], tcp[tcpFlagsOffset] = tcpHeaderBytes/4<<4, flags
	addresses := slices.Concat(source.AsSlice(), destination.AsSlice())
	pseudoHeader := append(slices.Clip(addresses), 0, unix.IPPROTO_TCP, 0, tcpHeaderBytes)
	binary.BigEndian.PutUint16(tcp[16:], checksum(append(pseudoHeader, tcp...)))
	if source.Is6() {
		return layer2.IPv6Packet(unix.IPPROTO_TCP, hopLimit, source, destination, tcp)
	}
	header := append([]byte{
		ipv4.Version<<4 | ipv4.HeaderLen/4, 0, 0, ipv4.HeaderLen + tcpHeaderBytes,
		0, 0, 0, 0, hopLimit, unix.IPPROTO_TCP, 0, 0,
	}, addresses...)
	binary.BigEndian.PutUint16(header[10:], checksum(header))
	return append(header, tcp...)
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
