package agent

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/planeguard/planeguard/internal/kube/probe"
)

const (
	// kubeProxyPort is where kube-proxy says whether its rules are current. So do some programs that replace it.
	kubeProxyPort   = 10256
	kubeProxyPeriod = time.Second
	// kubeProxyRestart is how long one that has worked may be gone. Its rules stay in force meanwhile.
	kubeProxyRestart = 30 * time.Second
)

// kubeProxy is what is known of whether the node passes on the traffic of Services.
type kubeProxy int

const (
	kubeProxyUnchecked kubeProxy = iota
	kubeProxyWorks
	// kubeProxyAbsent is so of a node that has just booted, and of every node in a cluster that has none.
	kubeProxyAbsent
	kubeProxyFails
)

// kubeProxyChecker watches kube-proxy for as long as the pool has Services.
type kubeProxyChecker struct {
	// state is set from changes by the agent's loop.
	state   kubeProxy
	changes mailbox[kubeProxy]
	cancel  context.CancelFunc
}

func (c *kubeProxyChecker) ensure(ctx context.Context, isWanted bool, nodeIP netip.Addr) {
	switch {
	case isWanted && c.cancel == nil:
		c.changes = make(mailbox[kubeProxy], 1)
		ctx, c.cancel = context.WithCancel(ctx)
		go watchKubeProxy(ctx, nodeIP, c.changes)
	case !isWanted && c.cancel != nil:
		c.cancel()
		*c = kubeProxyChecker{}
	}
}

func watchKubeProxy(ctx context.Context, nodeIP netip.Addr, changes mailbox[kubeProxy]) {
	transport := probe.NewTransport()
	defer transport.CloseIdleConnections()
	var last kubeProxy
	var workedAt time.Time
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var result probe.Result
		for _, host := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), nodeIP} {
			if result.StatusCode == 0 {
				url := fmt.Sprintf("http://%s/healthz", netip.AddrPortFrom(host, kubeProxyPort))
				result = probe.HTTPGet(ctx, transport, url, kubeProxyPeriod)
			}
		}
		next := kubeProxyAbsent
		switch {
		case result.Passed():
			next, workedAt = kubeProxyWorks, time.Now()
		case result.StatusCode != 0:
			next, workedAt = kubeProxyFails, time.Time{}
		case time.Since(workedAt) < kubeProxyRestart:
			next = kubeProxyWorks
		}
		if next != last {
			last = next
			changes.put(next)
		}
	}, kubeProxyPeriod)
}
