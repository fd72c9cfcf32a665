//go:build full

package platforms

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/consumer"
)

func TestExampleOperatorInstallsAndGuardsItsStaticPods(t *testing.T) {
	const operand = consumer.ExampleOperand
	r := newReader(t)
	r.DumpOnFailure(t, operand)
	t.Cleanup(func() {
		ctx := context.Background()
		for _, node := range lab.Nodes {
			_, err := node.Run(ctx, "rm", "-f", "/etc/kubernetes/manifests/kube-scheduler-pod.yaml")
			r.must(err)
		}
		_, err := r.Kubectl(ctx, "delete", "namespace/"+operand, "crd/kubeschedulers.operator.openshift.io", "crd/clusteroperators.config.openshift.io", "crd/infrastructures.config.openshift.io")
		_, labelErr := r.Kubectl(ctx, "label", "nodes", "--all", "node-role.kubernetes.io/master-")
		r.must(errors.Join(err, labelErr))
	})
	r.must(consumer.PrepareForExample(t.Context(), r.Cluster, planeguard, example))
	r.Run("label", "nodes", "--all", "node-role.kubernetes.io/master=")
	for _, node := range lab.Nodes {
		_, err := node.Run(t.Context(), "mkdir", "-p", "/run/lock") // The installer mounts it, and a real machine has it.
		r.must(err)
	}
	kubeconfig := r.writeKubeconfig("example.conf", r.Run("create", "token", consumer.ExampleAccount, "-n", cluster.OperatorNamespace))
	command := exec.Command(example, "start", "--kubeconfig", kubeconfig, "--namespace", cluster.OperatorNamespace, "--listen=127.0.0.1:8443",
		"--operand-image", lab.ImageOf("kube-scheduler"), "--vip-image", image, "--user-namespace=false")
	command.Env = append(os.Environ(), "OPERATOR_IMAGE="+exampleImage, "TMPDIR="+r.dir)
	r.start(command)

	g := r.Guard.Guard(t, operand, operand)
	// library-go's installer takes one node at a time, and waits at each.
	r.must(cluster.Poll(t.Context(), 3*cluster.Patience, func() error { return g.BudgetIs(2, 3) }))
	r.await(`kubectl get kubescheduler cluster -o jsonpath='{.status.conditions[?(@.type=="GuardControllerDegraded")].status}'`, no)
	g.RequireDrain("m1")
	g.RequireDrainRefused("m2")
	g.Cordon("m1", false)
	g.AwaitBudget(2, 3)

	// A hung operand's guard stays Ready for 15 s, so only the active probe can close the budget before that.
	r.must(lab.Node("m3").Signal("kube-scheduler", syscall.SIGSTOP, "--secure-port=10260"))
	defer func() { r.must(lab.Node("m3").Signal("kube-scheduler", syscall.SIGCONT, "--secure-port=10260")) }()
	g.AwaitBudget(2, 2)
	require.True(t, cluster.Ready(g.Pods()["m3"]), "the kubelet was first")
	g.RequireEvictable(false, "m1", "m2")
}
