//go:build full

package etcd

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/etcd"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

const snapshot = "/var/lib/planeguard/snapshots/etcd-before-recover-space.db"

// fillUntilNoSpace returns a function that waits until the API takes writes again. The writer logs how long it took none.
func (a admin) fillUntilNoSpace() (awaitRecovery func()) {
	writer := a.startWriter()
	lab.Nodes[0].Etcd(a.t).Overwrite(etcd.UntilFull)
	_, err := a.Kubectl(a.t.Context(), "create", "configmap", "refused", "-n", "default")
	require.ErrorContains(a.t, err, "space exceeded")
	return func() {
		cluster.Eventually(a.t, func() error {
			_, err := a.Kubectl(a.t.Context(), "annotate", "--overwrite", "namespace", "default", "written="+time.Now().String())
			return err
		})
		a.AwaitCalm(3)
		a.AwaitCondition("ControlPlaneGuardEtcdHasSpace", yes)
		writer.RequireNoneLost(servers()...)
	}
}

func TestAFullEtcdTakesWritesAgainAfterOneCommand(t *testing.T) {
	a := newAdmin(t)
	awaitRecovery := a.fillUntilNoSpace()
	t.Log(a.run(lab.Nodes[1], a.recipe("etcd: See how it is", 0), "alarm NOSPACE", "768 MiB", "etcd-peer", "/etc/kubernetes/scheduler.conf"))
	t.Log(a.run(lab.Nodes[1], a.recipe("etcd: Recover from NOSPACE", 0), "Disarmed"))
	a.run(lab.Nodes[1], "stat -c %a "+snapshot+"; rm "+snapshot, "600")
	awaitRecovery()
}

func TestAFullEtcdTakesWritesAgainUnattended(t *testing.T) {
	a := newAdmin(t)
	a.turnCareOn()
	a.fillUntilNoSpace()()
	hasSnapshot := func(node *kubeadm.Node) bool { return node.HasFile(snapshot) }
	require.True(t, slices.ContainsFunc(lab.Nodes, hasSnapshot))
}
