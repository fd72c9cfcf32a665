package layer2

import (
	"errors"
	"net"
	"net/netip"
	"runtime"
	"sync/atomic"
	"time"
)

// Config is what a Segment is to do.
type Config struct {
	// LinkUp is whether the interface has a carrier. Without one nothing is checked or served.
	LinkUp bool
	// OwnMACs are those of all the node's interfaces, by name. Any of them may answer for an address that the node has.
	OwnMACs map[string]MAC
	// Checked are addresses of keepalived's to check for duplicates.
	Checked []netip.Addr
	// Served are those of keepalived's that the node serves, and for which its kernel does not answer. They are
	// announced again when Rivals changes.
	Served []netip.Addr
	Rivals int
	// Services is nil if the node serves none on this network.
	Services *Services
	Penalty  Penalty
}

func (c Config) isOwn(mac MAC) bool {
	for _, own := range c.OwnMACs {
		if own == mac {
			return true
		}
	}
	return false
}

// Services are the addresses of Services on one network. They are read-only.
type Services struct {
	Pool, Generation uint64
	Node             NodeID
	Interval         time.Duration
	// With SkipDuplicateCheck, no address is probed.
	SkipDuplicateCheck bool
	// With Unicast, heartbeats go to the Peers.
	Unicast   bool
	Peers     []netip.Addr
	Addresses []Address
}

// Address is that of a Service.
type Address struct {
	IP netip.Addr
	// Ranking has the nodes that may serve it, the best first.
	Ranking []NodeID
}

// State is what a Segment knows. It is read-only.
type State struct {
	// Joined is whether the node takes part in the election of Services' addresses, and Held are those that it serves.
	Joined bool
	Held   []netip.Addr
	// Unused has those of Config.Checked for which no other machine answers.
	Unused     map[netip.Addr]bool
	Duplicates map[netip.Addr]Duplicate
	// SendError is why the last heartbeat could not be sent, or nil.
	SendError error
}

// ErrNotEthernet is returned for an interface that has neither ARP nor NDP, such as a tunnel.
var ErrNotEthernet = errors.New("it is not an Ethernet interface")

// Segment is one interface and one IP family. Its methods are for one goroutine.
type Segment struct {
	// MAC is the one that it sends from.
	MAC MAC

	neighbors  *neighborSocket
	heartbeats *heartbeatSocket
	// needsAllMulticast is true for IPv6 until there is an address to answer for.
	needsAllMulticast bool

	configs chan Config
	state   atomic.Pointer[State]
	// closing takes the argument of Close.
	closing chan bool
	done    chan struct{}
}

// Open starts a Segment that has nothing to do yet. It calls changed, which must not block, when its State changes.
func Open(linkIndex int, is4 bool, changed func()) (*Segment, error) {
	link, err := net.InterfaceByIndex(linkIndex)
	if err != nil {
		return nil, err
	} else if len(link.HardwareAddr) != len(MAC{}) {
		return nil, ErrNotEthernet
	}
	s := &Segment{MAC: MAC(link.HardwareAddr), configs: make(chan Config)}
	s.closing, s.done = make(chan bool), make(chan struct{})
	if s.neighbors, err = listenNeighbors(link, is4); err != nil {
		return nil, err
	}
	if s.heartbeats, err = listenHeartbeats(link, is4); err != nil {
		return nil, errors.Join(err, s.neighbors.conn.Close())
	}
	s.needsAllMulticast = !is4
	s.state.Store(&State{})
	releases := uint8(time.Now().UnixMicro())
	go s.run(newSpeaker(s.MAC, releases, sockets{s.neighbors, s.heartbeats}), changed)
	return s, nil
}

// Set puts the config in force, even if it returns an error. It is cheap while Services is the same pointer.
func (s *Segment) Set(config Config) error {
	s.configs <- config
	if config.Services == nil && len(config.Served) == 0 || !s.needsAllMulticast {
		return nil
	}
	err := s.neighbors.receiveAllMulticast()
	s.needsAllMulticast = err != nil
	return err
}

// State returns the latest.
func (s *Segment) State() *State { return s.state.Load() }

// Close stops the Segment. If the node is leaving, the peers are told, so that they take its addresses at once. It is
// not leaving if another agent on it carries on.
func (s *Segment) Close(isLeaving bool) {
	s.closing <- isLeaving
	<-s.done
	_, _ = s.neighbors.conn.Close(), s.heartbeats.conn.Close() // Nothing is buffered.
}

func (s *Segment) run(speaker *speaker, changed func()) {
	defer close(s.done)
	messages, heartbeats := make(chan neighborMessage, maxPeers), make(chan heartbeat, maxPeers)
	go s.neighbors.read(func(message neighborMessage) { deliver(messages, message, s.done) })
	go s.heartbeats.read(func(h heartbeat) { deliver(heartbeats, h, s.done) })
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		select {
		case isLeaving := <-s.closing:
			if isLeaving {
				speaker.leave()
			}
			return
		case config := <-s.configs:
			speaker.configure(config, time.Now())
		case message := <-messages:
			speaker.hearNeighbor(message, time.Now())
		case h := <-heartbeats:
			speaker.hearHeartbeat(h, time.Now())
		case <-timer.C:
		}
		runtime.Gosched() // With one thread, the readers would otherwise wait for the last burst.
		// What has arrived is heard before anything is concluded from silence.
		for range len(heartbeats) {
			speaker.hearHeartbeat(<-heartbeats, time.Now())
		}
		for range len(messages) {
			speaker.hearNeighbor(<-messages, time.Now())
		}
		timer.Reset(time.Until(speaker.act(time.Now())))
		if state := speaker.changedState(); state != nil {
			s.state.Store(state)
			changed()
		}
	}
}

func deliver[T any](to chan<- T, value T, done <-chan struct{}) {
	select {
	case to <- value:
	case <-done:
	}
}

// sockets is the real sender.
type sockets struct {
	neighbors  *neighborSocket
	heartbeats *heartbeatSocket
}

func (s sockets) probe(ip netip.Addr)             { s.neighbors.send(s.neighbors.probe(ip)) }
func (s sockets) announce(ip netip.Addr)          { s.neighbors.send(s.neighbors.announce(ip)) }
func (s sockets) answer(question neighborMessage) { s.neighbors.send(s.neighbors.answer(question)) }

func (s sockets) reportGroups(addresses []netip.Addr) {
	packets, to := s.neighbors.groupReports(addresses)
	for _, data := range packets {
		s.neighbors.send(data, to)
	}
}

func (s sockets) heartbeat(h heartbeat, services *Services) error {
	return s.heartbeats.send(h, services)
}
