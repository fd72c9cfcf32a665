package network

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// serveHTTP listens in the machine's network until the test ends.
func (m *machine) serveHTTP(address string, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	require.NoError(m.t, server.Listener.Close())
	require.NoError(m.t, m.inNetwork(func() (err error) {
		server.Listener, err = net.Listen("tcp", address)
		return err
	}))
	server.Start()
	m.t.Cleanup(server.Close)
	return server
}

func answerOK(http.ResponseWriter, *http.Request) {}

func TestAServerThatListensOnlyOnItsNodesAddressDoesNotGetTheVirtualIP(t *testing.T) {
	l := newLAN(t)
	first := l.nodes[0]
	bound := first.serveHTTP(first.address()+":6443", answerOK)
	for _, m := range l.nodes[1:] {
		m.serveHTTP(":6443", answerOK)
	}
	config := l.pool(slowAdverts, plain4)
	config.Healthcheck = &v1alpha1.Healthcheck{TCPSocket: &v1alpha1.TCPSocketCheck{Host: v1alpha1.CheckHostNodeIP, Port: 6443}}
	l.configure(config)
	first.awaitReport("does not listen on " + plain4.String())
	client := l.probe(plain4)
	client.await("m2")

	bound.Close()
	first.awaitReport("!does not listen") // The health check sees the restart, as it does that of a real server.
	first.serveHTTP(":6443", answerOK)
	client.await("m1")
}

func TestAnAddressLeavesADeadServerThoughEveryServerMissesAnother(t *testing.T) {
	l := newLAN(t)
	var listeners []net.Listener
	for _, m := range l.nodes {
		require.NoError(t, m.inNetwork(func() error {
			listener, err := net.Listen("tcp4", ":6443") //nolint:gosec // The machine is a namespace with no uplink.
			listeners = append(listeners, listener)
			return err
		}))
	}
	config := l.pool(slowAdverts, plain4, plain6)
	config.Healthcheck = &v1alpha1.Healthcheck{TCPSocket: &v1alpha1.TCPSocketCheck{Host: v1alpha1.CheckHostNodeIP, Port: 6443}}
	l.configure(config)
	l.nodes[1].awaitReport("does not listen on")
	client := l.probe(plain4)
	client.await("m1")
	require.NoError(t, listeners[0].Close())
	client.await("m2")
	require.NoError(t, errors.Join(listeners[1].Close(), listeners[2].Close()))
}

func TestAServiceLeavesANodeWhoseKubeProxyFailsOrHasNotStarted(t *testing.T) {
	l := newLAN(t)
	var isStale atomic.Bool
	l.nodes[1].serveHTTP(":10256", answerOK)
	l.serve(service4)
	l.configure(l.pool(slowAdverts))
	l.awaitStarted()
	client := l.probe(service4)
	client.await("m2")

	l.nodes[0].serveHTTP(":10256", func(w http.ResponseWriter, _ *http.Request) {
		if isStale.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	client.await("m1")
	isStale.Store(true)
	client.await("m2")
}

func TestServicesFollowAnInterfacesNewMACAddress(t *testing.T) {
	l := newLAN(t)
	keepStaleEntries(t)
	l.serve(service4, service6)
	l.configure(l.pool(slowAdverts))
	l.awaitStarted()
	clients := l.probe(service4, service6)
	clients.await("m1")
	l.nodes[0].ip("link set eth0 address 02:00:00:00:02:01")
	time.Sleep(2 * time.Second)
	clients.reset()
	clients.await("m1")
}

func TestServicesAreServedWhereKeepalivedCannotStart(t *testing.T) {
	l := newLAN(t)
	l.serve(service4)
	for _, m := range l.nodes {
		config := l.pool(slowAdverts, plain4)
		m.write(protocol.ConfigKey, config.Encode())
		m.startAgentWith("--name=test", "--keepalived=/bin/false")
	}
	l.nodes[0].awaitReport("keepalived")
	time.Sleep(2 * time.Second)
	l.probe(service4).await("m1")
}
