package layer2

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const simulatedAddresses = 6

// simulation gives each node some version of the config, as an API server does that not every node reaches.
type simulation struct {
	*lan
	random *rand.Rand
	// configs are by generation, and have is the generation of each node.
	configs [][]Address
	have    map[*node]int
}

// publish makes a generation in which each address has some of the nodes in some order, as a Local Service has.
func (s *simulation) publish() {
	var addresses []Address
	for i := range simulatedAddresses {
		address := Address{IP: host(i)}
		for _, j := range s.random.Perm(len(s.nodes))[:1+s.random.IntN(len(s.nodes))] {
			address.Ranking = append(address.Ranking, s.nodes[j].id)
		}
		addresses = append(addresses, address)
	}
	s.configs = append(s.configs, addresses)
}

func (s *simulation) deliver(n *node, generation int, penalty Penalty) {
	s.have[n] = generation
	n.serve(uint64(generation), penalty, s.configs[generation])
}

func (s *simulation) step() {
	n, latest := s.nodes[s.random.IntN(len(s.nodes))], len(s.configs)-1
	switch s.random.IntN(7) {
	case 0:
		n.cut = !n.cut
	case 1:
		n.stalled = !n.stalled
	case 2:
		s.deliver(n, s.have[n], []Penalty{0, LastResort, Unhealthy}[s.random.IntN(3)])
	case 3: // The agent is killed, and starts again with the config that it has saved.
		n.speaker, n.inbox = newSpeaker(n.own.MAC, n.own.Releases+100, n), nil
		s.deliver(n, s.have[n], 0)
	case 4:
		s.deliver(n, latest, n.config.Penalty)
	default:
		s.publish()
		for _, n := range s.nodes {
			if s.random.IntN(3) > 0 {
				s.deliver(n, latest+1, n.config.Penalty)
			}
		}
	}
}

// mayServe returns the nodes whose own config lets them, and the latest generation among those.
func (s *simulation) mayServe(address int) (nodes []*node, latest int) {
	for _, n := range s.nodes {
		if slices.Contains(s.configs[s.have[n]][address].Ranking, n.id) {
			nodes, latest = append(nodes, n), max(latest, s.have[n])
		}
	}
	return nodes, latest
}

func TestEachAddressHasOneHolderOnceTheNetworkIsWhole(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := &simulation{lan: newLAN(t, 4), random: rand.New(rand.NewPCG(seed, 0)), have: map[*node]int{}}
			s.publish()
			for _, n := range s.nodes {
				s.deliver(n, 0, 0)
			}
			s.losesHeartbeat = func() bool { return s.random.IntN(3) == 0 }
			for range 20 {
				s.step()
				s.run(time.Duration(s.random.IntN(1500)) * time.Millisecond)
			}
			s.losesHeartbeat = nil
			for _, n := range s.nodes {
				n.cut, n.stalled = false, false
			}

			t.Log("Some nodes still cannot reach an API server")
			s.run(2*staleAfter + time.Second)
			for range 10 {
				s.run(333 * time.Millisecond)
				for i := range simulatedAddresses {
					if nodes, latest := s.mayServe(i); len(nodes) == 0 {
						require.Empty(t, s.holders(host(i)))
					} else {
						holder := s.arp[host(i)]
						require.Contains(t, nodes, holder)
						require.Equal(t, latest, s.have[holder], "a node with an earlier config has %s", host(i))
						s.requireServedBy(host(i), holder)
					}
				}
			}

			t.Log("All have the latest config, and no penalty")
			latest := len(s.configs) - 1
			for _, n := range s.nodes {
				s.deliver(n, latest, 0)
			}
			s.run(3 * time.Second)
			for _, address := range s.configs[latest] {
				s.requireServedBy(address.IP, s.nodes[address.Ranking[0]-1])
			}
		})
	}
}
