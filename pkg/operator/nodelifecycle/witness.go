package nodelifecycle

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
)

const (
	// Several Nodes are asked about at once, so that one slow answer holds up no deletion.
	witnessesAtOnce = 4
	// maxMisses bounds the calls to a provider that finds nothing. Other providers' Nodes do not count.
	maxMisses = 16
)

// witness checks that the provider can find the machine of a Ready Node. One that looks in the wrong place says
// that every machine is gone. A brake on the share of unready Nodes would not do: dead Nodes never recover,
// so they would hold it on for good.
type witness struct {
	asker  *asker
	period time.Duration
	ready  func() []*corev1.Node

	mu      sync.Mutex
	found   bool
	askedAt time.Time
}

// foundSince answers from a recent check, if that was made after the given time.
func (w *witness) foundSince(ctx context.Context, since time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.askedAt.Before(since) || time.Since(w.askedAt) >= w.period {
		began := time.Now()
		// A failure is remembered from its end, or the Nodes that waited for it would each try again.
		if w.found, w.askedAt = w.search(ctx), began; !w.found {
			w.askedAt = time.Now()
		}
	}
	return w.found
}

func (w *witness) search(ctx context.Context) bool {
	ctx, stop := context.WithTimeout(ctx, w.asker.timeout)
	defer stop()
	candidates := slices.Clone(w.ready())
	rand.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] }) //nolint:gosec // Any order will do.
	var found atomic.Bool
	var misses atomic.Int32
	var asking errgroup.Group
	asking.SetLimit(witnessesAtOnce)
	for _, node := range candidates {
		if ctx.Err() != nil || misses.Load() >= maxMisses {
			break
		}
		asking.Go(func() error {
			if ctx.Err() != nil {
				return nil
			}
			if state := w.asker.ask(ctx, node).state; state == Present {
				found.Store(true)
				stop()
			} else if state != NotMine {
				misses.Add(1)
			}
			return nil
		})
	}
	_ = asking.Wait() // None fails.
	return found.Load()
}
