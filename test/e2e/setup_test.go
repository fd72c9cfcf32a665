package e2e

import (
	"context"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

func guardVia(t *testing.T, server *cluster.Cluster) cluster.Guard {
	return server.Guard(t, "kube-system", "control-plane")
}

// setUp installs the product, waits for a healthy cluster, and keeps a client writing until the test ends.
func setUp(t *testing.T) cluster.Guard {
	t.Helper()
	return setUpWith(t, keepWriting)
}

func setUpWith(t *testing.T, clients ...func(*testing.T)) cluster.Guard {
	t.Helper()
	return setUpFrom(t, planeguard, image, clients...)
}

// setUpFrom installs the manifests that the program prints for the image.
func setUpFrom(t *testing.T, program, image string, clients ...func(*testing.T)) cluster.Guard {
	t.Helper()
	g := guardVia(t, servers[0])
	t.Cleanup(func() { repairCluster(t) })
	cluster.Eventually(t, func() error { return g.Install(t.Context(), program, "--image", image) })
	cluster.Eventually(t, func() error { return g.Apply(t.Context(), cluster.PlaneGuardWith(preset)) })
	g.AwaitCalm(3)
	for _, start := range clients {
		start(t)
	}
	logOnFailure(t)
	return g
}

func logOnFailure(t *testing.T) {
	servers[0].DumpOnFailure(t, "kube-system")
	servers[0].DumpOnFailure(t, cluster.OperatorNamespace)
	t.Cleanup(func() {
		if t.Failed() && lab != nil {
			t.Log(lab.Logs(25))
		}
	})
}

// awaitOperatorSpread uncordons every member. Overlapping drains can leave both replicas on one node, which the operator
// must mend by itself.
func awaitOperatorSpread(g cluster.Guard) {
	g.T.Helper()
	for _, member := range members {
		g.Cordon(member, false)
	}
	cluster.Eventually(g.T, func() error {
		nodes := operatorNodes(g)
		return cluster.Expect(len(nodes) == 2, "the operator's replicas are on %v", nodes)
	})
}

// operatorNodes returns the nodes that run a replica of the operator.
func operatorNodes(g cluster.Guard) []string {
	replicas := metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=operator"}
	pods, err := g.Kube.CoreV1().Pods(cluster.OperatorNamespace).List(g.T.Context(), replicas)
	require.NoError(g.T, err)
	nodes := sets.New[string]()
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil && pod.Spec.NodeName != "" {
			nodes.Insert(pod.Spec.NodeName)
		}
	}
	return sets.List(nodes)
}

// setUpInLab is setUp for a test that breaks machines. It fails if the operator ever reports Degraded.
func setUpInLab(t *testing.T) cluster.Guard {
	t.Helper()
	if lab == nil {
		t.Skip("it breaks machines, which only the tests' own cluster allows")
	}
	g := setUp(t)
	neverDegraded(t)
	return g
}

func neverDegraded(t *testing.T) {
	t.Helper()
	// On every server, since any one of them may be taken away.
	for _, server := range servers {
		cluster.ForbidCondition(t, server, v1alpha1.SchemeGroupVersion.WithResource("planeguards"), v1alpha1.PlaneGuardName, "Degraded")
	}
}

// repairCluster undoes whatever a test has left broken, cordoned or locked.
func repairCluster(t *testing.T) {
	ctx := context.Background()
	if lab != nil {
		for _, node := range lab.Nodes {
			require.NoError(t, node.Repair(ctx))
		}
	}
	for _, master := range members {
		require.NoError(t, cluster.Poll(ctx, cluster.Patience, func() error { return servers[0].SetCordon(ctx, master, false) }))
		if t.Failed() {
			_ = servers[0].Maintenance(planeguard).Command(ctx, "end", master, "--force").Run() // Nothing may be installed.
		}
	}
}

// drainFlags is empty in the lab, which shows that the operator's own pods need none.
func drainFlags() []string {
	if lab == nil {
		return []string{"--delete-emptydir-data"}
	}
	return nil
}

func names(nodes []*kubeadm.Node) []string {
	var all []string
	for _, node := range nodes {
		all = append(all, node.Name)
	}
	return all
}

func uninstall(ctx context.Context) error {
	admin := servers[0]
	out, err := exec.CommandContext(ctx, planeguard, "uninstall", "--withdraw-addresses", "--kubeconfig", admin.Kubeconfig, "--server", admin.Config.Host).CombinedOutput()
	return cluster.Expect(err == nil, "planeguard uninstall: %v\n%s", err, out)
}
