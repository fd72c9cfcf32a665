package layer2

import (
	"maps"
	"time"
)

const (
	// missedHeartbeats is how many a peer may miss, as in VRRP.
	missedHeartbeats = 3
	// confirmAfter lets heartbeats be read that came while this process did not run, before a peer is called dead.
	confirmAfter = 2 * time.Millisecond
	// staleAfter is how long a node may lag behind a peer's generation. With a working API server that takes
	// milliseconds.
	staleAfter = 2 * time.Second
	// maxPeers bounds what forged heartbeats can cost.
	maxPeers = 256
)

// election is what a node knows of the others. It makes no system call, and reads no clock.
type election struct {
	peers map[NodeID]*peer
	// behindSince is when a live peer was first heard to have a later generation than ours, or zero.
	behindSince time.Time
}

type peer struct {
	heartbeat
	// expires is when it is next to be doubted. It is zero once the peer is absent.
	expires  time.Time
	doubtful bool
}

// hear records a heartbeat. It reports whether an election could now come out differently, and whether clients may
// be sending to another node for one of this node's addresses.
func (e *election) hear(h heartbeat, now time.Time) (changed, mayHaveStoodIn bool) {
	if len(e.peers) >= maxPeers {
		maps.DeleteFunc(e.peers, func(_ NodeID, p *peer) bool { return p.Penalty == absent })
	}
	p, known := e.peers[h.Node]
	if !known && len(e.peers) >= maxPeers {
		return false, false
	} else if !known {
		p = &peer{heartbeat: heartbeat{Penalty: absent}}
		e.peers[h.Node] = p
	}
	changed = p.Penalty != h.Penalty
	mayHaveStoodIn = p.Releases != h.Releases || changed && p.Penalty == absent
	changed = changed || p.Generation != h.Generation && (h.Penalty&stale != 0 || !e.behindSince.IsZero())
	*p = peer{heartbeat: h}
	if h.Penalty != absent {
		p.expires = now.Add(missedHeartbeats * time.Duration(h.IntervalMilliseconds) * time.Millisecond)
	}
	return changed, mayHaveStoodIn
}

// expire marks silent peers absent. It reports whether there was one, and when to call it again, or zero.
func (e *election) expire(now time.Time) (changed bool, next time.Time) {
	for _, p := range e.peers {
		switch {
		case p.expires.IsZero() || now.Before(p.expires):
		case !p.doubtful:
			p.doubtful, p.expires = true, now.Add(confirmAfter)
		default:
			p.Penalty, p.expires, p.doubtful, changed = absent, time.Time{}, false, true
		}
		next = earliest(next, p.expires)
	}
	return changed, next
}

func (e *election) isInDoubt() bool {
	for _, p := range e.peers {
		if p.doubtful {
			return true
		}
	}
	return false
}

// isStale reports whether this node has long missed a change, as when it alone cannot reach an API server. The others
// would otherwise leave it addresses that it does not know of.
func (e *election) isStale(generation uint64, now time.Time) bool {
	for _, p := range e.peers {
		if p.Penalty != absent && p.Generation > generation {
			e.behindSince = earliest(e.behindSince, now)
			return now.Sub(e.behindSince) >= staleAfter
		}
	}
	e.behindSince = time.Time{}
	return false
}

// wins reports whether this node, with its own heartbeat, is to serve an address that has this ranking. Nodes whose
// rankings may differ for long hold separate elections, and the speaker settles those: see [speaker.givesWay].
func (e *election) wins(ranking []NodeID, own heartbeat) bool {
	var winner NodeID
	lowest := absent
	for _, node := range ranking {
		penalty, p := absent, e.peers[node]
		if node == own.Node {
			penalty = own.Penalty
		} else if p != nil && (p.Generation == own.Generation || (p.Penalty|own.Penalty)&stale == 0) {
			penalty = p.Penalty
		}
		if penalty < lowest {
			winner, lowest = node, penalty
		}
	}
	return winner == own.Node
}

// peerAt returns nil for a machine outside the pool.
func (e *election) peerAt(mac MAC) *peer {
	for _, p := range e.peers {
		if p.MAC == mac {
			return p
		}
	}
	return nil
}

func (e *election) isPeer(mac MAC) bool { return e.peerAt(mac) != nil }

// earliest ignores a time that is zero.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
