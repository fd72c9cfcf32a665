package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

// longestOutage is far more than an etcd election, and far less than the faults last that would take quorum.
const longestOutage = 30 * time.Second

// keepWriting writes until the test ends. It then requires that every acknowledged write exists, and that writes never
// stopped for long.
func keepWriting(t *testing.T) {
	writer := cluster.StartWriter(t, servers...)
	t.Cleanup(func() {
		longestGap := writer.Stop()
		repairCluster(t)
		writer.RequireNoneLost(servers...)
		require.Less(t, longestGap, longestOutage, "the cluster stopped taking writes")
	})
}
