package layer2

import (
	"net/netip"
	"slices"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// NDP asks for an address in a multicast group, which a switch that snoops sends only to those who have reported it.
// Every node reports every group, so that a failover waits for no switch.
//
// The kernel could join the groups, but it searches them one by one for each multicast packet. With 2,000 of them, the
// announcements of one failover would keep every node busy for half a second.

// groupsPerReport keeps a report within IPv6's smallest MTU.
const groupsPerReport = 60

var allMLDRouters = netip.MustParseAddr("ff02::16")

// groupReports returns MLDv2 reports, as RFC 3810 has them, for the groups of these addresses.
func (n ndpProtocol) groupReports(addresses []netip.Addr) (packets [][]byte, to MAC) {
	const changeToExclude = 4 // Excluding no source is a join.
	// The hop-by-hop header has the option Router Alert, and two bytes of padding.
	hopByHop := []byte{unix.IPPROTO_ICMPV6, 0, 5, 2, 0, 0, 1, 0}
	for chunk := range slices.Chunk(addresses, groupsPerReport) {
		body := []byte{0, 0, 0, byte(len(chunk))}
		for _, ip := range chunk {
			body = append(append(body, changeToExclude, 0, 0, 0), solicitedNodeGroup(ip).AsSlice()...)
		}
		report := icmp.Message{Type: ipv6.ICMPTypeVersion2MulticastListenerReport, Body: &icmp.RawBody{Data: body}}
		// This fails only for a type that is not ICMP's.
		data, _ := report.Marshal(icmp.IPv6PseudoHeader(n.source.AsSlice(), allMLDRouters.AsSlice()))
		payload := slices.Concat(hopByHop, data)
		packets = append(packets, IPv6Packet(unix.IPPROTO_HOPOPTS, 1, n.source, allMLDRouters, payload))
	}
	return packets, multicastMAC(allMLDRouters)
}

// groupReports returns none, since ARP uses broadcast.
func (arpProtocol) groupReports([]netip.Addr) ([][]byte, MAC) { return nil, MAC{} }
