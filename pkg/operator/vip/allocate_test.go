package vip

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

type spec = poolSpec

func texts(addresses []netip.Addr) (all []string) {
	for _, ip := range addresses {
		all = append(all, ip.String())
	}
	return all
}

func TestABadSpecIsNamedAndTheLastGoodOneServes(t *testing.T) {
	address := func(texts ...string) func(*spec) { return func(s *spec) { s.Addresses = texts } }
	pin := func(address string, id v1alpha1.RouterID, excluded ...v1alpha1.RouterID) func(*spec) {
		return func(s *spec) {
			s.VirtualRouterIDs = &v1alpha1.VirtualRouterIDs{Pinned: []v1alpha1.PinnedRouterID{{Address: address, ID: id}}, Excluded: excluded}
		}
	}
	for want, edit := range map[string]func(*spec){
		`spec.addresses[1]: Invalid value: "2001:DB8:0::1": repeats spec.addresses[0]`: address("2001:db8::1", "2001:DB8:0::1"),
		`"::ffff:198.51.100.9": repeats`:                                               address("198.51.100.9", "::ffff:198.51.100.9"),
		"AddressInUse spec.addresses[0]: 2001:db8::2 belongs to pool system/other":     address(" 2001:0db8::2"),
		"198.51.100.100 belongs to static pod api":                                     address("198.51.100.100"),
		"NodeAddress spec.addresses[0]: 192.0.2.1 is an address of node a":             address("192.0.2.1"),
		"203.0.113.97 is an address of node a":                                         address("203.0.113.97"),
		"loopback":                                                                     address("127.0.0.2"),
		"multicast":                                                                    address("ff02::12"),
		"unspecified":                                                                  address("::"),
		"link-local":                                                                   address("169.254.1.1"),
		"write 198.51.100.9 or 198.51.100.0/24":                                        address("198.51.100.9/24"),
		"must not have a zone":                                                         address("2001:db8::1%eth0\n}"),
		"leading zero":                                                                 address("198.051.100.9"),
		"spec.addresses: Required":                                                     address(),
		"spec.addresses: Too many":                                                     address(make([]string, 256)...),
		"NoNodes spec.nodeSelector: no node has the labels role=;":                     func(s *spec) { s.NodeSelector = map[string]string{"role": ""} },
		"spec.nodeSelector: Invalid":                                                   func(s *spec) { s.NodeSelector = map[string]string{"a b": ""} },
		"spec.tolerations[0].operator":                                                 func(s *spec) { s.Tolerations = []corev1.Toleration{{Operator: "exists"}} },
		"spec.interface":                                                               func(s *spec) { s.Interface = "eth0 }" },
		"multiple of 10":                                                               func(s *spec) { s.AdvertIntervalMilliseconds = 105 },
		"ID 100 of 198.51.100.1 belongs to static pod api":                             pin("198.51.100.1", 100),
		"ID 2 of 198.51.100.1 belongs to pool system/other":                            pin("198.51.100.1", 2),
		"ID 9 of 198.51.100.1 is excluded":                                             pin("198.51.100.1", 9, 9),
		"must be one of spec.addresses":                                                pin("198.51.100.2", 9),
		"RouterIDsExhausted No router ID is left for 198.51.100.2, 2001:db8::64": address(texts(slices.Replace(hosts(255), 99, 100, netip.MustParseAddr("2001:db8::64")))...),
	} {
		t.Run(want, func(t *testing.T) {
			w := newSimulation("a")
			w.static = map[string][]protocol.Address{"api": {{IP: netip.MustParseAddr("198.51.100.100"), RouterID: 100}}}
			// The edited pool is the older, and still takes nothing from the other.
			p, other := w.addPool("mine", "198.51.100.1"), w.addPool("other", "2001:db8::2")
			w.sync(0)
			p.answer("a", "198.51.100.1")
			w.sync(0)
			served := p.objects

			edit(&p.Spec)
			w.sync(0)
			require.Contains(t, p.says("Configured"), want)
			require.Contains(t, p.says("Ready"), "False")
			require.Contains(t, p.says("Available"), "True")
			require.Equal(t, served, p.objects)
			require.Contains(t, other.says("Configured"), "True")
		})
	}
}

func TestTooManyNodes(t *testing.T) {
	w := newSimulation("z")
	p := w.addPool("p", "198.51.100.1")
	w.sync(0)
	for i := range protocol.MaxNodes {
		w.addNode(fmt.Sprint("n", i))
	}
	w.sync(0)
	require.Contains(t, p.says("Configured"), "it selects 65 nodes, and the limit is 64")
	require.Len(t, p.Status.Nodes, protocol.MaxNodes)
	require.Equal(t, "z", p.Status.Addresses[0].PreferredNode)
}

func TestAnUntoleratedTaintLeavesANodeOut(t *testing.T) {
	w := newSimulation("a")
	w.nodes[0].Spec.Taints = []corev1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule}}
	p := w.addPool("p", "198.51.100.1")
	w.sync(0)
	require.Contains(t, p.says("Configured"), "spec.tolerations")
	require.Nil(t, p.daemonSet)
	p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	w.sync(0)
	require.Contains(t, p.says("Configured"), "True")
}

func TestGrants(t *testing.T) {
	w := newSimulation("a")
	p := w.addPool("p", "198.51.100.130")
	p.Namespace = "blue"
	w.policy.Grants = map[string][]netip.Prefix{"green": {netip.MustParsePrefix("198.51.100.128/28")}, "blue": {netip.MustParsePrefix("198.51.100.0/28")}}
	w.sync(0)
	require.Contains(t, p.says("Configured"), "198.51.100.130 is outside the addressGrants of namespace blue")
	require.Empty(t, p.Status.Addresses)

	w.policy.Grants["blue"] = w.policy.Grants["green"]
	w.sync(0)
	require.Contains(t, p.says("Configured"), "True")

	w.policy = Policy{}
	w.sync(0)
	require.Contains(t, p.says("Configured"), "AddressNotGranted")
	require.Empty(t, p.Status.Addresses)
}

func TestAServedAddressThatShowsUpElsewhere(t *testing.T) {
	w := newSimulation("a", "b")
	p := w.addPool("p", "198.51.100.1", "198.51.100.2", "198.51.100.3", "203.0.113.98")
	w.sync(0)

	w.nodes[0].Status.Addresses = append(w.nodes[0].Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: "198.51.100.1"})
	w.sync(0)
	require.Contains(t, p.says("Configured"), "True", "a cloud provider that lists every address must not take it down")

	stranger := w.addNode("stranger")
	stranger.Spec.Taints, stranger.Status.Addresses[0].Address = []corev1.Taint{{Key: "other", Effect: corev1.TaintEffectNoSchedule}}, "198.51.100.3"
	w.sync(0)
	require.Contains(t, p.says("Configured"), "198.51.100.3 is an address of node stranger")

	p.answer("b")
	w.static = map[string][]protocol.Address{"api": {{IP: netip.MustParseAddr("198.51.100.2"), RouterID: 3}}}
	w.sync(0)
	require.Equal(t, map[string]v1alpha1.RouterID{"198.51.100.1": 1, "198.51.100.3": 255, "203.0.113.98": 98}, p.ids(),
		"only a static pod takes an address away; a copy on a node does not")
}

func TestAnAddressIsReservedUntilItsAgentsAreTold(t *testing.T) {
	w := newSimulation("a")
	giver := w.addPool("giver", "198.51.100.1", "198.51.100.2")
	w.sync(0)
	published := giver.agentConfig
	giver.Spec.Addresses = giver.Spec.Addresses[:1]
	w.sync(0)
	giver.agentConfig = published // The write has failed.
	taker := w.addPool("taker", "198.51.100.2")
	w.sync(0)
	require.Contains(t, taker.says("Configured"), "AddressInUse")
	w.sync(0)
	require.Contains(t, taker.says("Configured"), "True")
}

func TestTwoLeadersThatGaveOutOneIDAreMended(t *testing.T) {
	w := newSimulation("a")
	older, younger := w.addPool("older", "198.51.100.1"), w.addPool("younger", "198.51.100.2")
	w.sync(0)
	younger.Status.Addresses[0].VirtualRouterID = 1
	w.sync(0)
	require.EqualValues(t, 1, older.ids()["198.51.100.1"])
	require.EqualValues(t, 2, younger.ids()["198.51.100.2"])
}

func TestRouterIDsUnderRandomEdits(t *testing.T) {
	// Few last bytes and few free IDs, so that clashes and exhaustion are common.
	var universe []string
	for host := 1; host <= 5; host++ {
		universe = append(universe, fmt.Sprint("198.51.100.", host), fmt.Sprint("2001:db8::", host), fmt.Sprint("203.0.113.", host))
	}
	anyID := rapid.Map(rapid.Int32Range(1, 9), func(id int32) v1alpha1.RouterID { return v1alpha1.RouterID(id) })
	rapid.Check(t, func(t *rapid.T) {
		w := newSimulation("a")
		for id := v1alpha1.RouterID(10); id <= 255; id++ {
			w.policy.ExcludedRouterIDs = append(w.policy.ExcludedRouterIDs, id)
		}
		for i := range 3 {
			w.addPool(fmt.Sprint("p", i))
		}
		for range rapid.IntRange(1, 15).Draw(t, "syncs") {
			before := map[*pool]map[string]v1alpha1.RouterID{}
			for _, p := range w.pools {
				before[p] = p.ids()
				if rapid.Bool().Draw(t, "edited") {
					p.Spec = spec{
						Addresses:        rapid.SliceOfNDistinct(rapid.SampledFrom(universe), 1, 5, rapid.ID).Draw(t, "addresses"),
						VirtualRouterIDs: &v1alpha1.VirtualRouterIDs{Excluded: rapid.SliceOfN(anyID, 0, 2).Draw(t, "excluded")},
					}
					if rapid.Bool().Draw(t, "pinned") {
						p.Spec.VirtualRouterIDs.Pinned = []v1alpha1.PinnedRouterID{{Address: p.Spec.Addresses[0], ID: anyID.Draw(t, "pin")}}
					}
				}
			}
			w.changeLeader() // Every sync is a new process's.
			w.sync(0)

			for _, p := range w.pools {
				ids := p.ids()
				require.Len(t, slices.Compact(slices.Sorted(maps.Values(ids))), len(ids), "an ID is used twice")
				for _, other := range w.pools {
					// The other's write may yet fail, so its old addresses and IDs count too.
					for address, id := range ids {
						for _, theirs := range []map[string]v1alpha1.RouterID{other.ids(), before[other]} {
							require.True(t, other == p || theirs[address] == 0 && !slices.Contains(slices.Collect(maps.Values(theirs)), id), "%s %d is shared", address, id)
						}
					}
				}
				if !strings.HasPrefix(p.says("Configured"), "True") {
					require.Equal(t, before[p], ids, "a refused edit has changed something")
					continue
				}
				require.ElementsMatch(t, p.Spec.Addresses, slices.Collect(maps.Keys(ids)))
				wishes := p.Spec.VirtualRouterIDs
				for address, id := range ids {
					require.NotContains(t, slices.Concat(wishes.Excluded, w.policy.ExcludedRouterIDs), id)
					old := before[p][address]
					pinned := len(wishes.Pinned) > 0 && wishes.Pinned[0].Address == address
					displaced := slices.Contains(wishes.Excluded, old) || len(wishes.Pinned) > 0 && wishes.Pinned[0].ID == old
					if pinned {
						require.Equal(t, wishes.Pinned[0].ID, id)
					} else if old != 0 && !displaced {
						require.Equal(t, old, id, "the ID of %s has changed for no reason", address)
					}
				}
			}
		}
	})
}
