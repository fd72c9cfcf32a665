package connections

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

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
	routes            routeCache
	kernel            netlinkClient
	linkIndex         int
	is4               bool
	config            Config

	isOverLimit atomic.Bool
	// These have the outcome of the last try.
	listFailure, destroyFailure atomic.Pointer[error]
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
	if m.clients, err = openClientSocket(m.is4, &m.routes); err != nil {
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
	m.kernel.close()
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
	state, socketErr := m.kernel.socketStateFor(c, m.linkIndex)
	entry, trackingErr := m.kernel.findTracked(c)
	switch {
	case socketErr != nil, trackingErr != nil, state != noSocket && state != unix.BPF_TCP_LISTEN:
		return mayBeOwn
	case entry != nil && entry.isTranslated:
		return mayBeOwn
	// A server that listens on every address is also found for an address that the node only forwards. For one of its
	// own, an entry with no socket is left from an earlier connection that had the same ports.
	case state == unix.BPF_TCP_LISTEN && isLocal(m.routes.to(c.server.Addr())):
		return onlyServer
	case entry != nil:
		return mayBeOwn
	}
	return notFound
}

func (m *machine) greet(hello message) {
	if m.config.Unicast {
		m.peers.send(m.config.Peers, hello)
	} else {
		m.peers.send([]netip.Addr{layer2.Group(m.is4)}, hello)
	}
}

func (m *machine) list(held, others sets.Set[netip.Addr]) ([]connection, time.Duration) {
	began, found, isOverLimit := time.Now(), sets.New[connection](), false
	add := func(c connection) {
		switch ip := c.server.Addr(); {
		case !held.Has(ip) && !others.Has(ip) || found.Has(c):
		case len(found) < Limit:
			found.Insert(c)
		default:
			isOverLimit = true
		}
	}
	socketsErr := eachSocket(m.is4, func(s socket) { add(s.connection) })
	trackingErr := eachTracked(m.is4, func(entry tracked) {
		// The node also tracks the connections of its own clients to another node, and those are not its to list.
		if entry.isTranslated || held.Has(entry.server.Addr()) {
			add(entry.connection)
		}
	})
	m.listFailure.Store(new(cmp.Or(socketsErr, trackingErr)))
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
	m.destroyFailure.Store(new(destroySockets(m.is4, m.linkIndex, addresses)))
	return took
}

// warning says which clients would not be woken because of this node, or is "".
func (m *machine) warning() string {
	listErr, destroyErr := *cmp.Or(m.listFailure.Load(), new(error)), *cmp.Or(m.destroyFailure.Load(), new(error))
	switch err := cmp.Or(listErr, destroyErr); {
	case listErr == nil && errors.Is(destroyErr, errors.ErrUnsupported):
		return "its kernel cannot destroy sockets, so a client on the node itself is not told when an address " +
			"leaves; use a kernel with CONFIG_INET_DIAG_DESTROY"
	case err != nil:
		return fmt.Sprintf("it cannot read or end its connections (%v), so after a move some clients reconnect only "+
			"when they next send something; load the modules tcp_diag and nf_conntrack_netlink, and have any SELinux "+
			"policy allow containers netlink_tcpdiag_socket", err)
	case m.isOverLimit.Load():
		return fmt.Sprintf("it has over %d connections, and after a move the clients of the rest reconnect only "+
			"when they next send something", Limit)
	}
	return ""
}
