package kubeadm

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/figures"
)

const (
	// refusalLimit outlasts a change of leader. A repeated drain that is still granted then is granted wrongly.
	refusalLimit = 30 * time.Second
	// refusalsInARow show that the first was no accident. kubectl takes 5 s for each.
	refusalsInARow = 2
)

// repeatedDrain is one row.
type repeatedDrain struct {
	name, fault string
	hitsLeader  bool
}

// BenchmarkRepeatedDrain drains a member, breaks another, and measures for how long the same drain still succeeds.
func BenchmarkRepeatedDrain(b *testing.B) {
	var rows []figures.Row
	for _, row := range []repeatedDrain{
		{name: "Operand", fault: "kube-scheduler"},
		{name: "Etcd", fault: "etcd"},
		{name: "PowerCut", fault: powerCut},
		{name: "LeadersPowerCut", fault: powerCut, hitsLeader: true},
	} {
		b.Run(row.name, func(b *testing.B) {
			g := install(b, preset)
			windows := figures.Row{Measure: row.name + ": seconds until a repeated drain is refused"}
			for range *runs {
				windows.Ours = append(windows.Ours, row.measure(b).Seconds())
				fmt.Printf("%s: refused after %.2f\n", row.name, windows.Ours)
				g.AwaitCalm(3)
			}
			rows = append(rows, windows)
		})
	}
	figures.Print("library-go", rows...)
}

func (r repeatedDrain) measure(b *testing.B) time.Duration {
	// Draining the leader's node would begin each run with an election.
	leader, err := lab.Leader(b.Context())
	require.NoError(b, err)
	others := lab.Others(leader)
	drained, victim := others[0], others[1]
	if r.hitsLeader {
		victim = leader
	}
	g := guardVia(b, drained, "control-plane")
	defer func() {
		require.NoError(b, victim.Repair(b.Context()))
		cluster.Eventually(b, func() error { return g.SetCordon(b.Context(), drained.Name, false) })
	}()
	g.RequireDrain(drained.Name)
	// The operator's other replica may have been evicted, and the figure is not to include its start.
	g.Run("rollout", "status", "deployment/planeguard", "-n", cluster.OperatorNamespace, "--timeout=2m")
	g.RequireDrain(drained.Name)
	time.Sleep(rand.N(time.Second)) // So that the fault falls anywhere in the probes' periods.
	inject(b, victim, r.fault)
	return firstRefusal(g, drained.Name, victim.BrokeAt).Sub(victim.BrokeAt)
}

// firstRefusal runs one drain after another, and returns the start of the first that the guard refuses. Any other failure
// is neither a grant nor a refusal.
func firstRefusal(g cluster.Guard, node string, brokeAt time.Time) (first time.Time) {
	refusal := regexp.MustCompile(g.Name + `-guard-.*disruption budget`)
	for refusals := 0; refusals < refusalsInARow; {
		began := time.Now()
		ctx, cancel := context.WithTimeout(g.T.Context(), 20*time.Second)
		out, err := g.Drain(ctx, node, 3*time.Second)
		cancel()
		switch since := began.Sub(brokeAt); {
		case err == nil && (refusals > 0 || since > refusalLimit):
			g.T.Fatalf("Wrong grant: %s was drained again %s after the fault, and after %d refusals:\n%s", node, since, refusals, out)
		case err != nil && refusal.MatchString(out):
			if refusals++; refusals == 1 {
				first = began
			}
		case since > cluster.Patience:
			g.T.Fatalf("The drain of %s gets no answer: %v", node, err)
		}
	}
	return first
}
