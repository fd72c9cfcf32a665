package soak

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// member is a control-plane node.
type member struct {
	*kubeadm.Node
	// maintaining is locked by the loop that drains or locks it, and broken by the one that breaks it.
	maintaining, broken sync.Mutex
	// rebootDue asks whoever has broken it to leave the repair to the reboot.
	rebootDue atomic.Bool

	// mu is locked to look inside the node, which must not be done while it is away.
	mu sync.Mutex
	// away is set while it has no power or no cables.
	away bool
}

func (m *member) setAway(away bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.away = away
}

// fault is a way to break a member.
type fault struct {
	name string
	// leaves is Down or Ailing.
	leaves Kind
	inject func(context.Context, *member) error
}

var (
	powerCut = fault{"power cut", Down, func(ctx context.Context, m *member) error {
		m.setAway(true)
		return m.PowerOff(ctx)
	}}
	linkCut = fault{"link cut", Down, func(ctx context.Context, m *member) error {
		m.setAway(true)
		return errors.Join(m.SetLink(ctx, false), m.SetFrontLink(ctx, false))
	}}
	etcdKilled = kill("etcd", Down)
	// lesserFaults cost etcd no vote.
	lesserFaults = []fault{kill("kube-apiserver", Ailing), kill("kube-controller-manager", Ailing), kill("kube-scheduler", Ailing)}
	faults       = append([]fault{powerCut, linkCut, linkCut, etcdKilled}, lesserFaults...)
)

func kill(operand string, leaves Kind) fault {
	return fault{operand + " killed", leaves, func(ctx context.Context, m *member) error { return m.Crash(ctx, operand) }}
}

// mishap is a fault that has been chosen.
type mishap struct {
	victim *member
	fault
	length time.Duration
}

func chooseMishap(random *rand.Rand, victims []*member, from []fault, least, most int) mishap {
	return mishap{victims[random.IntN(len(victims))], from[random.IntN(len(from))], seconds(random, least, most)}
}

// breakMember gives no warning.
func (s *soak) breakMember(ctx context.Context, random *rand.Rand) {
	chosen, retry := chooseMishap(random, s.members, faults, 15, 45), seconds(random, 1, 10)
	for waited := pause(ctx, random, 10, 90); waited && !s.breakIfAlone(ctx, chosen); {
		waited = sleep(ctx, retry)
	}
}

// breakIfAlone reports false, and does nothing, if there is an outage already.
func (s *soak) breakIfAlone(ctx context.Context, chosen mishap) bool {
	if !s.outages.CompareAndSwap(0, 1) {
		return false
	}
	defer s.outages.Add(-1)
	if !chosen.victim.broken.TryLock() {
		return false
	}
	defer chosen.victim.broken.Unlock()
	s.breakAndRepair(ctx, chosen, func() {})
	return true
}

// breakSecondMember waits until one member is down, and then kills an operand of another.
func (s *soak) breakSecondMember(ctx context.Context, random *rand.Rand) {
	chosen := chooseMishap(random, s.members, lesserFaults, 5, 35)
	for waited := pause(ctx, random, 30, 150); waited && s.outages.Load() == 0; {
		waited = sleep(ctx, time.Second)
	}
	if pause(ctx, random, 0, 5) && chosen.victim.broken.TryLock() {
		defer chosen.victim.broken.Unlock()
		s.breakAndRepair(ctx, chosen, func() {})
	}
}

// reboot cuts the power at once, whatever state this member or the others are in.
func (s *soak) reboot(m *member, off time.Duration, poweredOn func()) {
	m.rebootDue.Store(true)
	m.broken.Lock()
	defer m.broken.Unlock()
	m.rebootDue.Store(false)
	s.breakAndRepair(s.lifetime, mishap{m, fault{"reboot", Down, powerCut.inject}, off}, poweredOn)
}

// breakAndRepair calls repaired once the fault is undone. It returns when the member's API server is ready again, or when a
// reboot takes over.
func (s *soak) breakAndRepair(ctx context.Context, chosen mishap, repaired func()) {
	m := chosen.victim
	// An operand that is between two runs cannot be killed yet.
	var notInjected error
	if ctx.Err() != nil || !s.keepTrying(ctx, "inject: "+chosen.name, func() error {
		if notInjected = chosen.inject(s.lifetime, m); m.rebootDue.Load() {
			return nil
		}
		return notInjected
	}) || notInjected != nil {
		repaired()
		return
	}
	from := time.Now()
	for waited := true; waited && time.Since(from) < chosen.length && !m.rebootDue.Load(); {
		waited = sleep(ctx, 50*time.Millisecond)
	}
	lastSign := time.Now()
	defer func() { s.record(chosen.leaves, m.Name, from, lastSign, chosen.name) }()
	if m.rebootDue.Load() {
		return
	}
	if chosen.name == etcdKilled.name { // Repairing it takes a reboot.
		m.setAway(true)
	}
	s.keepTrying(s.lifetime, "repair "+m.Name, func() error { return m.Repair(s.lifetime) })
	m.setAway(false)
	repaired()
	s.keepTrying(s.lifetime, "see "+m.Name+" ready", func() error {
		asked := time.Now()
		err := m.ready(s.lifetime)
		if err != nil {
			lastSign = asked
		}
		if m.rebootDue.Load() {
			return nil
		}
		return err
	})
}

var prober = &http.Client{Timeout: time.Second, Transport: &http.Transport{
	DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // It sends no credentials.
}}

// ready asks the member's API server, which also answers for its etcd.
func (m *member) ready(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, m.Config.Host+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := prober.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return cluster.Expect(response.StatusCode == http.StatusOK, "it answers %s", response.Status)
}
