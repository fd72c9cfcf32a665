package connections

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Limit is how many connections a node remembers for the others, on each network. Those that it has not yet seen in a
// list may take only half of that, so that a stream of short connections cannot crowd out the long ones.
const Limit = 50_000

const (
	helloPeriod = 2 * time.Second
	// peerLifetime outlasts two lost hellos.
	peerLifetime = 7 * time.Second
	// maxPeers bounds what forged hellos can cost.
	maxPeers = 256
	// openedPause gathers new connections into one packet. A power cut within it leaves those unknown.
	openedPause = 10 * time.Millisecond
	// minListPeriod and maxListPeriod bound the time between two lists. Between them, listing takes 1% of the time.
	minListPeriod, maxListPeriod = 30 * time.Second, 10 * time.Minute
	// burst is how many clients are woken before other work gets its turn.
	burst = 64
)

// wakeWaits are the times before each attempt to wake a client. The first lets the address's announcement go ahead.
// Linux answers at most one attempt in half a second.
var wakeWaits = [...]time.Duration{5 * time.Millisecond, 550 * time.Millisecond, 1500 * time.Millisecond}

// node is the machine that an exchange runs on.
type node interface {
	// greet sends a hello to whoever may be a peer.
	greet(message)
	send(to []netip.Addr, m message)
	// list returns up to Limit of the node's connections to the addresses, and how long that took.
	list(addresses sets.Set[netip.Addr]) ([]connection, time.Duration)
	wake(connection)
	// destroy ends the node's sockets on those of the addresses that none of its interfaces has.
	destroy(addresses sets.Set[netip.Addr])
}

// exchange decides what to tell the peers, and whom to wake. It makes no system call of its own, and reads no clock.
type exchange struct {
	node node
	// run is for message.run.
	run             uint32
	addresses, held sets.Set[netip.Addr]
	// released are the addresses that the node may still have connections for, and that no other has claimed since.
	released sets.Set[netip.Addr]
	// peers has the time at which each is forgotten, and known has the same for their connections.
	peers map[peer]time.Time
	known map[connection]time.Time

	// attempts has a queue for each of wakeWaits, and waking has all the connections in them.
	attempts [len(wakeWaits)][]attempt
	waking   sets.Set[connection]
	// These wait to be sent or done.
	opened             []connection
	toClaim, toDestroy sets.Set[netip.Addr]

	nextHello, nextOpened, nextList time.Time
	// restUntil keeps a run of changes from having a busy node read its sockets over and over.
	restUntil  time.Time
	listPeriod time.Duration
}

// peer is another agent of the pool. In an upgrade, a node has two.
type peer struct {
	address netip.Addr
	run     uint32
}

type attempt struct {
	connection
	at time.Time
}

func newExchange(node node, run uint32) *exchange {
	return &exchange{
		node: node, run: run, peers: map[peer]time.Time{}, known: map[connection]time.Time{},
		waking: sets.New[connection](), listPeriod: minListPeriod,
		toClaim: sets.New[netip.Addr](), toDestroy: sets.New[netip.Addr](),
	}
}

func (e *exchange) configure(addresses, held []netip.Addr, now time.Time) {
	before := e.held
	e.addresses, e.held = sets.New(addresses...), sets.New(held...)
	if before == nil { // An earlier agent may have held any of them.
		before, e.released = e.addresses, sets.New[netip.Addr]()
	}
	lost := before.Difference(e.held)
	e.released = e.released.Union(lost).Intersection(e.addresses).Difference(e.held)
	if len(lost) > 0 {
		e.nextHello, e.nextList = now, now
	}
	if before.IsSuperset(e.held) {
		return
	}
	for c := range e.known {
		if e.held.Has(c.server.Addr()) {
			delete(e.known, c)
			e.startWaking(c, now)
		}
	}
}

// seeOpened takes a connection whose first packet has just reached this node.
func (e *exchange) seeOpened(c connection, now time.Time) {
	if e.addresses.Has(c.server.Addr()) && len(e.peers) > 0 {
		if len(e.opened) == 0 {
			e.nextOpened = now.Add(openedPause)
		}
		e.opened = append(e.opened, c)
	}
}

func (e *exchange) hear(from netip.Addr, m message, now time.Time) {
	for _, c := range m.connections {
		ip := c.server.Addr()
		switch {
		case !e.addresses.Has(ip): // It is another pool's.
		case m.kind == hello:
			e.meet(peer{from, m.run}, now)
		case m.kind == claim && !e.held.Has(ip):
			e.released.Delete(ip)
			e.toDestroy.Insert(ip)
		case m.kind != opened && m.kind != listed:
		case e.held.Has(ip):
			e.startWaking(c, now)
		case len(e.known) < Limit/2, m.kind == listed && (len(e.known) < Limit || !e.known[c].IsZero()):
			e.known[c] = now.Add(m.keepFor)
		}
	}
}

func (e *exchange) meet(p peer, now time.Time) {
	_, isKnown := e.peers[p]
	if !isKnown && len(e.peers) >= maxPeers {
		return
	}
	e.peers[p] = now.Add(peerLifetime)
	if !isKnown {
		e.nextHello, e.nextList = now, now
	}
}

func (e *exchange) startWaking(c connection, now time.Time) {
	e.toClaim.Insert(c.server.Addr())
	if !e.waking.Has(c) && len(e.waking) < Limit {
		e.waking.Insert(c)
		e.attempts[0] = append(e.attempts[0], attempt{c, now.Add(wakeWaits[0])})
	}
}

// act does whatever is due, and returns when to call it again.
func (e *exchange) act(now time.Time) time.Time {
	if !now.Before(e.nextHello) {
		e.greet(now)
	}
	times := append(e.wakeSome(now), e.nextHello)
	peers := e.peerAddresses()
	if len(e.toClaim) > 0 {
		e.node.send(peers, naming(claim, e.toClaim.UnsortedList()...))
		clear(e.toClaim)
	}
	if len(e.opened) > 0 && now.Before(e.nextOpened) {
		times = append(times, e.nextOpened)
	} else if len(e.opened) > 0 {
		e.node.send(peers, e.telling(opened, e.opened))
		e.opened = nil
	}
	if doomed := e.toDestroy.Difference(e.held); len(doomed) > 0 {
		e.node.destroy(doomed)
	}
	clear(e.toDestroy)
	if len(peers) > 0 && len(e.held)+len(e.released) > 0 {
		times = append(times, e.listIfDue(peers, now))
	}
	return slices.MinFunc(times, time.Time.Compare)
}

func (e *exchange) peerAddresses() (addresses []netip.Addr) {
	for p := range e.peers {
		if !slices.Contains(addresses, p.address) {
			addresses = append(addresses, p.address)
		}
	}
	return addresses
}

// greet also forgets what has expired.
func (e *exchange) greet(now time.Time) {
	e.nextHello = now.Add(helloPeriod)
	// The lowest address is the likeliest to be in the config of every peer, even one that is behind.
	m := naming(hello, slices.MinFunc(e.addresses.UnsortedList(), netip.Addr.Compare))
	m.run = e.run
	e.node.greet(m)
	maps.DeleteFunc(e.peers, func(_ peer, until time.Time) bool { return now.After(until) })
	maps.DeleteFunc(e.known, func(_ connection, until time.Time) bool { return now.After(until) })
}

// wakeSome makes one burst of the attempts that are due, and returns when each queue has its next.
func (e *exchange) wakeSome(now time.Time) (next []time.Time) {
	left := burst
	for i := range e.attempts {
		for ; left > 0 && len(e.attempts[i]) > 0 && !now.Before(e.attempts[i][0].at); left-- {
			c := e.attempts[i][0].connection
			e.attempts[i] = e.attempts[i][1:]
			isHeld := e.held.Has(c.server.Addr())
			if isHeld {
				e.node.wake(c)
			}
			if !isHeld || i+1 == len(e.attempts) {
				e.waking.Delete(c)
				continue
			}
			e.attempts[i+1] = append(e.attempts[i+1], attempt{c, now.Add(wakeWaits[i+1])})
			// The old holder may have had the address for a moment longer, or have missed the first claim.
			if i > 0 && (len(e.attempts[i]) == 0 || e.attempts[i][0].server.Addr() != c.server.Addr()) {
				e.toClaim.Insert(c.server.Addr())
			}
		}
		if len(e.attempts[i]) > 0 {
			next = append(next, e.attempts[i][0].at)
		}
	}
	return next
}

// listIfDue tells the peers of all the node's connections, and returns when it may next do so.
func (e *exchange) listIfDue(peers []netip.Addr, now time.Time) time.Time {
	if due := slices.MaxFunc([]time.Time{e.nextList, e.restUntil}, time.Time.Compare); now.Before(due) {
		return due
	}
	all, took := e.node.list(e.held.Union(e.released))
	e.listPeriod = min(max(minListPeriod, 100*took), maxListPeriod)
	e.nextList, e.restUntil = now.Add(e.listPeriod), now.Add(5*took)
	e.node.send(peers, e.telling(listed, all))
	inUse := sets.New[netip.Addr]()
	for _, c := range all {
		inUse.Insert(c.server.Addr())
	}
	e.released = e.released.Intersection(inUse)
	return e.nextList
}

// telling has the connections remembered until two more lists have been due, since one may be lost.
func (e *exchange) telling(kind kind, connections []connection) message {
	return message{kind: kind, keepFor: 5 * e.listPeriod / 2, connections: connections}
}
