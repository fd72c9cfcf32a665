package integration

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/controlplane"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/repo"
	"github.com/planeguard/planeguard/test/internal/standin"
)

// startScheduling adds the scheduler and the controllers of Deployments, which other tests must do without.
func startScheduling(t *testing.T, c *controlplane.ControlPlane) {
	kubeBin, err := repo.KubeBin()
	require.NoError(t, err)
	for _, args := range [][]string{{"kube-scheduler"}, {"kube-controller-manager", "--controllers=deployment,replicaset"}} {
		flags := append(args[1:], "--kubeconfig", c.Kubeconfig, "--secure-port=0", "--leader-elect=false")
		p, err := process.Start(filepath.Join(c.Dir, args[0]+".log"), exec.Command(filepath.Join(kubeBin, args[0]), flags...))
		require.NoError(t, err)
		t.Cleanup(p.Kill)
	}
}

// runReplicas runs the operator's binary for each of its pods that has a node, until that pod is deleted.
func runReplicas(t *testing.T, c *controlplane.ControlPlane) {
	ctx := t.Context()
	var done sync.WaitGroup
	t.Cleanup(done.Wait)
	done.Go(func() {
		running := map[string]*controlplane.Operator{}
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			pods, err := placedReplicas(ctx, c)
			if err != nil {
				continue
			}
			for _, pod := range pods {
				if running[pod.Name] != nil {
					continue
				}
				replica, err := c.StartAs(context.WithoutCancel(ctx), "planeguard", "env", "POD_NAME="+pod.Name, planeguard, "operator")
				if !assert.NoError(t, err) {
					return
				}
				running[pod.Name] = replica
			}
			for name, replica := range running {
				if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Name == name }) {
					replica.Terminate()
					delete(running, name)
				}
			}
		}
	})
}

func placedReplicas(ctx context.Context, c *controlplane.ControlPlane) ([]corev1.Pod, error) {
	pods, err := c.Kube.CoreV1().Pods(cluster.OperatorNamespace).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=operator"})
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil }), err
}

func TestReplicasMoveApartAfterOverlappingDrains(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	own, err := controlplane.Start(ctx)
	require.NoError(t, err)
	t.Cleanup(own.Stop)
	g := own.Guard(t, "kube-system", "control-plane")
	require.NoError(t, own.Install(ctx, planeguard, "--image", oldImage))
	// The replicas listen on ports of the test's choice.
	g.Run("patch", "deployment", "planeguard", "-n", cluster.OperatorNamespace, "--type=json",
		"-p", `[{"op": "remove", "path": "/spec/template/spec/containers/0/readinessProbe"}]`)
	kubelets, err := standin.New(ctx, own.Kube)
	require.NoError(t, err)
	for _, name := range []string{"m1", "m2", "m3"} {
		node, err := kubelets.AddNode(ctx, name, map[string]string{"node-role.kubernetes.io/control-plane": "", corev1.LabelHostname: name})
		require.NoError(t, err)
		t.Cleanup(node.Stop)
		g.Run("patch", "node", name, "--subresource=status", "-p", `{"status": {"allocatable": {"cpu": "2", "memory": "2Gi", "pods": "110"}}}`)
	}
	startScheduling(t, own)
	runReplicas(t, own)

	// areOn returns the names of the replicas, and an error unless they are on those nodes.
	areOn := func(want string) (names []string, _ error) {
		pods, err := placedReplicas(ctx, own)
		var nodes []string
		for _, pod := range pods {
			names, nodes = append(names, pod.Name), append(nodes, pod.Spec.NodeName)
		}
		slices.Sort(nodes)
		return names, errors.Join(err, cluster.Expect(strings.Join(nodes, " ") == want, "the replicas are on %v, want %s", nodes, want))
	}
	await := func(nodes string) (names []string) {
		t.Helper()
		cluster.Eventually(t, func() (err error) { names, err = areOn(nodes); return err })
		return names
	}
	g.Run("drain", "m3")
	await("m1 m2")
	g.Run("drain", "m2")
	stacked := await("m1 m1")

	term := func() string {
		out, _ := own.Kubectl(ctx, "get", "lease", "planeguard-lock", "-n", cluster.OperatorNamespace, "-o", "jsonpath=held by {.spec.holderIdentity} since {.spec.acquireTime}")
		return out
	}
	// This outlasts the leader's wait. While no other node can take a replica, both are left to run.
	cluster.Consistently(t, 15*time.Second, func() error {
		names, err := areOn("m1 m1")
		return errors.Join(err, cluster.Expect(slices.Equal(names, stacked), "the replicas were %v, and are %v", stacked, names))
	})
	var before string
	cluster.Eventually(t, func() error {
		before = term()
		return cluster.Expect(strings.HasPrefix(before, "held by") && !strings.HasPrefix(before, "held by  "), "there is no leader: %s", before)
	})

	began := time.Now()
	g.Run("uncordon", "m2")
	await("m1 m2")
	t.Logf("The replicas were apart %s after the uncordon", time.Since(began))
	cluster.Consistently(t, 3*time.Second, func() error {
		now := term()
		return cluster.Expect(now == before, "the Lease was %s, and is %s", before, now)
	})
}
