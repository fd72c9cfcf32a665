package operator

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	apply "github.com/openshift/client-go/operator/applyconfigurations/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
)

// slowClient takes 100 ms for each write.
type slowClient struct{ v1helpers.OperatorClient }

func (slowClient) ApplyOperatorStatus(context.Context, string, *apply.OperatorStatusApplyConfiguration) error {
	time.Sleep(100 * time.Millisecond)
	return nil
}

func TestStatusWritesTakeTurnsAndLeaveGaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := serialClient{OperatorClient: slowClient{}, busy: make(chan struct{}, 1)}
		ctx, cancel := context.WithTimeout(t.Context(), 350*time.Millisecond)
		defer cancel()
		began, results := time.Now(), make(chan error)
		for range 3 {
			go func() { results <- client.ApplyOperatorStatus(ctx, "guard", apply.OperatorStatus()) }()
		}
		require.NoError(t, <-results)
		require.Equal(t, 100*time.Millisecond, time.Since(began))
		require.NoError(t, <-results)
		require.Equal(t, 300*time.Millisecond, time.Since(began))
		require.ErrorIs(t, <-results, context.DeadlineExceeded, "a writer gives up waiting when its context ends")
	})
}
