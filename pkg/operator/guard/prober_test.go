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

	"github.com/planeguard/planeguard/internal/kube/probe"
)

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

	p, changes := newProber(), make(chan struct{}, 10)
	next := func() probe.Result {
		<-changes
		return p.results()[server.URL]
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { p.run(ctx, func() { changes <- struct{}{} }) })

	p.setURLs([]string{server.URL})
	require.Equal(t, probe.Result{StatusCode: http.StatusFound}, next())
	code.Store(http.StatusServiceUnavailable)
	require.Equal(t, "answers HTTP 503", next().Failure)
	server.Close()
	require.Zero(t, next().StatusCode)
	p.setURLs(nil)
	require.Eventually(t, func() bool { return len(p.results()) == 0 }, time.Minute, time.Millisecond)
}
