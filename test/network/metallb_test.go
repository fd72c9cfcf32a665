package network

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/figures"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

var peerRuns = flag.Int("peer-runs", 3, "how many times BenchmarkMetalLB measures each failover")

const (
	singleServices = 10
	batchSize      = 500
	batches        = 4
	// neverAfter is when a failover that has not happened is recorded as taking that long.
	neverAfter = time.Minute
)

// side is one load balancer, with its half of serviceRanges.
type side struct {
	name, class string
	ranges      []string
	// samples returns its column of a row.
	samples  func(*figures.Row) *[]float64
	services int
	// clients probe an address of each family that the victim serves.
	clients clients
}

// comparison runs both load balancers on the same three machines, so that one fault hits both.
type comparison struct {
	*kubernetes
	*lan
	heard      *announcements
	peer, ours *side
	pool       cluster.Pool
	rows       []figures.Row
}

// BenchmarkMetalLB measures how soon a new Service answers, and how long a failover takes. Every Service is dual-stack.
func BenchmarkMetalLB(b *testing.B) {
	l := newLAN(b)
	c := &comparison{
		kubernetes: startKubernetes(b, l), lan: l, heard: watchAnnouncements(b),
		peer: &side{
			name: "metallb", class: "metallb.io/bench", ranges: []string{"198.18.192.0/18", "2001:db8::1:8000/113"},
			samples: func(row *figures.Row) *[]float64 { return &row.Peer },
		},
		ours: &side{
			name: "planeguard", class: "planeguard.dev/vip", ranges: []string{"198.18.128.0/18", "2001:db8::1:0/113"},
			samples: func(row *figures.Row) *[]float64 { return &row.Ours },
		},
	}
	defer func() { figures.Print("MetalLB", c.rows...) }()
	pool, agents := c.startPlaneguard(cluster.ServiceRanges(c.ours.ranges...))
	c.pool = pool
	_, speakers := c.startMetalLB(c.peer.class, c.peer.ranges)

	c.measureCreation("One Service", singleServices, 1)
	c.setPool("skipDuplicateCheck: true")
	c.measureCreation("One Service, with skipDuplicateCheck", singleServices, 1)
	c.setPool()
	c.measureFailovers(fmt.Sprint(c.ours.services, " Services"))

	for _, s := range c.sides() {
		s.clients = c.probe(c.onePerFamily(s)...)
	}
	c.measureOutage("The node is excluded from load balancers, and let back", c.movePlanned)
	c.measureOutage("Other Services are created", func() {
		c.measureCreation(fmt.Sprint(batchSize, " Services at once"), batches, batchSize)
	})
	c.awaitQuiet()
	many, used := fmt.Sprint(c.ours.services, " Services"), percentOfCore(b, slices.Concat(speakers, agents)...)
	c.rows = append(c.rows, figures.Row{Measure: many + ": % of a core on each node", Peer: used[:len(speakers)], Ours: used[len(speakers):]})
	c.measureFailovers(many)
	c.measureOutage("Other Services are deleted", c.deleteLastBatch)
}

func (c *comparison) sides() []*side   { return []*side{c.peer, c.ours} }
func (c *comparison) victim() *machine { return c.lan.nodes[0] }

func (s *side) add(row *figures.Row, sample time.Duration) {
	*s.samples(row) = append(*s.samples(row), milliseconds(sample))
}

func (c *comparison) onePerFamily(s *side) []netip.Addr {
	return kube.Map(s.ranges, func(family string) netip.Addr { return c.heard.heldBy(c.victim().mac(), family)[0] })
}

func (c *comparison) setPool(fields ...string) {
	c.pool.Set(nil, append(fields, cluster.ServiceRanges(c.ours.ranges...))...)
	c.pool.AwaitSettled(len(c.lan.nodes))
}

// awaitQuiet waits until neither side has announced anything for longer than either pauses between two repeats,
// and both are idle.
func (c *comparison) awaitQuiet() {
	cluster.Eventually(c.b, func() error {
		return cluster.Expect(c.heard.quietFor() > 1500*time.Millisecond, "addresses are still being announced")
	})
	c.awaitIdle()
}

// measureCreation times each side in turn, from the first request until both addresses of every Service are announced.
func (c *comparison) measureCreation(event string, runs, count int) {
	row := figures.Row{Measure: event + ": ms from creation until all answer"}
	afterLast := figures.Row{Measure: event + ": ms from the API server's last answer"}
	for range runs {
		for _, s := range c.sides() {
			first := s.services
			s.services += count
			// MetalLB announces only a Service that has an endpoint.
			c.inParallel(first, s.services, s.createEndpoints)
			if count > 1 {
				c.awaitQuiet()
			}
			time.Sleep(200*time.Millisecond + rand.N(100*time.Millisecond))
			began := time.Now()
			c.inParallel(first, s.services, s.createService)
			created := time.Now()
			cluster.Eventually(c.b, func() error {
				announced := c.heard.heldBy("", s.ranges...)
				last, err := c.heard.lastChange(announced, traffic.IsNot(""))
				err = errors.Join(err, cluster.Expect(len(announced) == 2*s.services, "%s has announced %d addresses", s.name, len(announced)))
				if err == nil {
					s.add(&row, last.Sub(began))
					s.add(&afterLast, last.Sub(created))
				}
				return err
			})
		}
	}
	c.b.Log(row, afterLast)
	c.rows = append(c.rows, row, afterLast)
}

func (c *comparison) inParallel(first, end int, create func(k *kubernetes, number int) error) {
	var requests errgroup.Group
	requests.SetLimit(16)
	for number := first; number < end; number++ {
		requests.Go(func() error { return create(c.kubernetes, number) })
	}
	require.NoError(c.b, requests.Wait())
}

func (s *side) createEndpoints(k *kubernetes, number int) error {
	name := fmt.Sprint(s.name, number)
	_, err := k.Kube.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Create(k.b.Context(), &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{k.nodes[1].address()}, NodeName: &k.nodes[1].name}},
	}, metav1.CreateOptions{})
	return err
}

func (s *side) createService(k *kubernetes, number int) error {
	var class *string
	if s.class != "" {
		class = &s.class
	}
	_, err := k.Kube.CoreV1().Services(metav1.NamespaceDefault).Create(k.b.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(s.name, number)},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: class, AllocateLoadBalancerNodePorts: new(false),
			IPFamilyPolicy: new(corev1.IPFamilyPolicyRequireDualStack), Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolUDP, Port: traffic.Port}},
		},
	}, metav1.CreateOptions{})
	return err
}

// measureOutage records the longest that each side's clients go unanswered during the event, which leaves their holder as it was.
func (c *comparison) measureOutage(event string, cause func()) {
	for _, s := range c.sides() {
		s.clients.await(c.victim().name)
		s.clients.reset()
	}
	cause()
	row := figures.Row{Measure: event + ": outage, ms"}
	for _, s := range c.sides() {
		s.clients.await(c.victim().name)
		s.add(&row, s.clients.outage())
	}
	c.b.Log(row)
	c.rows = append(c.rows, row)
}

// movePlanned uses the label that both sides obey. MetalLB takes no notice of a cordon.
func (c *comparison) movePlanned() {
	setLabel := func(edit string, suits func(node string) bool) {
		_, err := c.Kubectl(c.b.Context(), "label", "node", c.victim().name, corev1.LabelNodeExcludeBalancers+edit)
		require.NoError(c.b, err)
		for _, client := range slices.Concat(c.peer.clients, c.ours.clients) {
			client.Await(patience, suits)
		}
	}
	for range *peerRuns {
		setLabel("=true", traffic.IsNot(c.victim().name))
		setLabel("-", traffic.Is(c.victim().name))
	}
}

func (c *comparison) deleteLastBatch() {
	for _, s := range c.sides() {
		c.inParallel(s.services-batchSize, s.services, func(k *kubernetes, number int) error {
			return k.Kube.CoreV1().Services(metav1.NamespaceDefault).Delete(k.b.Context(), fmt.Sprint(s.name, number), metav1.DeleteOptions{})
		})
		s.services -= batchSize
	}
	c.awaitAssigned(2 * c.ours.services)
	c.awaitQuiet()
}

func (c *comparison) awaitAssigned(addresses int) {
	c.pool.Await(func(status v1alpha1.VirtualIPPoolStatus) error {
		return cluster.Expect(int(status.Services.Assigned) == addresses && len(status.Services.Pending) == 0, "%+v", status.Services)
	})
}

func (c *comparison) measureFailovers(size string) {
	c.measureCuts(size+", link cut", c.sides(), false)
	c.measureCuts(size+", link cut with the API server stopped", c.sides(), true)
	c.setPool("advertIntervalMilliseconds: 20")
	c.measureCuts(size+", link cut at 20 ms", []*side{c.ours}, false)
	c.setPool()
}

// measureCuts times each cut until other machines have announced the last of the addresses that the victim had.
func (c *comparison) measureCuts(event string, sides []*side, stopAPIServer bool) {
	rows := []figures.Row{{Measure: event + ", IPv4: ms"}, {Measure: event + ", IPv6: ms"}}
	victim := c.victim()
	c.awaitQuiet()
	held := map[string][]netip.Addr{}
	for _, s := range sides {
		for _, family := range s.ranges {
			held[family] = c.heard.heldBy(victim.mac(), family)
			require.NotEmpty(c.b, held[family], "%s has no address of %s", victim.name, family)
		}
	}
	for range *peerRuns {
		if stopAPIServer {
			c.APIServer().Signal(syscall.SIGSTOP)
		}
		time.Sleep(rand.N(time.Second)) // The cut should fall anywhere between two heartbeats or probes.
		cutAt := victim.cut()
		for _, s := range sides {
			for i, family := range s.ranges {
				var last time.Time
				if cluster.Poll(c.b.Context(), neverAfter-time.Since(cutAt), func() (err error) {
					last, err = c.heard.lastChange(held[family], traffic.IsNot(victim.mac()))
					return err
				}) != nil {
					last = cutAt.Add(neverAfter)
				}
				s.add(&rows[i], last.Sub(cutAt))
			}
		}
		c.APIServer().Signal(syscall.SIGCONT)
		victim.plug(true)
		for _, addresses := range held {
			cluster.Eventually(c.b, func() error { _, err := c.heard.lastChange(addresses, traffic.Is(victim.mac())); return err })
		}
		c.awaitQuiet()
	}
	c.b.Log(rows)
	c.rows = append(c.rows, rows...)
}
