package failover

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
)

const (
	checkPeriod = 300 * time.Millisecond
	// checkTimeout is short because an API server whose etcd has died goes silent, and would not pass on the report
	// of that death. Moving for no reason costs only a reconnection, and happens only if another server is quicker.
	checkTimeout = 500 * time.Millisecond
	// moveTimeout outlasts an election of etcd's leader, at whose end the first server to answer is taken at once.
	moveTimeout = 2500 * time.Millisecond
	// giveUpAfter is how long no endpoint may answer before the configured address is used again, and then
	// how long until they are tried again.
	giveUpAfter = 10 * time.Second
	dialTimeout = 3 * time.Second
)

// dialer dials the API server in use.
type dialer struct {
	configured string // host:port
	// readyz and object are the URLs of the two checks.
	readyz, object string
	tlsConfig      *tls.Config
	config         *rest.Config
	connections    *connrotation.Dialer
	// current is the endpoint in use, or nil for the configured address.
	current atomic.Pointer[endpoint]
}

// endpoint is one API server, with a connection of its own for checks.
type endpoint struct {
	address   string
	transport *http.Transport
	// checks adds the credentials to transport, which verifies the server.
	checks http.RoundTripper
}

// newDialer returns a dialer for the server of config. It dials the configured address until run finds better.
// objectPath is that of a small object that the client may get. It need not exist.
func newDialer(config *rest.Config, objectPath string) (*dialer, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	d := &dialer{
		configured: net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443")),
		readyz:     (&url.URL{Scheme: "https", Host: server.Host, Path: "/readyz"}).String(),
		object:     (&url.URL{Scheme: "https", Host: server.Host, Path: objectPath}).String(),
		tlsConfig:  tlsConfig,
		config:     rest.CopyConfig(config),
	}
	// library-go's wrapper would replace the dialer of each endpoint, and so check whichever server the Service picks.
	d.config.WrapTransport = nil
	d.connections = connrotation.NewDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		// Any other address is a proxy's.
		if current := d.current.Load(); current != nil && address == d.configured {
			address = current.address
		}
		return dial(ctx, network, address)
	})
	return d, nil
}

var dial = (&net.Dialer{Timeout: dialTimeout, KeepAlive: 30 * time.Second}).DialContext

// DialContext is for the Dial field of a rest.Config.
func (d *dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	for {
		before := d.current.Load()
		connection, err := d.connections.DialContext(ctx, network, address)
		if d.current.Load() == before {
			return connection, err
		}
		// It was made too late to be closed with the others, and may lead to the server that has failed.
		if err == nil {
			_ = connection.Close()
		}
	}
}

// run keeps the dialer on a working one of the addresses until the context ends.
func (d *dialer) run(ctx context.Context, addresses func() []string) {
	lastAnswer := time.Now()
	for pause := time.Duration(0); controller.Sleep(ctx, pause); {
		pause = checkPeriod
		current := d.current.Load()
		candidates := addresses()
		// With one API server there is nowhere to move to.
		working := current == nil && len(candidates) < 2 || current != nil && d.reads(ctx, current, checkTimeout)
		if !working {
			working = d.move(ctx, current, candidates)
		}
		if working {
			lastAnswer = time.Now()
		} else if time.Since(lastAnswer) > giveUpAfter {
			d.use(ctx, nil)
			pause = giveUpAfter
		}
	}
}

// move switches to whichever address answers first, unless that is the one in use, and reports whether any did.
func (d *dialer) move(ctx context.Context, from *endpoint, addresses []string) bool {
	address, err := kube.OnAnyServer(ctx, addresses, 0, func(ctx context.Context, address string) (string, error) {
		candidate := d.endpoint(address)
		defer candidate.transport.CloseIdleConnections()
		if !d.ready(ctx, candidate) || !d.reads(ctx, candidate, moveTimeout) {
			return "", errors.New(address + " does not work")
		}
		return address, nil
	})
	if err == nil && (from == nil || address != from.address) {
		d.use(ctx, d.endpoint(address))
	}
	return err == nil
}

// use closes every connection, so that watches and requests start again on the next endpoint.
func (d *dialer) use(ctx context.Context, next *endpoint) {
	previous := d.current.Swap(next)
	if previous == next {
		return
	}
	if previous != nil {
		previous.transport.CloseIdleConnections()
	}
	d.connections.CloseAll()
	address := d.configured
	if next != nil {
		address = next.address
	}
	klog.FromContext(ctx).Info("Using API server", "address", address)
}

func (d *dialer) endpoint(address string) *endpoint {
	transport := &http.Transport{
		TLSClientConfig: d.tlsConfig,
		DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, "tcp", address) },
	}
	e := &endpoint{address: address, transport: transport, checks: transport}
	// An error here is one of the config, and stops the client itself from being made.
	if authenticated, err := rest.HTTPWrappersForConfig(d.config, transport); err == nil {
		e.checks = authenticated
	}
	return e
}

// ready takes only a pass for healthy. A 401 says nothing: it is also the answer of a server that has lost its etcd.
func (d *dialer) ready(ctx context.Context, server *endpoint) bool {
	return probe.HTTPGet(ctx, server.checks, d.readyz, moveTimeout).Passed()
}

// reads reports whether the server can still read from etcd. /readyz would not do: it asks etcd once a second, and
// repeats the last answer meanwhile. A server that asks us to slow down is working.
func (d *dialer) reads(ctx context.Context, server *endpoint, timeout time.Duration) bool {
	result := probe.HTTPGet(ctx, server.checks, d.object, timeout)
	code := result.StatusCode
	return result.Passed() || code == http.StatusNotFound || code == http.StatusTooManyRequests
}
