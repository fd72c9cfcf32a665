package network

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

const idlePort = 6443

// serveIdleClients accepts connections on every address of the machine, and only ever echoes.
func (m *machine) serveIdleClients() {
	var listener net.Listener
	require.NoError(m.t, m.inNetwork(func() (err error) {
		listener, err = (&net.ListenConfig{KeepAlive: -1}).Listen(m.t.Context(), "tcp", fmt.Sprint(":", idlePort))
		return err
	}))
	m.t.Cleanup(func() { require.NoError(m.t, listener.Close()) })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(conn, struct{ io.Reader }{conn}) // A plain reader is copied with no pipe of its own.
				_ = conn.Close()
			}()
		}
	}()
}

// idleClients send nothing unless they are told to, not even a keep-alive.
type idleClients struct {
	t     testing.TB
	conns []net.Conn

	mu      sync.Mutex
	endedAt map[net.Conn]time.Time
	echoes  int
	// aborted counts those that have ended with another error than a reset.
	aborted int
}

// connect opens one connection to each address. from is nil for the test's own network.
func connect(t testing.TB, from *machine, addresses ...netip.Addr) *idleClients {
	t.Helper()
	c := &idleClients{t: t, endedAt: map[net.Conn]time.Time{}}
	dial := func() error {
		for _, ip := range addresses {
			conn, err := (&net.Dialer{Timeout: patience, KeepAlive: -1}).Dial("tcp", netip.AddrPortFrom(ip, idlePort).String())
			if err != nil {
				return err
			}
			c.conns = append(c.conns, conn)
			t.Cleanup(func() { _ = conn.Close() })
			go c.read(conn)
		}
		return nil
	}
	if from == nil {
		require.NoError(t, dial())
	} else {
		require.NoError(t, from.inNetwork(dial))
	}
	return c
}

func (c *idleClients) read(conn net.Conn) {
	for err := error(nil); err == nil; {
		_, err = conn.Read(make([]byte, 1))
		c.mu.Lock()
		if err == nil {
			c.echoes++
		} else {
			c.endedAt[conn] = time.Now()
			if !errors.Is(err, syscall.ECONNRESET) {
				c.aborted++
			}
			_ = conn.Close()
		}
		c.mu.Unlock()
	}
}

// awaitEnded returns when the first and the last connection ended. Without help none ever would.
func (c *idleClients) awaitEnded() (first, last time.Time) {
	c.t.Helper()
	require.NoError(c.t, cluster.Poll(c.t.Context(), 10*time.Second, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, conn := range c.conns {
			if c.endedAt[conn].IsZero() {
				return fmt.Errorf("%d of %d have ended, and not that from %s to %s", len(c.endedAt), len(c.conns), conn.LocalAddr(), conn.RemoteAddr())
			}
		}
		return nil
	}))
	times := slices.SortedFunc(maps.Values(c.endedAt), time.Time.Compare)
	return times[0], times[len(times)-1]
}

func (c *idleClients) countEnded() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.endedAt)
}

func (c *idleClients) requireAlive() {
	c.t.Helper()
	for _, conn := range c.conns {
		_, err := conn.Write([]byte{0})
		require.NoError(c.t, err)
	}
	require.NoError(c.t, cluster.Poll(c.t.Context(), 10*time.Second, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		return cluster.Expect(c.echoes == len(c.conns) && len(c.endedAt) == 0, "%d of %d have an answer", c.echoes, len(c.conns))
	}))
}

// newServedLAN has all four kinds of address on the first node.
func newServedLAN(t testing.TB, transport v1alpha1.Transport) (*lan, protocol.Config, clients) {
	l := newLAN(t)
	config, probes := l.serveEveryKind(slowAdverts, transport)
	return l, config, probes
}

func (l *lan) serveEveryKind(intervalMilliseconds int32, transport v1alpha1.Transport) (protocol.Config, clients) {
	for _, m := range l.nodes {
		m.serveIdleClients()
	}
	config := l.pool(intervalMilliseconds, plain4, plain6)
	config.Transport = transport
	l.serve(service4, service6)
	l.configure(config)
	l.awaitStarted()
	probes := l.probe(everyKind...)
	probes.await("m1")
	return config, probes
}

func withFirstNodeCordoned(config protocol.Config) protocol.Config {
	config.Nodes = slices.Clone(config.Nodes)
	config.Nodes[0].Role = v1alpha1.RoleLastResort
	config.Addresses = kube.Map(config.Addresses, func(address protocol.Address) protocol.Address {
		address.Preferred, address.Standby = "m2", "m3"
		return address
	})
	return config
}

var everyKind = []netip.Addr{plain4, plain6, service4, service6}

func TestIdleClientsLearnOfEveryKindOfMove(t *testing.T) {
	for _, transport := range []v1alpha1.Transport{v1alpha1.TransportMulticast, v1alpha1.TransportUnicast} {
		t.Run(string(transport), func(t *testing.T) {
			l, config, probes := newServedLAN(t, transport)
			first, second, firewalled := l.nodes[0], l.nodes[1], l.addFirewalledClient()
			// The nodes' stand-in for kube-proxy would answer their own connections to a Service.
			move := func(cause func(), to string, fromNodes ...*machine) {
				t.Helper()
				all := []*idleClients{connect(t, nil, everyKind...), connect(t, firewalled, slices.Repeat(everyKind, 10)...)}
				for _, m := range fromNodes {
					all = append(all, connect(t, m, plain4, plain6))
				}
				time.Sleep(100 * time.Millisecond)
				cause()
				probes.await(to)
				for _, c := range all {
					c.awaitEnded()
				}
			}
			t.Log("A planned move, with clients on the old holder and the new")
			move(func() { l.configure(withFirstNodeCordoned(config)) }, "m2", first, second)
			move(func() { l.configure(config) }, "m1", first, second)
			t.Log("A power cut, or a partition that then heals")
			move(func() { first.plug(false) }, "m2", second)
			move(func() { first.plug(true) }, "m1", second)
			t.Log("The agent stops, and starts")
			move(func() { first.agent.Terminate() }, "m2", first, second)
			move(first.startAgent, "m1", second)
		})
	}
}

// client-go repeats a read after a reset, and after no other error of a socket.
func TestClientsOnTheOldHolderAndInItsPodsGetAReset(t *testing.T) {
	l, config, probes := newServedLAN(t, v1alpha1.TransportMulticast)
	first := l.nodes[0]
	all := []*idleClients{connect(t, first, plain4, plain6), connect(t, l.addPod(first), plain4, plain6)}
	l.configure(withFirstNodeCordoned(config))
	probes.await("m2")
	for _, c := range all {
		c.awaitEnded()
		require.Zero(t, c.aborted)
	}
	time.Sleep(100 * time.Millisecond)
	connect(t, first, plain4, plain6).requireAlive()
	out, err := exec.Command("nsenter", append(first.enter()[1:], "ip", "address")...).Output()
	require.NoError(t, err)
	require.NotRegexp(t, plain4.String()+"|"+plain6.String(), string(out))
}

// A watch does so. Its new connection must not end up at the old holder, where nothing would tell it again.
func TestAPodThatConnectsAgainAtOnceReachesTheNewHolder(t *testing.T) {
	l, config, probes := newServedLAN(t, v1alpha1.TransportMulticast)
	first := l.nodes[0]
	l.nodes[2].agent.Terminate() // It may read the config first, and the address would then move twice.
	pod := l.addPod(first)
	first.setKernel("net/ipv4/ip_forward", "1")
	first.nft(`table ip nat { chain out { type nat hook postrouting priority srcnat; ip saddr 203.0.113.6 masquerade; }; }`)
	old := connect(t, pod, slices.Repeat([]netip.Addr{plain4}, 200)...)
	l.configure(withFirstNodeCordoned(config))
	for deadline := time.Now().Add(patience); old.countEnded() == 0 && time.Now().Before(deadline); {
		time.Sleep(100 * time.Microsecond)
	}
	again := connect(t, pod, plain4)
	probes.await("m2")
	old.awaitEnded()
	time.Sleep(100 * time.Millisecond)
	again.requireAlive()
}

// addPod returns a client behind the node, to which no other machine has a route.
func (l *lan) addPod(node *machine) *machine {
	pod := l.addClient(6)
	pod.ip("link set eth0 down")
	node.ip(fmt.Sprint("link add name pod up type veth peer name eth1 netns ", pod.init.PID()),
		"address add 203.0.113.1/24 dev pod", "address add 2001:db8:1::1/64 dev pod nodad")
	pod.ip("link set eth1 up", "address add 203.0.113.6/24 dev eth1", "address add 2001:db8:1::6/64 dev eth1 nodad",
		"route add default via 203.0.113.1", "route add default via 2001:db8:1::1")
	return pod
}

// The new agents have not seen these connections begin, and the node has no socket on a Service's address.
func TestConnectionsThatAreOlderThanTheAgentsAreWokenToo(t *testing.T) {
	l, _, probes := newServedLAN(t, v1alpha1.TransportMulticast)
	first := l.nodes[0]
	first.forward(service4)
	first.forward(service6)
	idle := connect(t, nil, everyKind...)
	time.Sleep(100 * time.Millisecond)
	for _, m := range l.nodes[1:] {
		m.agent.Terminate()
		m.startAgent()
	}
	time.Sleep(time.Second) // They have removed the last agents' marks.
	l.awaitStarted()
	first.plug(false)
	probes.await("m2")
	idle.awaitEnded()
}

func TestAConnectionThatCouldLiveIsNotReset(t *testing.T) {
	l, _, probes := newServedLAN(t, v1alpha1.TransportMulticast)
	first, third := l.nodes[0], l.nodes[2]
	all := []*idleClients{connect(t, nil, everyKind...), connect(t, first, everyKind...), connect(t, third, plain4, plain6)}

	t.Log("A standby is cut off, takes the addresses for itself, and comes back")
	l.nodes[1].plug(false)
	time.Sleep(3 * time.Second)
	l.nodes[1].plug(true)
	t.Log("Something takes the addresses off the holder for a moment")
	first.ip("address delete "+plain4.String()+"/32 dev eth0", "address delete "+plain6.String()+"/128 dev lo")
	time.Sleep(4 * time.Second)
	probes.await("m1")
	t.Log("The holder's agent is upgraded, for which the addresses visit the standby")
	probes.reset()
	first.startSuccessor()
	probes[:2].await("m2")
	probes.await("m1")
	time.Sleep(8 * time.Second)
	for _, c := range all {
		c.requireAlive()
	}
}

// With kube-proxy's IPVS mode, every node has the addresses of Services, and passes on its own connections to them.
func TestANodeThatStillHasTheAddressKeepsItsConnections(t *testing.T) {
	l, config, probes := newServedLAN(t, v1alpha1.TransportMulticast)
	first := l.nodes[0]
	first.ip("link add kube-ipvs0 type bridge", "address add "+service4.String()+"/32 dev kube-ipvs0")
	remote, local := connect(t, nil, service4), connect(t, first, service4)
	l.configure(withFirstNodeCordoned(config))
	probes.await("m2")
	remote.awaitEnded()
	time.Sleep(time.Second)
	local.requireAlive()
}

func TestClientsEndUpAtTheHolderThoughEveryNodeAnswers(t *testing.T) {
	l := newLAN(t)
	keepStaleEntries(t)
	l.serve(service4)
	l.configure(l.pool(slowAdverts))
	l.awaitStarted()
	client := l.probe(service4)
	client.await("m1")
	// It is outside the pool, and has kube-proxy's IPVS mode with no strictARP. Its kernel answers before any agent.
	other := l.addMachine(9)
	require.NoError(t, other.inNetwork(func() error { return os.WriteFile("/proc/sys/net/ipv4/conf/all/arp_ignore", []byte("0"), 0o600) }))
	l.nodes[0].awaitReport("duplicates")
	for range 3 {
		ipBatch(t, "neighbour flush dev switch\n")
		time.Sleep(200 * time.Millisecond)
		client.reset()
		client[0].Await(2*time.Second, traffic.Is("m1"))
	}
}

func TestAKubeletWouldNotTakeAVirtualIPForTheNodes(t *testing.T) {
	l, _, _ := newServedLAN(t, v1alpha1.TransportMulticast)
	require.NoError(t, l.nodes[0].inNetwork(func() error {
		link, err := net.InterfaceByName("eth0")
		if err != nil {
			return err
		}
		// It takes the first global address of a family on the interface of the default route.
		addresses, err := link.Addrs()
		all := kube.Map(addresses, func(a net.Addr) netip.Addr { return netip.MustParsePrefix(a.String()).Addr() })
		for _, own := range []string{"198.18.0.11", "2001:db8::11"} {
			first := kube.Find(all, func(ip netip.Addr) bool { return ip.IsGlobalUnicast() && ip.Is4() == netip.MustParseAddr(own).Is4() })
			err = errors.Join(err, cluster.Expect(first.String() == own, "it would take %s", first))
		}
		return err
	}))
}

func TestAStaticPodsAddressDoesNotMoveBack(t *testing.T) {
	l := newLAN(t)
	l.configure(protocol.Config{Addresses: []protocol.Address{{IP: plain4, RouterID: 100}}, Settings: protocol.Settings{AdvertIntervalMilliseconds: slowAdverts}})
	l.awaitStarted()
	client := l.probe(plain4)[0]
	name := client.Await(patience, traffic.IsNot(""))
	// After two moves, one of the nodes that have had it ranks above the one that has it.
	for range 2 {
		holder := kube.Find(l.nodes, func(m *machine) bool { return m.name == name })
		require.NoError(t, syscall.Kill(holder.agent.PID(), syscall.SIGTERM))
		<-holder.agent.Exited()
		name = client.Await(patience, traffic.IsNot(holder.name))
		client.Reset()
		holder.startAgent()
		time.Sleep(time.Second) // It has removed the last agent's mark.
		l.awaitStarted()
		time.Sleep(2 * time.Second)
		require.Equal(t, []string{name}, client.Servers())
	}
}
