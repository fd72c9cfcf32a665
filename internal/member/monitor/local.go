package monitor

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/kube/probe"
)

// CheckTimeout is how long an operand may take to answer. It outlasts most of etcd's elections.
const CheckTimeout = 2 * time.Second

// localDialer connects only to this node. An address that the members share would give another member's answer.
var localDialer = &net.Dialer{Timeout: CheckTimeout, Control: func(_, address string, _ syscall.RawConn) error {
	dialled, err := netip.ParseAddrPort(address)
	if err != nil || dialled.Addr().IsLoopback() {
		return err
	}
	own, err := net.InterfaceAddrs()
	if err == nil && !slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, _ := netip.ParsePrefix(a.String())
		return prefix.Addr() == dialled.Addr().Unmap()
	}) {
		return probe.Error("is not an address of this node")
	}
	return err
}}

// localTransports reach the servers of this node.
type localTransports struct {
	// anonymous verifies no certificate, and sends no secret.
	anonymous http.RoundTripper
	// authenticated sends the agent's token, to a server that has the certificate of this cluster's API servers.
	authenticated http.RoundTripper
	// etcdPeers is here because it has to outlast each config.
	etcdPeers *peerHistory
}

func newLocalTransports(config *rest.Config) (localTransports, error) {
	over := func(config *tls.Config) http.RoundTripper {
		return &http.Transport{
			TLSClientConfig: config, DialContext: localDialer.DialContext,
			DisableCompression: true, IdleConnTimeout: time.Minute, TLSHandshakeTimeout: CheckTimeout,
		}
	}
	verifying, err := rest.TLSConfigFor(config)
	if err != nil {
		return localTransports{}, err
	}
	authenticated, err := rest.HTTPWrappersForConfig(config, over(verifying))
	trusting := &tls.Config{InsecureSkipVerify: true} //nolint:gosec // No secret is sent.
	return localTransports{anonymous: over(trusting), authenticated: authenticated, etcdPeers: &peerHistory{}}, err
}

// check is one way to ask an operand whether it is healthy.
type check struct {
	// target names it in messages.
	target string
	run    func(context.Context) probe.Result
}

func (t localTransports) httpCheck(url string) check {
	transport := &probe.Authenticator{Anonymous: t.anonymous, Authenticated: t.authenticated}
	get := func(ctx context.Context) probe.Result { return probe.HTTPGet(ctx, transport, url, CheckTimeout) }
	return check{url, get}
}

// operandProbe finds which of the checks reaches an operand, and keeps to that one while it does.
type operandProbe struct {
	checks []check
	// answering is the index of the check that last had an answer, and nil until one has.
	answering atomic.Pointer[int]
}

// run may be called from several goroutines. A Failure begins with the target.
func (p *operandProbe) run(ctx context.Context) probe.Result {
	failure := probe.Result{Failure: "has no address to check"}
	answering := p.answering.Load()
	for i := range p.checks {
		index := (ptr.Deref(answering, 0) + i) % len(p.checks)
		result := p.checks[index].run(ctx)
		if !result.Passed() {
			result.Failure = p.checks[index].target + " " + result.Failure
		}
		// An operand that has gone silent is not looked for elsewhere, which would only delay the verdict.
		if result.StatusCode != 0 || result.TimedOut && answering != nil {
			p.answering.Store(&index)
			return result
		}
		if i == 0 {
			failure = result
		}
	}
	return failure
}
