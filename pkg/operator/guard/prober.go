package guard

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"
)

// A silent operand is noticed within probePeriod+probeTimeout, one that says no within two periods.
const (
	probePeriod  = 300 * time.Millisecond
	probeTimeout = 2 * time.Second
	// passesToRecover keeps an operand that comes back for an instant from reopening the budget.
	passesToRecover = 4
	maxProbeBody    = 16 << 10
)

// probeResult is the controller's own verdict on one URL.
type probeResult struct {
	// failure completes a sentence that starts with the URL. It is "" if the operand is healthy.
	failure string
	// answered is whether the network lets us through.
	answered bool
}

const probeTimedOut = "does not answer"

// verdictFilter keeps one lost connection from causing a hold, and one pass from ending it.
type verdictFilter struct {
	verdict  probeResult
	known    bool
	failures int
	passes   int
}

func (f *verdictFilter) add(result probeResult) {
	var convincing bool
	if result.failure == "" {
		f.failures, f.passes = 0, f.passes+1
		convincing = !f.known || f.passes >= passesToRecover
	} else {
		f.failures, f.passes = f.failures+1, 0
		convincing = f.failures >= 2 || result.failure == probeTimedOut
	}
	if convincing {
		f.verdict, f.known = result, true
	}
}

// prober probes a changing set of URLs in the background.
type prober struct {
	client *http.Client
	// changed is called with each new verdict.
	changed func(probeResult)
	// wanted carries the latest set of URLs to run.
	wanted chan []string

	mu       sync.Mutex
	verdicts map[string]probeResult
}

func newProber(changed func(probeResult)) *prober {
	return &prober{
		client: &http.Client{
			// Like the kubelet: no proxy, no credentials, and no check of a certificate that we cannot know.
			Transport:     &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, IdleConnTimeout: time.Minute}, //nolint:gosec // See above.
			Timeout:       probeTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		changed:  changed,
		wanted:   make(chan []string, 1),
		verdicts: map[string]probeResult{},
	}
}

// watch replaces the set of URLs. It must not be called concurrently, and never blocks.
func (p *prober) watch(urls []string) {
	select {
	case <-p.wanted:
	default:
	}
	p.wanted <- urls
}

func (p *prober) results() map[string]probeResult {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.verdicts)
}

func (p *prober) run(ctx context.Context) {
	var loops sync.WaitGroup
	defer p.client.CloseIdleConnections()
	defer loops.Wait()
	running := map[string]context.CancelFunc{}
	for {
		select {
		case <-ctx.Done():
			return
		case urls := <-p.wanted:
			for url, stop := range running {
				if !slices.Contains(urls, url) {
					stop()
					delete(running, url)
					p.mu.Lock()
					delete(p.verdicts, url)
					p.mu.Unlock()
				}
			}
			for _, url := range urls {
				if running[url] == nil {
					loopCtx, stop := context.WithCancel(ctx)
					running[url] = stop
					loops.Go(func() { p.loop(loopCtx, url) })
				}
			}
		}
	}
}

func (p *prober) loop(ctx context.Context, url string) {
	ticker := time.NewTicker(probePeriod)
	defer ticker.Stop()
	var filter verdictFilter
	for {
		if filter.add(p.probe(ctx, url)); filter.known && p.record(ctx, url, filter.verdict) {
			p.changed(filter.verdict)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// record stores a verdict unless the URL has been dropped, and reports whether it is news.
func (p *prober) record(ctx context.Context, url string, verdict probeResult) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if old, known := p.verdicts[url]; ctx.Err() != nil || known && old == verdict {
		return false
	}
	p.verdicts[url] = verdict
	return true
}

func (p *prober) probe(ctx context.Context, url string) probeResult {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return probeResult{failure: "is not a valid URL"}
	}
	request.Header.Set("User-Agent", "planeguard-probe")
	response, err := p.client.Do(request)
	if os.IsTimeout(err) {
		return probeResult{failure: probeTimedOut}
	} else if err != nil {
		return probeResult{failure: "cannot be reached"}
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxProbeBody) // Only so that the connection can be used again.
	if response.StatusCode >= http.StatusBadRequest {
		return probeResult{failure: fmt.Sprintf("answers HTTP %d", response.StatusCode), answered: true}
	}
	return probeResult{answered: true}
}
