package guard

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/planeguard/planeguard/internal/kube/probe"
)

const probeTimeout = 2 * time.Second

// probeSchedule notices a silent operand within one period and the timeout, and one that refuses within two periods.
// One lost connection causes no hold, and an operand that comes back for an instant does not end one.
var probeSchedule = probe.Schedule{
	Period: 300 * time.Millisecond, FailureThreshold: 2, SuccessThreshold: 4, FailOnTimeout: true,
}

// prober probes a changing set of URLs in the background.
type prober struct {
	// urls carries the newest set of URLs to run.
	urls chan []string

	mu     sync.Mutex
	latest map[string]probe.Result
}

func newProber() *prober {
	return &prober{urls: make(chan []string, 1), latest: map[string]probe.Result{}}
}

// setURLs replaces the set of URLs. It must not be called concurrently, and never blocks.
func (p *prober) setURLs(urls []string) {
	select {
	case <-p.urls:
	default:
	}
	p.urls <- urls
}

func (p *prober) results() map[string]probe.Result {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.latest)
}

// run calls changed after each new result, until the context ends.
func (p *prober) run(ctx context.Context, changed func()) {
	transport := probe.NewTransport()
	defer transport.CloseIdleConnections()
	var watches sync.WaitGroup
	defer watches.Wait()
	watch := func(ctx context.Context, url string) {
		get := func() probe.Result { return probe.HTTPGet(ctx, transport, url, probeTimeout) }
		probe.Watch(ctx, probeSchedule, get, func(result probe.Result) {
			p.mu.Lock()
			defer p.mu.Unlock()
			if ctx.Err() == nil { // Otherwise the URL has just been dropped.
				p.latest[url] = result
				changed()
			}
		})
	}
	running := map[string]context.CancelFunc{}
	for {
		select {
		case <-ctx.Done():
			return
		case urls := <-p.urls:
			p.mu.Lock()
			for url, stop := range running {
				if !slices.Contains(urls, url) {
					stop()
					delete(running, url)
					delete(p.latest, url)
				}
			}
			p.mu.Unlock()
			for _, url := range urls {
				if running[url] == nil {
					watchCtx, stop := context.WithCancel(ctx)
					running[url] = stop
					watches.Go(func() { watch(watchCtx, url) })
				}
			}
		}
	}
}
