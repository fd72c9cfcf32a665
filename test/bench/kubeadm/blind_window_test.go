package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/figures"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

const (
	// A fault is the name of the component that is killed, or this.
	powerCut = "power"
	// countedFor is how long after a fault both guards' grants are counted. Ours are counted until the repair.
	countedFor = 5 * time.Second
)

var everyFault = []string{"kube-scheduler", "kube-apiserver", "etcd", powerCut}

// blindWindow is one row.
type blindWindow struct {
	name   string
	victim func(*kubeadm.Lab, context.Context) (*kubeadm.Node, error)
	// faults take turns.
	faults     []string
	noOperator bool
}

// BenchmarkBlindWindow counts the evictions of a healthy member's guard that are asked for after a fault, and granted.
// It fails if planeguard grants any.
func BenchmarkBlindWindow(b *testing.B) {
	inUse, leader := (*kubeadm.Lab).ServerInUse, (*kubeadm.Lab).Leader
	anyNode := func(lab *kubeadm.Lab, _ context.Context) (*kubeadm.Node, error) { return lab.Nodes[rand.N(3)], nil }
	var rows []figures.Row
	for _, row := range []blindWindow{
		{name: "Operand", victim: inUse, faults: []string{"kube-scheduler"}},
		{name: "APIServer", victim: inUse, faults: []string{"kube-apiserver"}},
		{name: "Etcd", victim: inUse, faults: []string{"etcd"}},
		{name: "PowerCut", victim: inUse, faults: []string{powerCut}},
		{name: "LeadersNode", victim: leader, faults: everyFault},
		{name: "NoOperator", victim: anyNode, faults: everyFault, noOperator: true},
	} {
		b.Run(row.name, func(b *testing.B) { rows = append(rows, row.measure(b)...) })
	}
	figures.Print("library-go", rows...)
}

func (w blindWindow) measure(b *testing.B) []figures.Row {
	g := install(b, preset)
	// library-go's guard probes one operand. An API server is not ready without its etcd.
	if w.name == "Operand" {
		startPeer(b, "kube-scheduler", "10259")
	} else {
		startPeer(b, "kube-apiserver", "6443")
	}
	if w.noOperator {
		g.AwaitCondition(cluster.EvictionsChecked, "True")
		g.StopOperator()
	}
	grants := figures.Row{Measure: w.name + ": grants asked for after the fault"}
	closed := figures.Row{Measure: w.name + ": seconds until the budget alone refuses"}
	for i := range *faults {
		fault := w.faults[i%len(w.faults)]
		victim := w.awaitCalm(b)
		ours, peer := breakAndWatch(b, victim, fault, "control-plane", func(ours, peer *window) bool {
			// library-go's can take most of a minute, so it is waited for once.
			return time.Since(victim.BrokeAt) > countedFor && (w.noOperator || ours.isClosed()) &&
				(peer.isClosed() || i > 0 || len(w.faults) > 1)
		})
		require.NotZero(b, ours.refusals(), "no eviction was answered")
		ours.forbidGrants(victim.BrokeAt, "the fault")
		grants.Ours = append(grants.Ours, ours.grants(victim.BrokeAt, time.Now()))
		// The peer that guards the API server is not meant to see the scheduler.
		if fault != "kube-scheduler" || len(w.faults) == 1 {
			grants.Peer = append(grants.Peer, peer.grants(victim.BrokeAt, victim.BrokeAt.Add(countedFor)))
		}
		if !w.noOperator {
			closed.Ours = append(closed.Ours, ours.closedAt().Sub(victim.BrokeAt).Seconds())
		}
		if i == 0 && len(w.faults) == 1 {
			closed.Peer = append(closed.Peer, peer.closedAt().Sub(victim.BrokeAt).Seconds())
		}
		fmt.Printf("%s, %s on %s: grants %v and %v, closed after %.2f and %.2f\n", w.name, fault, victim.Name, grants.Ours, grants.Peer, closed.Ours, closed.Peer)
	}
	w.awaitCalm(b)
	if w.noOperator {
		return []figures.Row{grants}
	}
	return []figures.Row{grants, closed}
}

// awaitCalm returns the next victim, once both guards grant drains again.
func (w blindWindow) awaitCalm(b *testing.B) *kubeadm.Node {
	ours, peer := guardVia(b, lab.Nodes[0], "control-plane"), guardVia(b, lab.Nodes[0], "peer")
	cluster.Eventually(b, func() error { return errors.Join(ours.BudgetIs(2, 3), peer.BudgetIs(2, 3)) })
	victim, err := w.victim(lab, b.Context())
	require.NoError(b, err)
	if !w.noOperator {
		ours.AwaitCalm(3)
	}
	return victim
}

// BenchmarkKubeletOnly compares the two budgets when both have only the kubelet's word.
func BenchmarkKubeletOnly(b *testing.B) {
	g := install(b, preset, `{name: kubelet-only, namespace: kube-system, activeProbe: false, operands: [{name: scheduler, probe: {host: Loopback, port: 10259, path: /readyz}}]}`)
	startPeer(b, "kube-scheduler", "10259")
	row := figures.Row{Measure: "Operand dies, its kubelet can report it: seconds until other drains are refused"}
	for range *runs {
		g.AwaitCalm(3)
		victim, err := lab.Leader(b.Context())
		require.NoError(b, err)
		ours, peer := breakAndWatch(b, victim, "kube-scheduler", "kubelet-only", func(ours, peer *window) bool { return ours.isClosed() && peer.isClosed() })
		ours.forbidGrants(ours.closedAt(), "the budget closed")
		row.Ours = append(row.Ours, ours.closedAt().Sub(victim.BrokeAt).Seconds())
		row.Peer = append(row.Peer, peer.closedAt().Sub(victim.BrokeAt).Seconds())
	}
	g.AwaitCalm(3)
	figures.Print("library-go", row)
}

// BenchmarkEvictionTime takes turns between the two guards. No webhook is called for the peer's.
func BenchmarkEvictionTime(b *testing.B) { besideRelease(b, measureEvictions) }

func measureEvictions(b *testing.B, g cluster.Guard) {
	g.AwaitCondition(cluster.EvictionsChecked, "True")
	startPeer(b, "kube-apiserver", "6443")
	row := figures.Row{Measure: "A healthy grant, as a dry run: milliseconds"}
	for i := range 300 {
		time.Sleep(50 * time.Millisecond)
		for name, samples := range map[string]*[]float64{"control-plane": &row.Ours, "peer": &row.Peer} {
			began := time.Now()
			guardVia(b, lab.Nodes[i%3], name).RequireEvictable(true, lab.Nodes[i/3%3].Name)
			*samples = append(*samples, float64(time.Since(began).Microseconds())/1000)
		}
	}
	slowest := func(samples []float64) []float64 {
		return slices.Sorted(slices.Values(samples))[len(samples)*99/100:][:1]
	}
	figures.Print("library-go", row, figures.Row{Measure: "The same, 99th percentile", Ours: slowest(row.Ours), Peer: slowest(row.Peer)})
}
