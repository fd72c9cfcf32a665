//go:build full

package e2e

import (
	"flag"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/soak"
)

var (
	soakTime  = flag.Duration("soak-time", 2*time.Minute, "how long TestSoak injects faults")
	soakSeeds = flag.String("soak-seed", "1", "what fixes its choices; several, with commas, run in turn")
	soakGuard = flag.Bool("soak-guard", true, "false runs it with no guard, and then it must find the promise broken")
)

// TestSoak leaves the cluster changed, so this file's name sorts after those of the other tests.
func TestSoak(t *testing.T) {
	if lab == nil {
		t.Skip("it breaks machines, which only the tests' own cluster allows")
	}
	for text := range strings.SplitSeq(*soakSeeds, ",") {
		seed, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
		require.NoError(t, err, "SEED")
		t.Run(text, func(t *testing.T) { soakWith(t, seed) })
	}
}

func soakWith(t *testing.T, seed uint64) {
	setUpWith(t)
	history := soak.Run(t, lab, soak.Options{Length: *soakTime, Seed: seed, GuardOff: !*soakGuard, Planeguard: planeguard})
	violations := strings.Join(history.Violations(), "\n")
	t.Logf("%s\n%d notices\n%s", history.Counts(), len(history.Notices()), strings.Join(history.Notices(), "\n"))
	t.Logf("%d violations\n%s", len(history.Violations()), violations)
	if *soakGuard {
		require.Empty(t, violations, "%s\nReplay it with: make soak TIME=%s SEED=%d", history, *soakTime, seed)
	} else {
		require.Contains(t, violations, "promise:")
	}
}
