package agent

import (
	"context"
	"net/netip"
	"reflect"
	"strings"
	"time"

	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// healthChecker runs the health check.
type healthChecker struct {
	// failure is why the node is unhealthy, or empty. The agent's loop sets it from changes.
	failure string
	changes mailbox[string]
	check   *v1alpha1.Healthcheck
	cancel  context.CancelFunc
}

// ensure runs this check, which may be nil, in place of any other. An edited check keeps the last result until it
// has its own, so that the edit moves no address.
func (h *healthChecker) ensure(ctx context.Context, check *v1alpha1.Healthcheck, nodeIP netip.Addr) {
	if h.check != nil && !reflect.DeepEqual(check, h.check) {
		h.cancel()
		h.check, h.changes = nil, nil
	}
	if check == nil {
		h.failure = ""
	} else if h.check == nil {
		h.check = check
		h.changes = make(mailbox[string], 1)
		ctx, h.cancel = context.WithCancel(ctx)
		go watchHealth(ctx, *check, nodeIP, h.changes)
	}
}

func watchHealth(ctx context.Context, check v1alpha1.Healthcheck, nodeIP netip.Addr, changes mailbox[string]) {
	var target string
	if get := check.HTTPGet; get != nil {
		target = strings.ToLower(string(get.Scheme)) + "://" + endpoint(get.TCPSocketCheck, nodeIP) + get.Path
	} else {
		target = endpoint(*check.TCPSocket, nodeIP)
	}
	schedule := probe.Schedule{
		Period: milliseconds(check.PeriodMilliseconds), Timeout: milliseconds(check.TimeoutMilliseconds),
		FailureThreshold: check.FailureThreshold, SuccessThreshold: check.SuccessThreshold,
	}
	failing := false
	probe.Watch(ctx, target, schedule, func(result probe.Result) {
		if result.Passed() {
			changes.put("")
		} else if !failing { // Otherwise a server that fails in varying ways would cost an API write at every probe.
			changes.put(target + " " + result.Failure)
		}
		failing = !result.Passed()
	})
}

func endpoint(target v1alpha1.TCPSocketCheck, nodeIP netip.Addr) string {
	ip := nodeIP
	if target.Host == v1alpha1.CheckHostLoopback && nodeIP.Is4() {
		ip = netip.MustParseAddr("127.0.0.1")
	} else if target.Host == v1alpha1.CheckHostLoopback {
		ip = netip.IPv6Loopback()
	}
	return netip.AddrPortFrom(ip, uint16(target.Port)).String()
}

func milliseconds(count int32) time.Duration { return time.Duration(count) * time.Millisecond }
