package connections

import (
	"cmp"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/vip/layer2"
)

// machine is the real node.
type machine struct {
	peers   *peerSocket
	clients *clientSocket
	// openings sees new connections, and answers sees what clients say to an attempt to wake them.
	openings, answers *capture
	linkIndex         int
	is4               bool
	config            Config

	isOverLimit, cannotDestroy atomic.Bool
	// sockets are all that are open.
	sockets []io.Closer
}

// open leaves it to close to undo a part that has succeeded.
func (m *machine) open() error {
	link, err := net.InterfaceByIndex(m.linkIndex)
	if err != nil {
		return err
	}
	if m.peers, err = openPeerSocket(link, m.is4); err != nil {
		return err
	}
	m.sockets = append(m.sockets, m.peers.conn)
	if m.clients, err = openClientSocket(m.is4); err != nil {
		return err
	}
	m.sockets = append(m.sockets, m.clients)
	if m.openings, err = openCapture(link, m.is4, tcpSYN); err != nil {
		return err
	}
	m.sockets = append(m.sockets, m.openings.conn)
	if m.answers, err = openCapture(link, m.is4, tcpACK); err != nil {
		return err
	}
	m.sockets = append(m.sockets, m.answers.conn)
	return nil
}

func (m *machine) close() {
	for _, socket := range m.sockets {
		_ = socket.Close() // Nothing is buffered.
	}
}

func (m *machine) configure(config Config) {
	if !slices.Equal(config.Addresses, m.config.Addresses) {
		if err := m.openings.watch(config.Addresses); err != nil {
			klog.ErrorS(err, "Cannot watch for new connections; the other nodes learn of them with the next list")
		}
	}
	m.config = config
	m.isOverLimit.CompareAndSwap(len(config.Held) == 0, false)
}

func (m *machine) send(to []netip.Addr, what message) { m.peers.send(to, what) }
func (m *machine) wake(c connection)                  { m.clients.send(wakingPacket(c), c.client.Addr()) }
func (m *machine) reset(to segment)                   { m.clients.send(resetPacket(to), to.client.Addr()) }

func (m *machine) listen(addresses []netip.Addr) {
	if err := m.answers.watch(addresses); err != nil {
		klog.ErrorS(err, "Cannot watch for clients' answers; one whose answer the firewall drops is not reset")
	}
}

func (m *machine) lookUp(c connection) lookup {
	state, socketErr := socketStateFor(c, m.linkIndex)
	tracked, trackingErr := isTracked(c)
	switch {
	case socketErr != nil, trackingErr != nil, tracked, state != noSocket && state != unix.BPF_TCP_LISTEN:
		return mayBeOwn
	// A server that listens on every address is also found for one that the node only forwards.
	case state == unix.BPF_TCP_LISTEN && isLocal(c.server.Addr()):
		return onlyServer
	}
	return notFound
}

func isLocal(ip netip.Addr) bool {
	routes, err := netlink.RouteGet(ip.AsSlice())
	return err == nil && len(routes) > 0 && routes[0].Type == unix.RTN_LOCAL
}

func (m *machine) greet(hello message) {
	if m.config.Unicast {
		m.peers.send(m.config.Peers, hello)
	} else {
		m.peers.send([]netip.Addr{layer2.Group(m.is4)}, hello)
	}
}

func (m *machine) list(addresses sets.Set[netip.Addr]) ([]connection, time.Duration) {
	began, found, isOverLimit := time.Now(), sets.New[connection](), false
	add := func(c connection) {
		switch {
		case !addresses.Has(c.server.Addr()) || found.Has(c):
		case len(found) < Limit:
			found.Insert(c)
		default:
			isOverLimit = true
		}
	}
	socketsErr := eachSocket(m.is4, func(s socket) { add(s.connection) })
	// A kernel may lack either table, as it may lack IPv6.
	if err := cmp.Or(eachTrackedConnection(m.is4, add), socketsErr); err != nil {
		klog.V(1).InfoS("Cannot list all the node's connections", "error", err)
	}
	m.isOverLimit.Store(isOverLimit)
	return found.UnsortedList(), time.Since(began)
}

func (m *machine) destroy(addresses sets.Set[netip.Addr]) (took time.Duration) {
	defer func(began time.Time) { took = time.Since(began) }(time.Now())
	own, err := net.InterfaceAddrs()
	if err != nil {
		klog.ErrorS(err, "Cannot list the node's addresses, and so leaves its sockets alone")
		return took
	}
	// With kube-proxy's IPVS mode every node has the addresses of Services, and its own connections to them live on.
	for _, address := range own {
		prefix, _ := netip.ParsePrefix(address.String())
		addresses.Delete(prefix.Addr())
	}
	if len(addresses) == 0 {
		return took
	}
	if err := destroySockets(m.is4, addresses); errors.Is(err, errors.ErrUnsupported) {
		m.cannotDestroy.Store(true)
	} else if err != nil {
		klog.ErrorS(err, "Cannot end the node's own connections to an address that has left it")
	}
	return took
}
