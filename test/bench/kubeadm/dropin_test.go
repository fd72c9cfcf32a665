package kubeadm

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/consumer"
	"github.com/planeguard/planeguard/test/internal/figures"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/process"
)

// BenchmarkDropIn puts each fault to library-go's guard and to a drop-in guard: first as it comes, and then with
// API failover. All guard kube-scheduler, from outside the cluster.
// The victim is the node whose API server the drop-in uses.
func BenchmarkDropIn(b *testing.B) {
	var rows []figures.Row
	b.Run("Defaults", func(b *testing.B) {
		startDropIn(b, "defaults")
		rows = append(rows, measureDropIn(b, "defaults", func() (*kubeadm.Node, error) { return lab.NodeServing(kubeadm.Endpoint) })...)
	})
	b.Run("Failover", func(b *testing.B) {
		running := startDropIn(b, "failover", "--failover")
		rows = append(rows, measureDropIn(b, "failover", func() (*kubeadm.Node, error) { return lab.ServerInLog(running.Log(1000)) })...)
	})
	figures.Print("library-go", rows...)
}

func measureDropIn(b *testing.B, namespace string, serverInUse func() (*kubeadm.Node, error)) (rows []figures.Row) {
	startPeer(b, "kube-scheduler", "10259")
	for _, fault := range []string{"kube-scheduler", powerCut} {
		row := figures.Row{Measure: fault + ", " + namespace + ": seconds until the budget refuses"}
		for range *runs {
			var victim *kubeadm.Node
			cluster.Eventually(b, func() (err error) { victim, err = serverInUse(); return err })
			others := lab.Others(victim)
			ours := &window{Guard: others[0].Guard(b, namespace, "peer"), node: others[1].Name}
			peer := &window{Guard: guardVia(b, others[0], "peer"), node: others[1].Name}
			breakUntil(b, victim, fault, func() bool { return ours.isClosed() && peer.isClosed() }, ours, peer)
			ours.forbidGrants(ours.closedAt(), "the budget closed")
			row.Ours = append(row.Ours, ours.closedAt().Sub(victim.BrokeAt).Seconds())
			row.Peer = append(row.Peer, peer.closedAt().Sub(victim.BrokeAt).Seconds())
			fmt.Printf("%s on %s: closed after %.2f and %.2f\n", fault, victim.Name, row.Ours, row.Peer)
			ours.AwaitBudget(2, 3)
			peer.AwaitBudget(2, 3)
		}
		rows = append(rows, row)
	}
	return rows
}

func startDropIn(b *testing.B, namespace string, flags ...string) *process.Process {
	g := lab.Nodes[0].Guard(b, namespace, "peer")
	g.Run("create", "namespace", namespace)
	require.NoError(b, g.Apply(b.Context(), consumer.Manifest(namespace)))
	running := runPeer(g, append(flags, "--listen=127.0.0.1:8444", "--drop-in", namespace, "--port=10259", "--image", peerImage)...)
	b.Cleanup(func() {
		running.Kill()
		_, err := g.Kubectl(context.Background(), "delete", "namespace", namespace)
		require.NoError(b, err)
	})
	g.AwaitBudget(2, 3)
	return running
}
