package probe

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"os"
	"time"
)

const (
	connectTimeout = 2 * time.Second
	// confirmTimeout is for the dial after a keep-alive packet went unanswered, which one lost packet can cause.
	confirmTimeout = 200 * time.Millisecond
	// The pause between two dials grows from the first to the second, until a connection lasts.
	minRedialPause = 25 * time.Millisecond
	maxRedialPause = time.Second
)

// WatchConnection keeps one idle connection open to the TLS server at host:port, until the context ends. It calls
// changed with the first outcome, and whenever that changes. A server that exits is noticed at once, and a machine
// that goes silent within 2.2 s. The two kernels exchange the keep-alive packets, so this costs next to no CPU, and a
// server that is only busy does not fail.
func WatchConnection(ctx context.Context, address string, changed func(Result)) {
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 1}
	dialer := net.Dialer{Timeout: connectTimeout, KeepAliveConfig: keepAlive}
	var last *Result
	for pause := time.Duration(0); ; pause = min(max(2*pause, minRedialPause), maxRedialPause) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		connection, err := dialer.DialContext(ctx, "tcp", address)
		dialer.Timeout = connectTimeout
		var result Result
		if err != nil {
			result = NoAnswer(err)
		}
		if ctx.Err() == nil && (last == nil || last.Failure != result.Failure) {
			result.Since, last = time.Now(), &result
			changed(result)
		}
		if err != nil {
			continue
		}
		opened := time.Now()
		if os.IsTimeout(awaitEnd(ctx, connection)) {
			dialer.Timeout = confirmTimeout
		}
		if time.Since(opened) > maxRedialPause {
			pause = 0
		}
	}
}

// awaitEnd returns why the connection has ended, and closes it.
func awaitEnd(ctx context.Context, connection net.Conn) error {
	ctx, end := context.WithCancel(ctx)
	defer end()
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	// A server logs an error for a connection with no handshake.
	secured := tls.Client(connection, &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // Nothing is sent.
	handshake, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := secured.HandshakeContext(handshake); err != nil {
		return err
	}
	_, err := io.CopyN(io.Discard, secured, maxBody)
	return err
}
