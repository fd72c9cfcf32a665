package connections

import (
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// conntrackEstablished is the kernel's TCP_CONNTRACK_ESTABLISHED.
const conntrackEstablished = 3

// tracked is an entry of the kernel's connection tracking. Its connection is as the client has addressed it.
type tracked struct {
	connection
	// isTranslated is whether the node passes it on to another address or port, as to a pod.
	isTranslated bool
}

// eachTracked visits the established TCP connections that the kernel tracks. Package netlink would keep the whole table
// in memory, which on a busy node is more than the agent has.
func eachTracked(is4 bool, visit func(tracked)) error {
	return dump(conntrackRequest(is4, unix.NLM_F_DUMP), unix.NETLINK_NETFILTER, func(entry []byte) {
		tcp := attribute(entry[nl.SizeofNfgenmsg:], nl.CTA_PROTOINFO, nl.CTA_PROTOINFO_TCP)
		if slices.Equal(attribute(tcp, nl.CTA_PROTOINFO_TCP_STATE), []byte{conntrackEstablished}) {
			visit(parseTracked(entry, is4))
		}
	})
}

// findTracked returns the connection's entry in any state, or nil.
func (n *netlinkClient) findTracked(c connection) (*tracked, error) {
	is4 := c.server.Addr().Is4()
	source, destination := addressAttributes(is4)
	tuple := nl.NewRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_ORIG, nil)
	ips := tuple.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_IP, nil)
	ips.AddRtAttr(int(source), c.client.Addr().AsSlice())
	ips.AddRtAttr(int(destination), c.server.Addr().AsSlice())
	ports := tuple.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_PROTO, nil)
	ports.AddRtAttr(nl.CTA_PROTO_NUM, []byte{unix.IPPROTO_TCP})
	ports.AddRtAttr(nl.CTA_PROTO_SRC_PORT, nl.BEUint16Attr(c.client.Port()))
	ports.AddRtAttr(nl.CTA_PROTO_DST_PORT, nl.BEUint16Attr(c.server.Port()))
	request := conntrackRequest(is4, 0)
	request.AddData(tuple)
	entry, err := n.do(request, unix.NETLINK_NETFILTER)
	if entry == nil {
		return nil, err
	}
	return new(parseTracked(entry, is4)), nil
}

func conntrackRequest(is4 bool, flags int) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|nl.IPCTNL_MSG_CT_GET, flags)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: familyOf(is4), Version: nl.NFNETLINK_V0})
	return request
}

func parseTracked(entry []byte, is4 bool) tracked {
	source, destination := addressAttributes(is4)
	end := func(direction, address, port uint16) netip.AddrPort {
		tuple := attribute(entry[nl.SizeofNfgenmsg:], direction)
		return endOf(attribute(tuple, nl.CTA_TUPLE_IP, address), attribute(tuple, nl.CTA_TUPLE_PROTO, port))
	}
	c := connection{
		server: end(nl.CTA_TUPLE_ORIG, destination, nl.CTA_PROTO_DST_PORT),
		client: end(nl.CTA_TUPLE_ORIG, source, nl.CTA_PROTO_SRC_PORT),
	}
	return tracked{c, end(nl.CTA_TUPLE_REPLY, source, nl.CTA_PROTO_SRC_PORT) != c.server}
}

func addressAttributes(is4 bool) (source, destination uint16) {
	if is4 {
		return nl.CTA_IP_V4_SRC, nl.CTA_IP_V4_DST
	}
	return nl.CTA_IP_V6_SRC, nl.CTA_IP_V6_DST
}

// attribute returns the value at the end of a path of nested netlink attributes, or nil.
func attribute(data []byte, path ...uint16) []byte {
	for _, wanted := range path {
		all, _ := nl.ParseRouteAttr(data) // The kernel's are well formed.
		data = nil
		for _, candidate := range all {
			if candidate.Attr.Type&nl.NLA_TYPE_MASK == wanted {
				data = candidate.Value
			}
		}
	}
	return data
}
