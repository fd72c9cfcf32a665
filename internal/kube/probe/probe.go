// Package probe checks a server's health as a kubelet does, with no proxy and no redirects. It serves the guard's
// active probe, the two agents and the operator's API failover.
package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"
)

// maxBody is how much of an answer is read, only so that the connection can be used again.
const maxBody = 64 << 10

// Result is the outcome of one probe. It never quotes the server, which the reader may have no right to hear, and
// the same fault always gives the same Result.
type Result struct {
	// Failure completes a sentence that starts with the target, such as "answers HTTP 500". It is "" for a pass.
	Failure string
	// StatusCode is that of an HTTP answer, or zero if none came.
	StatusCode int
	// TimedOut is whether the server was silent, as against refusing.
	TimedOut bool
	// NotListening is whether its machine has said that nothing has the port.
	NotListening bool
	// Since is when [WatchConnection] first had this outcome. It tells one failure from the next.
	Since time.Time
}

// Error lets a transport or a dialer choose the Failure of a Result.
type Error string

func (e Error) Error() string { return string(e) }

// Passed reports whether the server is healthy.
func (r Result) Passed() bool { return r.Failure == "" }

// Refused reports whether the server wants credentials, or other ones. That says nothing of its health.
func (r Result) Refused() bool {
	return r.StatusCode == http.StatusUnauthorized || r.StatusCode == http.StatusForbidden
}

// HTTPGet passes on a status from 200 to 399.
func HTTPGet(ctx context.Context, transport http.RoundTripper, url string, timeout time.Duration) Result {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return Result{Failure: "is not a valid URL"}
	}
	request.Header.Set("User-Agent", "planeguard-probe")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return NoAnswer(err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxBody) // The status decides.
	result := Result{StatusCode: response.StatusCode}
	if response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusBadRequest {
		result.Failure = fmt.Sprintf("answers HTTP %d", response.StatusCode)
	}
	return result
}

func tcpSocket(ctx context.Context, address string, timeout time.Duration) Result {
	connection, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return NoAnswer(err)
	}
	_ = connection.Close()
	return Result{}
}

// NoAnswer describes an error of a connection.
func NoAnswer(err error) Result {
	if os.IsTimeout(err) {
		return Result{Failure: "does not answer", TimedOut: true}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return Result{Failure: "cannot be reached: " + errno.Error(), NotListening: errno == syscall.ECONNREFUSED}
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return Result{Failure: "has a certificate that cannot be verified"}
	}
	if refusal, ok := errors.AsType[Error](err); ok {
		return Result{Failure: string(refusal)}
	}
	return Result{Failure: "gives no answer in that protocol"}
}

// Schedule says how often to probe, and how many results in a row it takes to change the outcome.
type Schedule struct {
	Period, Timeout  time.Duration
	FailureThreshold int32
	// SuccessThreshold does not apply to the first outcome, for which one pass is enough.
	SuccessThreshold int32
	// FailOnTimeout makes one timeout enough, since it has already taken several periods.
	FailOnTimeout bool
}

// Watch probes until the context ends. It calls changed with the first outcome, and whenever that changes.
// The target is a URL, or host:port for a TCP connection. A server's certificate, which no probe knows, is not checked.
func Watch(ctx context.Context, target string, schedule Schedule, changed func(Result)) {
	transport := NewTransport()
	defer transport.CloseIdleConnections()
	probe := func() Result { return HTTPGet(ctx, transport, target, schedule.Timeout) }
	if !strings.Contains(target, "://") {
		probe = func() Result { return tcpSocket(ctx, target, schedule.Timeout) }
	}
	Repeat(ctx, schedule, probe, changed)
}

// NewTransport returns one that checks no certificate, and so must carry no secret.
func NewTransport() *http.Transport {
	config := &tls.Config{InsecureSkipVerify: true} //nolint:gosec // No secret is sent.
	return &http.Transport{TLSClientConfig: config, IdleConnTimeout: time.Minute}
}

// Repeat is [Watch] for any kind of probe.
func Repeat(ctx context.Context, schedule Schedule, probe func() Result, changed func(Result)) {
	ticker := time.NewTicker(schedule.Period)
	defer ticker.Stop()
	var outcome *Result
	var passes, failures int32
	for {
		result := probe()
		if ctx.Err() != nil {
			return
		}
		var convincing bool
		if result.Passed() {
			passes, failures = min(passes+1, schedule.SuccessThreshold), 0
			convincing = outcome == nil || passes == schedule.SuccessThreshold
		} else {
			passes, failures = 0, min(failures+1, schedule.FailureThreshold)
			convincing = failures == schedule.FailureThreshold || result.TimedOut && schedule.FailOnTimeout
		}
		if convincing && (outcome == nil || *outcome != result) {
			outcome = &result
			changed(result)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
