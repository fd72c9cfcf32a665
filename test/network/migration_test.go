package network

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/figures"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

// BenchmarkMigration follows the steps of docs/services.md for moving from MetalLB, and measures what clients see of them.
func BenchmarkMigration(b *testing.B) {
	const count = 5
	l := newLAN(b)
	c := &comparison{kubernetes: startKubernetes(b, l), lan: l, heard: watchAnnouncements(b)}
	old := &side{name: "web", ranges: []string{"198.18.128.10-198.18.128.99", "2001:db8::1:10-2001:db8::1:99"}}
	controller, speakers := c.startMetalLB(old.class, old.ranges)
	c.inParallel(0, count, old.createEndpoints)
	c.inParallel(0, count, old.createService)
	cluster.Eventually(b, func() error {
		return cluster.Expect(len(c.heard.heldBy("", old.ranges...)) == 2*count, "MetalLB has not announced every address")
	})
	addresses := func() map[string]string {
		services, err := c.Kube.CoreV1().Services(metav1.NamespaceDefault).List(b.Context(), metav1.ListOptions{})
		require.NoError(b, err)
		byName := map[string]string{}
		for _, service := range services.Items {
			byName[service.Name] = cluster.Ingress(&service)
		}
		return byName
	}
	before, probes := addresses(), c.probe(c.heard.heldBy("", old.ranges...)...)
	awaitAnswers := func() {
		for _, client := range probes {
			client.Await(patience, traffic.IsNot(""))
		}
	}
	awaitAnswers()
	probes.reset()

	c.pool, _ = c.startPlaneguard(cluster.ServiceRanges(old.ranges...))
	controller.Terminate()
	require.NoError(b, c.Apply(b.Context(), cluster.PlaneGuardWith()+"  defaultLoadBalancer: true\n"))
	c.awaitAssigned(2 * count)
	time.Sleep(2 * time.Second) // An administrator is no faster.
	for _, speaker := range speakers {
		speaker.Terminate()
	}
	c.pool.AwaitSettled(len(l.nodes))
	c.awaitQuiet()
	awaitAnswers()
	outages := kube.Map(probes, func(client *traffic.Client) float64 { return milliseconds(client.Outage()) })

	// A client that still had MetalLB's holder in its cache would be answered with no help from planeguard.
	ipBatch(b, "neighbour flush dev switch\n")
	awaitAnswers()
	require.Equal(b, before, addresses())
	figures.Print("", figures.Row{Measure: fmt.Sprintf("Outage of each of %d addresses, ms", len(probes)), Ours: outages})
}
