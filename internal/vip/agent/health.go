package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	// maxBody is read so that the connection can be used again. It is never kept.
	maxBody   = 64 << 10
	unchecked = "the health check has not run yet"
)

// checker runs the health check. A verdict is why the node is unhealthy, or empty.
type checker struct {
	verdicts latest[string]
	check    *v1alpha1.Healthcheck
	started  bool
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// ensure runs this check, which may be nil, in place of any other. It returns a verdict if one holds from now on.
// An edited check keeps the last verdict until it has its own, so that the edit moves no address.
func (c *checker) ensure(check *v1alpha1.Healthcheck, nodeIP netip.Addr) (verdict string, isNew bool) {
	first := !c.started
	if !first && reflect.DeepEqual(check, c.check) {
		return "", false
	}
	c.stop()
	if c.check, c.started = check, true; check == nil {
		return "", true
	}
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(context.Background())
	c.running.Go(func() { watchHealth(ctx, *check, nodeIP, c.verdicts.set) })
	return unchecked, first
}

func (c *checker) stop() {
	if c.cancel != nil {
		c.cancel()
	}
	c.running.Wait()
	select {
	case <-c.verdicts:
	default:
	}
}

// watchHealth announces its first verdict and each change. A first pass counts at once.
func watchHealth(ctx context.Context, check v1alpha1.Healthcheck, nodeIP netip.Addr, announce func(string)) {
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} //nolint:gosec // As the kubelet's probes: no secret is sent.
	defer transport.CloseIdleConnections()
	ticks := time.NewTicker(time.Duration(check.PeriodMilliseconds) * time.Millisecond)
	defer ticks.Stop()
	var judge verdictFilter
	for {
		err := probe(ctx, check, nodeIP, transport)
		if ctx.Err() != nil {
			return
		}
		if judge.changes(err == nil, check) {
			announce(errorText(err))
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		}
	}
}

// verdictFilter applies the thresholds.
type verdictFilter struct {
	decided, healthy bool
	against          int32
}

func (f *verdictFilter) changes(passed bool, check v1alpha1.Healthcheck) bool {
	if f.decided && passed == f.healthy {
		f.against = 0
		return false
	}
	f.against++
	if passed && f.decided && f.against < check.SuccessThreshold || !passed && f.against < check.FailureThreshold {
		return false
	}
	*f = verdictFilter{decided: true, healthy: passed}
	return true
}

func probe(ctx context.Context, check v1alpha1.Healthcheck, nodeIP netip.Addr, transport http.RoundTripper) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(check.TimeoutMilliseconds)*time.Millisecond)
	defer cancel()
	if check.TCPSocket != nil {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", endpoint(*check.TCPSocket, nodeIP))
		if err != nil {
			return err
		}
		return connection.Close()
	}
	url := strings.ToLower(string(check.HTTPGet.Scheme)) + "://" + endpoint(check.HTTPGet.TCPSocketCheck, nodeIP) + check.HTTPGet.Path
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "planeguard-vip-agent")
	response, err := transport.RoundTrip(request)
	if err != nil {
		// Other errors quote what the port said, which a tenant's pool must not be able to read.
		if _, ofNetwork := errors.AsType[*net.OpError](err); !ofNetwork && ctx.Err() == nil {
			err = errors.New("no answer in that protocol")
		}
		return fmt.Errorf("%s: %w", url, err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxBody) // The status decides.
	if response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s: status %d", url, response.StatusCode)
	}
	return nil
}

func endpoint(target v1alpha1.TCPSocketCheck, nodeIP netip.Addr) string {
	ip := nodeIP
	if target.Host == v1alpha1.CheckHostLoopback {
		if ip = netip.IPv6Loopback(); nodeIP.Is4() {
			ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
	}
	return netip.AddrPortFrom(ip, uint16(target.Port)).String()
}
