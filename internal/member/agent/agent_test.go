package agent

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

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

func transportsFor(t *testing.T, config *rest.Config) localTransports {
	servers, err := newAPIServers(config, "ns", "m1")
	require.NoError(t, err)
	local, err := newLocalTransports(servers.config)
	require.NoError(t, err)
	return local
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
		tokens       int32
	}{
		"the API server asks":        {trusting(secure), secure.URL + "/closed", "", 1},
		"it does not ask":            {trusting(secure), secure.URL + "/open", "", 0},
		"a server with another name": {otherName, secure.URL + "/closed", "gets no token", 0},
		"one of another authority":   {&rest.Config{Host: secure.URL, BearerToken: "secret"}, secure.URL + "/closed", "gets no token", 0},
		"one without TLS":            {trusting(secure), plain.URL + "/closed", "answers HTTP 401", 0},
	} {
		tokens.Store(0)
		result := transportsFor(t, c.config).httpCheck(c.url).run(t.Context())
		require.Equal(t, c.tokens, tokens.Load(), name)
		require.Contains(t, result.Failure, c.failure, name)
		require.Equal(t, c.failure == "", result.Passed(), name)
	}
}

func TestAnotherMachinesAddressIsNeverDialled(t *testing.T) {
	// The hook runs before the connection is attempted, and is called directly so that nothing can be sent.
	require.ErrorContains(t, localDialer.Control("tcp4", "192.0.2.100:6443", nil), "not an address of this node")
	require.NoError(t, localDialer.Control("tcp6", "[::1]:6443", nil))
}

func TestMembersAreReadFromMetrics(t *testing.T) {
	const common = "# HELP etcd_server_id Server ID.\n# TYPE etcd_server_id gauge\netcd_server_id{server_id=\"a\"} 1\n" +
		"etcd_server_is_leader 1\netcd_server_is_learner 0\netcd_server_is_leader_too 7\n" +
		"etcd_network_active_peers{Local=\"a\",Remote=\"b\"} 1\netcd_network_active_peers{Local=\"a\",Remote=\"c\"} 0\n"
	var known string
	for id, value := range map[string]int{"a": 1, "b": 1, "c": 1, "d": 1, "removed": 0} {
		known += fmt.Sprintf("etcd_network_known_peers{Local=\"a\",Remote=%q} %d\n", id, value)
	}
	self, peer := protocol.EtcdMember{ID: "a", Leader: true}, protocol.EtcdMember{ID: "b", Connection: protocol.Connected}

	cluster, err := parseMetrics(strings.NewReader(common + known))
	require.NoError(t, err)
	down := []protocol.EtcdMember{{ID: "c", Connection: protocol.Disconnected}, {ID: "d", Connection: protocol.Disconnected}}
	require.Equal(t, &protocol.EtcdCluster{LocalID: "a", Complete: true, Members: append([]protocol.EtcdMember{self, peer}, down...)}, cluster)

	cluster, err = parseMetrics(strings.NewReader(common))
	require.NoError(t, err)
	require.Equal(t, &protocol.EtcdCluster{LocalID: "a", Members: []protocol.EtcdMember{self, peer}}, cluster, "as etcd 3.5 has them")

	_, err = parseMetrics(strings.NewReader("404 page not found\n"))
	require.ErrorContains(t, err, "does not serve etcd's metrics")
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
	m := &monitor{local: localTransports{anonymous: operand.Client().Transport}}
	m.changed = func(_ protocol.Config, report protocol.Report) { reports <- report }
	require.NotEmpty(t, m.failures(), "healthy with no config")

	// Nothing listens at the first URL, or for the optional operand.
	closed := httptest.NewServer(nil)
	closed.Close()
	config := protocol.Config{Operands: []protocol.Operand{{Name: "a", URLs: []string{closed.URL, operand.URL}}, {Name: "b", URLs: []string{closed.URL}, Optional: true}}}
	m.configure(t.Context(), new(config))
	require.Empty(t, (<-reports).Failures["a"])
	require.Empty(t, m.failures())

	sick.Store(true)
	config.Ping = "are you there"
	m.configure(t.Context(), &config)
	report := <-reports
	for report.Ping == "" {
		report = <-reports
	}
	require.Equal(t, operand.URL+" answers HTTP 500", report.Failures["a"])
	require.Len(t, m.failures(), 1)
}

func TestReportPassesASilentAPIServerAndIsNotRepeated(t *testing.T) {
	patches := make(chan string, 100)
	silent := serveWith(t, httptest.NewTLSServer, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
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
