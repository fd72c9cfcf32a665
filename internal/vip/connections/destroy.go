package connections

import (
	"cmp"
	"net/netip"
	"runtime"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/kube"
)

const (
	loopbackIndex = 1
	// maxWithAddress keeps the time for which the node has an address again to some milliseconds.
	maxWithAddress = 256
	// lifetimeSeconds ends such an address if the agent is killed just then. It is longer than that of keepalived's
	// addresses, or the agent would take an IPv6 one for a leftover of those, and remove it.
	lifetimeSeconds = 3
	maxRouteWait    = 50 * time.Millisecond
)

// destroySockets ends the node's sockets on addresses that have left the link, and the other end of each if that is on
// the node too.
//
// A server's socket sends its client a reset as it is destroyed, but only while the node has the address. That is the
// only way to reach a pod on the node. It is also better for the node's own programs: destroying a client's socket
// gives it ECONNABORTED, after which client-go does not repeat a read, so that kubectl drain could fail.
func destroySockets(is4 bool, linkIndex int, addresses sets.Set[netip.Addr]) error {
	doomed, err := socketsOn(is4, addresses)
	if servers := serversOfOwnPrograms(doomed, linkIndex); len(servers) > 0 {
		destroyWithAddress(servers, sendAndReceive)
		doomed, err = socketsOn(is4, addresses) // A client may have connected again meanwhile.
	}
	if is4 { // With IPv6, a socket can send from an address that has gone.
		destroyWithAddress(serversOfPods(doomed, linkIndex), onlySend)
	}
	return cmp.Or(destroyEach(doomed), err)
}

// socketsOn returns the sockets on the addresses, with their other ends.
func socketsOn(is4 bool, addresses sets.Set[netip.Addr]) ([]socket, error) {
	var candidates []socket
	doomed := sets.New[connection]()
	err := eachSocket(is4, func(s socket) {
		if addresses.Has(s.server.Addr()) {
			doomed.Insert(s.connection, connection{server: s.client, client: s.server})
		}
		if addresses.HasAny(s.server.Addr(), s.client.Addr()) {
			candidates = append(candidates, s)
		}
	})
	return slices.DeleteFunc(candidates, func(s socket) bool { return !doomed.Has(s.connection) }), err
}

// serversOfOwnPrograms returns the servers' ends of the connections within the node. Both ends of those have the
// address, and only the server's port has a listener.
func serversOfOwnPrograms(all []socket, linkIndex int) []socket {
	var kernel netlinkClient
	defer kernel.close()
	return kube.Filter(all, func(s socket) bool {
		if s.client.Addr() != s.server.Addr() {
			return false
		}
		fromNowhere := connection{server: s.server, client: netip.AddrPortFrom(s.client.Addr(), 0)}
		state, _ := kernel.socketStateFor(fromNowhere, linkIndex)
		return state == unix.BPF_TCP_LISTEN
	})
}

// serversOfPods returns the sockets whose clients are behind another of the node's interfaces.
func serversOfPods(all []socket, linkIndex int) []socket {
	var routes routeCache
	return kube.Filter(all, func(s socket) bool {
		route := routes.to(s.client.Addr())
		return route.LinkIndex != linkIndex && route.Type == unix.RTN_UNICAST
	})
}

// use is what the node may do with an address that it has again for a moment.
type use int

const (
	// With onlySend, a client that connects again at once reaches the new holder.
	onlySend use = iota
	sendAndReceive
)

// destroyWithAddress puts each socket's address on lo meanwhile. It ignores failures, since the sockets that are left
// are destroyed afterwards in any case.
func destroyWithAddress(sockets []socket, use use) {
	sockets = sockets[:min(len(sockets), maxWithAddress)]
	loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}
	for ip := range sets.New(kube.Map(sockets, func(s socket) netip.Addr { return s.server.Addr() })...) {
		address := &netlink.Addr{IPNet: netipx.AddrIPNet(ip), ValidLft: lifetimeSeconds, Flags: unix.IFA_F_NODAD}
		if netlink.AddrAdd(loopback, address) != nil {
			continue
		}
		// The kernel adds the route of an IPv6 address a moment later.
		for waited := time.Duration(0); !isLocal(routeTo(ip)) && waited < maxRouteWait; waited += time.Millisecond {
			time.Sleep(time.Millisecond)
		}
		if use == onlySend {
			_ = netlink.RouteDel(&netlink.Route{
				LinkIndex: loopbackIndex, Dst: address.IPNet,
				Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST,
			})
		}
		_ = destroyEach(kube.Filter(sockets, func(s socket) bool { return s.server.Addr() == ip }))
		_ = netlink.AddrDel(loopback, address)
	}
}

func destroyEach(sockets []socket) error {
	var kernel netlinkClient
	defer kernel.close()
	for _, s := range sockets {
		request := socketRequest(nl.SOCK_DESTROY, unix.NLM_F_ACK, s.family, s.id)
		if _, err := kernel.do(request, unix.NETLINK_SOCK_DIAG); err != nil {
			return err
		}
		runtime.Gosched()
	}
	return nil
}
