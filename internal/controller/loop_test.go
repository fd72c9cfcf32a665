package controller

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

// synctest fails a test that leaves a goroutine behind.
func TestLoopThatStopsBeforeItsCachesSyncLeavesNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		neverStarted := cache.NewSharedInformer(&cache.ListWatch{}, &corev1.Node{}, 0)
		loop := NewLoop(Options{
			Name:     "Test",
			Recorder: NewLoggingRecorder("test"),
			Triggers: Triggers{{Informer: neverStarted}},
			Sync: func(context.Context, string) (time.Duration, error) {
				t.Error("It synced without its cache")
				return 0, nil
			},
		})
		// library-go alone would end the process after ten minutes.
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		loop.Run(ctx, 1)
	})
}

func TestLoopRetriesAtItsOwnPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var syncs []int64
		loop := NewLoop(Options{
			Name:     "Test",
			Recorder: NewLoggingRecorder("test"),
			Sync: func(context.Context, string) (time.Duration, error) {
				syncs = append(syncs, time.Since(began).Milliseconds())
				return 0, errors.New("forbidden")
			},
		})
		ctx, cancel := context.WithTimeout(t.Context(), 17*time.Second)
		defer cancel()
		loop.Run(ctx, 1)
		require.Equal(t, []int64{0, 50, 150, 350, 750, 1550, 3150, 6350, 11350, 16350}, syncs)
	})
}

func TestReporterRetriesTheLatestReportUntilItIsWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		idle := func(context.Context, string) (time.Duration, error) { return 0, nil }
		loop := NewLoop(Options{Name: "Test", Recorder: NewLoggingRecorder("test"), Sync: idle, Timeout: time.Minute})
		submit := loop.NewReporter()
		go loop.Run(t.Context(), 1)
		var hung, skipped, latest atomic.Int32
		submit(func(ctx context.Context) error {
			hung.Add(1)
			<-ctx.Done()
			return ctx.Err()
		})
		time.Sleep(time.Second)
		submit(func(context.Context) error {
			skipped.Add(1)
			return nil
		})
		submit(func(context.Context) error {
			if latest.Add(1) < 3 {
				return errors.New("refused")
			}
			return nil
		})
		time.Sleep(time.Hour)
		require.Equal(t, []int32{1, 0, 3}, []int32{hung.Load(), skipped.Load(), latest.Load()})
	})
}
