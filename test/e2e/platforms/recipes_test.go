//go:build full

package platforms

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/repo"
)

// The other cluster tests show that the product works. These show that the manual's text does.

func TestRecipesOfTheInstall(t *testing.T) {
	r := newReader(t)
	inCheckout := r
	inCheckout.dir = repo.Path()
	inCheckout.follow("README: Install on kubeadm")
	r.AwaitCalm(3) // Until the agents have reported, planeguard check rightly says that the guard cannot see.
	r.follow("layouts: Control-plane layouts")
	r.follow("layouts: Control-plane layouts", 1)
	r.follow("install: Install the operator", 1)
	r.AwaitCalm(3)

	r.follow("install: Change the operator's pods")
	r.await("kubectl -n planeguard-system get deployment planeguard -o jsonpath={..resources.limits.memory}", "1Gi")
	r.follow("install: Limit the operator to some namespaces")
	require.Contains(t, r.follow("security: Review the operator's rights"), "poddisruptionbudgets")
	r.follow("security: Let someone read the status or take locks")
	r.await("planeguard status --as alice", "CAN-DRAIN")
	r.follow("install: Upgrade")
	r.await("kubectl get planeguard cluster -o jsonpath={.status.version}", "v2")

	r.Run("scale", "-n", cluster.OperatorNamespace, "deployment/planeguard", "--replicas=0")
	outside := r.command("HOME=" + r.dir + "; exec " + r.recipe("install: Running the operator"))
	outside.Env = append(outside.Env, "TMPDIR="+r.dir)
	running := r.start(outside)
	cluster.Eventually(t, func() error {
		return cluster.Expect(strings.Contains(strings.ToLower(running.Log(1000)), "successfully acquired lease"), "it does not lead")
	})
	running.Terminate()

	r.follow("install: Uninstall")
	r.AwaitGone()
}

func TestRecipesOfTheGuard(t *testing.T) {
	r := newReaderWithInstall(t)
	r.follow("guard: Guard a control plane")
	troubleshooting := r.follow("troubleshooting: Troubleshoot the guard")
	require.True(t, cluster.HasAll(troubleshooting, "DRAIN-ALLOWED", "3 of 3 members healthy", "ControlPlaneGuardProtected"), troubleshooting)
	require.Contains(t, r.follow("status: See the state of the cluster"), "3 of 3 members healthy")
	plugin := r.recipe("status: Use it as a kubectl plugin, with completion")
	require.Contains(t, r.shellOn(lab.Nodes[1], plugin+"kubectl planeguard status"), "3 of 3 members healthy")

	require.Contains(t, r.follow("guard: Drain a node"), "evicting pod kube-system/"+r.PodName("m1"))
	r.AwaitCalm(3)
	r.follow("status: Wait until a node can be drained")
	r.Cordon("m1", false)
	r.AwaitCalm(3)
	r.RequireDrain("m2")
	r.follow("guard: Release a member")
	r.Cordon("m1", false)
	r.Cordon("m2", false)
	r.AwaitCalm(3)

	// These name a program and files that the cluster does not have.
	r.patchSpec("guard: Guard another program", "--dry-run=server")
	r.patchSpec("layouts: Give the agent a certificate for etcd", "--dry-run=server")

	r.follow("layouts: Members that are always cordoned")
	r.RequireDrain("m1")
	r.follow("layouts: Members that are always cordoned", 1)
	r.AwaitCalm(3)
	r.Cordon("m1", false)

	r.Run("scale", "-n", cluster.OperatorNamespace, "deployment/planeguard", "--replicas=0")
	r.Run("wait", "--for=delete", "pods", "-n", cluster.OperatorNamespace, "-l", "app.kubernetes.io/component=operator", "--timeout=2m")
	r.Run("patch", "-n", r.Namespace, "pdb", r.BudgetName(), "-p", `{"spec": {"minAvailable": 3}}`)
	r.RequireEvictable(false, "m1")
	r.follow("guard: Release a member while the operator is down")
	require.NotContains(t, r.Pods(), "m1")
	r.RequireEvictable(false, "m2", "m3")
}

func TestRecipesOfVirtualIPs(t *testing.T) {
	r := newReaderWithInstall(t)
	pool := func(name string) cluster.Pool {
		return cluster.Pool{Cluster: r.Cluster, T: t, Namespace: cluster.OperatorNamespace, Name: name}
	}
	r.patchSpec("virtual-ips: Avoid a clash of router IDs")
	r.follow("virtual-ips: Create a pool")
	require.Contains(t, r.follow("virtual-ips: Fix a pool that is not Ready"), "AsExpected")
	t.Setenv("KUBE_EDITOR", "sed -i s/198.51.100.101/198.51.100.102/")
	r.follow("virtual-ips: Change a pool")
	require.NotEmpty(t, cluster.Entry(pool("api").AwaitSettled(3), "198.51.100.102").Holder)
	r.Run("delete", "vipp", "-n", cluster.OperatorNamespace, "api")
	r.patchSpec("virtual-ips: Keep pools in the PlaneGuard")
	r.follow("services: Give a Service an address")
	defer r.Run("delete", "service", "web")
	pool("ingress").AwaitCondition(v1alpha1.PoolReady, yes)
	r.await(r.recipe("services: Find out why a Service is pending"), "LoadBalancer Ingress:     198.51.100.200")

	r.await(r.recipe("static-virtual-ip: See its status"), kubeadm.Endpoint, "AsExpected")
	r.patchSpec("static-virtual-ip: Report on other nodes")
	pool("endpoint").AwaitCondition(v1alpha1.PoolAvailable, yes)
	for _, heading := range []string{"Check a different service", "Use a network that drops multicast", "Choose router IDs"} {
		_, err := r.KubectlWithInput(t.Context(), r.follow("static-virtual-ip: "+heading), "create", "--dry-run=server", "-f", "-")
		r.must(err)
	}
	r.shellOn(lab.Nodes[0], r.recipe("static-virtual-ip: Upgrade it or change a flag"))
	r.await("kubectl get pod -n kube-system planeguard-vip-m1 -o jsonpath={.spec.containers[0].image},{.status.phase}", upgradeImage+",Running")
	r.await(r.recipe("static-virtual-ip: Find out what is wrong"), "serving=")
}
