package kubeadm

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// breakAndWatch puts one and the same fault to our guard and the peer's, and repairs it once they have seen enough.
func breakAndWatch(b *testing.B, victim *kubeadm.Node, fault, guard string, enough func(ours, peer *window) bool) (ours, peer *window) {
	others := lab.Others(victim)
	ours = &window{Guard: guardVia(b, others[0], guard), node: others[1].Name}
	peer = &window{Guard: guardVia(b, others[0], "peer"), node: others[1].Name}
	// A guard that refuses already would have nothing to show.
	// And the last victim's agent must be back, which with no operator only the other agents can tell.
	cluster.Eventually(b, func() error {
		errs := []error{peer.Evictable(peer.node, true)}
		for _, node := range lab.Nodes {
			errs = append(errs, guardVia(b, node, guard).Evictable(node.Name, true))
		}
		return errors.Join(errs...)
	})
	breakUntil(b, victim, fault, func() bool { return enough(ours, peer) }, ours, peer)
	return ours, peer
}

// breakUntil has the windows watch one fault, and then repairs it.
func breakUntil(b *testing.B, victim *kubeadm.Node, fault string, enough func() bool, windows ...*window) {
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	var asking sync.WaitGroup
	for _, w := range windows {
		asking.Go(func() { w.watch(ctx) })
	}
	time.Sleep(rand.N(time.Second)) // So that the fault falls anywhere in the probes' periods.

	if fault == powerCut {
		require.NoError(b, victim.PowerOff(ctx))
	} else {
		require.NoError(b, victim.Crash(ctx, fault))
	}
	cluster.Eventually(b, func() error { return cluster.Expect(enough(), "a budget stays open") })
	stop()
	asking.Wait()
	brokeAt := victim.BrokeAt // The repair of etcd takes a reboot.
	require.NoError(b, victim.Repair(b.Context()))
	victim.BrokeAt = brokeAt
}

// window records the answers to dry-run evictions of a healthy member's guard, and readings of the budget.
type window struct {
	cluster.Guard
	node string

	mu                  sync.Mutex
	evictions, readings []answer
}

type answer struct {
	asked, given time.Time
	granted      bool
}

// watch asks ten times a second without waiting for answers, so that one stuck request hides nothing. An error is
// neither a grant nor a refusal.
func (w *window) watch(ctx context.Context) {
	var requests sync.WaitGroup
	defer requests.Wait()
	ask := func(answers *[]answer, request func() (bool, error)) {
		requests.Go(func() {
			asked := time.Now()
			if granted, err := request(); err == nil {
				w.mu.Lock()
				defer w.mu.Unlock()
				*answers = append(*answers, answer{asked: asked, given: time.Now(), granted: granted})
			}
		})
	}
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		ask(&w.evictions, func() (bool, error) { return w.Evict(ctx, w.Namespace, w.PodName(w.node), true) })
		ask(&w.readings, w.BudgetIsOpen)
	}
}

func (w *window) count(matches func(answer) bool) (count float64) {
	for _, a := range w.evictions {
		if matches(a) {
			count++
		}
	}
	return count
}

func (w *window) refusals() float64 { return w.count(func(a answer) bool { return !a.granted }) }

func (w *window) grants(from, to time.Time) float64 {
	return w.count(func(a answer) bool { return a.granted && a.asked.After(from) && a.asked.Before(to) })
}

func (w *window) isClosed() bool {
	closed := w.closedAt()
	return !closed.IsZero() && time.Since(closed) > time.Second
}

// closedAt returns when the budget was first seen closed and not open again, or zero.
func (w *window) closedAt() (closed time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var lastOpen time.Time
	for _, a := range w.readings {
		if a.granted && a.asked.After(lastOpen) {
			lastOpen = a.asked
		}
	}
	for _, a := range w.readings {
		if !a.granted && a.asked.After(lastOpen) && (closed.IsZero() || a.given.Before(closed)) {
			closed = a.given
		}
	}
	return closed
}
