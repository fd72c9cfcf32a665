package layer2

import (
	"net/netip"
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// Packets go out in bursts, between which heartbeats are sent and read. Only announcements are urgent.
	burst      = 64
	probePause = time.Millisecond
	// A machine that answers for an address is asked again after minRetry, and a served address is probed again after
	// minRecheck. Both grow with the number of addresses, to at most 500 and 10 probes a second.
	minRetry, retryPerAddress     = 250 * time.Millisecond, 2 * time.Millisecond
	minRecheck, recheckPerAddress = 10 * time.Second, 100 * time.Millisecond
	// minHeartbeatGap bounds the heartbeats that announcements and answers cause.
	minHeartbeatGap = 10 * time.Millisecond
	// groupReportPeriod is far less than the 260 s after which a switch forgets a group, so no query needs an answer.
	groupReportPeriod = 30 * time.Second
	// refreshPeriod is how often one of Config.Served is announced, as keepalived announces its others.
	refreshPeriod = 10 * time.Second
	// overrideWait is how long another machine may take to answer the question that this node has just answered.
	overrideWait = 5 * time.Millisecond
)

// announcementWaits are the times between the announcements of an address. A router may drop part of a burst.
var announcementWaits = []time.Duration{200 * time.Millisecond, time.Second}

// sender puts packets on the network.
type sender interface {
	probe(netip.Addr)
	announce(netip.Addr)
	answer(neighborMessage)
	reportGroups([]netip.Addr)
	heartbeat(heartbeat, *Services) error
}

// speaker decides what to send. It makes no system call of its own, and reads no clock.
type speaker struct {
	sender sender
	config Config
	election
	entries map[netip.Addr]*entry

	// own is the heartbeat to send. Its Penalty is absent until this node has joined the election.
	own heartbeat
	// listenUntil is when every live peer has been heard, and so can be told from a stranger.
	listenUntil                  time.Time
	lastHeartbeat, nextHeartbeat time.Time
	nextGroupReport              time.Time
	// nextWork is when some entry next has something to send, or zero.
	nextWork  time.Time
	sendError error
	// mustElect is whether an election could come out differently, and peersChanged whether a node is the cause.
	mustElect, peersChanged, stateChanged bool
}

// entry is one address.
type entry struct {
	// isService is false for one of Config.Checked or Config.Served.
	isService bool
	ranking   []NodeID
	check     duplicateCheck
	held      bool
	// isContested is whether this node is stale and wins the address, which a node with a later config may win too.
	// It then keeps asking for the address, and leaves that alone until answeredUntil.
	isContested   bool
	answeredUntil time.Time
	// announced counts the announcements so far, and nextAnnouncement is zero after the last.
	announced        int
	nextAnnouncement time.Time
}

// newSpeaker takes a count of releases that is unlikely to be the last agent's on this node.
func newSpeaker(mac MAC, releases uint8, sender sender) *speaker {
	return &speaker{
		sender: sender, election: election{peers: map[NodeID]*peer{}},
		own: heartbeat{Kind: heartbeatKind, Penalty: absent, Releases: releases, MAC: mac},
	}
}

func (s *speaker) configure(next Config, now time.Time) {
	if !next.LinkUp {
		next = Config{}
	}
	last := s.config
	if last.Services != nil && (next.Services == nil || next.Services.Pool != last.Services.Pool) {
		s.leave()
		last.Services = nil
	}
	s.config = next
	if next.Services == last.Services && slices.Equal(next.Checked, last.Checked) &&
		slices.Equal(next.Served, last.Served) && next.Rivals == last.Rivals && s.entries != nil {
		return
	}
	before := s.entries
	s.entries = make(map[netip.Addr]*entry, len(before))
	keep := func(ip netip.Addr, isService bool, firstProbe time.Time) *entry {
		e := before[ip]
		if e == nil || e.isService != isService {
			e = &entry{isService: isService, check: duplicateCheck{next: firstProbe}}
		}
		s.entries[ip] = e
		return e
	}
	for _, ip := range next.Checked {
		if e := keep(ip, false, now); !slices.Contains(next.Served, ip) {
			e.held, e.nextAnnouncement = false, time.Time{}
		}
	}
	for _, ip := range next.Served {
		if s.entries[ip] == nil {
			keep(ip, false, time.Time{})
		}
		if e := s.entries[ip]; !e.held || next.Rivals != last.Rivals {
			e.held = true
			s.startAnnouncing(e, now)
		}
	}
	if services := next.Services; services != nil {
		if last.Services == nil {
			s.listenUntil = now.Add(missedHeartbeats * services.Interval)
		}
		if s.own.Generation != services.Generation {
			s.behindSince = time.Time{}
		}
		s.own.Pool, s.own.Node, s.own.Generation = services.Pool, services.Node, services.Generation
		s.own.IntervalMilliseconds = uint16(services.Interval.Milliseconds())
		firstProbe := now.Add(max(s.listenUntil.Sub(now), 0))
		var added []netip.Addr
		for _, address := range services.Addresses {
			if before[address.IP] == nil {
				added = append(added, address.IP)
			}
			e := keep(address.IP, true, firstProbe)
			e.ranking = address.Ranking
			if services.SkipDuplicateCheck && !e.isContested {
				e.check = duplicateCheck{passed: true}
			}
		}
		s.sender.reportGroups(added)
	}
	s.nextWork, s.mustElect, s.stateChanged = now, true, true
}

// leave tells the peers twice, in case a packet is lost.
func (s *speaker) leave() {
	if s.own.Penalty != absent {
		s.own.Penalty = absent
		s.own.Releases++
		for range 2 {
			_ = s.sender.heartbeat(s.own, s.config.Services) // They will miss this node soon in any case.
		}
	}
	s.entries, s.sendError = nil, nil
	clear(s.peers)
}

func (s *speaker) hearHeartbeat(h heartbeat, now time.Time) {
	if s.config.Services == nil || h.Pool != s.own.Pool || h.Node == s.own.Node {
		return
	}
	changed, mayHaveStoodIn := s.hear(h, now)
	if changed {
		s.mustElect, s.peersChanged = true, true
	}
	if !mayHaveStoodIn {
		return
	}
	for _, e := range s.entries {
		if e.held {
			s.startAnnouncing(e, now)
		}
	}
}

func (s *speaker) hearNeighbor(message neighborMessage, now time.Time) {
	e := s.entries[message.ip]
	switch {
	case e == nil || s.config.isOwn(message.from):
	case !message.isAnswer:
		if e.held {
			s.showAlive(now)
			s.sender.answer(message)
		}
		// With kube-proxy's IPVS mode and no strictARP, every node answers. Clients believe an announcement over that.
		if e.held && !e.check.found.Since.IsZero() {
			e.announced, e.nextAnnouncement = 0, earliest(e.nextAnnouncement, now.Add(overrideWait))
			s.nextWork = earliest(s.nextWork, e.nextAnnouncement)
		}
	case e.isService && s.config.Services.SkipDuplicateCheck && !s.isPeer(message.from):
	case e.isContested && s.givesWay(message.from):
		e.answeredUntil, e.check.passed = now.Add(missedProbes*s.askPeriod()), true
		if e.held {
			s.mustElect, s.peersChanged = true, true
		}
	case e.isService && !e.held && (e.check.passed || s.isPeer(message.from)):
		s.mustElect, e.check.passed = s.mustElect || !e.check.passed, true
	default:
		if e.check.found.Since.IsZero() {
			s.mustElect, s.stateChanged = true, true
		}
		// A peer that has yet to let go is no reason to give the address back.
		e.check.passed = e.check.passed || e.isService && s.isPeer(message.from)
		e.check.hear(message.from, now)
		s.nextWork = earliest(s.nextWork, e.check.next)
	}
}

// givesWay reports whether a stale node leaves an address to the machine that answers for it. It cannot know what a
// later config says of the address, which may even have left the pool. It serves only what nobody else does.
func (s *speaker) givesWay(to MAC) bool {
	p := s.peerAt(to)
	return p == nil || p.Generation > s.own.Generation
}

// askPeriod is how often a stale node asks for each address that it wins.
func (s *speaker) askPeriod() time.Duration {
	return max(minRetry, time.Duration(len(s.entries))*retryPerAddress)
}

// act sends whatever is due, and returns when to call it again.
func (s *speaker) act(now time.Time) (next time.Time) {
	next = now.Add(time.Hour)
	expired, nextExpiry := s.expire(now)
	if expired {
		s.mustElect, s.peersChanged = true, true
	}
	if s.config.Services != nil {
		s.updatePenalty(now)
		s.elect(now)
		if now.Before(s.listenUntil) {
			next = s.listenUntil
		} else if s.own.Penalty != absent {
			next = s.sendHeartbeat(now)
			s.repeatGroupReports(now)
		}
	}
	// A doubt about a peer is settled in idleness, in which its heartbeat is sure to be read.
	if s.isInDoubt() {
		return earliest(next, nextExpiry)
	}
	if isDue(s.nextWork, now) {
		s.work(now)
		if s.mustElect && s.config.Services != nil {
			return now
		}
	}
	return earliest(next, earliest(nextExpiry, s.nextWork))
}

func (s *speaker) updatePenalty(now time.Time) {
	// The peers let go when this node joins, so it must be ready to take every address then.
	if s.own.Penalty == absent && (now.Before(s.listenUntil) || !s.allChecked()) {
		return
	}
	penalty := s.config.Penalty
	if s.isStale(s.own.Generation, now) {
		penalty |= stale
	}
	if penalty != s.own.Penalty {
		s.own.Penalty, s.nextHeartbeat = penalty, now
		s.mustElect, s.peersChanged, s.stateChanged = true, true, true
	}
}

func (s *speaker) allChecked() bool {
	for _, e := range s.entries {
		if e.isService && !e.check.hasVerdict() {
			return false
		}
	}
	return true
}

func (s *speaker) elect(now time.Time) {
	if !s.mustElect {
		return
	}
	var released bool
	for _, e := range s.entries {
		if !e.isService {
			continue
		}
		wins := e.check.allowsServing() && s.wins(e.ranking, s.own)
		s.setContested(e, wins && s.own.Penalty&stale != 0, now)
		held := wins && e.answeredUntil.IsZero()
		if held == e.held {
			continue
		}
		e.held, e.nextAnnouncement, s.stateChanged = held, time.Time{}, true
		released = released || !held
		if held {
			s.startAnnouncing(e, now)
			e.check.next = earliest(e.check.next, now.Add(minRecheck))
		}
	}
	if released && s.peersChanged {
		s.own.Releases++
		s.nextHeartbeat = now
	}
	s.mustElect, s.peersChanged = false, false
}

// setContested asks first for an address that the node has just won, since as a rule another serves that.
func (s *speaker) setContested(e *entry, isContested bool, now time.Time) {
	if isContested == e.isContested {
		return
	}
	e.isContested, e.answeredUntil = isContested, time.Time{}
	if isContested {
		e.check.next, s.nextWork = now, now
		if !e.held {
			e.answeredUntil = now.Add(missedProbes * s.askPeriod())
		}
	}
}

func (s *speaker) startAnnouncing(e *entry, now time.Time) {
	e.announced, e.nextAnnouncement, s.nextWork = 0, now, earliest(s.nextWork, now)
}

// sendHeartbeat sends one if it is due, and returns when the next is.
func (s *speaker) sendHeartbeat(now time.Time) time.Time {
	if !now.Before(s.nextHeartbeat) {
		err := s.sender.heartbeat(s.own, s.config.Services)
		s.stateChanged = s.stateChanged || (err == nil) != (s.sendError == nil)
		s.sendError, s.lastHeartbeat, s.nextHeartbeat = err, now, now.Add(s.config.Services.Interval)
	}
	return s.nextHeartbeat
}

// showAlive comes before any packet that draws clients to this node. If its link has come back only for a moment, the
// node that stood in would otherwise never know that it has to announce the addresses again.
func (s *speaker) showAlive(now time.Time) {
	if s.own.Penalty != absent && now.Sub(s.lastHeartbeat) >= minHeartbeatGap {
		s.nextHeartbeat = now
		s.sendHeartbeat(now)
	}
}

func (s *speaker) repeatGroupReports(now time.Time) {
	if !now.Before(s.nextGroupReport) {
		s.nextGroupReport = now.Add(groupReportPeriod)
		s.sender.reportGroups(kube.Map(s.config.Services.Addresses, func(a Address) netip.Addr { return a.IP }))
	}
}

// work sends one burst of the announcements that are due or, if that leaves room, of the probes.
func (s *speaker) work(now time.Time) {
	if s.sendAnnouncements(now) < burst {
		s.sendProbes(now)
	}
}

func isDue(at, now time.Time) bool { return !at.IsZero() && !now.Before(at) }

func (s *speaker) sendAnnouncements(now time.Time) (sent int) {
	for ip, e := range s.entries {
		if sent == burst {
			break
		} else if !isDue(e.nextAnnouncement, now) {
			continue
		}
		s.showAlive(now)
		s.sender.announce(ip)
		sent++
		e.nextAnnouncement = time.Time{}
		if !e.isService {
			s.sender.reportGroups([]netip.Addr{ip})
			e.nextAnnouncement = now.Add(refreshPeriod)
		}
		if e.announced < len(announcementWaits) {
			e.nextAnnouncement = now.Add(announcementWaits[e.announced])
		}
		e.announced++
	}
	return sent
}

// sendProbes also works out nextWork.
func (s *speaker) sendProbes(now time.Time) {
	isRechecked := func(e *entry) bool { return !e.isService || e.held && !s.config.Services.SkipDuplicateCheck }
	var allRechecks, allRetries time.Duration
	for _, e := range s.entries {
		if isRechecked(e) {
			allRechecks += recheckPerAddress
		}
		if !e.check.found.Since.IsZero() {
			allRetries += retryPerAddress
		}
	}
	var sent int
	s.nextWork = time.Time{}
	for ip, e := range s.entries {
		if isDue(e.check.next, now) && sent < burst {
			var recheck time.Duration
			if isRechecked(e) {
				recheck = max(minRecheck, allRechecks)
			}
			if e.isContested {
				recheck = s.askPeriod()
			}
			before := e.check
			if e.check.step(now, max(minRetry, allRetries), recheck) {
				s.sender.probe(ip)
				sent++
			}
			s.afterStep(e, before, now)
		}
		s.nextWork = earliest(s.nextWork, earliest(e.check.next, e.nextAnnouncement))
	}
	if isDue(s.nextWork, now) {
		s.nextWork = now.Add(probePause)
	}
}

// afterStep acts on what a step of the entry's check has changed.
func (s *speaker) afterStep(e *entry, before duplicateCheck, now time.Time) {
	if e.check.allowsServing() != before.allowsServing() || e.check.hasVerdict() != before.hasVerdict() {
		s.mustElect = true
	}
	if isDue(e.answeredUntil, now) {
		e.answeredUntil, s.mustElect = time.Time{}, true
	}
	hasLetGo := e.check.found != before.found
	s.stateChanged = s.stateChanged || hasLetGo || !e.isService && e.check.passed != before.passed
	if hasLetGo && e.held { // Clients may still be sending to the other machine.
		e.announced, e.nextAnnouncement = 0, now
	}
}

// changedState returns nil if the State is the same as at the last call.
func (s *speaker) changedState() *State {
	if !s.stateChanged {
		return nil
	}
	s.stateChanged = false
	state := &State{
		Joined: s.own.Penalty != absent, SendError: s.sendError,
		Unused: map[netip.Addr]bool{}, Duplicates: map[netip.Addr]Duplicate{},
	}
	for ip, e := range s.entries {
		if e.held && e.isService {
			state.Held = append(state.Held, ip)
		}
		if found := e.check.found; !found.Since.IsZero() {
			found.KeepsServiceDown = e.isService && !e.check.passed
			state.Duplicates[ip] = found
		} else if !e.isService && e.check.passed {
			state.Unused[ip] = true
		}
	}
	return state
}
