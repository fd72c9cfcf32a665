package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// The cluster is its own host: each worker's machine is backed by a pod on a control-plane node.
func TestCloudControllerManager(t *testing.T) {
	if lab == nil {
		t.Skip("it adds and breaks machines, which only the tests' own cluster allows")
	}
	const machines = "machines"
	g := guardVia(t, lab.ViaEndpoint)
	hostInstall := []string{"cloud-host", "--namespace", machines}
	install := []string{"cloud-controller-manager", "--image", image, "--", "--node-cleanup-confirm-for=5s", "--node-cleanup-minimum-node-age=5s"}
	t.Cleanup(func() { removeCloud(t, machines, hostInstall, install) })
	g.DumpOnFailure(t, "kube-system")

	g.Run("create", "namespace", machines)
	require.NoError(t, g.Install(t.Context(), planeguard, hostInstall...))
	hostKubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"host": {Server: g.Config.Host, CertificateAuthorityData: g.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"host": {Token: strings.TrimSpace(g.Run("create", "token", "planeguard-hostpod", "-n", machines))}},
		Contexts:       map[string]*clientcmdapi.Context{"host": {Cluster: "host", AuthInfo: "host"}},
		CurrentContext: "host",
	})
	require.NoError(t, err)
	g.Run("create", "secret", "generic", "planeguard-cloud-config", "-n", "kube-system", "--from-literal=host.kubeconfig="+string(hostKubeconfig),
		"--from-literal=config.yaml={namespace: "+machines+", kubeconfig: /etc/planeguard/host.kubeconfig}")
	g.Run("label", "--overwrite", "node", members[0], corev1.LabelTopologyZone+"=zone-a")

	var workers []*kubeadm.Node
	for _, name := range []string{"m4", "m5"} {
		cluster.Eventually(t, func() error {
			return g.Apply(t.Context(), fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "machine-%s", "namespace": %q},
				"spec": {"nodeName": %q, "containers": [{"name": "machine", "image": %q}]}}`, name, machines, members[0], image))
		})
		worker, err := lab.AddWorker(t.Context(), name, "--cloud-provider=external", "--provider-id=hostpod://"+machines+"/machine-"+name)
		t.Cleanup(func() { require.NoError(t, worker.PowerOff(context.Background())) })
		require.NoError(t, err)
		workers = append(workers, worker)
	}
	victim := workers[0]
	await := func(object, path, want string) {
		t.Helper()
		cluster.Eventually(t, func() error {
			got, err := g.Kubectl(t.Context(), "get", object, "-o", "jsonpath="+path)
			return cluster.Expect(err == nil && got == want, "%s %s is %q, want %q", object, path, got, want)
		})
	}
	for _, worker := range workers {
		await("node/"+worker.Name, "{.spec.taints[*].key}", "node.cloudprovider.kubernetes.io/uninitialized")
	}

	require.NoError(t, g.Install(t.Context(), planeguard, install...))
	for _, worker := range workers {
		await("node/"+worker.Name, `{.spec.taints}{.metadata.labels.topology\.kubernetes\.io/zone}`, "zone-a")
		await("node/"+worker.Name, `{.status.addresses[?(@.type=="InternalIP")].address}`, g.Run("get", "pod", "-n", machines, "machine-"+worker.Name, "-o", "jsonpath={.status.podIP}"))
	}

	require.NoError(t, victim.PowerOff(t.Context()))
	g.Run("delete", "pod", "-n", machines, "machine-"+victim.Name)
	await("nodes", "{.items[*].metadata.name}", "m1 m2 m3 m5")
	await("events", `{.items[?(@.reason=="NodeDeleted")].involvedObject.name}`, victim.Name)
	require.Equal(t, "0 0", g.Run("get", "pods", "-n", "kube-system", "-l", "app.kubernetes.io/name=planeguard-cloud-controller-manager",
		"-o", "jsonpath={.items[*].status.containerStatuses[0].restartCount}"))
}

func removeCloud(t *testing.T, namespace string, installs ...[]string) {
	ctx := context.Background()
	if t.Failed() {
		t.Log(lab.Logs(25))
	}
	for _, args := range installs {
		manifests, err := exec.Command(planeguard, append([]string{"manifests"}, args...)...).Output()
		require.NoError(t, err)
		_, err = lab.ViaEndpoint.KubectlWithInput(ctx, string(manifests), "delete", "--ignore-not-found", "-f", "-")
		require.NoError(t, err)
	}
	for _, command := range []string{
		"delete nodes m4 m5 --ignore-not-found", "delete namespace " + namespace + " --wait=false", "label nodes --all " + corev1.LabelTopologyZone + "-",
	} {
		_, err := lab.ViaEndpoint.Kubectl(ctx, strings.Fields(command)...)
		require.NoError(t, err)
	}
}
