package layer2

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ethernet"
	"github.com/mdlayher/ndp"
	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// MAC is an Ethernet address.
type MAC [6]byte

func (m MAC) String() string { return net.HardwareAddr(m[:]).String() }

// neighborMessage is a question about an address, or an answer.
type neighborMessage struct {
	ip       netip.Addr
	isAnswer bool
	from     MAC
	// asker is the address of whoever asks. It is unspecified in a probe for duplicates.
	asker netip.Addr
}

// neighborProtocol is ARP or NDP. Its methods return a packet, and the MAC address to send it to.
type neighborProtocol interface {
	parse(data []byte, from MAC) (neighborMessage, bool)
	// probe asks who has the address, and changes no machine's idea of that.
	probe(netip.Addr) ([]byte, MAC)
	// announce makes every machine that knows the address send to this one.
	announce(netip.Addr) ([]byte, MAC)
	answer(neighborMessage) ([]byte, MAC)
	groupReports([]netip.Addr) ([][]byte, MAC)
}

// neighborSocket is a packet socket. A socket of the IP stack would miss questions that are sent straight to an
// address, since the node does not have it.
type neighborSocket struct {
	neighborProtocol
	conn      *packet.Conn
	linkIndex int
}

func listenNeighbors(link *net.Interface, is4 bool) (*neighborSocket, error) {
	s := &neighborSocket{neighborProtocol: arpProtocol{link.HardwareAddr}, linkIndex: link.Index}
	etherType, filter := ethernet.EtherTypeARP, arpFilter
	if !is4 {
		source, err := ipv6Source(link)
		if err != nil {
			return nil, err
		}
		s.neighborProtocol = ndpProtocol{link.HardwareAddr, source}
		etherType, filter = ethernet.EtherTypeIPv6, ndpFilter
	}
	// The socket would also get the frames of VLANs on this interface, and those that a promiscuous one overhears.
	filter = append([]bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtInterfaceIndex}, bpf.JumpIf{Val: uint32(link.Index), SkipFalse: 2},
		bpf.LoadExtension{Num: bpf.ExtType}, bpf.JumpIf{Val: unix.PACKET_OTHERHOST, SkipFalse: 1}, drop,
	}, filter...)
	var err error
	s.conn, err = packet.Listen(link, packet.Datagram, int(etherType), &packet.Config{Filter: Assemble(filter)})
	if err != nil {
		return nil, err
	}
	EnlargeBuffers(s.conn)
	return s, nil
}

// receiveAllMulticast makes the network card pass on the groups that the kernel has not joined.
func (s *neighborSocket) receiveAllMulticast() error {
	raw, err := s.conn.SyscallConn()
	if err != nil {
		return err
	}
	return control(raw, func(fd int) error {
		request := unix.PacketMreq{Ifindex: int32(s.linkIndex), Type: unix.PACKET_MR_ALLMULTI}
		return unix.SetsockoptPacketMreq(fd, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &request)
	})
}

// send ignores a failure, such as a link that is down. Every kind of packet is repeated, or asked for again.
func (s *neighborSocket) send(data []byte, to MAC) {
	_, _ = s.conn.WriteTo(data, &packet.Addr{HardwareAddr: to[:]})
}

// read calls got for each message until the socket is closed.
func (s *neighborSocket) read(got func(neighborMessage)) {
	for buffer := make([]byte, maxPacket); ; {
		length, from, err := s.conn.ReadFrom(buffer)
		if errors.Is(err, os.ErrClosed) || errors.Is(err, unix.EBADF) {
			return
		}
		if sender, _ := from.(*packet.Addr); err == nil && len(sender.HardwareAddr) == len(MAC{}) {
			if message, understood := s.parse(buffer[:length], MAC(sender.HardwareAddr)); understood {
				got(message)
			}
		}
	}
}

const maxPacket = 256

var drop, pass = bpf.RetConstant{}, bpf.RetConstant{Val: maxPacket}

// Both filters leave out announcements, of which a failover sends thousands while every agent is busy.
var (
	arpFilter = []bpf.Instruction{
		bpf.LoadAbsolute{Off: 6, Size: 2}, bpf.JumpIf{Val: uint32(arp.OperationReply), SkipTrue: 5},
		bpf.LoadAbsolute{Off: 14, Size: 4}, bpf.TAX{}, // The sender's address,
		bpf.LoadAbsolute{Off: 24, Size: 4}, bpf.JumpIfX{SkipFalse: 1}, // and the target's.
		drop, pass,
	}
	ndpFilter = []bpf.Instruction{
		bpf.LoadAbsolute{Off: 6, Size: 2}, bpf.JumpIf{Val: unix.IPPROTO_ICMPV6<<8 | ndp.HopLimit, SkipFalse: 5},
		bpf.LoadAbsolute{Off: ipv6.HeaderLen, Size: 1},
		bpf.JumpIf{Val: uint32(ipv6.ICMPTypeNeighborSolicitation), SkipTrue: 4},
		bpf.JumpIf{Val: uint32(ipv6.ICMPTypeNeighborAdvertisement), SkipFalse: 2},
		bpf.LoadExtension{Num: bpf.ExtType}, bpf.JumpIf{Val: unix.PACKET_HOST, SkipTrue: 1},
		drop, pass,
	}
)

type arpProtocol struct{ self net.HardwareAddr }

func (arpProtocol) parse(data []byte, _ MAC) (neighborMessage, bool) {
	var p arp.Packet
	if p.UnmarshalBinary(data) != nil || len(p.SenderHardwareAddr) != len(MAC{}) || !p.SenderIP.Is4() {
		return neighborMessage{}, false
	}
	if p.Operation == arp.OperationReply {
		return neighborMessage{ip: p.SenderIP, isAnswer: true, from: MAC(p.SenderHardwareAddr)}, true
	}
	question := neighborMessage{ip: p.TargetIP, from: MAC(p.SenderHardwareAddr), asker: p.SenderIP}
	return question, p.Operation == arp.OperationRequest
}

func (a arpProtocol) encode(operation arp.Operation, sender, target netip.Addr, targetMAC MAC) []byte {
	p, _ := arp.NewPacket(operation, a.self, sender, targetMAC[:], target) // All the addresses are of the right kind.
	data, _ := p.MarshalBinary()
	return data
}

func (a arpProtocol) probe(ip netip.Addr) ([]byte, MAC) {
	return a.encode(arp.OperationRequest, netip.IPv4Unspecified(), ip, MAC{}), MAC(ethernet.Broadcast)
}

func (a arpProtocol) announce(ip netip.Addr) ([]byte, MAC) {
	return a.encode(arp.OperationRequest, ip, ip, MAC{}), MAC(ethernet.Broadcast)
}

func (a arpProtocol) answer(question neighborMessage) ([]byte, MAC) {
	return a.encode(arp.OperationReply, question.ip, question.asker, question.from), question.from
}

type ndpProtocol struct {
	self net.HardwareAddr
	// source is where probes come from. MetalLB answers none that comes from the unspecified address.
	source netip.Addr
}

// ipv6Source returns the interface's link-local address, or else its first.
func ipv6Source(link *net.Interface) (source netip.Addr, _ error) {
	addresses, err := link.Addrs()
	for _, address := range addresses {
		prefix, _ := netip.ParsePrefix(address.String())
		if ip := prefix.Addr(); ip.Is6() && (!source.IsValid() || ip.IsLinkLocalUnicast()) {
			source = ip
		}
	}
	if err == nil && !source.IsValid() {
		err = fmt.Errorf("%s has no IPv6 address", link.Name)
	}
	return source, err
}

func (ndpProtocol) parse(data []byte, from MAC) (neighborMessage, bool) {
	header, err := ipv6.ParseHeader(data)
	if err != nil {
		return neighborMessage{}, false
	}
	message, _ := ndp.ParseMessage(data[ipv6.HeaderLen:min(len(data), ipv6.HeaderLen+header.PayloadLen)])
	switch m := message.(type) {
	case *ndp.NeighborSolicitation:
		return neighborMessage{ip: m.TargetAddress, from: from, asker: netip.AddrFrom16([16]byte(header.Src))}, true
	case *ndp.NeighborAdvertisement:
		return neighborMessage{ip: m.TargetAddress, isAnswer: true, from: from}, true
	}
	return neighborMessage{}, false
}

func (ndpProtocol) encode(message ndp.Message, source, destination netip.Addr) []byte {
	payload, _ := ndp.MarshalMessageChecksum(message, source, destination) // All the addresses are of IPv6.
	return IPv6Packet(unix.IPPROTO_ICMPV6, ndp.HopLimit, source, destination, payload)
}

// IPv6Packet puts a header before the payload.
func IPv6Packet(nextHeader, hopLimit byte, source, destination netip.Addr, payload []byte) []byte {
	header := []byte{ipv6.Version << 4, 0, 0, 0, byte(len(payload) >> 8), byte(len(payload)), nextHeader, hopLimit}
	return slices.Concat(header, source.AsSlice(), destination.AsSlice(), payload)
}

func (n ndpProtocol) ownMAC(direction ndp.Direction) []ndp.Option {
	return []ndp.Option{&ndp.LinkLayerAddress{Direction: direction, Addr: n.self}}
}

func (n ndpProtocol) probe(ip netip.Addr) ([]byte, MAC) {
	group := solicitedNodeGroup(ip)
	question := &ndp.NeighborSolicitation{TargetAddress: ip, Options: n.ownMAC(ndp.Source)}
	return n.encode(question, n.source, group), multicastMAC(group)
}

func (n ndpProtocol) announce(ip netip.Addr) ([]byte, MAC) {
	allNodes := netip.IPv6LinkLocalAllNodes()
	message := &ndp.NeighborAdvertisement{Override: true, TargetAddress: ip, Options: n.ownMAC(ndp.Target)}
	return n.encode(message, ip, allNodes), multicastMAC(allNodes)
}

func (n ndpProtocol) answer(question neighborMessage) ([]byte, MAC) {
	if question.asker.IsUnspecified() {
		return n.announce(question.ip)
	}
	message := &ndp.NeighborAdvertisement{
		Solicited: true, Override: true, TargetAddress: question.ip, Options: n.ownMAC(ndp.Target),
	}
	return n.encode(message, question.ip, question.asker), question.from
}

func solicitedNodeGroup(ip netip.Addr) netip.Addr {
	group, _ := ndp.SolicitedNodeMulticast(ip) // It fails only for IPv4.
	return group
}

func multicastMAC(group netip.Addr) MAC {
	b := group.As16()
	return MAC{0x33, 0x33, b[12], b[13], b[14], b[15]}
}
