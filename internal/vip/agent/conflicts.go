package agent

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/bpf"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/layer2"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

const (
	// listenFirst is longer than the usual advert interval. keepalived puts off its own advert whenever it gets one
	// with its ID, so once we speak, a slower router falls silent.
	listenFirst = 1200 * time.Millisecond
	// peerLag is allowed for a peer that gets a new config a moment before or after us, and so looks foreign too.
	peerLag = 2 * time.Second
	// A router that went on for steadyAfter is not one that we have silenced, so its silence means that it is gone.
	steadyAfter = 12 * time.Second
	maxRouters  = 10

	// The layout of a VRRP advert, in both versions.
	advertVersion3 = 0x31
	routerIDOffset = 1
	priorityOffset = 2
	addressOffset  = 8
)

// conflictDetector listens for foreign routers that use our IDs. keepalived only drops their adverts.
type conflictDetector struct {
	watching []instance
	waiting  []netip.Addr
	sockets  map[segment]net.PacketConn
	// since is when we began to listen for each ID, or zero if no instance has the ID.
	since [protocol.MaxAddresses + 1]time.Time

	mu   sync.Mutex
	seen map[protocol.Foreign]span
	// advertised has the waiting addresses that another node of the pool has been heard to serve.
	advertised map[netip.Addr]bool
	// changed is when each ID last stopped standing for an address.
	changed [protocol.MaxAddresses + 1]time.Time
}

type span struct{ first, last time.Time }

// segment is an interface and an IP family. Each needs a socket of its own.
type segment struct {
	link      string
	linkIndex int
	is4       bool
}

func (i instance) segment() segment { return segment{i.Interface, i.linkIndex, i.IP.Is4()} }

// vrrpGroup is where adverts go. Until keepalived runs, nothing else on the node may have joined it.
func (s segment) vrrpGroup() netip.Addr {
	if s.is4 {
		return netip.MustParseAddr("224.0.0.18")
	}
	return netip.MustParseAddr("ff02::12")
}

// ensure opens the sockets that these instances lack, so one that failed to open is tried again on every pass.
// It listens for the pool's own adverts only for the addresses that are waiting to start.
func (d *conflictDetector) ensure(instances []instance, waiting []netip.Addr) (fault error) {
	if !reflect.DeepEqual(instances, d.watching) || !slices.Equal(waiting, d.waiting) {
		d.stop()
		d.waiting = waiting
		d.watch(instances, time.Now())
	}
	failed := map[segment]bool{}
	for _, i := range instances {
		on := i.segment()
		if d.sockets[on] != nil || failed[on] {
			continue
		}
		ours := kube.Filter(instances, func(other instance) bool { return other.segment() == on })
		if socket, err := layer2.ListenVRRP(on.link, on.vrrpGroup(), advertFilter(ours, waiting)); err != nil {
			failed[on] = true
			fault = fmt.Errorf("cannot listen for foreign routers on %s, and will keep trying: %w", on.link, err)
		} else {
			d.sockets[on] = socket
			go d.read(socket, ours)
		}
	}
	return fault
}

// watch switches to these instances, and forgets what it knows of IDs that no longer stand for the same address.
func (d *conflictDetector) watch(instances []instance, now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, old := range d.watching {
		id := old.RouterID
		if !old.isAmong(instances) {
			maps.DeleteFunc(d.seen, func(router protocol.Foreign, _ span) bool { return router.RouterID == id })
			delete(d.advertised, old.IP)
			d.changed[id] = now
		}
	}
	d.watching = instances
	maps.DeleteFunc(d.advertised, func(ip netip.Addr, _ bool) bool { return !slices.Contains(d.waiting, ip) })
	before := d.since
	clear(d.since[:])
	for _, i := range instances {
		d.since[i.RouterID] = cmp.Or(before[i.RouterID], now)
	}
}

// keepsBack reports whether the instance must not start, because a foreign router has been heard with its ID. Its
// adverts would silence that router. Where the pool uses the ID already, one more node does no more harm.
func (d *conflictDetector) keepsBack(i instance, running []instance, now time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.seen) == 0 || i.isAmong(running) || d.advertised[i.IP] {
		return false
	}
	// Nothing of ours has silenced it, so its silence means that it is gone.
	maps.DeleteFunc(d.seen, func(router protocol.Foreign, seen span) bool {
		return router.RouterID == i.RouterID && now.Sub(seen.last) > steadyAfter
	})
	return slices.ContainsFunc(slices.Collect(maps.Keys(d.seen)), func(router protocol.Foreign) bool {
		return router.RouterID == i.RouterID
	})
}

// startable returns the wanted instances whose IDs have been found free. For any other, the address goes on as it is
// running, unless its old ID is now wanted for another address.
func (d *conflictDetector) startable(wanted, running []instance, now time.Time) []instance {
	var instances []instance
	for _, i := range wanted {
		if now.Sub(d.since[i.RouterID]) >= listenFirst && !d.keepsBack(i, running, now) {
			instances = append(instances, i)
			continue
		}
		at := slices.IndexFunc(running, func(old instance) bool { return old.IP == i.IP })
		if at >= 0 && d.since[running[at].RouterID].IsZero() {
			instances = append(instances, running[at])
		}
	}
	return instances
}

func (d *conflictDetector) stop() {
	for _, socket := range d.sockets {
		_ = socket.Close() // Nothing was written to it.
	}
	clear(d.sockets)
}

// advertFilter passes only adverts that have one of our IDs but another version or address, and those for a waiting
// address. It runs in the kernel, because the pool's own adverts may number thousands a second. The instances are all
// of one family.
func advertFilter(ours []instance, waiting []netip.Addr) []bpf.Instruction {
	const start, digest = 0, 1 // Scratch cells: where the advert starts, and the XOR of its version and address.
	// An IPv4 socket shows the IP header as well.
	program := []bpf.Instruction{bpf.LoadConstant{Dst: bpf.RegX}}
	if ours[0].IP.Is4() {
		program[0] = bpf.LoadMemShift{}
	}
	saveDigest, loadDigest := bpf.StoreScratch{Src: bpf.RegA, N: digest}, bpf.LoadScratch{Dst: bpf.RegX, N: digest}
	program = append(program, bpf.StoreScratch{Src: bpf.RegX, N: start}, bpf.LoadIndirect{Size: 1}, saveDigest)
	for offset := 0; offset < ours[0].IP.BitLen()/8; offset += 4 {
		program = append(program, bpf.LoadIndirect{Off: uint32(addressOffset + offset), Size: 4},
			loadDigest, bpf.ALUOpX{Op: bpf.ALUOpXor}, saveDigest, bpf.LoadScratch{Dst: bpf.RegX, N: start})
	}
	program = append(program, bpf.LoadIndirect{Off: routerIDOffset, Size: 1}, loadDigest)

	drop, pass := bpf.RetConstant{}, bpf.RetConstant{Val: 128}
	for _, i := range ours {
		if slices.Contains(waiting, i.IP) {
			program = append(program, bpf.JumpIf{Val: uint32(i.RouterID), SkipFalse: 1}, pass)
			continue
		}
		expected := uint32(advertVersion3)
		for word := range slices.Chunk(i.IP.AsSlice(), 4) {
			expected ^= binary.BigEndian.Uint32(word)
		}
		program = append(program, bpf.JumpIf{Val: uint32(i.RouterID), SkipFalse: 4},
			bpf.TXA{}, bpf.JumpIf{Val: expected, SkipFalse: 1}, drop, pass)
	}
	return append(program, drop)
}

func (d *conflictDetector) read(socket net.PacketConn, ours []instance) {
	packet := make([]byte, 128)
	for {
		length, from, err := socket.ReadFrom(packet)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil || length <= addressOffset {
			continue
		}
		// What came before the filter was attached has not been through it.
		i := slices.IndexFunc(ours, func(i instance) bool { return byte(i.RouterID) == packet[routerIDOffset] })
		if i < 0 {
			continue
		} else if packet[0] == advertVersion3 && bytes.HasPrefix(packet[addressOffset:length], ours[i].IP.AsSlice()) {
			d.mu.Lock()
			d.advertised[ours[i].IP] = true
			d.mu.Unlock()
			continue
		}
		sender, _ := netip.AddrFromSlice(from.(*net.IPAddr).IP)
		leaving := packet[priorityOffset] == 0
		d.record(protocol.Foreign{RouterID: ours[i].RouterID, Sender: sender.Unmap()}, leaving, time.Now())
	}
}

// isAdvertised reports whether another node of the pool serves a waiting address.
func (d *conflictDetector) isAdvertised(ip netip.Addr) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.advertised[ip]
}

func (d *conflictDetector) record(router protocol.Foreign, leaving bool, now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if known, found := d.seen[router]; leaving {
		delete(d.seen, router)
	} else if now.Sub(d.changed[router.RouterID]) >= 2*peerLag && (found || len(d.seen) < maxRouters) {
		d.seen[router] = span{first: cmp.Or(known.first, now), last: now}
	}
}

// foreignRouters lists a router until it says that it is leaving, the ID is changed, or a steady one falls silent.
func (d *conflictDetector) foreignRouters(now time.Time) []protocol.Foreign {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.seen, func(_ protocol.Foreign, seen span) bool {
		return seen.last.Sub(seen.first) > steadyAfter && now.Sub(seen.last) > steadyAfter
	})
	var routers []protocol.Foreign
	for router, seen := range d.seen {
		if now.Sub(seen.first) >= peerLag {
			routers = append(routers, router)
		}
	}
	slices.SortFunc(routers, func(a, b protocol.Foreign) int {
		return cmp.Or(cmp.Compare(a.RouterID, b.RouterID), a.Sender.Compare(b.Sender))
	})
	return routers
}
