package cluster

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long tests wait for what should happen. It is no target for speed. TEST_PATIENCE shortens it,
// for when a test is expected to fail.
var Patience = func() time.Duration {
	if patience, err := time.ParseDuration(os.Getenv("TEST_PATIENCE")); err == nil {
		return patience
	}
	return 3 * time.Minute
}()

// Poll calls check until it returns nil, and returns its last error if the time runs out first.
func Poll(ctx context.Context, timeout time.Duration, check func() error) error {
	deadline := time.Now().Add(timeout)
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("still after %s: %w", timeout, err)
		}
		time.Sleep(pause)
	}
}

// Eventually waits for check to return nil.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	require.NoError(t, Poll(t.Context(), Patience, check))
}

// Consistently requires check to keep returning nil for the duration.
func Consistently(t testing.TB, duration time.Duration, check func() error) {
	t.Helper()
	for end := time.Now().Add(duration); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		require.NoError(t, check())
	}
}

// Expect returns an error with the message unless ok.
func Expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}
