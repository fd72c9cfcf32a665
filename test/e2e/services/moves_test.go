//go:build full

package services

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

var moves = flag.Int("moves", 20, "how many drains move the API's address")

// lead holds a Lease through the API's address, with the timings of Kubernetes' own controllers.
func lead(t *testing.T) (isLeading *atomic.Bool) {
	isLeading = &atomic.Bool{}
	go leaderelection.RunOrDie(t.Context(), leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "controller"},
			Client:    lab.ViaEndpoint.Kube.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: "test"},
		},
		LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { isLeading.Store(true) },
			OnStoppedLeading: func() { isLeading.Store(false) },
		},
	})
	cluster.Eventually(t, func() error { return cluster.Expect(isLeading.Load(), "it does not lead") })
	return isLeading
}

// Every command talks through the address, and runs once. Every other drain is run on the holder itself.
func TestDrainsThatMoveTheAPIsAddressFailNoCommandAndNoElection(t *testing.T) {
	g := install(t, lab.Nodes[0])
	pool := cluster.Pool{Cluster: g.Cluster, T: t, Namespace: cluster.OperatorNamespace, Name: "planeguard-vip"}
	isLeading := lead(t)
	for move := range *moves {
		var holder *kubeadm.Node
		pool.Await(func(status v1alpha1.VirtualIPPoolStatus) (err error) {
			holder, err = lab.NodeServing(kubeadm.Endpoint)
			return errors.Join(err, cluster.PoolIs(status, v1alpha1.PoolReady, "True"))
		})
		kubectl := func(args ...string) {
			t.Helper()
			run := lab.ViaEndpoint.Kubectl
			if move%2 == 1 {
				run, args = holder.Run, append([]string{g.KubectlPath(), "--kubeconfig=/etc/kubernetes/admin.conf"}, args...)
			}
			out, err := run(t.Context(), args...)
			require.NoError(t, err, "move %d: %s", move, out)
		}
		require.NoError(t, g.Apply(t.Context(), echoPod(fmt.Sprint("work", move), holder)))
		// The last member may not be back yet, so that this drain has to wait.
		kubectl("drain", holder.Name, "--ignore-daemonsets", "--delete-emptydir-data", "--force", "--timeout=3m")
		cluster.Eventually(t, func() error {
			next, err := lab.NodeServing(kubeadm.Endpoint)
			return errors.Join(err, cluster.Expect(next != holder, "the address is still on %s", holder.Name))
		})
		kubectl("uncordon", holder.Name)
		require.True(t, isLeading.Load(), "move %d", move)
	}
	g.AwaitCalm(3)
}
