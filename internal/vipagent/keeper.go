package vipagent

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

	mu     sync.Mutex
	kernel kernel
	// master has an entry for each managed address.
	master map[netip.Addr]bool
	// heard is whether the running keepalived has announced any state.
	heard    bool
	listedAt time.Time
}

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
	k.fifo.Close()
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
		if _, managed := k.master[ip]; managed && words[2] != "MASTER_RX_LOWER_PRI" {
			k.master[ip] = words[2] == "MASTER"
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
			switch master := k.master[a.prefix.Addr()]; {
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
		if _, managed := k.master[a.prefix.Addr()]; !managed || !a.prefix.IsSingleIP() {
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
func (k *keeper) manage(addresses []netip.Addr) {
	k.mu.Lock()
	defer k.mu.Unlock()
	master := map[netip.Addr]bool{}
	for _, ip := range addresses {
		master[ip] = k.master[ip]
	}
	k.master = master
}

// releaseAll removes every managed address. keepalived must not be running.
func (k *keeper) releaseAll() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.heard = false
	for ip := range k.master {
		k.master[ip] = false
	}
	k.look(func(a kernelAddress) (bool, error) { return false, k.kernel.remove(a) })
}

func (k *keeper) hasHeard() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.heard
}

func (k *keeper) isMaster() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Contains(slices.Collect(maps.Values(k.master)), true)
}
