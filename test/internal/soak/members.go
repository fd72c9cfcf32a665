package soak

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// member is a control-plane node.
type member struct {
	*kubeadm.Node
	// maintaining is locked by the loop that drains or locks it, and broken by the one that breaks it.
	maintaining, broken sync.Mutex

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
	name   string
	inject func(context.Context, *member) error
}

var (
	powerCut = fault{"power cut", func(ctx context.Context, m *member) error {
		m.setAway(true)
		return m.PowerOff(ctx)
	}}
	linkCut = fault{"link cut", func(ctx context.Context, m *member) error {
		m.setAway(true)
		return errors.Join(m.SetLink(ctx, false), m.SetFrontLink(ctx, false))
	}}
	// lesserFaults cost etcd no vote.
	lesserFaults = []fault{kill("kube-apiserver"), kill("kube-controller-manager"), kill("kube-scheduler")}
	faults       = append([]fault{powerCut, linkCut, linkCut, kill("etcd")}, lesserFaults...)
)

func kill(operand string) fault {
	return fault{operand + " killed", func(ctx context.Context, m *member) error { return m.Crash(ctx, operand) }}
}

// breakMember gives no warning.
func (s *soak) breakMember(ctx context.Context, random *rand.Rand) {
	m, f, length := s.members[random.IntN(len(s.members))], faults[random.IntN(len(faults))], time.Duration(15+random.IntN(30))*time.Second
	if pause(ctx, random, 10, 90) {
		s.takeDown(ctx, m, f, length, func() {})
	}
}

// breakSecondMember waits until one member is down, and then kills an operand of another.
func (s *soak) breakSecondMember(ctx context.Context, random *rand.Rand) {
	m, f, length := s.members[random.IntN(len(s.members))], lesserFaults[random.IntN(len(lesserFaults))], time.Duration(5+random.IntN(30))*time.Second
	pause(ctx, random, 30, 150)
	for sleep(ctx, time.Second) && s.outage.TryLock() {
		s.outage.Unlock()
	}
	if pause(ctx, random, 0, 5) && m.broken.TryLock() {
		defer m.broken.Unlock()
		s.breakAndRepair(ctx, m, f, length, func() {})
	}
}

// takeDown is breakAndRepair for any fault, since it waits until no other that it has caused remains.
func (s *soak) takeDown(ctx context.Context, m *member, f fault, length time.Duration, repaired func()) {
	s.outage.Lock()
	defer s.outage.Unlock()
	m.broken.Lock()
	defer m.broken.Unlock()
	s.breakAndRepair(ctx, m, f, length, repaired)
}

// breakAndRepair calls repaired once the fault is undone, and returns when the member's API server is ready again.
func (s *soak) breakAndRepair(ctx context.Context, m *member, f fault, length time.Duration, repaired func()) {
	// An operand that is between two runs cannot be killed yet.
	if ctx.Err() != nil || !s.keepTrying(ctx, "inject: "+f.name, func() error { return f.inject(s.lifetime, m) }) {
		repaired()
		return
	}
	from := time.Now()
	sleep(ctx, length)
	lastSign := time.Now()
	if strings.HasPrefix(f.name, "etcd") { // Repairing it takes a reboot.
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
		return err
	})
	s.record(Down, m.Name, from, lastSign, f.name)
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
