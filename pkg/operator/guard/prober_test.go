package guard

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestVerdictFilter(t *testing.T) {
	results := map[rune]probeResult{'+': {answered: true}, '-': {failure: "cannot be reached"}, 't': {failure: probeTimedOut}}
	for history, want := range map[string]string{
		"+": "up", "-": "unknown", "--": "down", "t": "down",
		"+-": "up", "+-+-+-": "up", "+--": "down", "+t": "down",
		"--+++": "down", "--++++": "up", "--+++-+++": "down",
	} {
		var filter verdictFilter
		for _, result := range history {
			filter.add(results[result])
		}
		got := map[bool]string{true: "up", false: "down"}[filter.verdict.failure == ""]
		if !filter.known {
			got = "unknown"
		}
		require.Equal(t, want, got, history)
	}
}

func TestProberFollowsAnOperand(t *testing.T) {
	var code atomic.Int32
	code.Store(http.StatusFound)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			t.Error("a redirect was followed")
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(int(code.Load()))
	}))
	defer server.Close()

	changes := make(chan probeResult, 10)
	p := newProber(func(result probeResult) { changes <- result })
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { p.run(ctx) })

	p.watch([]string{server.URL})
	require.Equal(t, probeResult{answered: true}, <-changes)
	code.Store(http.StatusServiceUnavailable)
	require.Equal(t, probeResult{failure: "answers HTTP 503", answered: true}, <-changes)
	server.Close()
	require.Equal(t, probeResult{failure: "cannot be reached"}, <-changes)
	p.watch(nil)
	require.Eventually(t, func() bool { return len(p.results()) == 0 }, time.Minute, time.Millisecond)
}
