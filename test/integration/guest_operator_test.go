package integration

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/guestapi"
)

// The operator's binary, two real API servers with nothing between them, and the rights that we ship on both.
func TestAGuestFromBeginningToEnd(t *testing.T) {
	in, nodes := newInstallation(t), newGuest(t)
	host := func(command string) string { return in.Run(append(strings.Fields(command), "-n", nodes.name)...) }
	in.applySpec("addressGrants: [{namespace: " + nodes.name + ", cidrs: [198.51.100.128/28]}]")
	in.start(oldImage)
	for _, verb := range []string{"list", "watch"} {
		in.awaitOutput("no", "auth", "can-i", verb, "secrets", "-n", nodes.name, "--as=system:serviceaccount:planeguard-system:planeguard")
	}

	pool, g := plane.Pool(t, nodes.name, "api"), plane.Guest(t, nodes.name, "blue")
	g.Set(g.SecretRef(), cluster.PoolRef("api"), "nodeCleanup: {matchByName: true, confirmFor: 1s, minimumNodeAge: 1s, maxDeletions: 2, nodeSelector: {"+guestapi.Label+": "+nodes.name+"}}")
	pool.Set([]string{"198.51.100.129"})
	g.AwaitPhase(v1alpha1.PhaseProvisioning, "no valid spec.controlPlaneEndpoint")
	require.ErrorContains(t, in.Apply(t.Context(), pool.Manifest([]string{"198.51.100.129"}, "controlPlaneEndpoint: {host: 198.51.100.130, port: 7443}")), "must be one of the addresses")
	pool.Set([]string{"198.51.100.129"}, "controlPlaneEndpoint: {host: 198.51.100.129, port: 7443}", "healthcheck: {tcpSocket: {port: 7443}}")
	require.Equal(t, &v1alpha1.APIEndpoint{Host: "198.51.100.129", Port: 7443}, g.AwaitPhase(v1alpha1.PhaseProvisioned).ControlPlaneEndpoint)
	require.ErrorContains(t, in.Apply(t.Context(), pool.Manifest([]string{"198.51.100.129"})), "cannot be changed or removed")
	in.AwaitCondition("GuestClusterReachable", no, "Guest "+nodes.name+"/blue")
	in.AwaitCondition("Degraded", no)

	// Each kubeconfig has a new account's token, and so revokes the one before.
	authority, err := os.ReadFile(filepath.Join(guestPlane.Dir, "apiserver.crt"))
	require.NoError(t, err)
	rotate := func() string {
		nodes.kubectl("delete serviceaccount planeguard-host -n kube-system --ignore-not-found")
		require.NoError(t, guestPlane.Install(t.Context(), planeguard, "guest-account"))
		token := strings.TrimSpace(nodes.kubectl("create token planeguard-host -n kube-system"))
		g.SetKubeconfig(guestapi.Kubeconfig(guestPlane.Config.Host, authority, token))
		return token
	}
	t.Cleanup(func() {
		_, err := guestPlane.Kubectl(context.Background(), "delete", "configmap", "planeguard-node-cleanup", "-n", "kube-system", "--ignore-not-found")
		require.NoError(t, err)
	})
	// The cloud controller manager's test keeps its budget in the same place.
	nodes.kubectl("delete configmap planeguard-node-cleanup -n kube-system --ignore-not-found")
	nodes.addLive("live")
	nodes.addNode("stale", "Unknown", withoutID)
	first := rotate()
	nodes.awaitNodes("live")

	second := rotate()
	cluster.Eventually(t, func() error {
		return cluster.Expect(strings.Count(in.operator.Log(1000), "Using a new kubeconfig") == 2, "the rotation is not noticed")
	})
	nodes.addDead("dead1", "dead2")
	in.AwaitCondition("GuestClusterCleanupBlocked", yes, "Guest "+nodes.name+"/blue", "BudgetSpent")
	cluster.Eventually(t, func() error { return cluster.Expect(len(nodes.nodes()) == 2, "the Nodes are %v", nodes.nodes()) })

	host(`patch vipp api --type=merge -p {"metadata":{"finalizers":["example.com/wait"]}}`)
	host("create service clusterip guest-1 --tcp=80")
	host("label service guest-1 planeguard.dev/guest-service=1")
	host("create service clusterip own --tcp=80")
	g.Delete()
	g.AwaitCondition(v1alpha1.GuestDeleting, yes, "VirtualIPPool api", "example.com/wait")
	// Cleanup has stopped by now, or it would take this Node.
	left := strings.Join(nodes.nodes(), " ")
	nodes.kubectl("annotate node " + nodes.full(nodes.nodes()[0]) + " planeguard.dev/node-cleanup=Override")
	nodes.requireKept(left)
	require.Contains(t, host("get services -o name"), "guest-1")
	host(`patch vipp api --type=merge -p {"metadata":{"finalizers":null}}`)
	g.AwaitGone()
	require.Empty(t, host("get vipp -o name"))
	require.Equal(t, "service/own", strings.TrimSpace(host("get services -o name")), "the guest's address has leaked")
	cluster.Eventually(t, func() error {
		return cluster.Expect(!strings.Contains(in.Run("get", "planeguard", "cluster", "-o", "jsonpath={.status}"), "GuestCluster"), "a condition is stranded")
	})
	require.NotContains(t, in.operator.Log(10000), first)
	require.NotContains(t, in.operator.Log(10000), second)
}

func TestRemovedLetsGoOfGuestsAndDeletesNothing(t *testing.T) {
	in := newInstallation(t)
	require.ErrorContains(t, in.Apply(t.Context(), cluster.PlaneGuardWith()+
		"  virtualIPPools: [{name: listed, spec: {addresses: [198.51.100.110], controlPlaneEndpoint: {host: 198.51.100.110, port: 6443}}}]"), "only for a guest's pool")
	in.applySpec("virtualIPPools: [{name: listed, spec: {addresses: [198.51.100.110]}}]")
	in.start(oldImage)
	in.pool("listed")
	pool := in.pool("api")
	pool.Set([]string{"198.51.100.111"}, "controlPlaneEndpoint: {host: 198.51.100.111, port: 7443}")
	g, intruder := plane.Guest(t, pool.Namespace, "blue"), plane.Guest(t, pool.Namespace, "intruder")
	g.Set(cluster.PoolRef("api"))
	intruder.Set(cluster.PoolRef("listed"))
	taken := in.pool("taken")
	pool.AwaitCondition(v1alpha1.PoolConfigured, yes)
	taken.Set([]string{"198.51.100.111"}, "controlPlaneEndpoint: {host: 198.51.100.111, port: 7443}")
	taken.AwaitCondition(v1alpha1.PoolConfigured, no)
	g.AwaitPhase(v1alpha1.PhaseProvisioned)
	intruder.AwaitPhase(v1alpha1.PhaseFailed, "belongs to the operator")
	in.AwaitCondition("GuestClusterProvisioned", no, "intruder: Failed")
	cluster.Consistently(t, time.Second, func() error { return in.ConditionIs("Degraded", no) })

	in.applySpec("managementState: Removed")
	g.AwaitCondition(v1alpha1.GuestInfrastructureReady, "Unknown", "Removed")
	in.awaitOutput("<>", "get", "guest/blue", "vipp/api", "-n", pool.Namespace, "-o", "jsonpath=<{.items[*].metadata['finalizers','ownerReferences']}>")
	g.Delete()
	g.AwaitGone()
	pool.Status()
}
