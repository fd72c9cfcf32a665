package layer2

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math"
	"net"
	"net/netip"

	"golang.org/x/net/bpf"
)

// NodeID stands for a node's name.
type NodeID uint64

// IDOf returns the ID of the node of that name.
func IDOf(node string) NodeID {
	sum := sha256.Sum256([]byte(node))
	return NodeID(binary.BigEndian.Uint64(sum[:]))
}

// Penalty says why a node should not serve an address if another can. It is a sum of the constants below, and of the
// nodes with the lowest one the first in the address's ranking serves.
type Penalty uint8

// The penalties, from the least to the greatest.
const (
	// Excluded nodes have Kubernetes' label that keeps them out of load balancers.
	Excluded Penalty = 1 << iota
	// LastResort nodes are cordoned, locked or not Ready.
	LastResort
	// stale nodes have long missed a change to the addresses. This one is no matter of degree: see [election.wins].
	stale
	// Unchecked nodes have a server that refuses the health check.
	Unchecked
	// Unhealthy nodes fail it, or are known not to pass traffic on.
	Unhealthy
	// Incomplete nodes lack the network of an address that the others would leave to them.
	Incomplete
	// NoKubeProxy nodes have none that works, as just after a boot. In a cluster with none, all nodes are alike in
	// this.
	NoKubeProxy

	// absent nodes serve nothing at all.
	absent Penalty = math.MaxUint8
)

// heartbeatKind begins each heartbeat. Heartbeats use VRRP's IP protocol, so that a firewall needs only one rule. To
// a VRRP router this reads as version 0 and router ID 0, neither of which exists.
const heartbeatKind = 0x0f00

// Group is where agents send to each other: a link-local group that RFC 4727 sets aside for experiments, and that VRRP
// routers do not join.
func Group(is4 bool) netip.Addr {
	if is4 {
		return netip.MustParseAddr("224.0.0.254")
	}
	return netip.MustParseAddr("ff02::114")
}

// heartbeat is the whole packet, in network byte order. Old and new agents run side by side in an upgrade, so a field
// may be added at the end, but none may change.
type heartbeat struct {
	Kind    uint16
	Penalty Penalty
	// Releases changes whenever the sender has given addresses up to other nodes. Clients may still be sending to it.
	Releases             uint8
	IntervalMilliseconds uint16
	MAC                  MAC
	Pool                 uint64
	Node                 NodeID
	Generation           uint64
}

type heartbeatSocket struct {
	conn  *net.IPConn
	group netip.Addr
}

func listenHeartbeats(link *net.Interface, is4 bool) (*heartbeatSocket, error) {
	// The kernel drops keepalived's adverts, which may number thousands a second.
	filter := []bpf.Instruction{
		bpf.LoadConstant{Dst: bpf.RegX}, bpf.LoadIndirect{Size: 2},
		bpf.JumpIf{Val: heartbeatKind, SkipTrue: 1}, drop, pass,
	}
	s := &heartbeatSocket{group: Group(is4)}
	if is4 {
		filter[0] = bpf.LoadMemShift{}
	}
	var err error
	if s.conn, err = ListenVRRP(link.Name, s.group, filter); err != nil {
		return nil, err
	}
	EnlargeBuffers(s.conn)
	return s, nil
}

// send goes to each peer with Unicast, and otherwise to the group.
func (s *heartbeatSocket) send(h heartbeat, services *Services) (err error) {
	data, _ := binary.Append(nil, binary.BigEndian, h) // It has a fixed size.
	if !services.Unicast {
		_, err = s.conn.WriteToIP(data, &net.IPAddr{IP: s.group.AsSlice()})
	}
	for _, peer := range services.Peers {
		_, failure := s.conn.WriteToIP(data, &net.IPAddr{IP: peer.AsSlice()})
		err = errors.Join(err, failure)
	}
	return err
}

// read calls got for each heartbeat until the socket is closed.
func (s *heartbeatSocket) read(got func(heartbeat)) {
	for buffer := make([]byte, maxPacket); ; {
		length, _, err := s.conn.ReadFromIP(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		var h heartbeat
		if _, short := binary.Decode(buffer[:length], binary.BigEndian, &h); short == nil && h.Kind == heartbeatKind {
			got(h)
		}
	}
}
