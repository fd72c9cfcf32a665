package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

func TestVIPPowerCut(t *testing.T) {
	f := setUpPoolTest(t)
	neverDegraded(t)
	f.Set([]string{front4(101), front4(102), front4(103)}, anyTaint)
	status := f.AwaitSettled(3)
	var victim *kubeadm.Node
	cluster.Eventually(t, func() (err error) {
		victim, err = lab.NodeServing(kubeadm.Endpoint)
		return err
	})
	entry := status.Addresses[slices.IndexFunc(status.Addresses, func(a v1alpha1.AddressStatus) bool { return a.Holder == victim.Name })]
	client, _ := f.probe(entry.Address)
	require.Equal(t, "https://"+kubeadm.Endpoint+":6443", lab.ViaEndpoint.Config.Host, "kubeadm's own kubeconfig")

	began := time.Now()
	f.must(victim.PowerOff(t.Context()))
	cluster.Eventually(t, func() error {
		_, err := lab.ViaEndpoint.Kubectl(t.Context(), "annotate", "--overwrite", "namespace", "default", "e2e=power-cut", "--request-timeout=2s")
		return err
	})
	t.Logf("kubectl wrote through the endpoint %s after the power cut on %s", time.Since(began).Round(100*time.Millisecond), victim.Name)
	client.Await(failoverPatience, traffic.Is(entry.StandbyNode))

	// The dead node's last report still claims the address.
	survivor := f.Pool
	survivor.Cluster = lab.Others(victim)[0].Cluster
	survivor.AwaitHolder(entry.Address, entry.StandbyNode)
	f.must(victim.Repair(t.Context()))
	f.must(f.services[victim].Start())
	survivor.AwaitSettled(3)
	client.Await(failoverPatience, traffic.IsNot(""))
}
