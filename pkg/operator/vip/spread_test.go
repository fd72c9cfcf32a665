package vip

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func hosts(count int) []netip.Addr {
	addresses := make([]netip.Addr, count)
	for i := range addresses {
		addresses[i] = netip.AddrFrom4([4]byte{198, 51, 100, byte(i + 1)})
	}
	return addresses
}

func named(names ...string) zones {
	nodes := zones{}
	for _, name := range names {
		nodes[name] = ""
	}
	return nodes
}

// loads counts the addresses of each node, with one node failed or none.
func loads(placed placements, nodes zones, failed string) map[string]int {
	counts := map[string]int{}
	for node := range nodes {
		counts[node] = 0
	}
	for _, place := range placed {
		if place.preferred == failed {
			counts[place.standby]++
		} else {
			counts[place.preferred]++
		}
	}
	delete(counts, failed)
	return counts
}

func sortedLoads(placed placements, nodes zones, failed string) []int {
	return slices.Sorted(maps.Values(loads(placed, nodes, failed)))
}

func moved(before, after placements) (count int) {
	for ip, place := range after {
		if was, existed := before[ip]; existed && was.preferred != place.preferred {
			count++
		}
	}
	return count
}

// The last three are those that MetalK8s gets wrong.
func TestSpreadStories(t *testing.T) {
	for _, story := range []struct {
		name          string
		addresses     int
		before, after zones
		want          []int
		moves         int
	}{
		{"four over three", 4, nil, named("a", "b", "c"), []int{1, 1, 2}, 0},
		{"six on two, and a third joins", 6, named("a", "b"), named("a", "b", "c"), []int{2, 2, 2}, 2},
		{"four on two, and two join", 4, named("a", "b"), named("a", "b", "c", "d"), []int{1, 1, 1, 1}, 2},
		{"three on three, and one leaves", 3, named("a", "b", "c"), named("a", "b"), []int{1, 2}, 1},
	} {
		t.Run(story.name, func(t *testing.T) {
			before := spread(hosts(story.addresses), story.before, nil, nil)
			after := spread(hosts(story.addresses), story.after, story.before, before)
			require.Equal(t, story.want, sortedLoads(after, story.after, ""))
			require.Equal(t, story.moves, moved(before, after))
		})
	}
}

func TestTwoAddressesGoToTwoZonesEvenIfOneHasMostNodes(t *testing.T) {
	nodes := zones{"a1": "a", "a2": "a", "a3": "a", "b1": "b"}
	require.Equal(t, 1, loads(spread(hosts(2), nodes, nil, nil), nodes, "")["b1"])
}

func TestALoneAddressHasItsStandbyInAnotherZone(t *testing.T) {
	nodes := zones{"a1": "a", "a2": "a", "b1": "b", "b2": "b"}
	for _, ip := range hosts(20) {
		place := spread([]netip.Addr{ip}, nodes, nil, nil)[ip]
		require.NotEqual(t, nodes[place.preferred], nodes[place.standby])
	}
}

func requireEven(t *rapid.T, placed placements, nodes zones, failed string) {
	counts := loads(placed, nodes, failed)
	zoneLoad := map[string]int{}
	for node, count := range counts {
		require.Contains(t, nodes, node)
		zoneLoad[nodes[node]] += count
	}
	for from, many := range counts {
		for to, few := range counts {
			require.LessOrEqual(t, many-few, 1, "%s and %s, with %q failed", from, to, failed)
			if failed == "" && many > few {
				require.LessOrEqual(t, zoneLoad[nodes[from]]-zoneLoad[nodes[to]], 1, "moving one from %s to %s would even out the zones", from, to)
			}
		}
	}
}

// fewestMoves is what evenness by node demands, worked out from the counts alone.
func fewestMoves(before placements, nodes zones) int {
	counts := loads(before, nodes, "")
	share, extras, stay := len(before)/len(nodes), len(before)%len(nodes), 0
	for node := range nodes {
		stay += min(counts[node], share)
		if counts[node] > share && extras > 0 {
			stay, extras = stay+1, extras-1
		}
	}
	return len(before) - stay
}

func TestSpreadAsNodesComeAndGo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		addresses, zoneCount := hosts(rapid.IntRange(1, 40).Draw(t, "addresses")), rapid.IntRange(1, 3).Draw(t, "zones")
		var nodes zones
		var placed placements
		for _, number := range rapid.SliceOfN(rapid.IntRange(0, 7), 1, 20).Draw(t, "toggles") {
			name, next := fmt.Sprint("n", number), zones{}
			maps.Copy(next, nodes)
			_, leaving := nodes[name]
			next[name] = fmt.Sprint("z", number%zoneCount)
			if leaving {
				delete(next, name)
			}
			after := spread(addresses, next, nodes, placed)
			if len(next) > 0 {
				require.Len(t, after, len(addresses))
				requireEven(t, after, next, "")
				require.Equal(t, after, spread(addresses, next, next, after), "a second look changes something")
			}
			for failed := range next {
				if len(next) > 1 {
					requireEven(t, after, next, failed)
				}
			}
			if zoneCount == 1 && len(next) > 0 {
				require.Equal(t, fewestMoves(placed, next), moved(placed, after))
				for ip, place := range placed {
					if !leaving && after[ip].preferred != place.preferred {
						require.Equal(t, place.preferred, after[ip].standby, "it would move twice if the newcomer were unhealthy")
					}
					if leaving && place.preferred == name {
						require.Equal(t, place.standby, after[ip].preferred, "it moves again after failing over")
					}
				}
			}
			nodes, placed = next, after
		}
	})
}

func TestEditingAddressesMovesNoOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := zones{}
		for i := range rapid.IntRange(1, 6).Draw(t, "nodes") {
			nodes[fmt.Sprint("n", i)] = fmt.Sprint("z", rapid.IntRange(0, 2).Draw(t, "zone"))
		}
		var addresses []netip.Addr
		var placed placements
		onlyAdded := true
		for _, ip := range rapid.SliceOfN(rapid.SampledFrom(hosts(30)), 1, 40).Draw(t, "toggles") {
			if i := slices.Index(addresses, ip); i >= 0 {
				addresses, onlyAdded = slices.Delete(addresses, i, i+1), false
			} else {
				addresses = append(addresses, ip)
			}
			after := spread(addresses, nodes, nodes, placed)
			require.Zero(t, moved(placed, after))
			placed = after
			if onlyAdded {
				requireEven(t, after, nodes, "")
			}
		}
	})
}
