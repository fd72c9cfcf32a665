//go:build full

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestInstallAndUninstall(t *testing.T) {
	g := setUp(t)
	for _, pod := range g.Pods() {
		require.Len(t, pod.Spec.Containers, 1, "one container probes the agent")
		require.True(t, cluster.Asks(image)(pod))
	}
	require.Len(t, operatorNodes(g), 2, "the replicas share a node")
	warnings := g.Run("label", "--dry-run=server", "--overwrite", "namespace", cluster.OperatorNamespace, "pod-security.kubernetes.io/enforce=restricted")
	require.NotRegexp(t, `Warning: planeguard-`, strings.ReplaceAll(warnings, "planeguard-vip-vip-", "agent-"), "only a pool's agents need more")

	require.NoError(t, uninstall(t.Context()))
	g.AwaitGone()
	const kinds = "pdb,crd,validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings," +
		"clusterroles,clusterrolebindings,roles,rolebindings,namespaces"
	require.NotContains(t, g.Run("get", kinds, "-A", "-o", "name"), "planeguard")
}

func TestRollingReboot(t *testing.T) {
	setUpInLab(t)
	for _, node := range lab.Nodes {
		others := lab.Others(node)
		g := guardVia(t, others[0].Cluster)
		g.RequireDrain(node.Name)
		require.NoError(t, node.PowerOff(t.Context()))
		requireRefused(g, 5*time.Second, names(others)...)
		require.NoError(t, node.PowerOn(t.Context()))
		// At once, as a careless script would: the next drain must still wait for this member.
		g.Cordon(node.Name, false)
		cluster.Eventually(t, func() error { return g.Evictable(others[1].Name, true) })
		require.NoError(t, node.Kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error())
		g.AwaitCalm(3)
	}
}

func TestUnpullableImage(t *testing.T) {
	g := setUp(t)
	const unpullable = "registry.invalid/no-such-image:1"
	fewest := g.WatchFewestReady(t, g.Namespace, "planeguard.dev/guard="+g.Name)
	require.NoError(t, g.Apply(t.Context(), cluster.PlaneGuardWith(`{name: control-plane, preset: Kubeadm, minReadySeconds: 2, image: "`+unpullable+`"}`)))
	g.AwaitCondition("Degraded", yes, "GuardNotRunning", members[0], unpullable)
	g.AwaitCondition("Progressing", yes, "RolloutStalled")
	requireRefused(g, 6*time.Second, members[1:]...)
	require.Equal(t, members[:1], g.NodesWhere(cluster.Asks(unpullable)))
	require.Equal(t, corev1.PodRunning, g.Pods()[members[0]].Status.Phase, "the member has lost its protection")

	require.NoError(t, g.Apply(t.Context(), cluster.PlaneGuardWith(preset)))
	g.AwaitCalm(3)
	require.Len(t, g.NodesWhere(cluster.Asks(image)), 3)
	require.Equal(t, 2, fewest())
}

func TestPodSecurityRefusesTheProbe(t *testing.T) {
	g := setUp(t)
	const namespace = "planeguard-e2e-baseline"
	g.Run("create", "namespace", namespace)
	defer g.Run("delete", "namespace", namespace, "--wait=false")
	g.Run("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=baseline")
	port := g.Run("get", "endpointslice", "kubernetes", "-o", "jsonpath={.ports[0].port}")
	require.NoError(t, g.Apply(t.Context(), cluster.PlaneGuardWith(preset,
		fmt.Sprintf(`{name: api, namespace: %s, operands: [{name: api, probe: {host: NodeIP, port: %s, path: /readyz}}]}`, namespace, port))))
	g.AwaitCondition("Degraded", yes, append([]string{"PodSecurityRefused", "probe or lifecycle host", "enforce=privileged"}, members...)...)
	g.RequireEvictable(true, members...)

	g.Run("label", "--overwrite", "namespace", namespace, "pod-security.kubernetes.io/enforce=privileged")
	api := g.Guard(t, namespace, "api")
	api.AwaitBudget(2, 3)
	g.AwaitCondition("Degraded", no)
	require.NoError(t, g.Apply(t.Context(), cluster.PlaneGuardWith(preset)))
	api.AwaitGone()
}

func TestUpgradeWithADrainUnderWay(t *testing.T) {
	g := setUp(t)
	neverDegraded(t)
	fewest := g.WatchFewestReady(t, g.Namespace, "planeguard.dev/guard="+g.Name)
	g.RequireDrain(members[0], drainFlags()...)
	second := make(chan error, 1)
	go func() {
		_, err := g.Drain(t.Context(), members[1], cluster.Patience, drainFlags()...)
		second <- err
	}()

	require.NoError(t, g.Install(t.Context(), planeguard, "--image", upgradeImage))
	g.AwaitCondition("Progressing", yes, members[1:]...)
	requireRefused(g, 12*time.Second, members[1:]...)
	require.Equal(t, members[1:], g.NodesWhere(cluster.Asks(image)), "a guard was changed while the budget was spent")
	require.Empty(t, second, "the second drain has ended")

	g.Cordon(members[0], false)
	require.NoError(t, <-second)
	g.Cordon(members[1], false)
	g.AwaitPods(3, cluster.Asks(upgradeImage))
	g.AwaitCalm(3)
	require.Equal(t, 2, fewest())
	awaitOperatorSpread(g)
	// Later tests stay on the new version, which spares them a rollout back.
	image, upgradeImage = upgradeImage, image
}

// requireRefused requires that no eviction on these nodes is granted for a while, and that some are refused.
// Errors are tolerated, since etcd may be electing a leader.
func requireRefused(g cluster.Guard, duration time.Duration, nodes ...string) {
	g.T.Helper()
	refusals := 0
	cluster.Consistently(g.T, duration, func() error {
		for _, node := range nodes {
			granted, err := g.Evict(g.T.Context(), g.Namespace, g.PodName(node), true)
			if granted {
				return fmt.Errorf("eviction on %s was granted", node)
			} else if err == nil {
				refusals++
			}
		}
		return nil
	})
	if refusals == 0 {
		cluster.Eventually(g.T, func() error { return g.Evictable(nodes[0], false) })
	}
}
