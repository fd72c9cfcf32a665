package connections

import (
	"cmp"
	"encoding/binary"
	"math"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// The kernel's sock_diag is spoken here, because package netlink keeps every socket in memory, and destroys only those
// of IPv4.

// openStates are those of a TCP socket that still has a peer.
const openStates = 1<<unix.BPF_TCP_ESTABLISHED | 1<<unix.BPF_TCP_SYN_SENT | 1<<unix.BPF_TCP_CLOSE_WAIT |
	1<<unix.BPF_TCP_FIN_WAIT1 | 1<<unix.BPF_TCP_FIN_WAIT2

// socketID is the kernel's inet_diag_sockid.
type socketID [48]byte

// socket is one of this node's. Its connection has the node's own end as the server.
type socket struct {
	connection
	family uint8
	id     socketID
}

// socketRequest returns one with an inet_diag_req_v2.
func socketRequest(command, flags int, family uint8, id socketID) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(command, flags)
	header := binary.NativeEndian.AppendUint32([]byte{family, unix.IPPROTO_TCP, 0, 0}, openStates)
	request.AddRawData(append(header, id[:]...))
	return request
}

// eachSocket visits the open TCP sockets of one IP family. A server that listens on both has IPv6 sockets for its IPv4
// clients.
func eachSocket(is4 bool, visit func(socket)) (err error) {
	for family, addressBytes := range map[uint8]int{unix.AF_INET: 4, unix.AF_INET6: 16} {
		if family == unix.AF_INET && !is4 {
			continue
		}
		request := socketRequest(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP, family, socketID{})
		err = cmp.Or(err, dump(request, unix.NETLINK_SOCK_DIAG, func(entry []byte) {
			s := socket{family: family, id: socketID(entry[4:])}
			end := func(address, port int) netip.AddrPort {
				found := endOf(s.id[address:address+addressBytes], s.id[port:])
				return netip.AddrPortFrom(found.Addr().Unmap(), found.Port())
			}
			if s.connection = (connection{end(4, 0), end(20, 2)}); s.server.Addr().Is4() == is4 {
				visit(s)
			}
		}))
	}
	return err
}

// noSocket is no state of the kernel's.
const noSocket = 0

// socketStateFor returns the state of the socket that a packet of the connection would reach, if it came in on the
// link. That is the connection's own, or else a server's.
func (n *netlinkClient) socketStateFor(c connection, linkIndex int) (uint8, error) {
	var id socketID
	binary.BigEndian.PutUint16(id[0:], c.server.Port())
	binary.BigEndian.PutUint16(id[2:], c.client.Port())
	copy(id[4:], c.server.Addr().AsSlice())
	copy(id[20:], c.client.Addr().AsSlice())
	binary.NativeEndian.PutUint32(id[36:], uint32(linkIndex))
	binary.NativeEndian.PutUint64(id[40:], math.MaxUint64) // The socket may have any cookie.
	request := socketRequest(nl.SOCK_DIAG_BY_FAMILY, 0, familyOf(c.server.Addr().Is4()), id)
	entry, err := n.do(request, unix.NETLINK_SOCK_DIAG)
	if entry == nil {
		return noSocket, err
	}
	return entry[1], nil
}

func familyOf(is4 bool) uint8 {
	if is4 {
		return unix.AF_INET
	}
	return unix.AF_INET6
}
