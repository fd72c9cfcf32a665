//go:build full

package platforms

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

// The cluster stands for its own guest. Its Nodes are Ready, and so are never deleted.
func TestRecipesOfGuests(t *testing.T) {
	r := newReaderWithInstall(t)
	r.letBlueHavePools()
	r.follow("openshift: Security context constraints")
	r.await("kubectl auth can-i --list -n blue --as system:serviceaccount:blue:proxy-guard", "securitycontextconstraints", "[privileged]")
	r.must(r.Apply(t.Context(), standInCRD("example.com", "Rack")))
	r.follow("guest-infrastructure: Add a kind")
	r.must(r.Apply(t.Context(), r.recipe("guest-infrastructure: Add a kind", 1)))
	r.must(r.AwaitRight(t.Context(), cluster.OperatorNamespace, "planeguard", "delete", "racks.example.com", "-n", "blue"))

	r.must(r.Apply(t.Context(), r.recipe("guest-clusters: Create a guest")))
	guest := cluster.Guest{Cluster: r.Cluster, T: t, Namespace: "blue", Name: "blue"}
	guest.AwaitPhase(v1alpha1.PhaseProvisioned)
	r.must(os.Symlink(r.Kubeconfig, r.file("blue-admin.conf")))
	r.follow("guest-clusters: Turn on node cleanup")
	guest.AwaitCondition(v1alpha1.GuestReachable, yes)
	r.follow("guest-clusters: Renew the credentials")
	require.Contains(t, r.follow("guest-clusters: Check a guest"), "Provisioned")
	r.follow("guest-clusters: Pause a guest")
	guest.AwaitCondition(v1alpha1.GuestPaused, yes)
	r.Run("patch", "guest", "blue", "-n", "blue", "--type=merge", "-p", `{"spec": {"paused": false}}`)
	// The recipe's two lines are alternatives.
	for line := range strings.Lines(r.recipe("guest-clusters: Delete a guest")) {
		r.must(r.Apply(t.Context(), r.recipe("guest-clusters: Create a guest")))
		guest.AwaitPhase(v1alpha1.PhaseProvisioned)
		r.shell(line)
		require.Equal(t, strings.Contains(line, "orphan"), r.Run("get", "vipp", "-n", "blue", "-o", "name") != "", line)
	}

	const install = "node-cleanup: Install the cloud controller manager"
	t.Cleanup(func() {
		for _, command := range []string{
			"delete --ignore-not-found node/worker-1 node/worker-2 clusterrole/planeguard-racks",
			"delete -n kube-system -l app.kubernetes.io/name=planeguard deployments,serviceaccounts",
			"delete -A -l app.kubernetes.io/name=planeguard clusterroles,clusterrolebindings,roles,rolebindings",
		} {
			_, err := r.Kubectl(context.Background(), strings.Fields(command)...)
			r.must(err)
		}
	})
	lines := strings.Fields(r.follow(install))
	r.writeKubeconfig("host.kubeconfig", lines[len(lines)-1])
	r.follow("services: Serve a guest's Services")
	r.follow(install, 1)
	for _, name := range []string{"worker-1", "worker-2"} {
		r.must(r.Apply(t.Context(), "apiVersion: v1\nkind: Node\nmetadata: {name: "+name+"}"))
	}
	r.await(r.recipe("node-cleanup: Find out why a Node is still there"), "NodeTooYoung")
	r.follow("node-cleanup: Keep a Node")
	r.await("kubectl describe node worker-1", "OptedOut")
	r.follow("node-cleanup: Delete Nodes that are blocked")
	r.await("kubectl get nodes -o jsonpath={.items[*].metadata.annotations}", "Override")
	r.follow("node-cleanup: Change the settings")
	r.Run("rollout", "status", "-n", "kube-system", "deployment/planeguard-cloud-controller-manager", "--timeout=2m")
}
