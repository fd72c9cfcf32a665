//go:build full

package platforms

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

func TestHelm(t *testing.T) {
	const (
		address = kubeadm.Front4 + "100"
		upgrade = "helm upgrade planeguard deploy/chart -n planeguard-system -f values.yaml --wait "
		pools   = `[{"name": "front", "spec": {"addresses": ["` + address + `"]}}]`
		poolSet = `--set-json 'planeGuard.spec.virtualIPPools=` + pools + `' `
	)
	r := newReader(t)
	pool := cluster.Pool{Cluster: r.Cluster, T: t, Namespace: cluster.OperatorNamespace, Name: "front"}
	awaitImage := func(image, version string) {
		t.Helper()
		r.await("kubectl get planeguard cluster -o jsonpath={.status.version}", version)
		r.AwaitCalm(3)
		require.Len(t, r.NodesWhere(cluster.Asks(image)), 3)
	}
	everything := func() string {
		return r.Run("get", "pdb,validatingwebhookconfigurations,deployments,daemonsets,jobs,serviceaccounts,clusterroles,clusterrolebindings,roles,rolebindings", "-A", "-o", "name")
	}

	r.follow("helm: Install with Helm")
	r.AwaitCalm(3)
	r.AwaitCondition(cluster.EvictionsChecked, yes)
	require.NotContains(t, everything(), "planeguard-helm", "the hooks' rights are left behind")
	require.True(t, cluster.HasAll(r.Run("get", "namespace", cluster.OperatorNamespace, "-o", "yaml"), "enforce: privileged", `openshift.io/node-selector: ""`))

	fewest := r.WatchFewestReady(t, r.Namespace, "planeguard.dev/guard="+r.Name)
	r.follow("helm: Upgrade and roll back")
	awaitImage(upgradeImage, "v2")
	r.follow("helm: Upgrade and roll back", 1)
	awaitImage(image, "v1")
	require.Equal(t, 2, fewest())

	t.Log("A bad spec changes nothing, and nor does none")
	r.shell(upgrade + poolSet)
	pool.AwaitCondition(v1alpha1.PoolAvailable, yes)
	out, err := r.try(upgrade + "--set planeGuard.spec.guard=none")
	require.Error(t, err)
	require.Contains(t, out, ".spec.guard: field not declared")
	r.shell("helm upgrade planeguard deploy/chart -n planeguard-system --wait --set image=" + image)
	require.Equal(t, "control-plane front", r.Run("get", "planeguard", "cluster", "-o", "jsonpath={.spec.guards[*].name} {.spec.virtualIPPools[*].name}"))

	t.Log("A release that lacks the pool leaves it serving")
	r.shell(upgrade)
	r.await("kubectl get planeguard cluster -o jsonpath='<{.spec.virtualIPPools}{.status.virtualIPPools}>'", "<>")
	pool.AwaitCondition(v1alpha1.PoolAvailable, yes)

	t.Log("The uninstall refuses while an address is served")
	out, err = r.try(r.recipe("helm: Uninstall"))
	require.Error(t, err)
	require.Contains(t, out, "planeguard-system/front has 1")
	r.AwaitCalm(3)
	r.follow("helm: Keep a release whose uninstall was refused")
	r.shell(upgrade + poolSet + "--set uninstall.withdrawAddresses=true")
	requireGone := func() {
		t.Helper()
		require.NotRegexp(t, "planeguard|control-plane-(guard|member)|front-vip", everything())
		r.AwaitGone()
		cluster.Eventually(t, func() error {
			holder, err := lab.NodeServing(address)
			return cluster.Expect(err != nil, "%v still has the address", holder)
		})
		require.Equal(t, "cluster front ", r.Run("get", "planeguards,vipp", "-A", "-o", "jsonpath={range .items[*]}{.metadata.name}{.status} {end}"))
	}
	r.follow("helm: Uninstall")
	requireGone()

	t.Log("Another install carries on with what was kept, and Helm can take it over")
	r.shell("planeguard manifests --image " + image + " | kubectl apply --server-side -f -")
	r.AwaitCalm(3)
	pool.AwaitCondition(v1alpha1.PoolAvailable, yes)
	before := r.UIDs()
	r.follow("helm: Move an install to Helm")
	r.AwaitCalm(3)
	require.Equal(t, before, r.UIDs())
	r.follow("helm: Upgrade and roll back")
	awaitImage(upgradeImage, "v2")
	out, err = r.try(r.recipe("helm: Uninstall"))
	require.Error(t, err)
	require.Contains(t, out, "planeguard-system/front has 1")
	r.follow("helm: Uninstall", 1)
	requireGone()
}
