package integration

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// As with kubespray, etcd has no pod and nothing at its usual metrics port.
func TestCheckPrintsTheFieldThatShowsEtcd(t *testing.T) {
	l := newLayout(t, controlPlanes(3)...)
	pods := plane.Kube.CoreV1().Pods(l.Namespace)
	for _, node := range l.nodes {
		server, err := pods.Get(t.Context(), "kube-apiserver-"+node.Name, metav1.GetOptions{})
		require.NoError(t, err)
		l.Run("delete", "pods", "-n", l.Namespace, "--force", server.Name, "etcd-"+node.Name)
		server.ResourceVersion, server.UID = "", ""
		server.Spec.Containers[0].Args = []string{"--etcd-servers=http://" + node.EtcdAddress()}
		_, err = pods.Create(t.Context(), server, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	l.set("")
	l.start(oldImage)
	l.AwaitPods(3, isReadyByAgent)
	l.AwaitCondition("Protected", no, "EtcdNotFound")

	check := func() string {
		advice, err := exec.CommandContext(t.Context(), planeguard, "check", "--kubeconfig", l.status.kubeconfig).Output()
		require.NoError(t, err, string(advice))
		return string(advice)
	}
	advice := check()
	require.Contains(t, advice, "endpoint: http://$(NODE_IP):22379")
	require.NoError(t, plane.Apply(t.Context(), advice))
	l.AwaitCondition("Protected", yes)
	require.NotContains(t, check(), "reports:")
}
