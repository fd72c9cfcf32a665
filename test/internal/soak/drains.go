package soak

import (
	"context"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

// drainTimeout is for one run of kubectl drain.
const drainTimeout = 20 * time.Second

// drainStyle is a way to run kubectl drain.
type drainStyle struct {
	// flag is given to kubectl, unless it is empty.
	flag string
	// isEager evicts the guard beforehand, asking far more often than kubectl would.
	isEager bool
}

var drainStyles = []drainStyle{{}, {}, {flag: "--disable-eviction"}, {flag: "--pod-selector=planeguard.dev/guard", isEager: true}}

// drainAndReboot is one turn of an upgrade script. It does not look whether the member has a guard, and uncordons as soon
// as the power is on.
func (s *soak) drainAndReboot(ctx context.Context, random *rand.Rand) {
	script, style := s.chooseScript(random), drainStyles[random.IntN(len(drainStyles))]
	m := script.member
	// Mostly it is back at once, to compete. Its long rests give the guard's rollouts a turn.
	if !pause(ctx, random, 1, []int{5, 5, 120}[random.IntN(3)]) || !m.maintaining.TryLock() {
		return
	}
	defer m.maintaining.Unlock()
	client := s.client()
	cordon := func(cordoned bool) {
		s.keepTrying(s.lifetime, "cordon or uncordon "+m.Name, func() error { return client.SetCordon(s.lifetime, m.Name, cordoned) })
	}
	if style.isEager {
		cordon(true)
		s.evictGuard(ctx, client, m)
	}
	drain := func() bool { return s.drain(ctx, client, m, style.flag) }
	// It waits for as long as the others keep winning, which is progress too.
	if !script.askUntilGranted(ctx, drain) {
		cordon(false)
		return
	}
	granted := time.Now()
	uncordon := func() {
		s.record(Drained, m.Name, granted, time.Now(), "")
		cordon(false)
	}
	if !script.confirm(ctx, drain) {
		uncordon()
		return
	}
	s.outages.Add(1)
	defer s.outages.Add(-1)
	s.reboot(m, script.off, uncordon)
}

// drain runs kubectl once. Any failure is a refusal, be it the budget's 429 or the 500 of a webhook that cannot be called.
func (s *soak) drain(ctx context.Context, client *cluster.Cluster, m *member, flag string) bool {
	// kubectl's own time-out does not cover a request to a server that has lost its power.
	ctx, cancel := context.WithTimeout(ctx, drainTimeout+requestTimeout)
	defer cancel()
	flags := []string{"--skip-wait-for-delete-timeout=1"} // The member may be dead.
	if flag != "" {
		flags = append(flags, flag)
	}
	began := time.Now()
	_, err := client.Drain(ctx, m.Name, drainTimeout, flags...)
	if err == nil {
		s.record(DrainReturned, m.Name, began, time.Now(), flag)
	}
	return err == nil
}

// evictGuard asks until the guard has gone, so often that it finds any moment at which the answer is wrongly yes.
// The audit log has the grant.
func (s *soak) evictGuard(ctx context.Context, client *cluster.Cluster, m *member) {
	for sleep(ctx, 250*time.Millisecond) {
		if granted, err := client.Evict(ctx, guardNamespace, guardPrefix+m.Name, false); granted || apierrors.IsNotFound(err) {
			return
		}
		s.countRefusal()
	}
}
