package controller

import (
	"context"
	"errors"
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
