package integration

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

// test/e2e/platforms has Cluster API's own CRDs and controllers.
const clusterCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusters.cluster.x-k8s.io}
spec:
  group: cluster.x-k8s.io
  names: {kind: Cluster, plural: clusters}
  scope: Namespaced
  versions:
  - {name: v1beta2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func TestPausedPoolIsLeftAsItIs(t *testing.T) {
	const first, second = "198.51.100.21", "198.51.100.22"
	in := newInstallation(t)
	in.start(oldImage)
	p, rival := in.pool("paused"), in.pool("rival")
	// With no Cluster API, the label means nothing.
	require.NoError(t, in.Apply(t.Context(), `---
{apiVersion: planeguard.dev/v1alpha1, kind: VirtualIPPool, spec: {addresses: [`+first+`]},
  metadata: {name: paused, namespace: `+p.Namespace+`, labels: {cluster.x-k8s.io/cluster-name: blue}}}`))
	p.AwaitCondition(v1alpha1.PoolConfigured, yes)

	field := func(path string) []string {
		return []string{"get", "vipp", p.Name, "-n", p.Namespace, "-o", "jsonpath={.status." + path + "}"}
	}
	role := []string{"role", "paused-vip", "-n", p.Namespace, "--ignore-not-found", "-o", "name"}
	getRole := append([]string{"get"}, role...)
	requireLeftAlone := func(why string) {
		t.Helper()
		in.awaitOutput(why, field(`conditions[?(@.type=="Paused")].message`)...)
		in.awaitOutput(yes, field(`conditions[?(@.type=="Paused")].status`)...)
		in.Delete(role...)
		p.SetAddresses(second)
		rival.Set([]string{first})
		rival.AwaitCondition(v1alpha1.PoolConfigured, no, "AddressInUse")
		cluster.Consistently(t, time.Second, func() error {
			require.Empty(t, in.Run(getRole...), "the pool's objects are still written")
			config := in.Run("get", "configmap", "paused-vip", "-n", p.Namespace, "-o", "yaml")
			return cluster.Expect(in.Run(field("addresses[*].address")...) == first && cluster.HasAll(config, first), "the edit is in force")
		})
	}
	in.Run("annotate", "vipp", p.Name, "-n", p.Namespace, "cluster.x-k8s.io/paused=")
	requireLeftAlone("has the annotation")

	// A new leader must not act before it has seen the Clusters.
	in.operator.Terminate()
	require.NoError(t, in.Apply(t.Context(), clusterCRD))
	t.Cleanup(func() {
		_, err := plane.Kubectl(context.Background(), "delete", "crd", "clusters.cluster.x-k8s.io")
		require.NoError(t, err)
	})
	setPaused := func(paused string) {
		cluster.Eventually(t, func() error {
			return in.Apply(t.Context(), `---
{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: blue, namespace: `+p.Namespace+`}, spec: {paused: `+paused+`}}`)
		})
	}
	setPaused("true")
	in.Run("annotate", "vipp", p.Name, "-n", p.Namespace, "cluster.x-k8s.io/paused-")
	in.start(oldImage)
	requireLeftAlone("Cluster blue has spec.paused set")

	setPaused("false")
	require.Equal(t, second, p.AwaitCondition(v1alpha1.PoolPaused, no).Addresses[0].Address)
	rival.AwaitCondition(v1alpha1.PoolConfigured, yes)
	in.awaitOutput("paused-vip", getRole...)
}
