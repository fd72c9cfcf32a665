package network

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/figures"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

var (
	runs     = flag.Int("runs", 5, "how many times each failover is measured")
	busyTime = flag.Duration("busy-time", 10*time.Minute, "how long BenchmarkFalseTakeovers keeps every core busy")
)

// BenchmarkServiceFailover puts every address on one node, and cuts its cable.
func BenchmarkServiceFailover(b *testing.B) {
	l := newLAN(b)
	heard := watchAnnouncements(b)
	var rows []figures.Row
	for _, is4 := range []bool{true, false} {
		client := l.probe(serviceAddresses(is4, 1)...)
		for _, count := range []int{1, 2000} {
			addresses := serviceAddresses(is4, count)
			l.serve(addresses...)
			for _, interval := range []int32{100, 20} {
				l.configure(l.pool(interval))
				name := fmt.Sprintf("%d of %s at %d ms: ", count, map[bool]string{true: "IPv4", false: "IPv6"}[is4], interval)
				all, one := figures.Row{Measure: name + "ms until the last announcement"}, figures.Row{Measure: name + "one client's outage, ms"}
				for range *runs {
					client.await("m1")
					time.Sleep(2*time.Second + rand.N(time.Second)) // The cut should fall anywhere between two heartbeats.
					l.nodes[0].await(func() error { _, err := heard.lastChange(addresses, traffic.Is(l.nodes[0].mac())); return err })
					client.reset()
					cutAt := l.nodes[0].cut()
					client.await("m2")
					l.nodes[1].await(func() error {
						last, err := heard.lastChange(addresses, traffic.Is(l.nodes[1].mac()))
						if err == nil {
							all.Ours = append(all.Ours, milliseconds(last.Sub(cutAt)))
						}
						return err
					})
					one.Ours = append(one.Ours, milliseconds(client.outage()))
					l.nodes[0].plug(true)
				}
				rows = append(rows, all, one)
			}
		}
	}
	figures.Print("", rows...)
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// percentOfCore lets the processes settle, and then returns what each uses with its descendants.
func percentOfCore(b *testing.B, processes ...*process.Process) []float64 {
	return percentOfCoreIn(b, 15*time.Second, processes...)
}

func percentOfCoreIn(b *testing.B, window time.Duration, processes ...*process.Process) []float64 {
	read := func(p *process.Process) (seconds float64) {
		for _, pid := range append(kubeadm.Descendants(p.PID()), p.PID()) {
			used, err := process.CPUTime(pid)
			require.NoError(b, err)
			seconds += used.Seconds()
		}
		return seconds
	}
	time.Sleep(5 * time.Second)
	used := kube.Map(processes, read)
	time.Sleep(window)
	for i, p := range processes {
		used[i] = 100 * (read(p) - used[i]) / window.Seconds()
	}
	return used
}

// BenchmarkAgentCPU measures the agent, with keepalived, on each node. The first serves every address of Services.
func BenchmarkAgentCPU(b *testing.B) {
	l := newLAN(b)
	measure := func(name string) figures.Row {
		agents := kube.Map(l.nodes, func(m *machine) *process.Process { return m.agent })
		return figures.Row{Measure: name + ": % of a core", Ours: percentOfCore(b, agents...)}
	}
	var rows []figures.Row
	l.serve(slices.Concat(serviceAddresses(true, 1000), serviceAddresses(false, 1000))...)
	for _, interval := range []int32{100, 20} {
		l.configure(l.pool(interval))
		rows = append(rows, measure(fmt.Sprintf("2,000 addresses of Services, half of each family, at %d ms", interval)))
	}
	for _, m := range l.nodes {
		m.write(protocol.ServicesKey, "")
	}
	config := l.pool(100, slices.Collect(protocol.AddressesIn(200, protocol.ParseSet([]string{"198.18.1.0/24"}).Ranges()...))...)
	for i := range config.Addresses {
		config.Addresses[i].Preferred, config.Addresses[i].Standby = l.nodes[i%3].name, l.nodes[(i+1)%3].name
	}
	l.configure(config)
	figures.Print("", append(rows, measure("200 plain addresses at 100 ms"))...)
}

// openIdleConnections opens 5,000. Half are of each IP family, and half of those are to a Service.
func openIdleConnections(b *testing.B) *idleClients {
	return connect(b, nil, slices.Repeat(everyKind, 5000/len(everyKind))...)
}

// BenchmarkTrackingCost measures the agents with no connection, and with many. Each window has two lists of them all.
func BenchmarkTrackingCost(b *testing.B) {
	l, _, _ := newServedLAN(b, v1alpha1.TransportMulticast)
	agents := kube.Map(l.nodes, func(m *machine) *process.Process { return m.agent })
	residentMiB := func(p *process.Process) float64 {
		proc, err := procfs.NewProc(p.PID())
		require.NoError(b, err)
		stat, err := proc.Stat()
		require.NoError(b, err)
		return float64(stat.ResidentMemory()) / (1 << 20)
	}
	cost := func(name string) []figures.Row {
		cpu := figures.Row{Measure: name + ": % of a core", Ours: percentOfCoreIn(b, time.Minute, agents...)}
		return []figures.Row{cpu, {Measure: name + ": resident memory of the agent, MiB", Ours: kube.Map(agents, residentMiB)}}
	}
	rows := cost("No connections")
	idle := openIdleConnections(b)
	rows = append(rows, cost("5,000 connections")...)
	idle.requireAlive()
	figures.Print("", rows...)
}

// BenchmarkWaking measures how soon the last of many idle connections is reset.
func BenchmarkWaking(b *testing.B) {
	b.Run("NoFirewall", func(b *testing.B) { measureWaking(b, newLAN(b)) })
	b.Run("StrictFirewall", func(b *testing.B) {
		l := newLAN(b)
		for _, m := range l.nodes {
			m.filter(dropNewWithoutSYN, dropInvalid)
		}
		measureWaking(b, l)
	})
}

func measureWaking(b *testing.B, l *lan) {
	config, probes := l.serveEveryKind(100, v1alpha1.TransportMulticast)
	cut := figures.Row{Measure: "Power cut: ms from the cut"}
	planned := figures.Row{Measure: "Planned move: ms from the first to the last"}
	for range *runs {
		idle := openIdleConnections(b)
		time.Sleep(time.Second + rand.N(time.Second)) // The cut should fall anywhere between two adverts.
		cutAt := l.nodes[0].cut()
		_, last := idle.awaitEnded()
		cut.Ours = append(cut.Ours, milliseconds(last.Sub(cutAt)))

		l.configure(withFirstNodeCordoned(config))
		time.Sleep(3 * time.Second)
		l.nodes[0].plug(true)
		time.Sleep(3 * time.Second)
		probes.await("m2")
		idle = openIdleConnections(b)
		l.configure(config)
		first, last := idle.awaitEnded()
		planned.Ours = append(planned.Ours, milliseconds(last.Sub(first)))
		time.Sleep(3 * time.Second)
		probes.await("m1")
	}
	figures.Print("", cut, planned)
}

// BenchmarkFalseTakeovers counts how often an address of a Service moves with no fault, beside a busy loop on each core.
// Two pools of three nodes run side by side, one at each interval.
func BenchmarkFalseTakeovers(b *testing.B) {
	fast := newLAN(b)
	slow := &lan{t: b}
	for number := 4; number <= 6; number++ {
		slow.nodes = append(slow.nodes, fast.addMachine(number))
	}
	slow.poolID = 1
	fast.serve(service4)
	slow.serve(service6)
	fast.configure(fast.pool(20))
	slow.configure(slow.pool(100))
	fast.awaitStarted()
	slow.awaitStarted()
	clients := fast.probe(service4, service6)
	clients[:1].await("m1")
	clients[1:].await("m4")
	for range runtime.NumCPU() {
		busy, err := process.Start(filepath.Join(b.TempDir(), "log"), exec.Command("sh", "-c", "while :; do :; done"))
		require.NoError(b, err)
		defer busy.Kill()
	}
	clients.reset()
	time.Sleep(*busyTime)
	var rows []figures.Row
	for i, interval := range []int{20, 100} {
		moves := float64(len(clients[i].Servers()) / 2)
		rows = append(rows, figures.Row{Measure: fmt.Sprintf("False takeovers in %s at %d ms", *busyTime, interval), Ours: []float64{moves}})
	}
	figures.Print("", rows...)
}
