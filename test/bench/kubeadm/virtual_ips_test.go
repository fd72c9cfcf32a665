package kubeadm

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/figures"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

var vipRuns = flag.Int("vip-runs", 5, "how many times each event is measured that cuts no power")

const (
	probePeriod = 5 * time.Millisecond
	poolSpec    = "tolerations: [{operator: Exists}], healthcheck: {httpGet: {scheme: HTTP, port: 7070}}"
	// neverAfter is when an address that two hosts still answer for is taken to stay so.
	neverAfter = 10 * time.Second
)

func frontRange(first, count int) (addresses []string) {
	for host := first; host < first+count; host++ {
		addresses = append(addresses, fmt.Sprint(kubeadm.Front4, host))
	}
	return addresses
}

// comparison has an address of each side on the first node, so that one fault hits both. Either side may be absent.
type comparison struct {
	b        *testing.B
	victim   *kubeadm.Node
	services traffic.Services
	peer     *metalK8s
	pool     *cluster.Pool
	clients  map[string]*traffic.Client
}

// addresses waits for calm, and returns the peer's and ours.
func (c *comparison) addresses() (addresses [2]string) {
	if c.peer != nil {
		addresses[0] = c.peer.addresses[0]
	}
	if c.pool != nil {
		all := c.pool.AwaitSettled(3).Addresses
		addresses[1] = all[slices.IndexFunc(all, func(a v1alpha1.AddressStatus) bool { return a.Holder == c.victim.Name })].Address
	}
	return addresses
}

// each calls do with the client of each side's address, and adds what it returns to the row.
func (c *comparison) each(addresses [2]string, row *figures.Row, do func(address string, client *traffic.Client) float64) {
	for side, samples := range []*[]float64{&row.Peer, &row.Ours} {
		if address := addresses[side]; address != "" {
			if c.clients[address] == nil {
				c.clients[address] = traffic.Probe(c.b, address, probePeriod)
			}
			*samples = append(*samples, do(address, c.clients[address]))
		}
	}
}

func (c *comparison) awaitSteady() [2]string {
	addresses := c.addresses()
	c.each(addresses, &figures.Row{}, func(address string, client *traffic.Client) float64 {
		awaitHolder(c.b, address, c.victim)
		client.Await(cluster.Patience, traffic.Is(c.victim.Name))
		client.Reset()
		return 0
	})
	// A fault should fall anywhere between two adverts or checks.
	time.Sleep(time.Second + rand.N(time.Second))
	return addresses
}

// outages measures how long each client goes unanswered, from the fault until a node that suits serves it.
func (c *comparison) outages(event string, runs int, suits func(string) bool, fault func(addresses [2]string), repair func()) figures.Row {
	row := figures.Row{Measure: event + ": outage, ms"}
	for range runs {
		addresses := c.awaitSteady()
		fault(addresses)
		c.each(addresses, &row, func(_ string, client *traffic.Client) float64 {
			client.Await(cluster.Patience, suits)
			return float64(client.Outage().Microseconds()) / 1000
		})
		repair()
	}
	c.b.Log(row)
	return row
}

func (c *comparison) must(err error) {
	c.b.Helper()
	require.NoError(c.b, err)
}

// agent returns our agent's process on the node, and then keepalived's.
func (c *comparison) agent(node *kubeadm.Node) []int {
	pids, err := node.Processes("planeguard", "--config-map=bench-vip")
	c.must(err)
	return append(pids, kubeadm.Descendants(pids[0])...)
}

func (c *comparison) link(up bool) { c.must(c.victim.SetFrontLink(c.b.Context(), up)) }

func (c *comparison) failover(event string, runs int, fault, repair func()) figures.Row {
	return c.outages(event, runs, traffic.IsNot(c.victim.Name), func([2]string) { fault() }, repair)
}

func (c *comparison) linkCut(event string) figures.Row {
	return c.failover(event, *vipRuns, func() { c.must(c.victim.DropFrontCarrier(c.b.Context())) }, func() { c.link(true) })
}

// partitionHeals measures how long the client keeps sending to the stand-in, which has given the address up again.
func (c *comparison) partitionHeals() figures.Row {
	// A stand-in that forwards would pass the client's packets on, and hide a missing announcement.
	for _, node := range lab.Nodes {
		c.must(node.SetFrontForwarding(false))
		defer func() { c.must(node.SetFrontForwarding(true)) }()
	}
	return c.outages("Partition heals", *vipRuns, traffic.Is(c.victim.Name), func(addresses [2]string) {
		c.link(false)
		time.Sleep(9 * time.Second) // The stand-ins have taken over, and sent their last announcements.
		c.each(addresses, &figures.Row{}, func(_ string, client *traffic.Client) float64 { client.Reset(); return 0 })
		c.link(true)
	}, func() {})
}

func newComparison(b *testing.B) (*comparison, cluster.Guard, cluster.Pool) {
	g := install(b, preset)
	services, err := traffic.Serve(lab.Nodes)
	require.NoError(b, err)
	b.Cleanup(services.Kill)
	c := &comparison{b: b, victim: lab.Nodes[0], services: services, clients: map[string]*traffic.Client{}}
	g.Cluster = lab.Nodes[1].Cluster
	return c, g, g.Pool(b, cluster.OperatorNamespace, "bench")
}

// BenchmarkVirtualIPs measures what a client sees of each event.
func BenchmarkVirtualIPs(b *testing.B) {
	c, g, pool := newComparison(b)
	ours := frontRange(101, 3)
	pool.Set(ours, poolSpec)
	c.pool, c.peer = &pool, startMetalK8s(b, frontRange(201, 3)...)
	peer, victim := c.peer, c.victim

	rows := []figures.Row{
		c.linkCut("Link cut"),
		c.failover("Service dies", *vipRuns, c.services[victim].Kill, func() { c.must(c.services[victim].Start()) }),
		c.failover("Pod deleted", *vipRuns, func() {
			c.must(pool.Kube.CoreV1().Pods(pool.Namespace).Delete(b.Context(), pool.Agents()[victim.Name].Name, metav1.DeleteOptions{}))
			peer.stop(victim, syscall.SIGTERM)
		}, func() { peer.start(victim) }),
		c.partitionHeals(),
		c.outages("Address added and removed, the others", *runs, traffic.Is(victim.Name), func([2]string) {
			pool.SetAddresses(frontRange(101, 4)...)
			// Any edit replaces each of MetalK8s's pods in turn.
			for _, node := range lab.Nodes {
				peer.stop(node, syscall.SIGTERM)
				peer.start(node)
			}
			pool.AwaitSettled(3)
			pool.SetAddresses(ours...)
			pool.AwaitSettled(3)
		}, func() {}),
		c.failover("Power cut", *runs, func() { c.must(victim.PowerOff(b.Context())) }, func() {
			c.must(victim.Repair(b.Context()))
			c.must(c.services[victim].Start())
			peer.start(victim)
			g.AwaitCalm(3)
		}),
	}
	c.peer = nil // It takes no notice of a cordon.
	rows = append(rows, c.failover("Node cordoned", *vipRuns, func() { g.Cordon(victim.Name, true) }, func() {
		g.Cordon(victim.Name, false)
	}))
	pool.Set(ours, poolSpec, "transport: Unicast")
	rows = append(rows, c.linkCut("Link cut, unicast"))
	pool.Set([]string{kubeadm.Front6 + "101", kubeadm.Front6 + "102", kubeadm.Front6 + "103"}, poolSpec)
	figures.Print("MetalK8s", append(rows, c.linkCut("Link cut, IPv6"))...)
}

// BenchmarkKilledHolder measures the time until only the stand-in answers ARP. The kubelet is frozen, so nothing restarts.
func BenchmarkKilledHolder(b *testing.B) {
	c, _, pool := newComparison(b)
	pool.Set(frontRange(101, 3), poolSpec)
	c.pool, c.peer = &pool, startMetalK8s(b, frontRange(201, 3)...)
	row := figures.Row{Measure: "All killed: ms until one host answers ARP"}
	for range *runs {
		addresses := c.awaitSteady()
		c.must(c.victim.Signal("kubelet", syscall.SIGSTOP))
		c.peer.stop(c.victim, syscall.SIGKILL)
		c.must(kubeadm.KillTree(c.agent(c.victim)[0]))
		began, took := time.Now(), map[string]float64{}
		for ; time.Since(began) < neverAfter; time.Sleep(20 * time.Millisecond) {
			left, err := c.victim.Addresses()
			c.must(err)
			for _, address := range addresses {
				if elapsed := time.Since(began); took[address] == 0 && !slices.Contains(left, netip.MustParseAddr(address)) {
					if responders, err := traffic.Responders(address); err == nil && responders == 1 {
						took[address] = float64(elapsed.Milliseconds())
					}
				}
			}
		}
		c.each(addresses, &row, func(address string, _ *traffic.Client) float64 { return cmp.Or(took[address], math.Inf(1)) })
		c.must(c.victim.Signal("kubelet", syscall.SIGCONT))
		c.peer.start(c.victim)
	}
	figures.Print("MetalK8s", row)
}

// BenchmarkManyAddresses gives each side the same 200 addresses in turn.
func BenchmarkManyAddresses(b *testing.B) {
	c, _, pool := newComparison(b)
	addresses := frontRange(21, 200)
	cpu, memory := figures.Row{Measure: "CPU per node, % of a core"}, figures.Row{Measure: "Resident memory per node, MiB"}

	c.peer = startMetalK8s(b, addresses...)
	failover := c.linkCut("Link cut")
	c.awaitSteady()
	cpu.Peer, memory.Peer = cost(b, c.peer.pids)
	c.peer.stopAll()

	pool.Set(addresses, poolSpec)
	c.peer, c.pool = nil, &pool
	failover.Ours = c.linkCut("Link cut").Ours
	c.awaitSteady()
	cpu.Ours, memory.Ours = cost(b, c.agent)
	workingSet := figures.Row{Measure: "Working set of the container, MiB", Ours: workingSets(b, "bench-vip-")}

	pool.Set(addresses, poolSpec, "advertIntervalMilliseconds: 300")
	slowFailover, slowCPU := c.linkCut("Link cut at 300 ms"), figures.Row{Measure: "CPU per node at 300 ms, % of a core"}
	c.awaitSteady()
	slowCPU.Ours, _ = cost(b, c.agent)
	figures.Print("MetalK8s", failover, cpu, memory, workingSet, slowFailover, slowCPU)
}

// cost measures each node's processes for 20 s. Memory counts the pages of programs and libraries in full.
func cost(b *testing.B, processesOf func(*kubeadm.Node) []int) (cpu, memory []float64) {
	const window = 20 * time.Second
	read := func(node *kubeadm.Node) (seconds, mebibytes float64) {
		for _, pid := range processesOf(node) {
			process, err := procfs.NewProc(pid)
			require.NoError(b, err)
			stat, err := process.Stat()
			require.NoError(b, err)
			seconds, mebibytes = seconds+stat.CPUTime(), mebibytes+float64(stat.ResidentMemory())/(1<<20)
		}
		return seconds, mebibytes
	}
	time.Sleep(3 * time.Second)
	for _, node := range lab.Nodes {
		before, _ := read(node)
		cpu = append(cpu, before)
	}
	time.Sleep(window)
	for i, node := range lab.Nodes {
		after, mebibytes := read(node)
		cpu[i], memory = 100*(after-cpu[i])/window.Seconds(), append(memory, mebibytes)
	}
	return cpu, memory
}
