package network

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

// These are rules of a hardened host.
const (
	dropInvalid       = "ct state invalid drop;"
	dropNewWithoutSYN = "ct state new tcp flags & syn == 0 drop;"
)

// nft runs the commands, and returns what they print.
func (m *machine) nft(commands string) string {
	m.t.Helper()
	words := append(m.enter(), "nft", "-f", "-")
	command := exec.Command(words[0], words[1:]...)
	command.Stdin = strings.NewReader(commands)
	out, err := command.CombinedOutput()
	require.NoError(m.t, err, "%s", out)
	return string(out)
}

// setKernel changes a setting of the machine's own network.
func (m *machine) setKernel(name, value string) {
	m.t.Helper()
	require.NoError(m.t, m.inNetwork(func() error { return os.WriteFile("/proc/sys/"+name, []byte(value), 0o600) }))
}

// filter gives the machine a firewall with these rules for what comes in, and for what goes out.
func (m *machine) filter(input, output string) {
	m.t.Helper()
	m.nft(fmt.Sprintf(`table inet firewall {
		chain input { type filter hook input priority 0; %s }
		chain output { type filter hook output priority 0; %s }
	}`, input, output))
}

// forward has the machine pass connections to the address on to its own address, so that they have no socket there.
func (m *machine) forward(ip netip.Addr) {
	m.t.Helper()
	family, own := "ip", m.address()
	if ip.Is6() {
		family, own = "ip6", fmt.Sprint("2001:db8::1", m.number)
	}
	m.nft(fmt.Sprintf(`table %s proxy { chain prerouting { type nat hook prerouting priority -100;
		%[1]s daddr %s meta l4proto tcp dnat to %s; }; }`, family, ip, own))
}

// addClient returns a machine that is no node.
func (l *lan) addClient(number int) *machine {
	m := l.addMachine(number)
	m.ip("route delete local "+serviceRanges[0]+" dev lo", "route delete local "+serviceRanges[1]+" dev lo")
	return m
}

// addFirewalledClient returns a machine that lets in only what belongs to its own connections, as firewalld does.
func (l *lan) addFirewalledClient() *machine {
	m := l.addClient(8)
	m.filter("meta l4proto tcp ct state != established drop;", "")
	return m
}

// addRoutedClient returns a machine whose connections come from another network, for which it is the nodes' router.
func (l *lan) addRoutedClient() *machine {
	m := l.addClient(7)
	m.ip("address add 203.0.113.7/32 dev lo", "address add 2001:db8:1::7/128 dev lo nodad")
	for _, ip := range everyKind {
		m.ip(fmt.Sprintf("route add %s dev eth0 src %s", ip, map[bool]string{true: "203.0.113.7", false: "2001:db8:1::7"}[ip.Is4()]))
	}
	for _, node := range l.nodes {
		node.ip("route add 203.0.113.0/24 via "+m.address(), "route add 2001:db8:1::/64 via 2001:db8::17")
	}
	return m
}

func TestIdleClientsAreWokenByHardenedNodes(t *testing.T) {
	for name, harden := range map[string]func(*machine){
		"Only packets of known connections may leave": func(m *machine) { m.filter("", dropInvalid) },
		"A connection must begin with a SYN":          func(m *machine) { m.filter(dropNewWithoutSYN, "") },
		"No connection is tracked from its middle": func(m *machine) {
			m.filter(dropInvalid, dropInvalid)
			m.setKernel("net/netfilter/nf_conntrack_tcp_loose", "0")
		},
		"VRRP is allowed only to multicast groups": func(m *machine) {
			m.filter("ct state established accept; meta l4proto vrrp meta pkttype host drop;", "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLAN(t)
			for _, m := range l.nodes {
				harden(m)
			}
			_, probes := l.serveEveryKind(slowAdverts, v1alpha1.TransportMulticast)
			all := []*idleClients{connect(t, l.addFirewalledClient(), everyKind...), connect(t, l.addRoutedClient(), everyKind...)}
			time.Sleep(100 * time.Millisecond)
			l.nodes[0].plug(false)
			probes.await("m2")
			for _, c := range all {
				c.awaitEnded()
			}
		})
	}
}

// A node that passes a client's packets on to the holder sees its connections begin, and tells the holder of them.
func TestAClientThatKeepsAnsweringIsNotResetWhileTheHolderHasItsConnection(t *testing.T) {
	for _, forwarded := range []netip.Addr{plain4, plain6} {
		t.Run(fmt.Sprint(forwarded, " is forwarded, and the other has a socket"), func(t *testing.T) {
			l, _, _ := newServedLAN(t, v1alpha1.TransportMulticast)
			first, third, client := l.nodes[0], l.nodes[2], l.addClient(8)
			first.forward(forwarded)
			third.setKernel("net/ipv4/ip_forward", "1")
			third.setKernel("net/ipv6/conf/all/forwarding", "1")
			client.ip(fmt.Sprintf("route add %s via %s", plain4, third.address()), fmt.Sprintf("route add %s via 2001:db8::13", plain6))
			client.filter("tcp flags & (syn | ack) == syn | ack counter;", "")
			idle := connect(t, client, plain4, plain6)
			client.awaitCounter(2 + 2*3) // Each connection's own SYN-ACK, and three attempts to wake it.
			time.Sleep(200 * time.Millisecond)
			idle.requireAlive()
		})
	}
}

// The holder stands for one with Cilium's proxy, whose connections are in none of the kernel's tables.
func TestANewAgentDoesNotTakeItsNodesClientsForConnectionsThatItHasServed(t *testing.T) {
	l, _, _ := newServedLAN(t, v1alpha1.TransportMulticast)
	first, third := l.nodes[0], l.nodes[2]
	first.nft(fmt.Sprintf(`table ip proxy {
		chain in { type filter hook prerouting priority raw; ip daddr %[1]s tcp dport %[3]d ip daddr set %[2]s; }
		chain out { type filter hook output priority raw; ip saddr %[2]s tcp sport %[3]d ip saddr set %[1]s; }
	}`, plain4, first.address(), idlePort))
	third.filter("ct state established accept;", "")
	idle := connect(t, third, plain4)
	third.agent.Terminate()
	third.startAgent()
	time.Sleep(time.Second) // It has removed the last agent's mark.
	l.awaitStarted()
	time.Sleep(2 * time.Second)
	idle.requireAlive()
}

// awaitCounter waits until the one counter in the machine's firewall has at least this many packets.
func (m *machine) awaitCounter(packets int) {
	m.t.Helper()
	m.await(func() error {
		_, counter, _ := strings.Cut(m.nft("list ruleset"), "counter packets ")
		var counted int
		_, err := fmt.Sscan(counter, &counted)
		return errors.Join(err, cluster.Expect(counted >= packets, "%s has counted %d packets", m.name, counted))
	})
}

func TestANodeThatCannotBeToldOfConnectionsSaysSo(t *testing.T) {
	const remedy = "allow IP protocol 112"
	l := newLAN(t)
	first, second := l.nodes[0], l.nodes[1]
	second.filter("meta l4proto vrrp ip daddr != 224.0.0.18 drop;", "")
	l.configure(l.pool(slowAdverts, plain4))
	t.Log("One hears only the holder's adverts, and the holder is greeted by it only along with everyone")
	second.awaitReport(remedy)
	first.awaitReport(remedy)
	second.nft("flush ruleset")
	for _, m := range l.nodes {
		m.awaitReport("!" + remedy)
	}
}
