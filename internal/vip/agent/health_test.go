package agent

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/transport"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// checkOf returns a quick health check of the server. With no path it only connects.
func checkOf(server *httptest.Server, path string) *v1alpha1.Healthcheck {
	port := server.Listener.Addr().(*net.TCPAddr).Port
	target := v1alpha1.TCPSocketCheck{Host: v1alpha1.CheckHostLoopback, Port: int32(port)}
	check := &v1alpha1.Healthcheck{PeriodMilliseconds: 1, TimeoutMilliseconds: 60_000, FailureThreshold: 2, SuccessThreshold: 3}
	if path == "" {
		check.TCPSocket = &target
	} else {
		check.HTTPGet = &v1alpha1.HTTPGetCheck{TCPSocketCheck: target, Scheme: corev1.URISchemeHTTP, Path: path}
	}
	return check
}

func TestAFailureNamesTheTargetAndNeverQuotesIt(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.RequestURI() {
		case "/ok?verbose=1":
		case "/moved":
			http.Redirect(w, r, "/failing", http.StatusFound)
		case "/hangs":
			<-r.Context().Done()
		case "/banner":
			connection, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(connection, "SECRET banner\r\n")
			_ = connection.Close()
		default:
			http.Error(w, "SECRET", http.StatusInternalServerError)
		}
	}))
	defer server.Close()
	firstResult := func(check *v1alpha1.Healthcheck) string {
		var checker healthChecker
		checker.ensure(t.Context(), check, nodeIP)
		defer checker.cancel()
		return (<-checker.changes).failure
	}
	for path, want := range map[string]string{
		"":              "",
		"/ok?verbose=1": "",
		"/moved":        "",
		"/failing":      server.URL + "/failing answers HTTP 500",
		"/hangs":        server.URL + "/hangs does not answer",
		"/banner":       server.URL + "/banner gives no answer in that protocol",
	} {
		check := checkOf(server, path)
		if path == "/hangs" {
			check.TimeoutMilliseconds = 50
		}
		require.Equal(t, want, firstResult(check), path)
	}
	server.Close()
	require.Contains(t, firstResult(checkOf(server, "")), "connection refused")
}

func TestOnlyAChangeOfHealthIsPassedOn(t *testing.T) {
	statuses := []int{200, 500, 200, 500, 501, 502, 503, 200, 200, 504, 200, 200, 200, 200}
	changes := make(mailbox[health], 1)
	seen := make(chan string, len(statuses))
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		count := int(requests.Add(1))
		if count > len(statuses) {
			return
		}
		select {
		case change := <-changes:
			seen <- change.failure
		default:
			seen <- "."
		}
		w.WriteHeader(statuses[count-1])
	}))
	defer server.Close()
	go watchHealth(t.Context(), *checkOf(server, "/"), nodeIP, nil, changes)

	// Each request finds the outcome of the one before it.
	failure := server.URL + "/ answers HTTP 501"
	for i, want := range []string{".", "", ".", ".", ".", failure, ".", ".", ".", ".", ".", ".", ".", ""} {
		select {
		case got := <-seen:
			require.Equal(t, want, got, "request %d", i)
		case <-time.After(time.Minute):
			t.Fatal("the probes have stopped")
		}
	}
}

func TestAnEditedCheckKeepsTheLastResult(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	checker := idleAgent(t).health
	checker.ensure(t.Context(), checkOf(server, ""), nodeIP)
	require.Contains(t, checker.failure, "has not run yet")
	checker.health = <-checker.changes

	checker.ensure(t.Context(), checkOf(server, "/missing"), nodeIP)
	require.Empty(t, checker.failure)
	checker.health = <-checker.changes
	require.Contains(t, checker.failure, "404")

	checker.ensure(t.Context(), nil, nodeIP)
	require.Empty(t, checker.failure)
	require.Nil(t, checker.changes, "a late result of the old check must not arrive")
}

func TestAServerThatRefusesTheCheckRanksAboveADeadOne(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer token" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	firstResult := func(authenticated http.RoundTripper) health {
		check := checkOf(server, "/readyz")
		check.HTTPGet.Scheme = corev1.URISchemeHTTPS
		checker := healthChecker{authenticated: authenticated}
		checker.ensure(t.Context(), check, nodeIP)
		defer checker.cancel()
		return <-checker.changes
	}
	require.Zero(t, firstResult(transport.NewBearerAuthRoundTripper("token", server.Client().Transport)))
	require.True(t, firstResult(transport.NewBearerAuthRoundTripper("token", &http.Transport{})).refused, "it is not trusted")
	refused := firstResult(nil)
	server.Close()
	dead := firstResult(nil)

	// Each list goes from the best node to the worst. Every priority of one must be above all those of the next.
	for _, penalties := range [][]int{
		{health{}.penalty(true, false), health{}.penalty(true, true), dead.penalty(true, false)},
		{health{}.penalty(true, false), refused.penalty(true, false), refused.penalty(true, true), dead.penalty(true, true)},
		{health{}.penalty(false, false), refused.penalty(false, false), dead.penalty(false, false)},
	} {
		const highest, lowest = 254, 192 // Of static pods, and of a pool's first five nodes.
		for i := 1; i < len(penalties); i++ {
			require.Greater(t, lowest-penalties[i-1], highest-penalties[i], penalties)
		}
	}
}

func TestOneFailureAmongRefusalsChangesNothing(t *testing.T) {
	var requests atomic.Int32
	done := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		status := http.StatusUnauthorized
		switch requests.Add(1) {
		case 5:
			status = http.StatusInternalServerError
		case 10:
			close(done)
		}
		w.WriteHeader(status)
	}))
	defer server.Close()
	changes := make(mailbox[health], 1)
	go watchHealth(t.Context(), *checkOf(server, "/"), nodeIP, nil, changes)
	<-done
	require.True(t, (<-changes).refused)
}
