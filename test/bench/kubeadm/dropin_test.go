package kubeadm

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/consumer"
	"github.com/planeguard/planeguard/test/internal/figures"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/process"
)

// BenchmarkDropIn puts each fault to library-go's guard and to two drop-in guards: one as it comes, and one with the
// active probe and API failover. All three guard kube-scheduler, from outside the cluster.
func BenchmarkDropIn(b *testing.B) {
	startPeer(b, "kube-scheduler", "10259")
	startDropIn(b, "plain", "--listen=127.0.0.1:8444")
	quick := startDropIn(b, "quick", "--listen=127.0.0.1:8445", "--quick")
	var rows []figures.Row
	for _, fault := range []string{"kube-scheduler", powerCut} {
		closed := map[string][]float64{}
		for range *runs {
			// The worst case for the quick one is the node whose API server it uses.
			var victim *kubeadm.Node
			cluster.Eventually(b, func() (err error) {
				victim, err = lab.ServerInLog(quick.Log(1000))
				return err
			})
			others := lab.Others(victim)
			var windows []*window
			for _, namespace := range []string{"kube-system", "plain", "quick"} {
				w := &window{Guard: others[0].Guard(b, namespace, "peer"), node: others[1].Name}
				w.AwaitBudget(2, 3)
				windows = append(windows, w)
			}
			breakUntil(b, victim, fault, func() bool { return !slices.ContainsFunc(windows, func(w *window) bool { return !w.isClosed() }) }, windows...)
			for _, w := range windows {
				closed[w.Namespace] = append(closed[w.Namespace], w.closedAt().Sub(victim.BrokeAt).Seconds())
				w.AwaitBudget(2, 3)
			}
			fmt.Printf("%s on %s: %.2f\n", fault, victim.Name, closed["quick"])
		}
		for _, name := range []string{"plain", "quick"} {
			rows = append(rows, figures.Row{Measure: fault + ", " + name + ": seconds until the budget refuses", Ours: closed[name], Peer: closed["kube-system"]})
		}
	}
	figures.Print("library-go", rows...)
}

func startDropIn(b *testing.B, namespace string, flags ...string) *process.Process {
	g := lab.Nodes[0].Guard(b, namespace, "peer")
	g.Run("create", "namespace", namespace)
	require.NoError(b, g.Apply(b.Context(), consumer.Manifest(namespace)))
	running := runPeer(g, append(flags, "--drop-in", namespace, "--port=10259", "--image", peerImage)...)
	b.Cleanup(func() {
		running.Kill()
		_, err := g.Kubectl(context.Background(), "delete", "namespace", namespace)
		require.NoError(b, err)
	})
	g.AwaitBudget(2, 3)
	return running
}
