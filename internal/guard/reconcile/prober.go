package reconcile

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
)

// probeSchedule notices a silent operand within one period and the timeout, and one that refuses within two periods.
// One lost connection causes no hold, and an operand that comes back for an instant does not end one.
var probeSchedule = probe.Schedule{
	Period: 300 * time.Millisecond, Timeout: 2 * time.Second,
	FailureThreshold: 2, SuccessThreshold: 4, FailOnTimeout: true,
}

// prober probes a changing set of URLs in the background. To a bare host:port it only keeps a connection open.
type prober struct {
	loop *controller.Loop
	// changed is called after each new result.
	changed func()
	stops   map[string]func()
	results kube.SyncMap[string, probe.Result]
}

// setURLs replaces the set of URLs. Only the loop's sync may call it.
func (p *prober) setURLs(urls []string) {
	for url, stop := range p.stops {
		if !slices.Contains(urls, url) {
			stop()
			delete(p.stops, url)
			p.results.Delete(url)
		}
	}
	for _, url := range urls {
		record := func(result probe.Result) {
			p.results.Store(url, result)
			p.changed()
		}
		switch {
		case p.stops[url] != nil:
		case strings.Contains(url, "://"):
			p.stops[url] = p.loop.Go(func(ctx context.Context) { probe.Watch(ctx, url, probeSchedule, record) })
		default:
			p.stops[url] = p.loop.Go(func(ctx context.Context) { probe.WatchConnection(ctx, url, record) })
		}
	}
}
