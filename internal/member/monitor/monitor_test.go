package monitor

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/kube/probe"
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

func TestCheckReadsEtcdAgainOnlyIfItsLastReadingCouldLetAVoterGo(t *testing.T) {
	fresh := &protocol.EtcdCluster{LocalID: "a"}
	source := etcdSource{
		check: check{run: func(context.Context) probe.Result { return probe.Result{StatusCode: http.StatusOK} }},
		read:  func(context.Context) (*protocol.EtcdCluster, probe.Result) { return fresh, probe.Result{} },
	}
	for name, test := range map[string]struct {
		last []protocol.EtcdMember
		want *protocol.EtcdCluster
	}{
		"a follower that hears from all":     {[]protocol.EtcdMember{{ID: "a"}, {ID: "b", Connection: protocol.Connected}}, nil},
		"the leader may know of a new voter": {[]protocol.EtcdMember{{ID: "a", Leader: true}}, fresh},
		"a disconnected voter may be back":   {[]protocol.EtcdMember{{ID: "a"}, {ID: "b", Connection: protocol.Disconnected}}, fresh},
	} {
		m := &Monitor{sources: []etcdSource{source}, probes: map[string]*operandProbe{protocol.Etcd: {checks: []check{source.check}}}}
		m.report.Etcd = &protocol.EtcdCluster{LocalID: "a", Members: test.last}
		require.Equal(t, test.want, m.CheckNow(t.Context()).Etcd, name)
	}
}
