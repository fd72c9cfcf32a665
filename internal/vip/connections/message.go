package connections

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"time"
)

// connection is a TCP connection to a virtual IP. Both ends are of one IP family.
type connection struct{ server, client netip.AddrPort }

// kind begins each message. Messages use VRRP's IP protocol, so that a firewall needs only one rule. To a VRRP router
// each of these reads as version 0 and router ID 0, neither of which exists.
type kind uint16

const (
	// hello names one address of the sender's pool, by which the others know it for a peer. It alone goes to every
	// machine of the network.
	hello kind = 0x0100
	// opened has connections that have just begun, and listed has a part of all that the sender has.
	opened kind = 0x0200
	listed kind = 0x0300
	// claim names addresses that the sender serves.
	claim kind = 0x0400
	// lend names addresses that the sender's node gives up, and means to have back within keepFor.
	lend kind = 0x0500
	// directHello is a hello to one known peer. Sending it makes a firewall that tracks connections let in that peer's
	// messages, and its arrival shows that they get through.
	directHello kind = 0x0600
	// lastKind is the highest that may be added. Heartbeats and adverts begin with higher numbers.
	lastKind kind = 0x0e00
)

const (
	headerBytes = 8
	// maxMessageBytes is within IPv6's smallest MTU.
	maxMessageBytes = 1200
)

// message is sent as its kind, keepFor in seconds, run, and each connection as address, port, address, port. Old and
// new agents run side by side in an upgrade, so a kind may be added, but none may change.
type message struct {
	kind kind
	// keepFor is how long the connections are to be remembered.
	keepFor time.Duration
	// run is in a hello. It tells the sender from an earlier agent of its node, since a new one knows nothing.
	run uint32
	// In a message that names addresses, these have only the server's address.
	connections []connection
}

// naming returns a message that only names addresses.
func naming(kind kind, addresses ...netip.Addr) message {
	m := message{kind: kind}
	for _, ip := range addresses {
		m.connections = append(m.connections, connection{netip.AddrPortFrom(ip, 0), netip.AddrPortFrom(ip, 0)})
	}
	return m
}

// endBytes is the size of an address and a port.
func endBytes(is4 bool) int {
	if is4 {
		return 4 + 2
	}
	return 16 + 2
}

// encode returns as many packets as the connections need.
func (m message) encode(is4 bool) (packets [][]byte) {
	for part := range slices.Chunk(m.connections, (maxMessageBytes-headerBytes)/(2*endBytes(is4))) {
		data := binary.BigEndian.AppendUint16(make([]byte, 0, maxMessageBytes), uint16(m.kind))
		data = binary.BigEndian.AppendUint16(data, uint16(m.keepFor/time.Second))
		data = binary.BigEndian.AppendUint32(data, m.run)
		for _, c := range part {
			for _, end := range []netip.AddrPort{c.server, c.client} {
				data = binary.BigEndian.AppendUint16(append(data, end.Addr().AsSlice()...), end.Port())
			}
		}
		packets = append(packets, data)
	}
	return packets
}

// decode returns the zero value for a packet that is too short, or that ends within a connection.
func decode(data []byte, is4 bool) (m message) {
	size := endBytes(is4)
	if len(data) < headerBytes || (len(data)-headerBytes)%(2*size) != 0 {
		return m
	}
	m.kind = kind(binary.BigEndian.Uint16(data))
	m.keepFor = time.Duration(binary.BigEndian.Uint16(data[2:])) * time.Second
	m.run = binary.BigEndian.Uint32(data[4:])
	for entry := range slices.Chunk(data[headerBytes:], 2*size) {
		server, client := entry[:size], entry[size:]
		m.connections = append(m.connections, connection{
			server: endOf(server[:size-2], server[size-2:]), client: endOf(client[:size-2], client[size-2:]),
		})
	}
	return m
}

// endOf takes an address and a port in network byte order.
func endOf(address, port []byte) netip.AddrPort {
	ip, _ := netip.AddrFromSlice(address)
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(port))
}
