package soak

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

// drainAndReboot is one turn of a careless upgrade script: it asks nobody else, and uncordons as soon as the power is on.
func (s *soak) drainAndReboot(ctx context.Context, random *rand.Rand) {
	m, off := s.members[random.IntN(len(s.members))], time.Duration(1+random.IntN(8))*time.Second
	// Mostly it is back at once, to compete. Its long rests give the guard's rollouts a turn.
	if !pause(ctx, random, 1, []int{5, 5, 120}[random.IntN(3)]) || !m.maintaining.TryLock() {
		return
	}
	defer m.maintaining.Unlock()
	client := s.client()
	// A cordoned node gets no new guard, so a script that did not wait for one would never meet the budget.
	if !s.GuardOff && !s.keepTrying(ctx, "find the guard of "+m.Name, func() error {
		running, err := guardRuns(ctx, client, m)
		return errors.Join(err, cluster.Expect(running, "it is not running"))
	}) {
		return
	}
	cordon := func(cordoned bool) {
		s.keepTrying(s.lifetime, "cordon or uncordon "+m.Name, func() error { return client.SetCordon(s.lifetime, m.Name, cordoned) })
	}
	cordon(true)
	if !s.evictGuard(ctx, client, m) {
		cordon(false)
		return
	}
	granted := time.Now()
	s.keepTrying(ctx, "drain "+m.Name, func() error {
		attempt, cancel := context.WithTimeout(ctx, 20*time.Second)
		defer cancel()
		_, err := client.Drain(attempt, m.Name, 15*time.Second, "--skip-wait-for-delete-timeout=1")
		return err
	})
	s.takeDown(ctx, m, fault{"reboot", powerCut.inject}, off, func() {
		s.record(Drained, m.Name, granted, time.Now(), "")
		cordon(false)
	})
}

func guardRuns(ctx context.Context, client *cluster.Cluster, m *member) (bool, error) {
	pod, err := client.Kube.CoreV1().Pods(guardNamespace).Get(ctx, guardPrefix+m.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil, err
}

// evictGuard asks far more often than kubectl, so that it finds any moment at which the budget is wrongly open.
// It waits for as long as the other loop keeps winning, which is progress too.
func (s *soak) evictGuard(ctx context.Context, client *cluster.Cluster, m *member) bool {
	// unanswered is when the first request was sent whose fate is unknown.
	var unanswered time.Time
	for sleep(ctx, 250*time.Millisecond) {
		asked := time.Now()
		running, err := guardRuns(s.lifetime, client, m)
		switch {
		case err != nil:
			continue
		case !running && unanswered.IsZero():
			s.record(Unguarded, m.Name, asked, time.Now(), "")
			return true
		case !running:
			s.record(Granted, m.Name, unanswered, time.Now(), "with the answer lost")
			return true
		}
		granted, err := client.Evict(s.lifetime, guardNamespace, guardPrefix+m.Name, false)
		switch {
		case granted:
			s.record(Granted, m.Name, asked, time.Now(), "")
			return true
		case err == nil:
			unanswered = time.Time{}
			s.update(func(h *History) { h.Refusals++ })
		case unanswered.IsZero():
			unanswered = asked
		}
	}
	return false
}
