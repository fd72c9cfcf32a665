package agent

import (
	"bufio"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
)

const (
	// lifetimeSeconds is how long an address outlives an agent and keepalived that are both killed.
	lifetimeSeconds = 2
	renewPeriod     = 500 * time.Millisecond
	// settlePause lets keepalived finish a burst of transitions before the kernel is read.
	settlePause = 10 * time.Millisecond

	stateMaster, stateBackup, stateFault = "MASTER", "BACKUP", "FAULT"
)

// addressManager gives keepalived's permanent addresses a short lifetime, and renews it while keepalived is their
// master. It has its own goroutine, so that nothing slow in the agent lets a good address expire.
type addressManager struct {
	// networks gets what the kernel has, each time it is read.
	networks mailbox[network]
	wake     mailbox[struct{}]
	// announced is whether the running keepalived has announced any state, and everAnnounced whether any has.
	announced, everAnnounced atomic.Bool

	mu      sync.Mutex
	kernel  kernel
	managed map[netip.Addr]managedAddress
	// rivals is for network.rivals.
	rivals int
}

// managedAddress has an instance's Interface and Device, and the VRRP state that keepalived last announced.
type managedAddress struct {
	link, device, state string
	// since is when that was.
	since time.Time
}

// startAddressManager starts one that runs until the process ends.
func startAddressManager(fifoPath string) (*addressManager, error) {
	if err := errors.Join(os.RemoveAll(fifoPath), unix.Mkfifo(fifoPath, 0o600)); err != nil {
		return nil, fmt.Errorf("making %s: %w; --run-dir must be writable", fifoPath, err)
	}
	// Being a writer too, we see no end of file when keepalived reloads or restarts.
	fifo, err := os.OpenFile(fifoPath, os.O_RDWR, 0) //nolint:gosec // It is in the agent's own folder.
	if err != nil {
		return nil, err
	}
	handle, err := newNetlinkHandle()
	if err != nil {
		return nil, err
	}
	m := &addressManager{networks: make(mailbox[network], 1), wake: make(mailbox[struct{}], 1)}
	m.kernel.handle = handle
	m.wake.put(struct{}{})
	go m.readStates(fifo)
	go m.renewAddresses()
	return m, nil
}

// readStates reads lines such as: INSTANCE "198.51.100.7" MASTER 254
func (m *addressManager) readStates(fifo *os.File) {
	for lines := bufio.NewScanner(fifo); lines.Scan(); {
		words := strings.Fields(lines.Text())
		if len(words) < 3 {
			continue
		}
		ip, _ := netip.ParseAddr(strings.Trim(words[1], `"`)) // A name that does not parse is not in managed.
		m.mu.Lock()
		if known, ok := m.managed[ip]; words[2] == "MASTER_RX_LOWER_PRI" {
			m.rivals++
		} else if ok {
			m.kernel.listedAt = time.Time{} // The cause may be a link that has come back.
			m.managed[ip] = managedAddress{link: known.link, device: known.device, state: words[2], since: time.Now()}
			if words[2] != "STOP" {
				m.announced.Store(true)
				m.everAnnounced.Store(true)
			}
		}
		m.mu.Unlock()
		m.wake.put(struct{}{})
	}
}

func (m *addressManager) renewAddresses() {
	ticks := time.Tick(renewPeriod)
	var missing sets.Set[netip.Addr]
	for {
		due := false
		select {
		case <-m.wake:
			time.Sleep(settlePause)
		case <-ticks:
			due = true
		}
		m.mu.Lock()
		n, scanned := m.scan(func(a kernelAddress) (keep bool, err error) {
			master := m.managed[a.prefix.Addr()].state == stateMaster
			if master && (due || !a.expires) {
				return true, m.kernel.renew(a)
			}
			// A renewal that raced with a step down has put this address back. One that does not expire is left
			// alone: keepalived has just added it, and is about to announce that it is master.
			if !master && a.expires {
				return false, m.kernel.remove(a)
			}
			return true, nil
		})
		if due && scanned {
			missing = m.restoreMissing(n, missing)
		}
		m.mu.Unlock()
	}
}

// restoreMissing adds each address that a master lacks now, and lacked at the last call too. It returns those that
// are missing now. The caller has locked mu.
func (m *addressManager) restoreMissing(n network, before sets.Set[netip.Addr]) sets.Set[netip.Addr] {
	missing := sets.New[netip.Addr]()
	for ip, known := range m.managed {
		if n.serves(ip) || known.state != stateMaster {
			continue
		}
		missing.Insert(ip)
		if before.Has(ip) {
			err := m.kernel.restore(ip, known.device)
			klog.InfoS("Added an address that keepalived lacked",
				"address", ip, "interface", known.device, "error", err)
		}
	}
	return missing
}

// scan reads the kernel, calls visit for each managed address there, and sends what is left to networks.
// The caller has locked mu.
func (m *addressManager) scan(visit func(kernelAddress) (keep bool, err error)) (n network, succeeded bool) {
	all, err := m.kernel.addresses()
	if err != nil {
		klog.ErrorS(err, "Cannot list the node's addresses, and will keep trying")
		return n, false
	}
	n = network{links: m.kernel.links, routes: m.kernel.routes, down: m.kernel.down, macs: m.kernel.macs}
	n.rivals, n.hasIPv6Loopback = m.rivals, m.kernel.hasIPv6Loopback
	for _, a := range all {
		// A copy on another interface is not ours: kube-proxy's IPVS mode makes one of a Service's external IP.
		known := m.managed[a.prefix.Addr()]
		isServed := known.device == a.link && known.state == stateMaster
		if known.device == a.link && a.prefix.IsSingleIP() {
			keep, err := visit(a)
			if err != nil {
				klog.ErrorS(err, "Cannot renew or remove an address", "address", a.prefix.Addr(), "interface", a.link)
			} else if !keep {
				continue
			}
		}
		if isServed {
			n.served = append(n.served, a.prefix.Addr())
		}
		if a.link != loopback && (!isServed || !a.prefix.IsSingleIP()) {
			a.expires = false // A lifetime that runs down is no reason to plan again.
			n.addresses = append(n.addresses, a)
		}
	}
	slices.SortFunc(n.served, netip.Addr.Compare)
	n.served = slices.Compact(n.served)
	m.networks.put(n)
	return n, true
}

// manage sets the addresses to look after. One that leaves the set is no longer renewed.
func (m *addressManager) manage(instances []instance) {
	m.mu.Lock()
	defer m.mu.Unlock()
	managed := map[netip.Addr]managedAddress{}
	for _, i := range instances {
		known := m.managed[i.IP]
		managed[i.IP] = managedAddress{link: i.Interface, device: i.Device, state: known.state, since: known.since}
	}
	m.managed = managed
}

// releaseAll removes every managed address. keepalived must not be running.
func (m *addressManager) releaseAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.announced.Store(false)
	for ip, known := range m.managed {
		m.managed[ip] = managedAddress{link: known.link, device: known.device}
	}
	m.scan(func(a kernelAddress) (bool, error) { return false, m.kernel.remove(a) })
}

// linksIn returns the interfaces that have an address in this VRRP state.
func (m *addressManager) linksIn(state string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	links := sets.New[string]()
	for _, known := range m.managed {
		if known.state == state {
			links.Insert(known.link)
		}
	}
	return sets.List(links)
}

// hearsMaster reports whether the instance has been a backup for longer than it would be with no master.
func (m *addressManager) hearsMaster(i instance) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.managed[i.IP].state == stateBackup && time.Since(m.managed[i.IP].since) > 4*i.Interval
}

// allCouldServe reports whether keepalived has said of every address that it is its master or a backup.
func (m *addressManager) allCouldServe() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, known := range m.managed {
		if known.state != stateMaster && known.state != stateBackup {
			return false
		}
	}
	return true
}
