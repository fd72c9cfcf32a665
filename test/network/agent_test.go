package network

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

var service4, service6 = serviceAddresses(true, 1)[0], serviceAddresses(false, 1)[0]

// keepStaleEntries makes the client believe its cache for a minute, as a router would. Linux corrects it in 8 s.
func keepStaleEntries(t *testing.T) {
	for _, family := range []string{"ipv4", "ipv6"} {
		require.NoError(t, os.WriteFile("/proc/sys/net/"+family+"/neigh/switch/delay_first_probe_time", []byte("60"), 0o600))
	}
}

func TestServicesFailOverAndComeBack(t *testing.T) {
	for _, transport := range []v1alpha1.Transport{v1alpha1.TransportMulticast, v1alpha1.TransportUnicast} {
		t.Run(string(transport), func(t *testing.T) {
			l := newLAN(t)
			keepStaleEntries(t)
			first, config := l.nodes[0], l.pool(slowAdverts)
			config.Transport = transport
			l.serve(service4, service6)
			l.configure(config)
			l.awaitStarted()
			clients := l.probe(service4, service6)
			clients.await("m1")

			t.Log("Planned moves and edits lose nothing")
			clients.reset()
			l.serve(slices.Concat(serviceAddresses(true, 300), serviceAddresses(false, 300))...)
			l.probe(serviceAddresses(true, 300)[299], serviceAddresses(false, 300)[299]).await("m1")
			l.serve(service4, service6)
			for _, role := range []v1alpha1.PoolRole{v1alpha1.RoleLastResort, v1alpha1.RoleActive} {
				config.Nodes[0].Role = role
				l.configure(config)
				clients.await(map[bool]string{true: "m1", false: "m2"}[role == v1alpha1.RoleActive])
			}
			first.agent.Terminate()
			clients.await("m2")
			first.startAgent()
			clients.await("m1")
			require.Zero(t, clients.outage())

			signal := func(signal syscall.Signal) func() {
				return func() { require.NoError(t, syscall.Kill(first.agent.PID(), signal)) }
			}
			for name, steps := range map[string][2]func(){
				"partition":    {func() { first.plug(false) }, func() { first.plug(true) }},
				"lost carrier": {func() { ipBatch(t, "link set m1 down\n") }, func() { ipBatch(t, "link set m1 up\n") }},
				"stall":        {signal(syscall.SIGSTOP), signal(syscall.SIGCONT)},
				"crash":        {first.killAgent, first.startAgent},
			} {
				t.Log(name)
				steps[0]()
				clients.await("m2")
				time.Sleep(1500 * time.Millisecond) // The stand-in has sent its last announcement.
				steps[1]()
				clients.await("m1")
			}
		})
	}
}

func TestASwitchThatSnoopsLearnsOfEveryAddressFromEveryNode(t *testing.T) {
	l := newLAN(t)
	l.serve(serviceAddresses(false, 100)...)
	l.configure(l.pool(100))
	l.nodes[0].await(func() error {
		groups, err := exec.CommandContext(t.Context(), "bridge", "mdb", "show").Output()
		count := strings.Count(string(groups), "grp ff02::1:ff01:")
		return errors.Join(err, cluster.Expect(count == 100*len(l.nodes), "the switch has %d groups of Services", count))
	})
}

func TestAnAddressThatAnotherMachineHasIsNotTaken(t *testing.T) {
	l := newLAN(t)
	keepStaleEntries(t)
	stranger, addresses := l.addMachine(9), []netip.Addr{plain4, plain6, service4, service6}
	change := func(verb string) {
		for _, ip := range addresses {
			stranger.ip(fmt.Sprintf("address %s %s dev eth0", verb, netip.PrefixFrom(ip, ip.BitLen())))
		}
	}
	awaitReported := func() {
		for _, ip := range addresses {
			l.nodes[0].awaitReport(fmt.Sprintf(`{"ip":"%s","mac":"%s"}`, ip, stranger.mac()))
		}
	}
	change("add")
	clients := l.probe(addresses...)
	clients.await(stranger.name)
	l.serve(service4, service6)
	l.configure(l.pool(100, plain4, plain6))
	awaitReported()
	require.False(t, l.nodes[0].hasStarted())
	for _, client := range clients {
		require.Equal(t, []string{stranger.name}, client.Servers())
	}

	change("delete")
	clients.await("m1")
	l.nodes[0].awaitReport("!duplicates")
	l.awaitStarted()

	t.Log("One that comes later is reported, and stops no failover")
	change("add")
	awaitReported()
	l.nodes[0].plug(false)
	clients.await("m2")
}

// The holder answers the new agent's probes, and only its adverts show that it is no stranger.
func TestAnAgentThatStartsBesideTheHolderCanTakeOver(t *testing.T) {
	for _, transport := range []v1alpha1.Transport{v1alpha1.TransportMulticast, v1alpha1.TransportUnicast} {
		t.Run(string(transport), func(t *testing.T) {
			l := newLAN(t)
			first, config := l.nodes[0], l.pool(slowAdverts, plain4, plain6)
			config.Transport = transport
			l.configure(config)
			clients := l.probe(plain4, plain6)
			clients.await("m1")
			first.agent.Terminate()
			clients.await("m2")
			first.startAgent()
			time.Sleep(time.Second) // It has removed the last agent's mark.
			l.awaitStarted()
			require.NotEmpty(t, kubeadm.Descendants(first.agent.PID()), "it has started with no keepalived")
			clients.await("m1")
		})
	}
}

func TestInterferenceOnTheNodes(t *testing.T) {
	l := newLAN(t)
	first, second := l.nodes[0], l.nodes[1]
	l.configure(l.pool(100, plain4, plain6))
	l.awaitStarted()
	clients := l.probe(plain4, plain6)
	clients.await("m1")
	first.awaitReport("!warning")

	t.Log("Something removes the addresses")
	first.ip("address delete "+plain4.String()+"/32 dev eth0", "address delete "+plain6.String()+"/128 dev lo")
	first.awaitReport(fmt.Sprintf("has removed %s, %s from", plain4, plain6))
	clients.await("m1")

	t.Log("Something gives every node one of them, as DHCP would, and takes it away again")
	for _, m := range l.nodes {
		m.ip("address add " + plain4.String() + "/16 dev eth0")
	}
	for _, m := range l.nodes {
		m.awaitReport(fmt.Sprintf(`{"ip":"%s","interface":"eth0"}`, plain4))
		m.awaitReport("!problem")
	}
	first.awaitReport(fmt.Sprintf(`"held":["%s","%s"]`, plain4, plain6))
	for _, m := range l.nodes {
		m.ip("address delete " + plain4.String() + "/16 dev eth0")
	}
	clients.await("m1")
	first.awaitReport("!duplicates")

	t.Log("A copy on the standby has failed IPv6's own check for duplicates, and keeps no address down")
	require.NoError(t, second.inNetwork(func() error { return os.WriteFile("/proc/sys/net/ipv6/conf/eth0/accept_dad", []byte("1"), 0o600) }))
	second.ip("address add " + plain6.String() + "/64 dev eth0")
	time.Sleep(2 * time.Second)
	first.plug(false)
	clients.await("m2")
}

func TestNodesWhoseIPv6AddressesHaveNoSubnet(t *testing.T) {
	l := newLAN(t)
	for _, m := range l.nodes {
		own := fmt.Sprint("2001:db8::1", m.number)
		m.ip("address delete "+own+"/64 dev eth0", "address add "+own+"/128 dev eth0", "route add 2001:db8::/64 dev eth0")
	}
	config := l.pool(100, plain6)
	config.Transport = v1alpha1.TransportUnicast
	l.serve(service6)
	l.configure(config)
	clients := l.probe(plain6, service6)
	clients.await("m1")
	l.nodes[0].plug(false)
	clients.await("m2")
}

func TestAStaticPodBesideServersThatRefuseAnonymousRequests(t *testing.T) {
	l := newLAN(t)
	servers := map[string]*httptest.Server{}
	for _, m := range l.nodes {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
		require.NoError(t, m.inNetwork(func() (err error) {
			server.Listener, err = net.Listen("tcp", ":6443") //nolint:gosec // The machine is a namespace with no uplink.
			return err
		}))
		server.StartTLS()
		t.Cleanup(server.Close)
		servers[m.name] = server
	}
	config := protocol.Config{Addresses: []protocol.Address{{IP: plain4, RouterID: 100}}}
	config.Healthcheck = &v1alpha1.Healthcheck{HTTPGet: &v1alpha1.HTTPGetCheck{TCPSocketCheck: v1alpha1.TCPSocketCheck{Port: 6443}}}
	l.configure(config)
	l.awaitStarted()
	client := l.probe(plain4)[0]
	name := client.Await(patience, traffic.IsNot(""))
	holder := l.nodes[slices.IndexFunc(l.nodes, func(m *machine) bool { return m.name == name })]
	holder.awaitReport("notices only a server that is gone")

	t.Log("It moves before maintenance")
	_, err := holder.ask(true)
	require.NoError(t, err)
	name = client.Await(patience, traffic.IsNot(name))
	holder = l.nodes[slices.IndexFunc(l.nodes, func(m *machine) bool { return m.name == name })]

	t.Log("It leaves a dead server, even for nodes in maintenance")
	for _, m := range l.nodes {
		_, err = m.ask(m != holder)
		require.NoError(t, err)
	}
	servers[name].Close()
	client.Await(10*time.Second, traffic.IsNot(name))
}

func TestAnAgentThatCouldServeNothingHasNotStarted(t *testing.T) {
	l := newLAN(t)
	unplugged, elsewhere := l.nodes[1], l.nodes[2]
	ipBatch(t, "link set m2 down\n")
	elsewhere.ip("address flush dev eth0")
	l.configure(l.pool(100, plain4))
	unplugged.awaitReport("interface eth0 is down")
	elsewhere.awaitReport("subnet of no interface")
	l.probe(plain4).await("m1")
	time.Sleep(2 * time.Second)
	require.Equal(t, []bool{true, false, false}, []bool{l.nodes[0].hasStarted(), unplugged.hasStarted(), elsewhere.hasStarted()})
	ipBatch(t, "link set m2 up\n")
	elsewhere.ip("address add 198.18.0.13/16 dev eth0")
	l.awaitStarted()
}
