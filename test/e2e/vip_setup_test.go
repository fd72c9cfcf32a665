package e2e

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

const (
	probePeriod = 20 * time.Millisecond
	// failoverPatience is no target for speed. It is less than Kubernetes takes to notice a dead node, so that
	// its help cannot pass for a failover.
	failoverPatience = 10 * time.Second

	anyTaint    = "tolerations: [{operator: Exists}]"
	healthcheck = "healthcheck: {httpGet: {scheme: HTTP, port: 7070}}"
	// slowAdverts is for tests that forbid any move, which a busy machine would cause by stalling for three adverts.
	slowAdverts = "advertIntervalMilliseconds: 500"
)

// poolTest is a test's pool on the second network, with a service behind it.
type poolTest struct {
	cluster.Pool
	t        *testing.T
	guard    cluster.Guard
	services traffic.Services
}

func front4(host int) string { return fmt.Sprint(kubeadm.Front4, host) }
func front6(host int) string { return fmt.Sprint(kubeadm.Front6, host) }

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// setUpPoolTest is for a test that needs the lab's network. It may make the operator Degraded.
func setUpPoolTest(t *testing.T) poolTest {
	t.Helper()
	if lab == nil {
		t.Skip("it needs the network of the tests' own cluster")
	}
	return newPoolTest(t, setUpWith(t))
}

// newPoolTest is setUpPoolTest for a cluster in which the product is installed already.
func newPoolTest(t *testing.T, g cluster.Guard) poolTest {
	t.Helper()
	services, err := traffic.Serve(lab.Nodes)
	require.NoError(t, err)
	t.Cleanup(services.Kill)
	t.Cleanup(func() { awaitNoAgents(t) })
	name := notInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "TestVIP")), "-")
	return poolTest{Pool: lab.ViaEndpoint.Pool(t, cluster.OperatorNamespace, name), t: t, guard: g, services: services}
}

// awaitNoAgents also shows that deleting a pool takes its addresses away.
func awaitNoAgents(t *testing.T) {
	require.NoError(t, cluster.Poll(context.Background(), cluster.Patience, func() error {
		for _, node := range lab.Nodes {
			if _, err := node.Processes("planeguard", "--namespace="+cluster.OperatorNamespace, "--node-ip="); err == nil {
				return fmt.Errorf("an agent still runs on %s", node.Name)
			}
			addresses, err := node.Addresses()
			if text := fmt.Sprint(addresses); err != nil || strings.Count(text, kubeadm.Front4) != 1 || strings.Count(text, kubeadm.Front6) != 1 {
				return errors.Join(err, fmt.Errorf("%s still has %s", node.Name, text))
			}
		}
		return nil
	}))
}

// probe returns a client that is being answered, and the node that answers it.
func (f poolTest) probe(address string) (*traffic.Client, *kubeadm.Node) {
	f.t.Helper()
	client := traffic.Probe(f.t, address, probePeriod)
	holder := f.awaitServed(client, address)
	client.Reset()
	return client, holder
}

// awaitServed waits until one kernel has the address, and the client and the status agree with it.
func (f poolTest) awaitServed(client *traffic.Client, address string) *kubeadm.Node {
	f.t.Helper()
	var holder *kubeadm.Node
	f.Await(func(status v1alpha1.VirtualIPPoolStatus) (err error) {
		if holder, err = lab.NodeServing(address); err != nil {
			return err
		}
		entry := cluster.Entry(status, address)
		return cluster.Expect(entry.Holder == holder.Name && entry.PreferredNode == holder.Name, "%+v, but %s has it", entry, holder.Name)
	})
	client.Await(failoverPatience, traffic.Is(holder.Name))
	return holder
}

// agentFlag tells this pool's agents from others.
func (f poolTest) agentFlag() string { return "--config-map=" + f.Name + "-vip" }

func (f poolTest) must(err error) {
	f.t.Helper()
	require.NoError(f.t, err)
}

func (f poolTest) run(node *kubeadm.Node, command string) string {
	f.t.Helper()
	out, err := node.Run(f.t.Context(), "sh", "-c", command)
	f.must(err)
	return out
}

func requireUndisturbed(t *testing.T, clients ...*traffic.Client) {
	t.Helper()
	for _, client := range clients {
		client.Await(failoverPatience, traffic.IsNot(""))
		require.Len(t, client.Servers(), 1, "the address has moved")
		require.Zero(t, client.Outage(), "probes were lost")
	}
}
