package connections

import (
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

// Config is what a Tracker is to look after. Its slices are read-only.
type Config struct {
	// Addresses are the pool's on this network, of which there must be one. Held are those that the node serves.
	Addresses, Held []netip.Addr
	// IsStandby is whether another node is known to serve one of the addresses, and so should be heard from.
	IsStandby bool
	// With Unicast, only the Peers are greeted.
	Unicast bool
	Peers   []netip.Addr
	// isLent is whether the addresses that are no longer held will come back.
	isLent bool
}

// Tracker is for one interface and one IP family. Its methods are for one goroutine.
type Tracker struct {
	machine *machine
	// config is the last that was set, and configs has it until it is in force.
	config   Config
	configs  chan Config
	closing  chan struct{}
	done     chan struct{}
	isCutOff atomic.Bool
}

// Open starts a Tracker.
func Open(linkIndex int, is4 bool, config Config) (*Tracker, error) {
	m := &machine{linkIndex: linkIndex, is4: is4}
	if err := m.open(); err != nil {
		m.close()
		return nil, err
	}
	t := &Tracker{machine: m, config: config, configs: make(chan Config, 1)}
	t.closing, t.done = make(chan struct{}), make(chan struct{})
	go t.run(config)
	return t, nil
}

// Set puts the config in force. It never waits, and is cheap if nothing has changed.
func (t *Tracker) Set(config Config) {
	last := t.config
	if slices.Equal(config.Addresses, last.Addresses) && slices.Equal(config.Held, last.Held) &&
		config.IsStandby == last.IsStandby && config.Unicast == last.Unicast && slices.Equal(config.Peers, last.Peers) {
		return
	}
	select {
	case <-t.configs:
	default:
	}
	t.config = config
	t.configs <- config
}

// Release says that the node is about to give up all its addresses. Unless it is leaving, another agent on it will take
// them back in a moment, and their clients are left alone for that long.
func (t *Tracker) Release(isLeaving bool) {
	config := t.config
	config.Held, config.isLent = nil, !isLeaving
	t.Set(config)
}

// Warning says which clients would not be woken after a move, or is "".
func (t *Tracker) Warning() string {
	if t.isCutOff.Load() {
		return "another node does not tell it of its connections, so after a move those clients reconnect only when " +
			"they next send something; allow IP protocol 112 between the nodes to any address, and upgrade every agent"
	}
	return t.machine.warning()
}

// Close stops the Tracker.
func (t *Tracker) Close() {
	close(t.closing)
	<-t.done
	t.machine.close()
}

func (t *Tracker) run(first Config) {
	defer close(t.done)
	m := t.machine
	e := newExchange(m, rand.Uint32()) //nolint:gosec // It is no secret.
	configure := func(config Config) {
		if config.isLent {
			e.lendHeld()
		}
		m.configure(config)
		e.isStandby = config.IsStandby
		e.configure(config.Addresses, config.Held, time.Now())
	}
	configure(first)
	events := make(chan func(), burst)
	deliver := func(event func()) {
		select {
		case events <- event:
		case <-t.done:
		}
	}
	go m.openings.read(func(first segment) { deliver(func() { e.seeOpened(first.connection, time.Now()) }) })
	go m.answers.read(func(heard segment) { deliver(func() { e.hearAnswer(heard, time.Now()) }) })
	go m.peers.read(func(from netip.Addr, got message) { deliver(func() { e.hear(from, got, time.Now()) }) })
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-t.closing:
			return
		case config := <-t.configs:
			configure(config)
		case event := <-events:
			event()
		case <-timer.C:
		}
		runtime.Gosched() // With one thread, heartbeats would otherwise wait for the last burst.
		for range len(events) {
			(<-events)()
		}
		timer.Reset(time.Until(e.act(time.Now())))
		t.isCutOff.Store(e.isCutOff(time.Now()))
	}
}
