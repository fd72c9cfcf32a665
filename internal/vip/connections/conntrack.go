package connections

import (
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// conntrackEstablished is the kernel's TCP_CONNTRACK_ESTABLISHED.
const conntrackEstablished = 3

// eachTrackedConnection visits the established TCP connections that the kernel tracks, as their clients have addressed
// them. Those that it passes on to a pod have no socket on the node. Package netlink would keep the whole table in
// memory, which on a busy node is more than the agent has.
func eachTrackedConnection(is4 bool, visit func(connection)) error {
	family, source, destination := uint8(unix.AF_INET6), uint16(nl.CTA_IP_V6_SRC), uint16(nl.CTA_IP_V6_DST)
	if is4 {
		family, source, destination = unix.AF_INET, nl.CTA_IP_V4_SRC, nl.CTA_IP_V4_DST
	}
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|nl.IPCTNL_MSG_CT_GET, unix.NLM_F_DUMP)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: family, Version: nl.NFNETLINK_V0})
	return dump(request, unix.NETLINK_NETFILTER, func(entry []byte) {
		entry = entry[nl.SizeofNfgenmsg:]
		state := attribute(entry, nl.CTA_PROTOINFO, nl.CTA_PROTOINFO_TCP, nl.CTA_PROTOINFO_TCP_STATE)
		if !slices.Equal(state, []byte{conntrackEstablished}) {
			return
		}
		tuple := attribute(entry, nl.CTA_TUPLE_ORIG)
		ips, ports := attribute(tuple, nl.CTA_TUPLE_IP), attribute(tuple, nl.CTA_TUPLE_PROTO)
		visit(connection{
			server: endOf(attribute(ips, destination), attribute(ports, nl.CTA_PROTO_DST_PORT)),
			client: endOf(attribute(ips, source), attribute(ports, nl.CTA_PROTO_SRC_PORT)),
		})
	})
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
