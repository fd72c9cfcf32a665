package integration

import (
	"cmp"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/etcd"
	"github.com/planeguard/planeguard/test/internal/repo"
	"github.com/planeguard/planeguard/test/internal/standin"
)

// The members run etcd 3.5, whose metrics list no members, unless ETCD_VERSION names another.
func TestVotersAreKnownWithNoCertificate(t *testing.T) {
	program, err := repo.Etcd(cmp.Or(os.Getenv("ETCD_VERSION"), "3.5"))
	require.NoError(t, err)
	in, dir := newEmptyInstallation(t), t.TempDir()
	var nodes []*standin.Node
	for i := 1; i <= 3; i++ {
		node := addNode(t, fmt.Sprintf("%s-m%d", in.Namespace, i), map[string]string{controlPlaneRole: ""})
		require.NoError(t, node.RunKubeadm(t.Context()))
		nodes = append(nodes, node)
	}
	m1, m2 := nodes[0].Name, nodes[1].Name
	require.NoError(t, standin.RunEtcdProgram(t.Context(), program, dir, nodes...))
	members, status := etcd.Connect(t, nodes[0].EtcdAddress(), nil), in.viewer()
	in.useKubeSystem()
	machines.RunMemberAgents(t.Context(), plane.AgentStarter(planeguard))
	in.apply(`{name: control-plane, preset: Kubeadm}`)
	in.start(oldImage)

	in.AwaitCondition("Protected", yes)
	status.await(0, "", "--can-drain", m1)
	locks := plane.Maintenance(planeguard)
	in.RequireMaintenance(locks, 0, "begin "+m1)
	in.RequireMaintenance(locks, 0, "end "+m1)
	status.await(0, "", "--can-drain", m2)

	// With four voters of which one never starts, etcd needs all three of the others.
	id := members.AddMember("http://127.0.0.1:1", false)
	added := time.Now()
	status.await(1, id, "--can-drain", m2)
	t.Logf("The new voter was reported after %s", time.Since(added))
	requireRefused := func() {
		t.Helper()
		out, err := in.Kubectl(t.Context(), "drain", m2, "--ignore-daemonsets", "--pod-selector=planeguard.dev/guard", "--timeout=3s")
		require.Error(t, err, out)
		require.Contains(t, out, "error when evicting")
		in.Cordon(m2, false)
	}
	requireRefused()

	// Neither an etcd nor an agent has anything to remember the voter by, once it has restarted.
	for _, node := range nodes {
		node.CrashAgent(true)
		node.Etcd.Kill()
	}
	in.AwaitPods(3, func(pod *corev1.Pod) bool { return !cluster.Ready(pod) })
	for _, node := range nodes {
		require.NoError(t, node.Etcd.Start())
		node.CrashAgent(false)
	}
	cluster.Consistently(t, 10*time.Second, func() error { return in.Evictable(m2, false) })
	in.AwaitPods(3, cluster.Ready)
	status.await(1, id, "--can-drain", m2)
	requireRefused()

	members.RemoveMember("127.0.0.1:1")
	removed := time.Now()
	status.await(0, "", "--can-drain", m2)
	t.Logf("The voter was forgotten after %s", time.Since(removed))
	in.RequireDrain(m2, "--ignore-daemonsets")
}
