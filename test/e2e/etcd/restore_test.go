//go:build full

package etcd

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestAClusterIsRestoredFromASnapshot(t *testing.T) {
	a := newAdmin(t)
	writer := a.startWriter()
	time.Sleep(3 * time.Second)
	writer.Stop()
	a.run(lab.Nodes[0], a.recipe("etcd: Save a snapshot", 0), "checked its hash")
	a.Run("create", "configmap", "after-the-snapshot", "-n", "default")
	a.Run("delete", "configmaps", "-n", "default", "-l", "e2e-writer")
	const snapshot = "/var/lib/etcd-snapshot.db"
	for _, node := range lab.Nodes[1:] {
		require.NoError(t, node.CopyFrom(t.Context(), lab.Nodes[0], snapshot))
	}

	addresses := strings.NewReplacer("192.0.2.11", lab.Nodes[0].IP, "192.0.2.12", lab.Nodes[1].IP, "192.0.2.13", lab.Nodes[2].IP)
	for _, section := range []string{"Stop the control plane", "Restore each member", "Start the control plane"} {
		var members errgroup.Group
		for _, node := range lab.Nodes {
			script := addresses.Replace(strings.Replace(a.recipe("restore: "+section, 0), "NAME=m1 IP=192.0.2.11", "NAME="+node.Name+" IP="+node.IP, 1))
			members.Go(func() error { _, err := a.try(node, script); return err })
		}
		require.NoError(t, members.Wait())
	}
	a.await(lab.Nodes[0], "planeguard etcd status", "3 of 3 voters healthy")
	writer.RequireNoneLost(servers()...)
	require.Empty(t, a.Run("get", "configmap", "after-the-snapshot", "-n", "default", "--ignore-not-found"))

	a.AwaitCalm(3)
	cluster.Eventually(t, func() error { return a.Evictable(lab.Nodes[1].Name, true) })
	a.RequireMaintenance(a.Maintenance(planeguard), 0, "run m2 --reboot=false --timeout 2m -- true")
}
