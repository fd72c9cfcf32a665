package guestcluster

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// crew has at most one worker for each guest. None of its methods waits for one.
type crew struct {
	deps   Dependencies
	period time.Duration
	// wake is called when a worker has news, and when it has stopped.
	wake     func(key string)
	lifetime context.Context
	running  sync.WaitGroup

	mu      sync.Mutex
	workers map[string]*worker
}

// employ returns what the guest's worker sees. One that has outdated orders is stopped, and replaced by a later call.
func (c *crew) employ(guest *v1alpha1.GuestCluster) sight {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := keyOf(guest)
	w := c.workers[key]
	if w == nil {
		w = c.start(key, guest)
	} else if w.guest.UID != guest.UID || !equality.Semantic.DeepEqual(w.guest.Spec.NodeCleanup, guest.Spec.NodeCleanup) ||
		*w.guest.Spec.KubeconfigSecretRef != *guest.Spec.KubeconfigSecretRef {
		w.stop()
		return sight{running: true}
	}
	return w.see()
}

func (c *crew) start(key string, guest *v1alpha1.GuestCluster) *worker {
	ctx, stop := context.WithCancel(c.lifetime)
	w := &worker{guest: guest, deps: c.deps, period: c.period, stop: stop, wake: func() { c.wake(key) }, sight: sight{running: true}}
	c.workers[key] = w
	c.running.Go(func() {
		w.run(ctx)
		c.mu.Lock()
		delete(c.workers, key)
		c.mu.Unlock()
		c.wake(key)
	})
	return w
}

// dismiss stops the guest's worker. The result says whether it is still running.
func (c *crew) dismiss(key string) sight {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.workers[key]
	if w != nil {
		w.stop()
	}
	return sight{running: w != nil}
}
