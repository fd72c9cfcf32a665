package cloudflags

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNumbersAreDecimal(t *testing.T) {
	o, err := New()
	require.NoError(t, err)
	require.NoError(t, o.CleanupFlags.Parse([]string{"--node-cleanup-concurrency=010", "--node-cleanup-max-deletions=010"}))
	require.NoError(t, o.completeCleanup())
	require.Equal(t, 10, o.Cleanup.Concurrency)
	require.Equal(t, 10, o.Cleanup.MaxDeletions.IntValue())
}
