package agent

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/vip/protocol"
)

var (
	ip     = netip.MustParseAddr
	nodeIP = ip("198.51.100.11")
)

func networkOf(addresses ...string) network {
	n := network{links: map[string]int{}}
	for i, address := range addresses {
		link, prefix, _ := strings.Cut(address, "=")
		n.links[link] = i + 1
		n.addresses = append(n.addresses, kernelAddress{link: link, prefix: netip.MustParsePrefix(prefix)})
	}
	return n
}

var twoCards = networkOf("eth0=198.51.100.11/24", "wide=203.0.0.1/16", "eth1=203.0.113.11/24", "eth1=2001:db8::11/64", "eth1=192.0.2.9/32", "a#b=198.18.0.1/24")

func planFor(t *testing.T, address, more string) layout {
	config, err := protocol.Decode(fmt.Sprintf(`{version: 1, addresses: [{ip: "%s", routerID: 1, preferred: me}], %s}`, address, more))
	require.NoError(t, err)
	return plan(config, protocol.Services{}, "me", nodeIP, twoCards)
}

func TestWhereAnAddressGoes(t *testing.T) {
	for _, test := range []struct{ address, more, link, problem string }{
		{address: "198.51.100.100", link: "eth0"},
		{address: "203.0.113.100", link: "eth1"},
		{address: "2001:db8::100", link: "eth1"},
		{address: "192.0.2.1", more: "interface: eth0", link: "eth0"},
		{address: "2001:db8:5::1", more: "interface: eth0", link: "eth0"},
		{address: "192.0.2.9", more: "interface: eth1", link: "eth1"}, // Left by an earlier agent.
		{address: "192.0.2.1", problem: "subnet of no interface"},
		{address: "203.0.113.100", more: "interface: eth7", problem: "needs interface eth7"},
		{address: "198.51.100.11", problem: "own address"},
		{address: "2001:db8::11", more: "interface: eth0", problem: "own address"},
		{address: "203.0.113.255", problem: "broadcast address of 203.0.113.0/24"},
		{address: "203.0.113.0", problem: "network or broadcast address of 203.0.113.0/24"},
		{address: "203.0.113.1", link: "eth1"},
		{address: "203.0.113.254", link: "eth1"},
		{address: "203.0.112.255", link: "wide"},
		{address: "2001:db8::", link: "eth1"},
		{address: "198.18.0.5", problem: `interface "a#b"`},
		{address: "2001:db8::1", more: "interface: eth0, transport: Unicast", problem: "needs an address of its family"},
		{address: "203.0.113.100", more: "transport: Unicast, peers: [203.0.113.12]", problem: "not among the peers"},
	} {
		t.Run(test.address+" "+test.more, func(t *testing.T) {
			l := planFor(t, test.address, test.more)
			if test.problem != "" {
				require.Empty(t, l.instances)
				require.Contains(t, l.problems[0], test.problem)
			} else {
				require.Empty(t, l.problems)
				require.Equal(t, test.link, l.instances[0].Interface)
			}
		})
	}
}

func TestUnicastPeers(t *testing.T) {
	nodes := func(role, subnets string) string {
		return `transport: Unicast, nodes: [{name: me, role: ` + role + `, subnets: [` + subnets + `]},
			{name: b, role: Joining, subnets: [198.51.100.12/24, 203.0.113.12/24, "2001:db8::12/64"]}, {name: c, role: Active, subnets: [198.51.100.13/24]}]`
	}
	i := planFor(t, "203.0.113.100", nodes("Active", "203.0.113.11/24")).instances[0]
	require.Equal(t, []netip.Addr{ip("203.0.113.11"), ip("203.0.113.12")}, append([]netip.Addr{i.Source}, i.Peers...))
	require.Empty(t, planFor(t, "203.0.113.100", nodes("Joining", "203.0.113.11/24")).instances)
	require.Empty(t, planFor(t, "203.0.113.100", nodes("Active", "198.51.100.11/24")).instances, "the others do not send to this address yet")

	i = planFor(t, "203.0.113.100", `transport: Unicast, peers: [203.0.113.11, 203.0.113.12, "2001:db8::12"]`).instances[0]
	require.Equal(t, []netip.Addr{ip("203.0.113.12")}, i.Peers)
	i = planFor(t, "203.0.113.100", `transport: Unicast, peers: [203.0.113.11]`).instances[0]
	require.Equal(t, []netip.Addr{i.IP}, i.Peers, "with none, keepalived would use multicast")
}

// grammar has every line that a rendered config may have.
var grammar = regexp.MustCompile(`^ *(|\}|health|state BACKUP|dynamic_interfaces|fifo_write_vrrp_states_on_reload|vrrp_higher_prio_send_advert true` +
	`|(global_defs|track_file|track_file health|unicast_peer|virtual_ipaddress|vrrp_instance [0-9a-f.:]+) \{` +
	`|(vrrp_version|max_auto_priority|vrrp_garp_[a-z_]+|weight|virtual_router_id|priority|advert_int) -?[0-9.]+` +
	`|(file|vrrp_notify_fifo) /run/[a-z]+|interface [a-zA-Z0-9][-a-zA-Z0-9_.]*|(unicast_src_ip )?[0-9a-f.:]+(/32|/128)?)$`)

// FuzzRender puts any text in every field of a config that takes text, and in the name of the node's interface.
func FuzzRender(f *testing.F) {
	good := []string{"203.0.113.100", "", "eth1", "me", "203.0.113.12/24", "/readyz", "Unicast"}
	f.Add(good[0], good[1], good[2], good[3], good[4], good[5], good[6])
	for field := range good {
		for _, bad := range []string{"\n}\nvrrp_script x {\nscript /bin/sh\n}", "\r", " dev lo", "{", `"`, "$x", "#", "!", "@me", "~SEQ(i,9)", `\`, "%eth0\ninclude /etc/passwd"} {
			for _, text := range []string{bad, good[field] + bad, "2001:db8::1" + bad} {
				// A named interface with Multicast takes an address of any subnet.
				for _, v := range [][]string{slices.Clone(good), {good[0], "eth1", good[2], good[3], good[4], good[5], "Multicast"}} {
					v[field] = text
					f.Add(v[0], v[1], v[2], v[3], v[4], v[5], v[6])
				}
			}
		}
	}
	f.Fuzz(func(t *testing.T, address, named, link, node, subnet, path, transport string) {
		quote := func(text string) []byte {
			quoted, _ := json.Marshal(text)
			return quoted
		}
		config, err := protocol.Decode(fmt.Sprintf(`{"version": 1, "interface": %s, "transport": %s, "healthcheck": {"httpGet": {"port": 1, "path": %s}},
			"nodes": [{"name": %s, "role": "Active", "subnets": ["203.0.113.11/24", "2001:db8::11/64"]}, {"name": "other", "role": "Active", "subnets": [%s]}],
			"addresses": [{"ip": %s, "routerID": 1, "preferred": %[4]s}]}`, quote(named), quote(transport), quote(path), quote(node), quote(subnet), quote(address)))
		isGood := slices.Equal(good, []string{address, named, link, node, subnet, path, transport})
		if err != nil {
			require.False(t, isGood, err)
			return
		}
		n := network{links: map[string]int{link: 1}, addresses: []kernelAddress{
			{link: link, prefix: netip.MustParsePrefix("203.0.113.11/24")}, {link: link, prefix: netip.MustParsePrefix("2001:db8::11/64")},
		}}
		instances := plan(config, protocol.Services{}, node, nodeIP, n).instances
		require.True(t, !isGood || len(instances) == 1)
		text, err := render(instances, "/run")
		require.NoError(t, err)
		for line := range strings.SplitSeq(text, "\n") {
			require.Regexp(t, grammar, line)
		}
		require.Equal(t, len(instances), strings.Count(text, "vrrp_instance "))
		require.Equal(t, strings.Count(text, "{"), strings.Count(text, "}"))
	})
}

func planOn(t *testing.T, n network, nodeIP netip.Addr, address, more string) layout {
	config, err := protocol.Decode(fmt.Sprintf(`{version: 1, addresses: [{ip: "%s", routerID: 1}], %s}`, address, more))
	require.NoError(t, err)
	return plan(config, protocol.Services{}, "me", nodeIP, n)
}

func TestANodeWithASingleAddressIsPlacedByItsRoutes(t *testing.T) {
	n := networkOf("eth0=198.51.100.11/32", "eth1=2001:db8::11/128", "eth1=2001:db8::77/128")
	n.addresses[2].deprecated = true // Another pool's virtual IP.
	l := planOn(t, n, nodeIP, "2001:db8::100", "")
	require.Empty(t, l.instances)
	require.True(t, l.needsRoutes)

	for route, link := range map[string]string{"2001:db8::/32": "eth0", "2001:db8::/64": "eth1", "198.51.100.0/24": "eth0"} {
		n.routes = append(n.routes, routeOf(route, link))
	}
	require.Equal(t, "eth1", planOn(t, n, nodeIP, "2001:db8::100", "").instances[0].Interface)
	require.Equal(t, "eth0", planOn(t, n, nodeIP, "198.51.100.100", "").instances[0].Interface)
	l = planOn(t, n, nodeIP, "2001:db8::100", `transport: Unicast, peers: ["2001:db8::11", "2001:db8::12"]`)
	require.Equal(t, ip("2001:db8::11"), l.instances[0].Source)
	require.Equal(t, "[2001:db8::11/64 198.51.100.11/24]", fmt.Sprint(l.subnets))
}

func routeOf(subnet, link string) route { return route{netip.MustParsePrefix(subnet), link} }

func TestACopyOfAnAddressIsNotTakenForTheNodesOwn(t *testing.T) {
	for _, copied := range []string{"eth0=198.51.100.100/24", "eth0=198.51.100.100/32", "dummy0=198.51.100.100/25"} {
		l := planOn(t, networkOf("eth0=198.51.100.11/24", copied), nodeIP, "198.51.100.100", "")
		require.Empty(t, l.problems, copied)
		require.Equal(t, "eth0", l.instances[0].Interface, copied)
		require.Equal(t, "[198.51.100.11/24]", fmt.Sprint(l.subnets), copied)
	}
}

func TestWithNoNodeIPTheAddressBesideTheVirtualIPIsChecked(t *testing.T) {
	require.Equal(t, ip("203.0.113.11"), planOn(t, twoCards, netip.Addr{}, "203.0.113.100", "").nodeIP)
	single := networkOf("docker0=172.17.0.1/16", "eth0=198.51.100.11/32")
	require.Equal(t, nodeIP, planOn(t, single, netip.Addr{}, "198.51.100.100", "interface: eth0").nodeIP)
	unicast := planOn(t, single, netip.Addr{}, "198.51.100.100", "interface: eth0, transport: Unicast, peers: [198.51.100.11]")
	require.Equal(t, nodeIP, unicast.instances[0].Source)
	require.Equal(t, ip("127.0.0.1"), planOn(t, network{}, netip.Addr{}, "203.0.113.100", "").nodeIP)
}
