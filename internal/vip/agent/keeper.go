package agent

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"
)

const (
	// leaseSeconds is how long an address outlives an agent and keepalived that are both killed.
	leaseSeconds = 2
	renewPeriod  = 500 * time.Millisecond
	// settlePause lets keepalived finish a burst of transitions before the kernel is read.
	settlePause = 10 * time.Millisecond
	linksPeriod = 2 * time.Second
)

// keeper turns keepalived's permanent addresses into short leases, and renews them while keepalived is their
// master. It has its own goroutine, so that nothing slow in the agent lets a good address lapse.
type keeper struct {
	// networks gets what the kernel has, after each look.
	networks latest[network]
	fifo     *os.File
	wake     chan struct{}
	quit     chan struct{}
	running  sync.WaitGroup

	mu      sync.Mutex
	kernel  kernel
	managed map[netip.Addr]standing
	// heard is whether the running keepalived has announced any state.
	heard    bool
	listedAt time.Time
}

// standing is where a managed address belongs, and keepalived's last word on it.
type standing struct{ link, state string }

const stateMaster, stateFault = "MASTER", "FAULT"

func startKeeper(fifoPath string) (*keeper, error) {
	if err := errors.Join(os.RemoveAll(fifoPath), unix.Mkfifo(fifoPath, 0o600)); err != nil {
		return nil, fmt.Errorf("making %s: %w", fifoPath, err)
	}
	// Being a writer too, we see no end of file when keepalived reloads or restarts.
	fifo, err := os.OpenFile(fifoPath, os.O_RDWR, 0) //nolint:gosec // It is in the agent's own folder.
	if err != nil {
		return nil, err
	}
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	k := &keeper{networks: newLatest[network](), fifo: fifo, wake: make(chan struct{}, 1), quit: make(chan struct{}), kernel: kernel{handle: handle}}
	k.poke()
	k.running.Go(k.listen)
	k.running.Go(k.keep)
	return k, nil
}

func (k *keeper) stop() {
	close(k.quit)
	_ = k.fifo.Close() // Nothing was written to it.
	k.running.Wait()
	k.kernel.handle.Close()
}

func (k *keeper) poke() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// listen reads lines such as: INSTANCE "198.51.100.7" MASTER 254
func (k *keeper) listen() {
	for lines := bufio.NewScanner(k.fifo); lines.Scan(); {
		words := strings.Fields(lines.Text())
		if len(words) < 3 {
			continue
		}
		ip, _ := netip.ParseAddr(strings.Trim(words[1], `"`)) // What is no address is not managed.
		k.mu.Lock()
		if known, managed := k.managed[ip]; managed && words[2] != "MASTER_RX_LOWER_PRI" {
			k.managed[ip] = standing{link: known.link, state: words[2]}
			k.heard = k.heard || words[2] != "STOP"
		}
		k.mu.Unlock()
		k.poke()
	}
}

func (k *keeper) keep() {
	ticks := time.NewTicker(renewPeriod)
	defer ticks.Stop()
	for {
		due := false
		select {
		case <-k.quit:
			return
		case <-k.wake:
			time.Sleep(settlePause)
		case <-ticks.C:
			due = true
		}
		k.mu.Lock()
		k.look(func(a kernelAddress) (keep bool, err error) {
			switch master := k.managed[a.prefix.Addr()].state == stateMaster; {
			case master && (due || !a.leased):
				return true, k.kernel.renew(a)
			// A renewal that raced with a step down has put it back. One with no lease is new, and its line is on the way.
			case !master && a.leased:
				return false, k.kernel.remove(a)
			}
			return true, nil
		})
		k.mu.Unlock()
	}
}

// look reads the kernel, and calls tend for each managed address there. The caller holds the lock.
func (k *keeper) look(tend func(kernelAddress) (keep bool, err error)) {
	if time.Since(k.listedAt) >= linksPeriod {
		if err := k.kernel.listLinks(); err != nil {
			klog.ErrorS(err, "Listing interfaces")
		}
		k.listedAt = time.Now()
	}
	all, err := k.kernel.addresses()
	// Any change to an address, such as another pool's renewal, spoils a listing under way.
	for tries := 0; errors.Is(err, netlink.ErrDumpInterrupted) && tries < 20; tries++ {
		time.Sleep(time.Millisecond)
		all, err = k.kernel.addresses()
	}
	if err != nil {
		klog.ErrorS(err, "Listing addresses")
		return
	}
	n := network{links: slices.Sorted(maps.Values(k.kernel.names))}
	for _, a := range all {
		// A copy on another interface is not ours: kube-proxy's IPVS mode makes one of a Service's external IP.
		if k.managed[a.prefix.Addr()].link != a.link || !a.prefix.IsSingleIP() {
			a.leased = false
			n.addresses = append(n.addresses, a)
			continue
		}
		keep, err := tend(a)
		if err != nil {
			klog.ErrorS(err, "Tending an address", "address", a.prefix.Addr())
		}
		if keep || err != nil {
			n.held = append(n.held, a.prefix.Addr())
		}
	}
	slices.SortFunc(n.held, netip.Addr.Compare)
	k.networks.set(n)
}

// manage sets the addresses to look after. One that leaves the set is no longer renewed.
func (k *keeper) manage(instances []instance) {
	k.mu.Lock()
	defer k.mu.Unlock()
	managed := map[netip.Addr]standing{}
	for _, i := range instances {
		managed[i.IP] = standing{link: i.Interface, state: k.managed[i.IP].state}
	}
	k.managed = managed
}

// releaseAll removes every managed address. keepalived must not be running.
func (k *keeper) releaseAll() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.heard = false
	for ip, known := range k.managed {
		k.managed[ip] = standing{link: known.link}
	}
	k.look(func(a kernelAddress) (bool, error) { return false, k.kernel.remove(a) })
}

func (k *keeper) hasHeard() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.heard
}

func (k *keeper) isMaster() bool        { return len(k.linksIn(stateMaster)) > 0 }
func (k *keeper) faultyLinks() []string { return k.linksIn(stateFault) }

func (k *keeper) linksIn(state string) []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	var links []string
	for _, known := range k.managed {
		if known.state == state && !slices.Contains(links, known.link) {
			links = append(links, known.link)
		}
	}
	slices.Sort(links)
	return links
}
