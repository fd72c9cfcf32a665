package layer2

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const interval = 100 * time.Millisecond

var strangerMAC = MAC{2, 0, 0, 0, 0, 99}

// lan runs speakers on one clock, and delivers every packet after a millisecond.
type lan struct {
	t     *testing.T
	now   time.Time
	nodes []*node
	// stranger has the addresses that a machine outside the pool answers for, each with how long it takes to.
	stranger map[netip.Addr]time.Duration
	// arp is a client's cache, which never expires.
	arp     map[netip.Addr]*node
	pending []delivery
	packets int
	// losesHeartbeat is asked about each, unless it is nil.
	losesHeartbeat func() bool
}

type delivery struct {
	at time.Time
	do func()
}

type node struct {
	*speaker
	lan    *lan
	id     NodeID
	wakeAt time.Time
	// A node that is cut has a carrier, and reaches nobody. One that is stalled only runs no more.
	cut, stalled bool
	inbox        []func()
}

func newLAN(t *testing.T, nodes int) *lan {
	l := &lan{t: t, now: time.Unix(1e9, 0), stranger: map[netip.Addr]time.Duration{}, arp: map[netip.Addr]*node{}}
	for i := range nodes {
		n := &node{lan: l, id: NodeID(i + 1)}
		n.speaker = newSpeaker(MAC{2, 0, 0, 0, 0, byte(i)}, 0, n)
		l.nodes = append(l.nodes, n)
	}
	return l
}

func host(i int) netip.Addr { return netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}) }

// addresses returns some whose rankings begin with each node in turn.
func (l *lan) addresses(count int) (all []Address) {
	for i := range count {
		address := Address{IP: host(i)}
		for j := range l.nodes {
			address.Ranking = append(address.Ranking, l.nodes[(i+j)%len(l.nodes)].id)
		}
		all = append(all, address)
	}
	return all
}

func (n *node) serve(generation uint64, penalty Penalty, addresses []Address) {
	services := &Services{Pool: 7, Generation: generation, Node: n.id, Interval: interval, Addresses: addresses}
	n.configure(Config{LinkUp: true, Penalty: penalty, Services: services}, n.lan.now)
	n.wakeAt = n.lan.now
}

func (l *lan) serve(generation uint64, addresses []Address) {
	for _, n := range l.nodes {
		n.serve(generation, n.config.Penalty, addresses)
	}
}

func (n *node) send(after time.Duration, to func(*node) bool, hear func(*node)) {
	n.lan.packets++
	for _, other := range n.lan.nodes {
		if !n.cut && !other.cut && to(other) {
			n.lan.pending = append(n.lan.pending, delivery{n.lan.now.Add(after), func() {
				other.inbox = append(other.inbox, func() { hear(other) })
			}})
		}
	}
}

func (n *node) isOther(other *node) bool { return other != n }

func (n *node) probe(ip netip.Addr) {
	hear := func(message neighborMessage) func(*node) {
		return func(to *node) { to.hearNeighbor(message, n.lan.now) }
	}
	n.send(0, n.isOther, hear(neighborMessage{ip: ip, from: n.own.MAC}))
	if delay, answers := n.lan.stranger[ip]; answers {
		n.send(delay, func(to *node) bool { return to == n }, hear(neighborMessage{ip: ip, isAnswer: true, from: strangerMAC}))
	}
}

func (n *node) announce(ip netip.Addr) {
	if !n.cut {
		n.lan.arp[ip] = n
	}
	n.send(0, n.isOther, func(to *node) { to.hearNeighbor(neighborMessage{ip: ip, isAnswer: true, from: n.own.MAC}, n.lan.now) })
}

func (n *node) answer(question neighborMessage) {
	n.send(0, func(to *node) bool { return to.own.MAC == question.from }, func(to *node) {
		to.hearNeighbor(neighborMessage{ip: question.ip, isAnswer: true, from: n.own.MAC}, n.lan.now)
	})
}

func (*node) reportGroups([]netip.Addr) {}

func (n *node) heartbeat(h heartbeat, _ *Services) error {
	arrives := func(to *node) bool { return to != n && (n.lan.losesHeartbeat == nil || !n.lan.losesHeartbeat()) }
	n.send(0, arrives, func(to *node) { to.hearHeartbeat(h, n.lan.now) })
	return nil
}

// run wakes a node only for a packet, or at the time that it has asked for.
func (l *lan) run(length time.Duration) {
	for end := l.now.Add(length); l.now.Before(end); l.now = l.now.Add(time.Millisecond) {
		l.pending = slices.DeleteFunc(l.pending, func(d delivery) bool {
			isDue := !d.at.After(l.now)
			if isDue {
				d.do()
			}
			return isDue
		})
		for _, n := range l.nodes {
			for wakes := 0; !n.stalled && (len(n.inbox) > 0 || !n.wakeAt.After(l.now)); wakes++ {
				require.Less(l.t, wakes, 50, "it would spin")
				for _, hear := range n.inbox {
					hear()
				}
				n.inbox, n.wakeAt = nil, n.act(l.now)
			}
		}
	}
}

func (n *node) holds(ip netip.Addr) bool { return n.entries[ip] != nil && n.entries[ip].held }

// holders has, for each address, the nodes that the client can reach and that answer for it.
func (l *lan) holders(ip netip.Addr) (ids []NodeID) {
	for _, n := range l.nodes {
		if n.holds(ip) && !n.cut && !n.stalled {
			ids = append(ids, n.id)
		}
	}
	return ids
}

func (l *lan) requireServedBy(ip netip.Addr, n *node) {
	l.t.Helper()
	require.Equal(l.t, []NodeID{n.id}, l.holders(ip), ip)
	require.True(l.t, l.arp[ip] == n, "the client does not send %s to node %d", ip, n.id)
}

func settledLAN(t *testing.T, addresses int) *lan {
	l := newLAN(t, 3)
	l.serve(1, l.addresses(addresses))
	l.run(3 * time.Second)
	return l
}

func TestEveryAddressMovesThreeIntervalsAfterItsHolderGoesSilent(t *testing.T) {
	l := settledLAN(t, 2000)
	l.nodes[0].cut = true
	l.run(2*interval - 10*time.Millisecond)
	require.Empty(t, l.holders(host(0)), "one lost heartbeat is no death")
	l.run(interval + 20*time.Millisecond)
	for i := range 2000 {
		l.requireServedBy(host(i), l.nodes[max(i%3, 1)])
	}
}

func TestClientsComeBackAfterAPartitionOrAStall(t *testing.T) {
	for _, fault := range []func(*node) *bool{func(n *node) *bool { return &n.cut }, func(n *node) *bool { return &n.stalled }} {
		l := settledLAN(t, 3)
		*fault(l.nodes[0]) = true
		l.run(5 * time.Second)
		l.requireServedBy(host(0), l.nodes[1])
		*fault(l.nodes[0]) = false
		l.run(interval + 10*time.Millisecond)
		for i, n := range l.nodes {
			l.requireServedBy(host(i), n)
		}
	}
}

func TestClientsComeBackAfterALinkReturnsForLessThanAnInterval(t *testing.T) {
	for length := time.Millisecond; length < interval; length += 7 * time.Millisecond {
		l := settledLAN(t, 1) // With more, it would give up the others' addresses, and say so at once.
		flapping := l.nodes[0]
		flapping.cut = true
		l.run(5 * time.Second)
		// It hears the others before its own heartbeat is due.
		flapping.cut, flapping.nextHeartbeat = false, l.now.Add(interval)
		l.nodes[1].nextHeartbeat, l.nodes[1].wakeAt = l.now, l.now
		l.run(length)
		flapping.cut = true
		l.run(4 * interval)
		l.requireServedBy(host(0), l.nodes[1])
	}
}

func TestAPauseOfTheWholeMachineMovesNothing(t *testing.T) {
	l := settledLAN(t, 3)
	l.now = l.now.Add(time.Second)
	packets := l.packets
	l.run(interval / 2)
	require.Equal(t, packets+len(l.nodes), l.packets, "anything but one heartbeat each")
}

func TestAPlannedMoveTakesNoInterval(t *testing.T) {
	for name, move := range map[string]func(*node){
		"cordon": func(n *node) { n.serve(1, LastResort, n.config.Services.Addresses) },
		"stop":   func(n *node) { n.configure(Config{}, n.lan.now) },
	} {
		t.Run(name, func(t *testing.T) {
			l := settledLAN(t, 3)
			move(l.nodes[0])
			l.run(2 * time.Millisecond)
			l.requireServedBy(host(0), l.nodes[1])
		})
	}
}

func TestANodeThatStartsTakesItsShareWithNoGap(t *testing.T) {
	l := settledLAN(t, 1500)
	first, addresses := l.nodes[0], l.addresses(1500)
	first.configure(Config{}, l.now)
	l.run(2 * time.Second)
	first.serve(1, 0, addresses)
	for range 1000 {
		l.run(time.Millisecond)
		for i := 0; i < len(addresses); i += 99 {
			require.NotEmpty(t, l.holders(host(i)))
		}
	}
	l.requireServedBy(host(0), first)
}

func TestTheLowestPenaltyWinsAmongTheNodesThatMayServe(t *testing.T) {
	l := newLAN(t, 3)
	addresses := append(l.addresses(1), Address{IP: host(1), Ranking: []NodeID{1}}, Address{IP: host(2)})
	for i, penalty := range []Penalty{Unhealthy, LastResort, Excluded} {
		l.nodes[i].serve(1, penalty, addresses)
	}
	l.run(3 * time.Second)
	l.requireServedBy(host(0), l.nodes[2])
	l.requireServedBy(host(1), l.nodes[0])
	require.Empty(t, l.holders(host(2)), "a Local Service with no endpoint")
}

func TestANodeThatMissesAChangeStepsBack(t *testing.T) {
	l := settledLAN(t, 3)
	for _, n := range l.nodes[1:] {
		n.serve(2, 0, l.addresses(4))
	}
	l.run(staleAfter + 2*interval)
	l.requireServedBy(host(3), l.nodes[1])
	l.nodes[0].serve(2, 0, l.addresses(4))
	l.run(interval)
	l.requireServedBy(host(3), l.nodes[0])
}

func TestANodeThatMissesTheMoveOfAnEndpointLetsGoAndStandsInForNobody(t *testing.T) {
	l := newLAN(t, 3)
	local := func(first, second NodeID) []Address {
		return []Address{{IP: host(0), Ranking: []NodeID{first}}, {IP: host(1), Ranking: []NodeID{second}}}
	}
	l.serve(1, local(1, 1))
	l.run(3 * time.Second)
	for _, n := range l.nodes[1:] {
		n.serve(2, 0, local(2, 1))
	}
	l.run(staleAfter + 2*interval)
	for range 100 {
		l.run(333 * time.Millisecond)
		l.requireServedBy(host(0), l.nodes[1])
		l.requireServedBy(host(1), l.nodes[0])
	}
	require.Empty(t, l.nodes[0].changedState().Duplicates)
}

func TestAnAddressThatAnotherMachineHasIsNotTaken(t *testing.T) {
	l := settledLAN(t, 0)
	l.stranger[host(0)] = 2 * time.Millisecond
	l.serve(2, l.addresses(2))
	l.run(25 * time.Millisecond)
	l.requireServedBy(host(1), l.nodes[1])
	l.run(time.Minute)
	require.Equal(t, strangerMAC, l.nodes[0].changedState().Duplicates[host(0)].MAC)
	l.nodes[0].cut = true
	l.run(5 * time.Second)
	require.Nil(t, l.arp[host(0)], "it was announced, at first or in the failover")

	delete(l.stranger, host(0))
	l.run(time.Second)
	l.requireServedBy(host(0), l.nodes[1])
	require.Empty(t, l.nodes[1].changedState().Duplicates)
}

func TestAnAddressIsGivenBackToAMachineThatAnswersLate(t *testing.T) {
	l := settledLAN(t, 0)
	l.stranger[host(0)] = 150 * time.Millisecond
	l.serve(2, l.addresses(1))
	l.run(5 * time.Second)
	require.Empty(t, l.holders(host(0)))
}

func TestALaterMachineIsReportedAndDelaysNoFailover(t *testing.T) {
	l := settledLAN(t, 1)
	l.stranger[host(0)] = 0
	l.run(minRecheck + time.Second)
	require.Equal(t, strangerMAC, l.nodes[0].changedState().Duplicates[host(0)].MAC)
	l.requireServedBy(host(0), l.nodes[0])
	l.nodes[0].cut = true
	l.run(3*interval + 10*time.Millisecond)
	l.requireServedBy(host(0), l.nodes[1])
}

func TestTheCheckCanBeSkipped(t *testing.T) {
	l := newLAN(t, 1)
	l.stranger[host(0)] = 0
	services := &Services{Node: 1, Interval: interval, Addresses: l.addresses(1), SkipDuplicateCheck: true}
	l.nodes[0].configure(Config{LinkUp: true, Services: services}, l.now)
	l.run(time.Minute)
	l.requireServedBy(host(0), l.nodes[0])
	require.Empty(t, l.nodes[0].changedState().Duplicates)
}

func TestAQuietPoolSendsLittle(t *testing.T) {
	l := settledLAN(t, 2000)
	l.run(20 * time.Second)
	before := l.packets
	l.run(200 * time.Second)
	require.LessOrEqual(t, (l.packets-before)/200/len(l.nodes), 21, "packets a second from each node")
}
