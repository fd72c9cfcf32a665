package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestATenantsAgentsRunInTheOperatorsNamespace(t *testing.T) {
	in := newInstallation(t)
	in.applySpec(fmt.Sprintf("addressGrants: [{namespace: %s, cidrs: [198.51.100.128/28]}]", in.Namespace))
	in.start(oldImage)
	p := plane.Pool(t, in.Namespace, "api")
	p.Set([]string{"198.51.100.130"}, "resources: {requests: {cpu: 64}, limits: {cpu: 64}}")
	p.AwaitCondition("Configured", yes)
	in.awaitObjects(p, 6)
	require.Empty(t, in.Run("get", poolObjects, "-n", p.Namespace, "-l", protocol.Label, "-o", "name"))
	in.awaitOutput("100m 64", "get", "daemonset", "-n", cluster.OperatorNamespace, p.AgentName()+"-vip",
		"-o", "jsonpath={..requests.cpu} {..limits.cpu}")

	t.Log("They go with the pool, even if the operator is down then")
	in.operator.Terminate()
	in.Run("delete", "vipp", "-n", p.Namespace, p.Name)
	in.start(oldImage)
	in.awaitObjects(p, 0)
}

func TestAgentsInATenantsNamespaceStayUntilTheyAreDeleted(t *testing.T) {
	in := newInstallation(t)
	in.applySpec(fmt.Sprintf("addressGrants: [{namespace: %s, cidrs: [198.51.100.128/28]}]", in.Namespace))
	require.NoError(t, in.Apply(t.Context(), fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet,
		metadata: {namespace: %s, name: api-vip, labels: {planeguard.dev/vip: api}}, spec: {selector: {matchLabels: {planeguard.dev/vip: api}},
		template: {metadata: {labels: {planeguard.dev/vip: api}}, spec: {containers: [{name: agent, image: earlier}]}}}}`, in.Namespace)))
	in.start(oldImage)
	p := plane.Pool(t, in.Namespace, "api")
	p.Set([]string{"198.51.100.130"})
	p.AwaitCondition("Configured", yes)
	in.awaitOutput(oldImage, "get", "daemonset", "-n", p.Namespace, "api-vip", "-o", "jsonpath={..image}")
	in.awaitObjects(p, 0)

	in.Run("delete", "daemonset", "-n", p.Namespace, "api-vip")
	in.awaitObjects(p, 6)
}

func TestAStaticPodGetsAPoolUnlessItHasOne(t *testing.T) {
	in := newInstallation(t)
	in.Run("label", "--overwrite", "node", in.a, kube.ControlPlaneLabel+"=true")
	defer in.Run("label", "--overwrite", "node", in.a, kube.ControlPlaneLabel+"=")
	config, err := protocol.Decode("{version: 1, addresses: [{ip: 198.51.100.100, routerID: 100}]}")
	require.NoError(t, err)
	mirror := protocol.StaticPod("endpoint", oldImage, config)
	mirror.APIVersion, mirror.Kind, mirror.Name, mirror.Spec.NodeName = "v1", "Pod", "endpoint-"+in.a, in.a
	mirror.Annotations["kubernetes.io/config.mirror"] = "hash"
	require.NoError(t, in.Apply(t.Context(), kube.JSON(mirror)))
	deleteMirror := func() { in.Delete("pod", "-n", mirror.Namespace, mirror.Name, "--force", "--ignore-not-found") }
	defer deleteMirror()
	in.start(oldImage)
	awaitPools := func(want string) {
		t.Helper()
		in.awaitOutput("<"+want+">", strings.Fields("get vipp -A -o jsonpath=<{.items[*].metadata.name}>")...)
	}
	awaitPools("endpoint")
	status := in.pool("endpoint").AwaitCondition("Configured", yes)
	require.Equal(t, "198.51.100.100", status.Addresses[0].Address)
	require.Equal(t, map[string]string{kube.ControlPlaneLabel: "true"}, status.Serving.NodeSelector)
	require.Empty(t, in.Run("get", "planeguard", "cluster", "-o", "jsonpath={.status.virtualIPPools}"))

	own := in.pool("own")
	own.Set(nil, "staticPod: endpoint")
	awaitPools("own")
	own.AwaitCondition("Configured", yes)
	in.Run("delete", "vipp", "-n", own.Namespace, own.Name)
	awaitPools("endpoint")
	deleteMirror()
	awaitPools("")
}
