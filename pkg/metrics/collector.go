// Package metrics gives an operator that vendors planeguard's controllers the planeguard operator's own metrics of
// guards, pools and guests, so that the same alerts and dashboard work.
package metrics

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/metrics"

	"github.com/planeguard/planeguard/internal/kube"
	series "github.com/planeguard/planeguard/internal/metrics"
	listers "github.com/planeguard/planeguard/pkg/generated/listers/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// Collector reports on what has been added to it. Its zero value is ready for use. Register it once, with
// legacyregistry.CustomMustRegister, and controllercmd serves it.
//
// Each addition lasts until its context ends, so give that of the leader's term. Adding the same thing again replaces
// it.
type Collector struct {
	metrics.BaseStableCollector

	mu      sync.Mutex
	sources map[string]source
}

type source struct {
	lifetime context.Context
	report   func(series.Scrape)
}

// AddGuard reports on one guard. Set the guard's OnStatus to the result.
func (c *Collector) AddGuard(ctx context.Context, config guard.Config) func(guard.Status) {
	name := cache.NewObjectName(config.Namespace, config.Name)
	var last atomic.Pointer[guard.Status]
	last.Store(&guard.Status{})
	c.add(ctx, "guard "+name.String(), func(s series.Scrape) { s.Guard(name, *last.Load()) })
	return func(status guard.Status) { last.Store(&status) }
}

// AddPools reports on every VirtualIPPool of the lister.
func (c *Collector) AddPools(ctx context.Context, pools listers.VirtualIPPoolLister) {
	c.add(ctx, "pools", func(s series.Scrape) {
		for _, pool := range kube.List(pools, labels.Everything()) {
			s.Pool(pool)
		}
	})
}

// AddGuests reports on every GuestCluster of the lister.
func (c *Collector) AddGuests(ctx context.Context, guests listers.GuestClusterLister) {
	c.add(ctx, "guests", func(s series.Scrape) {
		for _, guest := range kube.List(guests, labels.Everything()) {
			s.Guest(guest)
		}
	})
}

func (c *Collector) add(ctx context.Context, key string, report func(series.Scrape)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sources == nil {
		c.sources = map[string]source{}
	}
	c.sources[key] = source{lifetime: ctx, report: report}
}

// DescribeWithStability is part of metrics.StableCollector.
func (*Collector) DescribeWithStability(out chan<- *metrics.Desc) { series.Describe(out) }

// CollectWithStability is part of metrics.StableCollector.
func (c *Collector) CollectWithStability(out chan<- metrics.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, s := range c.sources {
		if s.lifetime.Err() != nil {
			delete(c.sources, key)
		} else {
			s.report(out)
		}
	}
}
