package e2e

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTwoDrainsAtOnce(t *testing.T) {
	g := setUp(t)
	neverDegraded(t)
	outputs, errs := make([]string, 2), make([]error, 2)
	var drains sync.WaitGroup
	for i := range 2 {
		drains.Go(func() { outputs[i], errs[i] = g.Drain(t.Context(), members[i], 20*time.Second, drainFlags()...) })
	}
	drains.Wait()
	winner := slices.Index(errs, nil)
	require.NotEqual(t, -1, winner, "neither drain completed: %v", errs)
	require.Error(t, errs[1-winner], "both drains completed")
	require.Contains(t, outputs[1-winner], "disruption budget")

	g.Cordon(members[winner], false)
	g.RequireDrain(members[1-winner], drainFlags()...)
	awaitOperatorSpread(g)
}
