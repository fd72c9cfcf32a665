package packaging

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/consumer"
	"github.com/planeguard/planeguard/test/internal/controlplane"
	"github.com/planeguard/planeguard/test/internal/repo"
	"github.com/planeguard/planeguard/test/internal/standin"
)

func TestAConsumerOfTheGuardVendorsNothingOfTheOthers(t *testing.T) {
	module := filepath.Join(export(t), "examples")
	require.NoError(t, os.RemoveAll(filepath.Join(module, "scheduler-operator")))
	write(t, filepath.Join(module, "consumer.go"), `package consumer; import "github.com/planeguard/planeguard/pkg/operator/guard"; var _ = guard.New`)
	run(t, module, "go", "mod", "vendor")
	run(t, module, "go", "build", "-mod=vendor")
	require.DirExists(t, filepath.Join(module, "vendor/github.com/planeguard/planeguard/pkg/operator/guard"))
	for _, unwanted := range []string{"k8s.io/cloud-provider", "github.com/vishvananda", "sigs.k8s.io/controller-runtime", "github.com/planeguard/planeguard/pkg/apis",
		"github.com/planeguard/planeguard/internal/etcd"} {
		require.NoDirExists(t, filepath.Join(module, "vendor", unwanted))
	}
}

func TestTheExampleOperatorBuildsVendoredAndRuns(t *testing.T) {
	const operand, image = consumer.ExampleOperand, "example.com/image:1"
	ctx, module := t.Context(), filepath.Join(export(t), "examples")
	run(t, module, "go", "mod", "vendor")
	run(t, module, "go", "build", "-mod=vendor", "-o", "operator", "./scheduler-operator")
	program := filepath.Join(module, "operator")

	plane, err := controlplane.Start(ctx)
	require.NoError(t, err)
	t.Cleanup(plane.Stop)
	g := plane.Guard(t, operand, operand)
	require.NoError(t, consumer.PrepareForExample(ctx, plane.Cluster, repo.Path("bin", "planeguard"), program))
	machines, err := standin.New(ctx, plane.Kube)
	require.NoError(t, err)
	for _, name := range []string{"m1", "m2", "m3"} {
		node, err := machines.AddNode(ctx, name, map[string]string{"node-role.kubernetes.io/master": ""})
		require.NoError(t, err)
		t.Cleanup(node.Stop)
		_, err = node.RunOperand(ctx, standin.OperandSpec{Namespace: operand, Name: operand, Labels: map[string]string{"app": operand}, Port: consumer.ExamplePort, Path: "/healthz"})
		require.NoError(t, err)
	}

	t.Setenv("OPERATOR_IMAGE", image)
	operator, err := plane.StartAs(ctx, consumer.ExampleAccount, program, "start", "--operand-image", image, "--vip-image", image)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(operator.Log(60))
		}
	})
	await := func(command string, words ...string) {
		t.Helper()
		cluster.Eventually(t, func() error {
			out, _ := plane.Kubectl(ctx, strings.Fields(command)...)
			return cluster.Expect(cluster.HasAll(out, words...), "kubectl %s printed %q, want %q", command, out, words)
		})
	}
	g.AwaitBudget(2, 3)
	cluster.Eventually(t, func() error {
		_, body, err := operator.Get(ctx, "/metrics", plane.Config.BearerToken)
		return errors.Join(err, cluster.Expect(strings.Contains(body, `planeguard_guard_budget_open{guard="`+operand+"/"+operand+`"} 1`), "the guard has no metrics"))
	})
	g.RequireDrain("m1")
	g.RequireDrainRefused("m2")

	pool := plane.Pool(t, cluster.OperatorNamespace, "api")
	pool.Set([]string{"198.51.100.100"})
	pool.AwaitCondition("Configured", metav1.ConditionTrue)

	_, err = plane.Kube.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "worker"}, Spec: corev1.NodeSpec{ProviderID: "hostpod://machines/worker"},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	await("get kubescheduler cluster -o jsonpath={.status.conditions}", "GuardControllerDegraded", "VirtualIPDegraded", "worker")
	await(`get clusteroperator kube-scheduler -o jsonpath={.status.relatedObjects},{.status.conditions[?(@.type=="Degraded")].status}`, g.BudgetName(), ",False")

	require.NoError(t, plane.SetTopology(ctx, "SingleReplica"))
	g.AwaitGone()
}
