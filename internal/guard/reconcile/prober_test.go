package reconcile

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/controller"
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

	changes := make(chan struct{}, 10)
	p := &prober{loop: &controller.Loop{Lifetime: t.Context()}, stops: map[string]func(){}, changed: func() { changes <- struct{}{} }}
	next := func() probe.Result {
		<-changes
		return p.results.Get(server.URL)
	}

	p.setURLs([]string{server.URL})
	require.Equal(t, probe.Result{StatusCode: http.StatusFound}, next())
	code.Store(http.StatusServiceUnavailable)
	require.Equal(t, "answers HTTP 503", next().Failure)
	server.Close()
	require.Zero(t, next().StatusCode)
	p.setURLs(nil)
	require.Empty(t, p.results.Clone())
}
