package nodelifecycle

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/kube"
)

// providerClient puts a time limit on a provider, even on one that ignores its context.
type providerClient struct {
	provider Provider
	timeout  time.Duration
	// overdue has the UID of each Node whose last call timed out and has not returned, so that calls cannot pile up.
	overdue sync.Map
}

// state returns either a known State or an error, never both.
func (c *providerClient) state(ctx context.Context, node *corev1.Node) (State, error) {
	errLate := fmt.Errorf("no answer within %s", c.timeout)
	if _, found := c.overdue.Load(node.UID); found {
		return "", errLate
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var state State
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		state, err = c.provider.State(ctx, node.DeepCopy())
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		c.overdue.Store(node.UID, done)
		go func() {
			<-done
			c.overdue.CompareAndDelete(node.UID, done)
		}()
	}
	switch {
	case ctx.Err() != nil: // A provider may mistake its own cancellation for a missing machine.
		return "", errLate
	case err != nil:
		return "", err
	case !slices.Contains([]State{Present, Stopped, Gone, NotMine}, state):
		return "", fmt.Errorf("unknown state %q", state)
	}
	return state, nil
}

const (
	// The providerCheck asks about several Nodes at once, so that one slow answer delays no deletion.
	parallelChecks = 4
	// maxMisses bounds its calls to a provider that finds nothing. Other providers' Nodes do not count.
	maxMisses = 16
)

// providerCheck tests that the provider can find the machine of some Ready Node, because one that looks in the wrong
// place says that every machine is gone. A limit on the share of unready Nodes would not do: dead Nodes never
// recover, so they would block all deletions for good.
type providerCheck struct {
	client   *providerClient
	period   time.Duration
	selected func() []*corev1.Node

	mu        sync.Mutex
	last      checkResult
	checkedAt time.Time
}

// checkResult is what the provider says of the Ready Nodes.
type checkResult int

const (
	findsMachine checkResult = iota + 1
	findsNoMachine
	// recognizesNoNode means that it has answered NotMine for every one.
	recognizesNoNode
)

// resultSince reuses the result of a recent check, if that was made after the given time.
func (c *providerCheck) resultSince(ctx context.Context, since time.Time) checkResult {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.checkedAt.Before(since) || time.Since(c.checkedAt) >= c.period {
		c.checkedAt = time.Now()
		c.last = c.askAboutReadyNodes(ctx)
		if c.last != findsMachine { // A failure counts from its end, or each Node that waited for it would try again.
			c.checkedAt = time.Now()
		}
	}
	return c.last
}

func (c *providerCheck) askAboutReadyNodes(ctx context.Context) checkResult {
	ctx, stop := context.WithTimeout(ctx, c.client.timeout)
	defer stop()
	var found atomic.Bool
	var misses atomic.Int32
	var calls errgroup.Group
	calls.SetLimit(parallelChecks)
	nodes := kube.Filter(c.selected(), kube.IsNodeReady)
	for _, i := range rand.Perm(len(nodes)) { //nolint:gosec // Any order will do.
		if ctx.Err() != nil || misses.Load() >= maxMisses {
			break
		}
		calls.Go(func() error {
			if ctx.Err() != nil {
				return nil
			}
			if state, _ := c.client.state(ctx, nodes[i]); state == Present {
				found.Store(true)
				stop()
			} else if state != NotMine {
				misses.Add(1)
			}
			return nil
		})
	}
	_ = calls.Wait() // None fails.
	switch {
	case found.Load():
		return findsMachine
	case len(nodes) > 0 && misses.Load() == 0 && ctx.Err() == nil:
		return recognizesNoNode
	}
	return findsNoMachine
}
