package agent

import (
	"context"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/planeguard/planeguard/internal/member/monitor"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

func serveWith(t *testing.T, start func(http.Handler) *httptest.Server, handler http.HandlerFunc) *httptest.Server {
	server := start(handler)
	t.Cleanup(server.Close)
	return server
}

// trusting returns a config whose cluster has the certificate that all of httptest's servers share.
func trusting(server *httptest.Server) *rest.Config {
	config := &rest.Config{Host: server.URL, BearerToken: "secret"}
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return config
}

// checkOnce returns what the agent finds wrong with an operand at the URL.
func checkOnce(t *testing.T, config *rest.Config, url string) (failure string) {
	servers, err := newAPIServers(config, "ns", "m1")
	require.NoError(t, err)
	checks, err := monitor.New("m1", "", monitor.EtcdEndpoint{}, servers.config)
	require.NoError(t, err)
	reports := make(chan protocol.Report, 100)
	checks.Changed = func(_ protocol.Config, report protocol.Report) { reports <- report }
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	checks.Configure(ctx, &protocol.Config{Operands: []protocol.Operand{{Name: "a", URLs: []string{url}}}})
	return (<-reports).Failures["a"]
}

func TestTokenGoesOnlyToAVerifiedServerThatAsksForIt(t *testing.T) {
	var tokens atomic.Int32
	handler := func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			tokens.Add(1)
		} else if r.URL.Path == "/closed" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
	secure, plain := serveWith(t, httptest.NewTLSServer, handler), serveWith(t, httptest.NewServer, handler)
	otherName := trusting(secure)
	otherName.Host = "https://kubernetes.invalid"
	for name, c := range map[string]struct {
		config       *rest.Config
		url, failure string
		getsToken    bool
	}{
		"the API server asks":        {trusting(secure), secure.URL + "/closed", "", true},
		"it does not ask":            {trusting(secure), secure.URL + "/open", "", false},
		"a server with another name": {otherName, secure.URL + "/closed", "gets no token", false},
		"one of another authority":   {&rest.Config{Host: secure.URL, BearerToken: "secret"}, secure.URL + "/closed", "gets no token", false},
		"one without TLS":            {trusting(secure), plain.URL + "/closed", "answers HTTP 401", false},
	} {
		tokens.Store(0)
		failure := checkOnce(t, c.config, c.url)
		require.Equal(t, c.getsToken, tokens.Load() > 0, name)
		require.Contains(t, failure, c.failure, name)
		require.Equal(t, c.failure == "", failure == "", name)
	}
}

func TestReportPassesASilentAPIServerAndIsNotRepeated(t *testing.T) {
	patches := make(chan string, 100)
	silent := serveWith(t, httptest.NewTLSServer, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
		panic(http.ErrAbortHandler) // Returning would send a 200, which the client might still read.
	})
	working := serveWith(t, httptest.NewTLSServer, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPatch {
			<-r.Context().Done()
			return
		}
		body, _ := io.ReadAll(r.Body)
		patches <- string(body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, "{}")
	})
	servers, err := newAPIServers(trusting(silent), "ns", "m1")
	require.NoError(t, err)
	servers.prefer(protocol.Config{Members: []protocol.Member{{Node: "m2", APIServer: working.Listener.Addr().String()}}}, protocol.Report{})
	r := newReporter(servers, "reports", "m1", io.Discard)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go r.run(ctx)

	r.set("first")
	require.Contains(t, <-patches, "first")
	require.Eventually(t, func() bool { // A slow machine may have timed the first attempt out.
		for len(patches) > 0 {
			<-patches
		}
		r.set("first")
		time.Sleep(time.Second)
		return len(patches) == 0
	}, time.Minute, time.Millisecond)
	r.resendUnless("deleted")
	require.Contains(t, <-patches, "first")
}
