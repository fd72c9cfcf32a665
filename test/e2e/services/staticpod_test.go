//go:build full

package services

import (
	"errors"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

func TestTheStaticPodsAddressIsReportedAndMovesBeforeMaintenance(t *testing.T) {
	g := install(t, lab.Nodes[0])
	requireStatus := func(pattern string) {
		t.Helper()
		out, err := exec.CommandContext(t.Context(), planeguard, "status", "--kubeconfig", g.Kubeconfig).CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Regexp(t, kubeadm.Endpoint+pattern, string(out))
	}
	p := cluster.Pool{Cluster: g.Cluster, T: t, Namespace: cluster.OperatorNamespace, Name: "planeguard-vip"}
	awaitHolder := func(suits func(*kubeadm.Node) bool) (holder *kubeadm.Node) {
		t.Helper()
		p.Await(func(status v1alpha1.VirtualIPPoolStatus) (err error) {
			if holder, err = lab.NodeServing(kubeadm.Endpoint); err != nil {
				return err
			}
			isRight := suits(holder) && cluster.Entry(status, kubeadm.Endpoint).Holder == holder.Name
			return errors.Join(cluster.PoolIs(status, v1alpha1.PoolReady, "True"), cluster.Expect(isRight, "%s has it: %+v", holder.Name, status))
		})
		return holder
	}
	first := awaitHolder(func(*kubeadm.Node) bool { return true })
	requireStatus(` +planeguard-system/planeguard-vip +` + first.Name)

	g.Cordon(first.Name, true)
	second := awaitHolder(func(node *kubeadm.Node) bool { return node != first })
	g.Cordon(first.Name, false)
	g.AwaitCalm(3)
	awaitHolder(func(node *kubeadm.Node) bool { return node == second })

	// The command talks through the address that moves.
	maintenance := lab.ViaEndpoint.Maintenance(planeguard)
	lockMovesIt := func(from *kubeadm.Node) {
		t.Helper()
		g.RequireMaintenance(maintenance, 0, "begin "+from.Name+" --owner test --timeout 2m")
		holder, err := lab.NodeServing(kubeadm.Endpoint)
		require.NoError(t, err)
		require.NotEqual(t, from.Name, holder.Name)
		g.RequireMaintenance(maintenance, 0, "end "+from.Name+" --owner test --timeout 2m")
		awaitHolder(func(node *kubeadm.Node) bool { return node == holder })
	}
	lockMovesIt(second)

	t.Log("Every member is always cordoned")
	require.NoError(t, g.Apply(t.Context(), cluster.PlaneGuardWith(`{name: control-plane, preset: Kubeadm, alwaysCordoned: true}`)))
	for _, node := range lab.Nodes {
		g.Cordon(node.Name, true)
		defer g.Cordon(node.Name, false)
	}
	p.Await(func(status v1alpha1.VirtualIPPoolStatus) error {
		isActive := func(node v1alpha1.PoolNodeStatus) bool { return node.Role == v1alpha1.RoleActive }
		return cluster.Expect(!slices.ContainsFunc(status.Nodes, isActive), "the nodes are %+v", status.Nodes)
	})
	time.Sleep(2 * time.Second) // The static pods have then been told.
	lockMovesIt(awaitHolder(func(*kubeadm.Node) bool { return true }))
}
