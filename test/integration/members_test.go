package integration

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/test/internal/standin"
)

const operandPort = 28443

var namespaceCount atomic.Int32

// newNamespace returns the name of a fresh namespace, which also makes a test's other names unique.
func newNamespace(t *testing.T) string {
	t.Helper()
	name := fmt.Sprintf("t%d", namespaceCount.Add(1))
	_, err := plane.Kube.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	require.NoError(t, err)
	plane.DumpOnFailure(t, name)
	return name
}

// member is a node with one operand.
type member struct {
	*standin.Node
	operand *standin.Operand
}

func addNode(t *testing.T, name string, labels map[string]string) *standin.Node {
	t.Helper()
	node, err := machines.AddNode(context.Background(), name, labels)
	require.NoError(t, err)
	t.Cleanup(func() { removeNode(t, node) })
	return node
}

func addMember(t *testing.T, namespace, name string, labels map[string]string) member {
	t.Helper()
	node := addNode(t, name, labels)
	return member{Node: node, operand: runOperand(t, node, namespace, "server", operandPort)}
}

func runOperand(t *testing.T, node *standin.Node, namespace, name string, port int32) *standin.Operand {
	t.Helper()
	operand, err := node.RunOperand(t.Context(), standin.OperandSpec{
		Namespace: namespace, Name: name, Labels: map[string]string{"app": name}, Port: port, Path: "/healthz",
	})
	require.NoError(t, err)
	return operand
}

// removeNode stops a machine and deletes its Node. Its pods are left to the garbage collector.
func removeNode(t *testing.T, node *standin.Node) {
	t.Helper()
	node.Stop()
	if err := plane.Kube.CoreV1().Nodes().Delete(context.Background(), node.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		require.NoError(t, err)
	}
}

func probesPort(port int32) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].ReadinessProbe.HTTPGet.Port.IntVal == port }
}
