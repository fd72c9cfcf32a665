package monitor

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/member/protocol"
)

func serveWith(t *testing.T, start func(http.Handler) *httptest.Server, handler http.HandlerFunc) *httptest.Server {
	server := start(handler)
	t.Cleanup(server.Close)
	return server
}

func TestAnotherMachinesAddressIsNeverDialled(t *testing.T) {
	// The hook runs before the connection is attempted, and is called directly so that nothing can be sent.
	require.ErrorContains(t, localDialer.Control("tcp4", "192.0.2.100:6443", nil), "not an address of this node")
	require.NoError(t, localDialer.Control("tcp6", "[::1]:6443", nil))
}

func TestOldEtcdIsAskedForAQuorumToo(t *testing.T) {
	old := serveWith(t, httptest.NewServer, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/health" {
			http.NotFound(w, r)
		} else if r.URL.Query().Get("serializable") != "true" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	result := localTransports{anonymous: old.Client().Transport}.etcdMetrics(old.URL).run(t.Context())
	require.Contains(t, result.Failure, "no quorum")
}

func TestPingIsAnsweredOnlyWithFreshResults(t *testing.T) {
	var sick atomic.Bool
	operand := serveWith(t, httptest.NewServer, func(w http.ResponseWriter, _ *http.Request) {
		if sick.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	reports := make(chan protocol.Report, 100)
	m := &Monitor{local: localTransports{anonymous: operand.Client().Transport}}
	m.Changed = func(_ protocol.Config, report protocol.Report) { reports <- report }
	require.NotEmpty(t, m.Failures(), "healthy with no config")

	// Nothing listens at the first URL, or for the optional operand.
	closed := httptest.NewServer(nil)
	closed.Close()
	config := protocol.Config{Operands: []protocol.Operand{{Name: "a", URLs: []string{closed.URL, operand.URL}}, {Name: "b", URLs: []string{closed.URL}, Optional: true}}}
	m.Configure(t.Context(), new(config))
	require.Empty(t, (<-reports).Failures["a"])
	require.Empty(t, m.Failures())

	sick.Store(true)
	config.Ping = "are you there"
	m.Configure(t.Context(), &config)
	report := <-reports
	for report.Ping == "" {
		report = <-reports
	}
	require.Equal(t, operand.URL+" answers HTTP 500", report.Failures["a"])
	require.Len(t, m.Failures(), 1)
}
