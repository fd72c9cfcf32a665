package network

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mdlayher/packet"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/test/internal/figures"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/process"
)

var (
	runs     = flag.Int("runs", 5, "how many times each failover is measured")
	busyTime = flag.Duration("busy-time", 10*time.Minute, "how long BenchmarkFalseTakeovers keeps every core busy")
)

// announcements records when each address is first announced by the standby. A client's kernel cannot follow 2,000
// addresses, since the size of its neighbour table is a setting of the whole machine.
type announcements struct {
	mu sync.Mutex
	at map[netip.Addr]time.Time
}

func watchAnnouncements(b *testing.B, from *machine, is4 bool) *announcements {
	link, err := net.InterfaceByName("switch")
	require.NoError(b, err)
	etherType, offset, size := unix.ETH_P_IPV6, 48, 16 // The target of an advertisement, or the sender in ARP.
	if is4 {
		etherType, offset, size = unix.ETH_P_ARP, 14, 4
	}
	conn, err := packet.Listen(link, packet.Datagram, etherType, nil)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, conn.Close()) })
	raw, err := conn.SyscallConn()
	require.NoError(b, err)
	require.NoError(b, raw.Control(func(fd uintptr) {
		require.NoError(b, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 16<<20))
	}))
	a := &announcements{at: map[netip.Addr]time.Time{}}
	go func() {
		for data, mac := make([]byte, 128), from.mac(); ; {
			length, sender, err := conn.ReadFrom(data)
			if err != nil {
				return
			} else if length < offset+size || sender.String() != mac || !is4 && data[40] != 136 {
				continue
			}
			ip, _ := netip.AddrFromSlice(data[offset : offset+size])
			a.mu.Lock()
			if a.at[ip].IsZero() {
				a.at[ip] = time.Now()
			}
			a.mu.Unlock()
		}
	}()
	return a
}

func (a *announcements) reset() {
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.at)
}

// last returns an error until all the addresses have been announced.
func (a *announcements) last(addresses []netip.Addr) (last time.Time, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, ip := range addresses {
		if a.at[ip].IsZero() {
			return last, fmt.Errorf("%s has not been announced", ip)
		} else if a.at[ip].After(last) {
			last = a.at[ip]
		}
	}
	return last, nil
}

// BenchmarkServiceFailover puts every address on one node, and cuts its cable.
func BenchmarkServiceFailover(b *testing.B) {
	l := newLAN(b)
	var rows []figures.Row
	for _, is4 := range []bool{true, false} {
		heard := watchAnnouncements(b, l.nodes[1], is4)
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
					heard.reset()
					client.reset()
					cutAt := l.nodes[0].cut()
					client.await("m2")
					l.nodes[1].await(func() error {
						last, err := heard.last(addresses)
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

// BenchmarkAgentCPU measures the agent, with keepalived, on each node. The first serves every address of Services.
func BenchmarkAgentCPU(b *testing.B) {
	l := newLAN(b)
	measure := func(name string) figures.Row {
		const window = 15 * time.Second
		read := func(m *machine) (seconds float64) {
			for _, pid := range append(kubeadm.Descendants(m.agent.PID()), m.agent.PID()) {
				p, err := procfs.NewProc(pid)
				require.NoError(b, err)
				stat, err := p.Stat()
				require.NoError(b, err)
				seconds += stat.CPUTime()
			}
			return seconds
		}
		time.Sleep(5 * time.Second)
		row := figures.Row{Measure: name + ": % of a core"}
		for _, m := range l.nodes {
			row.Ours = append(row.Ours, read(m))
		}
		time.Sleep(window)
		for i, m := range l.nodes {
			row.Ours[i] = 100 * (read(m) - row.Ours[i]) / window.Seconds()
		}
		return row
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
