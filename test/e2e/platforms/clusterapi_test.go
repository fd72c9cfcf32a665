//go:build full

package platforms

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	certutil "k8s.io/client-go/util/cert"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/repo"
)

// The cluster is its own management cluster, as Cluster green. No controller serves its machines' kind.
const selfManaged = `
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: green}
spec:
  controlPlaneEndpoint: {host: 198.51.100.100, port: 6443}
`

// The hook keeps a deleted Machine from taking its Node with it.
const machine = `---
apiVersion: infrastructure.cluster.x-k8s.io/v1
kind: LabMachine
metadata: {name: %[1]s}
spec: {providerID: "lab://%[1]s"}
status: {initialization: {provisioned: true}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: %[1]s
  labels: {cluster.x-k8s.io/cluster-name: green, cluster.x-k8s.io/control-plane: ""}
  annotations: {pre-terminate.delete.hook.machine.cluster.x-k8s.io/test: ""}
spec:
  clusterName: green
  bootstrap: {dataSecretName: none}
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: LabMachine, name: %[1]s}
`

// standInCRD returns that of a kind with no schema and no controller.
func standInCRD(group, kind string) string {
	return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[3]s.%[1]s}
spec:
  group: %[1]s
  names: {kind: %[2]s, plural: %[3]s}
  scope: Namespaced
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, group, kind, strings.ToLower(kind)+"s")
}

func TestClusterAPI(t *testing.T) {
	r := newReader(t)
	startClusterAPI(r)
	r.must(r.Apply(t.Context(), selfManaged))
	r.shell(`kubectl create secret generic green-kubeconfig --type=cluster.x-k8s.io/secret --from-file=value="$KUBECONFIG"
kubectl label secret green-kubeconfig cluster.x-k8s.io/cluster-name=green`)
	for _, node := range lab.Nodes {
		r.Run("patch", "node", node.Name, "-p", `{"spec": {"providerID": "lab://`+node.Name+`"}}`)
		r.must(r.Apply(t.Context(), fmt.Sprintf(machine, node.Name)))
	}
	r.await("kubectl get machines -o jsonpath={.items[*].status.nodeRef.name}", "m1 m2 m3")

	r.follow("cluster-api: Guard each workload cluster")
	r.AwaitCalm(3)

	t.Log("The Machine controller's drain waits for another drain")
	const deleting = `kubectl get machine m3 -o jsonpath='{.status.conditions[?(@.type=="Deleting")]}'`
	r.RequireDrain("m2")
	r.Run("delete", "machine", "m3", "--wait=false")
	r.await(deleting, "DrainingNode", r.PodName("m3"), "disruption budget")
	guard := r.UIDs()["m3"]
	// That is longer than the controller waits between its tries.
	cluster.Consistently(t, 25*time.Second, func() error { return cluster.Expect(r.UIDs()["m3"] == guard, "the guard on m3 is gone") })
	r.Cordon("m2", false)
	r.await(deleting, "WaitingForPreTerminateHook")
	require.NotContains(t, r.Pods(), "m3")
	r.RequireEvictable(false, "m1", "m2")
	r.Cordon("m3", false)

	t.Log("A pool is a Cluster's infrastructure")
	r.letBlueHavePools()
	r.must(r.Apply(t.Context(), r.recipe("cluster-api: Use a pool as a Cluster's infrastructure")))
	r.await("kubectl -n blue get cluster blue -o jsonpath={.spec.controlPlaneEndpoint.host}:{.spec.controlPlaneEndpoint.port},{.status.initialization.infrastructureProvisioned}", "198.51.100.129:7443,true")
	pool := cluster.Pool{Cluster: r.Cluster, T: t, Namespace: "blue", Name: "blue-api"}
	pool.AwaitCondition(v1alpha1.PoolAvailable, yes)
	r.Run("patch", "-n", "blue", "cluster", "blue", "--type=merge", "-p", `{"spec": {"paused": true}}`)
	pool.AwaitCondition(v1alpha1.PoolPaused, yes, "Cluster blue")
	_, err := lab.NodeServing("198.51.100.129")
	r.must(err)
	r.Run("patch", "-n", "blue", "cluster", "blue", "--type=merge", "-p", `{"spec": {"paused": false}}`)
	pool.AwaitCondition(v1alpha1.PoolPaused, no)
	r.Run("delete", "-n", "blue", "cluster", "blue", "--timeout=2m")
	require.Empty(t, r.Run("get", "-n", "blue", "vipp", "-o", "name"))

	t.Log("A KubeadmControlPlane takes the static pod")
	const section = "cluster-api: Give a KubeadmControlPlane its endpoint"
	r.follow(section)
	stored := r.shell(`kubectl get secret green-vip -o jsonpath='{.data.pod\.yaml}' | base64 -d`)
	require.Contains(t, stored, "198.51.100.100")
	require.NotRegexp(t, `\{[{%#]`, stored, "cloud-init would take that for a template")
	_, err = r.KubectlWithInput(t.Context(), "apiVersion: controlplane.cluster.x-k8s.io/v1beta2\nkind: KubeadmControlPlane\nmetadata: {name: green}\n"+r.recipe(section, 1)+
		"  version: v1.34.3\n  machineTemplate: {spec: {infrastructureRef: {apiGroup: example.com, kind: Template, name: a}}}\n", "create", "--dry-run=server", "-f", "-")
	r.must(err)
}

// startClusterAPI runs its core manager outside the nodes, with its own roles and whatever is aggregated to them.
func startClusterAPI(r reader) {
	source, err := repo.ModuleDir("hack/clusterapi", "sigs.k8s.io/cluster-api")
	r.must(err)
	for _, manifests := range []string{"core/config/crd/bases", "controlplane/kubeadm/config/crd/bases", "core/config/rbac/role.yaml", "core/config/rbac/aggregated_role.yaml"} {
		r.Run("apply", "--server-side", "-f", filepath.Join(source, manifests))
	}
	r.must(errors.Join(r.Apply(r.t.Context(), standInCRD("infrastructure.cluster.x-k8s.io", "LabMachine")), r.AwaitCRDs(r.t.Context())))
	r.shell(`kubectl label crd labmachines.infrastructure.cluster.x-k8s.io cluster.x-k8s.io/v1beta2=v1
kubectl label clusterrole manager-role cluster.x-k8s.io/aggregate-to-manager=true
kubectl create serviceaccount cluster-api
kubectl create clusterrolebinding cluster-api --clusterrole aggregated-manager-role --serviceaccount default:cluster-api`)
	r.must(r.AwaitRight(r.t.Context(), "default", "cluster-api", "list", "secrets"))
	certificate, key, err := certutil.GenerateSelfSignedCertKey("unused", nil, nil)
	r.must(errors.Join(err, os.WriteFile(r.file("tls.crt"), certificate, 0o600), os.WriteFile(r.file("tls.key"), key, 0o600)))
	manager := r.start(exec.Command(repo.Path("_output", "tools", "cluster-api", "core"),
		"--kubeconfig", r.writeKubeconfig("cluster-api.conf", r.Run("create", "token", "cluster-api")), "--webhook-cert-dir", r.dir))
	r.t.Cleanup(func() {
		manager.Kill()
		// Nothing is left to take the finalizers off, or to act on what stays.
		for namespace, kinds := range map[string]string{"default": "clusters,machines,clusterresourcesets", "blue": "clusters"} {
			objects, _ := r.Kubectl(context.Background(), "get", kinds, "-n", namespace, "-o", "name") // There is none after an error.
			for object := range strings.FieldsSeq(objects) {
				_, err := r.Kubectl(context.Background(), "patch", "-n", namespace, object, "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
				r.must(err)
			}
		}
	})
}
