package controller

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestReporterRetriesTheLatestReportUntilItIsWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reporter := NewReporter("Test", NewLoggingRecorder("test"))
		go reporter.Run(t.Context())
		var hung, skipped, latest atomic.Int32
		reporter.Submit(func(ctx context.Context) error {
			hung.Add(1)
			<-ctx.Done()
			return ctx.Err()
		})
		time.Sleep(time.Second)
		reporter.Submit(func(context.Context) error {
			skipped.Add(1)
			return nil
		})
		reporter.Submit(func(context.Context) error {
			if latest.Add(1) < 3 {
				return errors.New("refused")
			}
			return nil
		})
		time.Sleep(time.Hour)
		require.Equal(t, []int32{1, 0, 3}, []int32{hung.Load(), skipped.Load(), latest.Load()})
	})
}
