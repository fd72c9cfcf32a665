package monitor

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// firstProbeWithin is etcd's 5 s from learning of a peer to counting its first probe, and a little more.
	firstProbeWithin = 6 * time.Second
	// secondProbeCount is reached by probesMetric at its second rise, since etcd has two probers for each peer.
	secondProbeCount = 4
	// removedAfter is etcd's 30 s between two counts for a healthy peer, and 10 s for a busy machine.
	removedAfter = 40 * time.Second
	// maxStep is the most that one gap between readings counts for. etcd may have been frozen for the rest of it.
	maxStep = 5 * time.Second
)

// peerHistory finds the members of etcd 3.5, whose metrics do not list them. Every member counts its probes of every
// other, whether or not that has ever started, and keeps the count of a removed one until it restarts. So a peer is a
// member for as long as its count rises.
//
// The zero value is ready for use, from several goroutines.
type peerHistory struct {
	mu sync.Mutex
	// process is nil before the first reading.
	process *etcdProcess
}

// etcdProcess is what has been seen of one run of etcd.
type etcdProcess struct {
	id       string
	started  time.Time
	lastRead time.Time
	// watched is for how long it has been read since it replayed its log. The other durations are on this clock.
	watched time.Duration
	peers   map[string]peerCount
}

type peerCount struct {
	count float64
	// since is when the count was first seen at this value.
	since time.Duration
	// inherited is set while the count is that of the first reading, and so may have stopped long ago.
	inherited bool
}

// peers takes in a reading, and returns the other members. They are not complete while etcd may have one that it has
// not counted yet, or has a count that may be either a dead member's or a removed one's.
func (h *peerHistory) peers(s etcdSample, now time.Time) (ids sets.Set[string], complete bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	isFirst := h.process == nil || h.process.id != s.local.ID || !h.process.started.Equal(s.started)
	if isFirst {
		h.process = &etcdProcess{id: s.local.ID, started: s.started, lastRead: now, peers: map[string]peerCount{}}
	}
	p := h.process
	p.record(s, now, isFirst)

	ids, complete = sets.New[string](), p.watched >= firstProbeWithin
	for _, count := range s.probes {
		complete = complete || count >= secondProbeCount
	}
	for id, peer := range p.peers {
		switch isConnected := s.active[id] > 0; {
		case isConnected && len(s.probes) == 0: // This etcd counts no probes, or not yet.
			ids.Insert(id)
			complete = false
		case p.watched-peer.since > removedAfter:
		case peer.inherited && !isConnected:
			complete = false
		default:
			ids.Insert(id)
		}
	}
	return ids, complete
}

// record allows for readings that overtake each other. The time never goes back, and a count that does so has changed
// all the same, as it does after a restart of an etcd that does not say when it started.
func (p *etcdProcess) record(s etcdSample, now time.Time, isFirst bool) {
	if step := now.Sub(p.lastRead); step > 0 {
		p.lastRead = now
		if p.watched > 0 || s.hasReplayed(now) {
			p.watched += min(step, maxStep)
		}
	}
	// The leader's failures show a voter that never starts at once, where its probes take 5 s.
	for id := range sets.KeySet(s.probes).Union(sets.KeySet(s.failures)).Union(sets.KeySet(s.active)) {
		count := s.probes[id] + s.failures[id]
		if peer, isKnown := p.peers[id]; !isKnown || count != peer.count {
			p.peers[id] = peerCount{count: count, since: p.watched, inherited: isFirst}
		}
	}
}
