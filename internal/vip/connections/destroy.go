package connections

import (
	"cmp"
	"errors"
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
	// maxResetLocally keeps the time for which the node has an address again to some milliseconds.
	maxResetLocally = 256
	// lentSeconds is the lifetime of such an address, which only matters if the agent is killed just then.
	lentSeconds  = 1
	maxRouteWait = 50 * time.Millisecond
)

// destroySockets ends the node's sockets on addresses that have left the link, and the other end of each if that is on
// the node too.
func destroySockets(is4 bool, linkIndex int, addresses sets.Set[netip.Addr]) error {
	doomed, err := socketsOn(is4, addresses)
	if local := serversOfLocalClients(doomed, linkIndex); len(local) > 0 {
		resetLocally(local)
		doomed, err = socketsOn(is4, addresses) // A client may have connected again meanwhile.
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

// serversOfLocalClients returns the servers' ends of the connections that do not run over the link, such as those of
// the node's own programs and pods.
func serversOfLocalClients(all []socket, linkIndex int) (local []socket) {
	var routes routeCache
	for _, s := range all {
		client := s.client.Addr()
		if len(local) == maxResetLocally {
			break
		} else if client != s.server.Addr() && routes.to(client).LinkIndex == linkIndex {
			continue
		}
		// Both ends of a connection within the node have the address, and only the server's port has a listener.
		fromNowhere := connection{server: s.server, client: netip.AddrPortFrom(client, 0)}
		if state, _ := socketStateFor(fromNowhere, linkIndex); state == unix.BPF_TCP_LISTEN {
			local = append(local, s)
		}
	}
	return local
}

// resetLocally has each server's end send its client a reset, for which the node must have the address again.
//
// Destroying a client's own socket would give it ECONNABORTED. client-go repeats a read after a reset, but not after
// that, so kubectl drain on the node would fail if it was just polling for a pod. And a pod's socket is out of reach.
func resetLocally(servers []socket) {
	loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}
	for ip := range sets.New(kube.Map(servers, func(s socket) netip.Addr { return s.server.Addr() })...) {
		address := &netlink.Addr{IPNet: netipx.AddrIPNet(ip), ValidLft: lentSeconds, Flags: unix.IFA_F_NODAD}
		if netlink.AddrAdd(loopback, address) != nil {
			continue // The sockets are destroyed all the same.
		}
		// The kernel adds the route of an IPv6 address a moment later.
		for waited := time.Duration(0); !isLocal(routeTo(ip)) && waited < maxRouteWait; waited += time.Millisecond {
			time.Sleep(time.Millisecond)
		}
		// A failure shows again when the rest are destroyed.
		_ = destroyEach(kube.Filter(servers, func(s socket) bool { return s.server.Addr() == ip }))
		_ = netlink.AddrDel(loopback, address) // Otherwise it expires.
	}
}

func destroyEach(sockets []socket) error {
	for _, s := range sockets {
		_, err := socketRequest(nl.SOCK_DESTROY, unix.NLM_F_ACK, s.family, s.id).Execute(unix.NETLINK_SOCK_DIAG, 0)
		if err != nil && !errors.Is(err, unix.ENOENT) { // It has ended meanwhile.
			return err
		}
		runtime.Gosched()
	}
	return nil
}
