package connections

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Limit is how many connections a node lists, and at least remembers from the others' lists, on each network.
const Limit = 50_000

const (
	// openedPause gathers new connections into one packet. A power cut within it leaves those unknown.
	openedPause = 10 * time.Millisecond
	// minRecent is how many of the newest connections are remembered besides. They are kept apart, so that a stream of
	// short connections cannot crowd out the long ones.
	minRecent = 10_000
	// claimPause keeps a long run of attempts from being as long a run of claims.
	claimPause = 20 * time.Millisecond
	// lendFor is how long an upgrade may take to give an address back to its node.
	lendFor = 5 * time.Second
	// minListPeriod and maxListPeriod bound the time between two lists. Between them, listing takes 1% of the time.
	minListPeriod, maxListPeriod = 30 * time.Second, 10 * time.Minute
	// listDelay lets a node that has taken an address wake its clients first, since it wakes none while it lists.
	listDelay = time.Second
	// restFactor is how many times as long as a reading of the sockets took must pass until the next.
	restFactor = 5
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
	// list returns up to Limit of the connections that the node serves, and how long that took. Of a held address it
	// takes every connection that passes through for one of those.
	list(held, others sets.Set[netip.Addr]) ([]connection, time.Duration)
	wake(connection)
	// listen has the clients' answers to the addresses passed on, in place of any others.
	listen(addresses []netip.Addr)
	lookUp(connection) lookup
	reset(segment)
	// destroy ends the node's sockets on those of the addresses that none of its interfaces has. It returns how long
	// that took.
	destroy(addresses sets.Set[netip.Addr]) time.Duration
}

// exchange decides what to tell the peers, and whom to wake. It makes no system call of its own, and reads no clock.
type exchange struct {
	node node
	// run is for message.run.
	run             uint32
	addresses, held sets.Set[netip.Addr]
	// isStandby is for Config.IsStandby, and aloneSince is since when such a node has had no peer.
	isStandby  bool
	aloneSince time.Time
	// released are the addresses that the node may still have connections for, and that no other has claimed since.
	released sets.Set[netip.Addr]
	peers    peers
	// A connection stays in these once it has been woken. The node may have had the address only by mistake, as after a
	// stall, and the connection then lives on.
	listed, recent memory
	// borrowed are the addresses that will go back to the node that has their connections.
	borrowed map[netip.Addr]time.Time

	// attempts has a queue for each of wakeWaits, and waking has all the connections in them.
	attempts [len(wakeWaits)][]attempt
	waking   sets.Set[connection]
	// awaited are those whose answers are listened for until awaitUntil. It is nil while none is.
	awaited    sets.Set[connection]
	awaitUntil time.Time
	answers    []answer
	// These wait to be sent or done.
	opened             []connection
	toClaim, toDestroy sets.Set[netip.Addr]

	nextHello, nextOpened, nextList, nextClaim time.Time
	// These keep a run of changes from having a busy node read its sockets over and over.
	listRestsUntil, destroyRestsUntil time.Time
	listPeriod                        time.Duration
}

type attempt struct {
	connection
	at time.Time
}

func newExchange(node node, run uint32) *exchange {
	return &exchange{
		node: node, run: run, peers: peers{}, borrowed: map[netip.Addr]time.Time{},
		listed: memory{size: Limit}, recent: memory{size: minRecent},
		waking: sets.New[connection](), listPeriod: minListPeriod,
		toClaim: sets.New[netip.Addr](), toDestroy: sets.New[netip.Addr](),
	}
}

func (e *exchange) configure(addresses, held []netip.Addr, now time.Time) {
	before := e.held
	e.addresses, e.held = sets.New(addresses...), sets.New(held...)
	if before == nil { // An earlier agent may have held any of them.
		before, e.released, e.aloneSince = e.addresses, sets.New[netip.Addr](), now
	}
	lost := before.Difference(e.held)
	e.released = e.released.Union(lost).Intersection(e.addresses).Difference(e.held)
	e.toDestroy = e.toDestroy.Difference(e.held)
	e.wakeRemembered(e.held.Difference(before), now)
	if len(lost) > 0 {
		e.nextHello, e.nextList = now, now
	} else if later := now.Add(listDelay); len(e.attempts[0]) > 0 && e.nextList.Before(later) {
		e.nextList = later
	}
}

// lendHeld tells the peers that the node's addresses will come back to it, so that their connections can live.
func (e *exchange) lendHeld() {
	m := naming(lend, e.held.UnsortedList()...)
	m.keepFor = lendFor
	e.node.send(e.peers.addresses(), m)
}

// wakeRemembered begins with the connections that are the likeliest to be open, since most of those remembered may have
// ended, as after an earlier move. It takes from the two memories in turn, so that neither holds up the other.
func (e *exchange) wakeRemembered(addresses sets.Set[netip.Addr], now time.Time) {
	if len(addresses) == 0 {
		return
	}
	listed, recent := e.listed.newestFirst(addresses), e.recent.newestFirst(addresses)
	for i := range max(len(listed), len(recent)) {
		if i < len(listed) {
			e.startWaking(listed[i], now)
		}
		if i < len(recent) {
			e.startWaking(recent[i], now)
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
		case m.kind == hello || m.kind == directHello:
			if e.peers.meet(peer{from, m.run}, m.kind == directHello, now) {
				e.nextHello, e.nextList = now, now
			}
		case m.kind == claim && !e.held.Has(ip):
			e.released.Delete(ip)
			e.toDestroy.Insert(ip)
		case m.kind == lend:
			e.borrowed[ip] = now.Add(min(m.keepFor, lendFor))
		case m.kind == opened:
			e.recent.add(c, now.Add(m.keepFor))
			e.startWaking(c, now)
		case m.kind == listed:
			e.listed.add(c, now.Add(m.keepFor))
			e.startWaking(c, now)
		}
	}
}

// startWaking does nothing unless the node has the address, and is to keep it.
func (e *exchange) startWaking(c connection, now time.Time) {
	if ip := c.server.Addr(); !e.held.Has(ip) || !e.borrowed[ip].IsZero() {
		return
	}
	e.toClaim.Insert(c.server.Addr())
	if !e.waking.Has(c) && len(e.waking) < 2*(Limit+minRecent) {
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
	peers := e.peers.addresses()
	// isDue reports whether there is work whose time has come. If it has not, act is to be called then.
	isDue := func(work int, at time.Time) bool {
		if work > 0 && now.Before(at) {
			times = append(times, at)
		}
		return work > 0 && !now.Before(at)
	}
	if isDue(len(e.toClaim), e.nextClaim) {
		e.node.send(peers, naming(claim, e.toClaim.UnsortedList()...))
		e.toClaim, e.nextClaim = sets.New[netip.Addr](), now.Add(claimPause)
	}
	if isDue(len(e.opened), e.nextOpened) {
		e.node.send(peers, e.telling(opened, e.opened))
		e.opened = nil
	}
	if e.awaited != nil && isDue(1, e.awaitUntil) {
		e.stopAwaiting()
	}
	if isDue(len(e.toDestroy), e.destroyRestsUntil) {
		e.destroyRestsUntil = now.Add(restFactor * e.node.destroy(e.toDestroy))
		e.toDestroy = sets.New[netip.Addr]()
	}
	listAt := slices.MaxFunc([]time.Time{e.nextList, e.listRestsUntil}, time.Time.Compare)
	if isDue(len(peers)*(len(e.held)+len(e.released)), listAt) {
		e.list(peers, now)
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// isCutOff reports whether some other node of the pool cannot tell this one of its connections.
func (e *exchange) isCutOff(now time.Time) bool {
	return e.peers.haveOneBlocked() || now.Sub(e.aloneSince) > peerLifetime
}

// greet also forgets what has expired.
func (e *exchange) greet(now time.Time) {
	e.nextHello = now.Add(helloPeriod)
	// The lowest address is the likeliest to be in the config of every peer, even one that is behind.
	m := naming(hello, slices.MinFunc(e.addresses.UnsortedList(), netip.Addr.Compare))
	m.run = e.run
	e.node.greet(m)
	e.peers.forgetSilent(now)
	m.kind = directHello
	e.node.send(e.peers.addresses(), m)
	if len(e.peers) > 0 || !e.isStandby {
		e.aloneSince = now
	}
	e.listed.forgetExpired(now)
	e.recent.forgetExpired(now)
	borrowed := sets.KeySet(e.borrowed)
	maps.DeleteFunc(e.borrowed, func(_ netip.Addr, until time.Time) bool { return now.After(until) })
	e.wakeRemembered(borrowed.Difference(sets.KeySet(e.borrowed)), now)
}

// wakeSome does one burst of the waking that is due, and returns when each queue has its next. First attempts go first,
// since on most nodes they are all that a client needs, but they hold up a reset for at most maxResetDelay.
func (e *exchange) wakeSome(now time.Time) (next []time.Time) {
	left := burst - e.resetSome(burst, now.Add(-maxResetDelay))
	left -= e.attemptSome(0, left, now)
	left -= e.resetSome(left, now)
	for round := 1; round < len(e.attempts); round++ {
		left -= e.attemptSome(round, left, now)
	}
	for _, queue := range e.attempts {
		if len(queue) > 0 {
			next = append(next, queue[0].at)
		}
	}
	if len(e.answers) > 0 {
		next = append(next, e.answers[0].lookUpAt)
	}
	return next
}

// attemptSome makes up to limit of the round's attempts that are due, and returns how many those were.
func (e *exchange) attemptSome(round, limit int, now time.Time) (done int) {
	for ; done < limit && len(e.attempts[round]) > 0 && !now.Before(e.attempts[round][0].at); done++ {
		c := e.attempts[round][0].connection
		e.attempts[round] = e.attempts[round][1:]
		isHeld := e.held.Has(c.server.Addr())
		if isHeld {
			e.awaitAnswer(c, now)
			e.node.wake(c)
			// The old holder may have had the address for a moment longer, or have missed the first claim.
			e.toClaim.Insert(c.server.Addr())
		}
		if next := round + 1; isHeld && next < len(e.attempts) {
			e.attempts[next] = append(e.attempts[next], attempt{c, now.Add(wakeWaits[next])})
		} else {
			e.waking.Delete(c)
		}
	}
	return done
}

// list tells the peers of all the node's connections.
func (e *exchange) list(peers []netip.Addr, now time.Time) {
	// The node's own clients of a borrowed address have their connections with the node that it goes back to.
	borrowed := e.held.Intersection(sets.KeySet(e.borrowed))
	all, took := e.node.list(e.held.Difference(borrowed), e.released.Union(borrowed))
	e.listPeriod = min(max(minListPeriod, 100*took), maxListPeriod)
	e.nextList, e.listRestsUntil = now.Add(e.listPeriod), now.Add(restFactor*took)
	e.node.send(peers, e.telling(listed, all))
	inUse := sets.New[netip.Addr]()
	for _, c := range all {
		inUse.Insert(c.server.Addr())
	}
	e.released = e.released.Intersection(inUse)
}

// telling has the connections remembered until two more lists have been due, since one may be lost.
func (e *exchange) telling(kind kind, connections []connection) message {
	return message{kind: kind, keepFor: 5 * e.listPeriod / 2, connections: connections}
}
