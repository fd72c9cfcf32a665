package agent

import (
	"context"
	"errors"
	"time"

	"github.com/planeguard/planeguard/internal/member/monitor"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	// A test of the webhook that fails is repeated, after a pause that grows from the first to the second.
	firstTestPause, lastTestPause = 100 * time.Millisecond, 30 * time.Second
	// testPatience is how long an API server may take to learn of a new configuration.
	testPatience = 3 * time.Second
)

// testSubject is all that can change whether the webhook is called.
type testSubject struct {
	configuration string
	// apiServerUp changes with each restart, which may bring other flags.
	apiServerUp bool
}

// follow starts a new test whenever its outcome could differ.
func (h *webhook) follow(config protocol.Config, report protocol.Report) {
	failure, runsOne := report.Failures[protocol.APIServer]
	subject := testSubject{configuration: config.Webhook, apiServerUp: runsOne && failure == ""}
	if last := h.tested.Swap(&subject); last == nil || *last != subject {
		h.retest.send()
	}
}

// keepTesting finds out whether this node's API server really calls the webhook, until the context ends. Only then
// does the controller let a call that fails refuse the eviction.
func (h *webhook) keepTesting(ctx context.Context) {
	var began time.Time
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.retest:
			began = time.Now()
		case <-retry:
		}
		retry = nil
		if subject := h.tested.Load(); subject.configuration == "" || !subject.apiServerUp {
			continue
		}
		failure := h.test(ctx)
		if failure == "" || time.Since(began) > testPatience {
			h.monitor.SetWebhookResult(failure == "", failure)
		}
		if failure != "" {
			retry = time.After(min(max(firstTestPause, time.Since(began)/2), lastTestPause))
		}
	}
}

// test returns why the webhook is not called, or "".
func (h *webhook) test(ctx context.Context) (failure string) {
	for _, host := range ownAPIServers(h.monitor.CurrentConfig()) {
		attempt, cancel := context.WithTimeout(ctx, monitor.CheckTimeout)
		checked, err := h.ask(attempt, host, protocol.NoMember)
		cancel()
		if err == nil && checked.Node == h.monitor.Node {
			return ""
		} else if errors.Is(err, protocol.ErrNotCalled) {
			return "its API server cannot reach the member agent, or does not trust its certificate"
		}
	}
	return "its API server does not answer the member agent's test of the webhook"
}
