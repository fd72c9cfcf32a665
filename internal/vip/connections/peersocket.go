package connections

import (
	"errors"
	"net"
	"net/netip"

	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/planeguard/planeguard/internal/vip/layer2"
)

const (
	// onLinkHopLimit shows that a message has passed no router, as in VRRP.
	onLinkHopLimit = 255
	// networkHeader is the kernel's SKF_NET_OFF, from which a filter reads the IP header.
	networkHeader = 1<<32 - 0x100000
)

// peerSocket carries the messages.
type peerSocket struct {
	conn *net.IPConn
	is4  bool
}

func openPeerSocket(link *net.Interface, is4 bool) (*peerSocket, error) {
	var findMessage bpf.Instruction = bpf.LoadConstant{Dst: bpf.RegX}
	hopLimitOffset := uint32(7)
	if is4 {
		findMessage, hopLimitOffset = bpf.LoadMemShift{}, 8
	}
	// The kernel drops adverts and heartbeats.
	conn, err := layer2.ListenVRRP(link.Name, layer2.Group(is4), []bpf.Instruction{
		bpf.LoadAbsolute{Off: networkHeader + hopLimitOffset, Size: 1}, bpf.JumpIf{Val: onLinkHopLimit, SkipFalse: 4},
		findMessage, bpf.LoadIndirect{Size: 2},
		bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: uint32(lastKind), SkipTrue: 1},
		bpf.RetConstant{Val: 2 * maxMessageBytes}, drop,
	})
	if err != nil {
		return nil, err
	}
	layer2.EnlargeBuffers(conn)
	if is4 {
		options := ipv4.NewPacketConn(conn)
		err = errors.Join(options.SetTTL(onLinkHopLimit), options.SetMulticastTTL(onLinkHopLimit))
	} else {
		options := ipv6.NewPacketConn(conn)
		err = errors.Join(options.SetHopLimit(onLinkHopLimit), options.SetMulticastHopLimit(onLinkHopLimit))
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &peerSocket{conn: conn, is4: is4}, nil
}

// send ignores a failure, such as a link that is down. Every message is repeated, or made good by the next list.
func (s *peerSocket) send(to []netip.Addr, m message) {
	for _, data := range m.encode(s.is4) {
		for _, peer := range to {
			_, _ = s.conn.WriteToIP(data, &net.IPAddr{IP: peer.AsSlice()})
		}
	}
}

// read calls got for each message until the socket is closed.
func (s *peerSocket) read(got func(from netip.Addr, m message)) {
	for data := make([]byte, 2*maxMessageBytes); ; {
		length, sender, err := s.conn.ReadFromIP(data)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err == nil {
			from, _ := netip.AddrFromSlice(sender.IP)
			got(from.Unmap(), decode(data[:length], s.is4))
		}
	}
}
