//go:build full

package services

import (
	"errors"
	"os/exec"
	"testing"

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
	g.RequireMaintenance(maintenance, 0, "begin "+second.Name+" --owner test --timeout 2m")
	holder, err := lab.NodeServing(kubeadm.Endpoint)
	require.NoError(t, err)
	require.NotEqual(t, second.Name, holder.Name)
	g.RequireMaintenance(maintenance, 0, "end "+second.Name+" --owner test --timeout 2m")
	awaitHolder(func(node *kubeadm.Node) bool { return node == holder })
}
