package agent

import (
	"context"
	"net/http"
	"net/netip"
	"reflect"
	"strings"
	"time"

	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// warmUpTime is how long a server that refuses the check must have been up. An API server refuses from the moment that
// it listens, which is seconds before it is ready.
const warmUpTime = 10 * time.Second

// health is the outcome of the health check. The zero value is a pass.
type health struct {
	failure string
	// refused means that the failure is only a want of credentials. The server is alive, and may or may not be well.
	refused bool
	// missesAddress means that the server is well, and does not listen on some address. That may be so on every node,
	// so one whose server is dead must still rank lower.
	missesAddress bool
}

var notCheckedYet = health{failure: "the health check has not run yet"}

// healthChecker runs the health check.
type healthChecker struct {
	// health is set from changes by the agent's loop.
	health
	changes mailbox[health]
	// authenticated sends the pod's token to this cluster's API servers. It is nil in a static pod.
	authenticated http.RoundTripper

	check  *v1alpha1.Healthcheck
	nodeIP netip.Addr
	cancel context.CancelFunc
}

// ensure runs this check, which may be nil, in place of any other. An edited check keeps the last result until it
// has its own, so that the edit moves no address.
func (h *healthChecker) ensure(ctx context.Context, check *v1alpha1.Healthcheck, nodeIP netip.Addr) {
	if h.check != nil && (!reflect.DeepEqual(check, h.check) || nodeIP != h.nodeIP) {
		h.cancel()
		h.check, h.changes = nil, nil
	}
	if check == nil {
		h.health = health{}
	} else if h.check == nil {
		h.check, h.nodeIP = check, nodeIP
		h.changes = make(mailbox[health], 1)
		ctx, h.cancel = context.WithCancel(ctx)
		go watchHealth(ctx, *check, nodeIP, h.authenticated, h.changes)
	}
}

func watchHealth(
	ctx context.Context, check v1alpha1.Healthcheck, nodeIP netip.Addr, authenticated http.RoundTripper,
	changes mailbox[health],
) {
	schedule := probe.Schedule{
		Period: milliseconds(check.PeriodMilliseconds), Timeout: milliseconds(check.TimeoutMilliseconds),
		FailureThreshold: check.FailureThreshold, SuccessThreshold: check.SuccessThreshold,
	}
	var target string
	var last health
	changed := func(result probe.Result) {
		next := health{}
		switch {
		case result.Refused():
			next = health{failure: target + " refuses requests without credentials", refused: true}
		case !result.Passed():
			next.failure = target + " " + result.Failure
		}
		// Otherwise a server that fails in varying ways would cost an API write at every probe.
		if !last.isDown() || !next.isDown() {
			last = next
			changes.put(next)
		}
	}
	get := check.HTTPGet
	if get == nil {
		target = endpoint(*check.TCPSocket, nodeIP)
		probe.Watch(ctx, target, schedule, changed)
		return
	}
	target = strings.ToLower(string(get.Scheme)) + "://" + endpoint(get.TCPSocketCheck, nodeIP) + get.Path
	anonymous := probe.NewTransport()
	defer anonymous.CloseIdleConnections()
	var transport http.RoundTripper = anonymous
	if authenticated != nil {
		transport = &probe.Authenticator{Anonymous: anonymous, Authenticated: authenticated}
	}
	var failedAt time.Time
	probe.Repeat(ctx, schedule, func() probe.Result {
		result := probe.HTTPGet(ctx, transport, target, schedule.Timeout)
		if !result.Refused() && result.Failure != string(probe.ErrUntrusted) {
			if !result.Passed() {
				failedAt = time.Now()
			}
			return result
		} else if last.isDown() && time.Since(failedAt) < warmUpTime {
			return probe.Result{Failure: "has only just started"}
		}
		// To the thresholds it is a pass, so that one failed probe among refusals moves nothing.
		return probe.Result{StatusCode: http.StatusUnauthorized}
	}, changed)
}

func (h health) isDown() bool { return h.failure != "" && !h.refused && !h.missesAddress }

// penalty returns what to take off keepalived's priorities. A pool's already allow for maintenance.
func (h health) penalty(isStaticPod, inMaintenance bool) int {
	var penalty int
	switch {
	case h.isDown() && isStaticPod:
		return 3 * protocol.PenaltyStep
	case h.isDown():
		return protocol.HealthPenalty
	case h.failure != "":
		penalty = protocol.PenaltyStep
	}
	if isStaticPod && inMaintenance {
		penalty += protocol.PenaltyStep
	}
	return penalty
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
