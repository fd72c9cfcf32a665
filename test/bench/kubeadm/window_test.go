package kubeadm

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// breakAndWatch puts one and the same fault to our guard and the peer's, and repairs it once they have seen enough.
func breakAndWatch(b *testing.B, victim *kubeadm.Node, fault, guard string, enough func(ours, peer *window) bool) (ours, peer *window) {
	// The last victim's API server is the one most likely to have no agent yet.
	others := lab.Others(victim)
	slices.SortFunc(others, func(a, b *kubeadm.Node) int { return b.BrokeAt.Compare(a.BrokeAt) })
	ours = &window{Guard: guardVia(b, others[0], guard), node: others[1].Name}
	peer = &window{Guard: guardVia(b, others[0], "peer"), node: others[1].Name}
	// A guard that refuses already would have nothing to show.
	cluster.Eventually(b, func() error { return errors.Join(ours.Evictable(ours.node, true), peer.Evictable(peer.node, true)) })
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
	inject(b, victim, fault)
	cluster.Eventually(b, func() error { return cluster.Expect(enough(), "a budget stays open") })
	stop()
	asking.Wait()
	brokeAt := victim.BrokeAt // The repair of etcd takes a reboot.
	require.NoError(b, victim.Repair(b.Context()))
	victim.BrokeAt = brokeAt
}

func inject(b *testing.B, victim *kubeadm.Node, fault string) {
	if fault == powerCut {
		require.NoError(b, victim.PowerOff(b.Context()))
	} else {
		require.NoError(b, victim.Crash(b.Context(), fault))
	}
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

// forbidGrants fails the benchmark for each eviction that was asked for after that time, and granted. It lets the
// benchmark go on, so that the figures are still printed.
func (w *window) forbidGrants(since time.Time, event string) {
	for _, a := range w.evictions {
		if a.granted && a.asked.After(since) {
			w.T.Errorf("Wrong grant for %s: asked for %s after %s at %s, and answered in %s",
				w.node, a.asked.Sub(since), event, since.Format(time.StampMilli), a.given.Sub(a.asked))
		}
	}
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
