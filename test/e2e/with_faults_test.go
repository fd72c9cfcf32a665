package e2e

import (
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/soak"
)

var (
	soakTime  = flag.Duration("soak-time", 2*time.Minute, "how long TestSoak injects faults")
	soakSeed  = flag.Uint64("soak-seed", 1, "what fixes its choices")
	soakGuard = flag.Bool("soak-guard", true, "false runs it with no guard, and then it must find the promise broken")
)

// TestSoak leaves the cluster changed, so this file's name sorts after those of the other tests.
func TestSoak(t *testing.T) {
	if lab == nil {
		t.Skip("it breaks machines, which only the tests' own cluster allows")
	}
	beginWith(t)
	history := soak.Run(t, lab, soak.Options{Length: *soakTime, Seed: *soakSeed, GuardOff: !*soakGuard, Planeguard: planeguard})
	violations := strings.Join(history.Violations(), "\n")
	t.Logf("%s\n%d violations\n%s", history.Counts(), len(history.Violations()), violations)
	if *soakGuard {
		require.Empty(t, violations, "%s\nReplay it with: make soak TIME=%s SEED=%d", history, *soakTime, *soakSeed)
	} else {
		require.Contains(t, violations, "promise:")
	}
}
