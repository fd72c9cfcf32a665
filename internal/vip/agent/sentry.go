package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/planeguard/planeguard/internal/vip/protocol"
)

const (
	// listenFirst is longer than the usual advert interval. keepalived puts off its own advert whenever it gets one
	// with its ID, so once we speak, a slower router falls silent.
	listenFirst = 1200 * time.Millisecond
	// A peer that is a moment ahead or behind in its config looks foreign too.
	peerLag = 2 * time.Second
	// steadyAfter tells a router that would be missed from one that we have silenced.
	steadyAfter  = 12 * time.Second
	maxSightings = 10

	// The layout of a VRRP advert, in both versions.
	advertVersion3 = 0x31
	routerIDOffset = 1
	priorityOffset = 2
	addressOffset  = 8
)

// sentry listens for foreign routers that use our IDs. keepalived only drops their adverts.
type sentry struct {
	watching []instance
	sockets  []net.PacketConn
	fault    error

	// since is when we began to listen for each ID.
	since [protocol.MaxAddresses + 1]time.Time

	mu   sync.Mutex
	seen map[protocol.Foreign]span
	// changed is when each ID last stopped standing for an address.
	changed [protocol.MaxAddresses + 1]time.Time
}

type span struct{ first, last time.Time }

type segment struct {
	link string
	is4  bool
}

func (s *sentry) ensure(instances []instance) error {
	if reflect.DeepEqual(instances, s.watching) {
		return s.fault
	}
	s.stop()
	segments := map[segment][]instance{}
	for _, i := range instances {
		key := segment{link: i.Interface, is4: i.IP.Is4()}
		segments[key] = append(segments[key], i)
	}
	s.turnTo(instances, time.Now())
	s.watching, s.fault = instances, nil
	for key, ours := range segments {
		socket, err := listen(key, advertFilter(ours))
		if err != nil {
			s.fault = fmt.Errorf("listening for foreign routers: %w", err)
			continue
		}
		s.sockets = append(s.sockets, socket)
		go s.read(socket, ours)
	}
	return s.fault
}

// turnTo forgets what it knows of IDs that no longer stand for the same address.
func (s *sentry) turnTo(instances []instance, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, old := range s.watching {
		if !slices.ContainsFunc(instances, func(i instance) bool { return i.RouterID == old.RouterID && i.IP == old.IP }) {
			maps.DeleteFunc(s.seen, func(router protocol.Foreign, _ span) bool { return router.RouterID == old.RouterID })
			s.changed[old.RouterID] = now
		}
	}
	before := s.since
	clear(s.since[:])
	for _, i := range instances {
		s.since[i.RouterID] = cmp.Or(before[i.RouterID], now)
	}
}

// cleared returns the wanted instances whose IDs have been listened for long enough. For any other, the address
// goes on as it is running.
func (s *sentry) cleared(wanted, running []instance, now time.Time) []instance {
	var instances []instance
	for _, i := range wanted {
		if now.Sub(s.since[i.RouterID]) >= listenFirst {
			instances = append(instances, i)
		} else if at := slices.IndexFunc(running, func(old instance) bool { return old.IP == i.IP }); at >= 0 &&
			!slices.ContainsFunc(wanted, func(other instance) bool { return other.RouterID == running[at].RouterID }) {
			instances = append(instances, running[at])
		}
	}
	return instances
}

func (s *sentry) stop() {
	for _, socket := range s.sockets {
		_ = socket.Close() // Nothing was written to it.
	}
	s.sockets = nil
}

func listen(on segment, filter []bpf.Instruction) (net.PacketConn, error) {
	program, err := bpf.Assemble(filter)
	if err != nil {
		return nil, err
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) { err = unix.BindToDevice(int(fd), on.link) })
		return cmp.Or(controlErr, err)
	}}
	family := "ip6"
	if on.is4 {
		family = "ip4"
	}
	socket, err := config.ListenPacket(context.Background(), family+":112", "")
	if err != nil {
		return nil, err
	}
	// The option is the socket's, so this serves IPv6 too.
	if err := ipv4.NewPacketConn(socket).SetBPF(program); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket, nil
}

// advertFilter passes only adverts that have one of our IDs but another version or address. It runs in the
// kernel, because the pool's own adverts may number thousands a second. The instances are all of one family.
func advertFilter(ours []instance) []bpf.Instruction {
	const start, digest = 0, 1 // Scratch cells.
	// An IPv4 socket shows the IP header as well.
	program := []bpf.Instruction{bpf.LoadConstant{Dst: bpf.RegX}}
	if ours[0].IP.Is4() {
		program[0] = bpf.LoadMemShift{}
	}
	program = append(program, bpf.StoreScratch{Src: bpf.RegX, N: start}, bpf.LoadIndirect{Size: 1}, bpf.StoreScratch{Src: bpf.RegA, N: digest})
	for offset := 0; offset < ours[0].IP.BitLen()/8; offset += 4 {
		program = append(program,
			bpf.LoadIndirect{Off: uint32(addressOffset + offset), Size: 4},
			bpf.LoadScratch{Dst: bpf.RegX, N: digest}, bpf.ALUOpX{Op: bpf.ALUOpXor}, bpf.StoreScratch{Src: bpf.RegA, N: digest},
			bpf.LoadScratch{Dst: bpf.RegX, N: start})
	}
	program = append(program, bpf.LoadIndirect{Off: routerIDOffset, Size: 1}, bpf.LoadScratch{Dst: bpf.RegX, N: digest})

	drop, pass := bpf.RetConstant{}, bpf.RetConstant{Val: 128}
	for _, i := range ours {
		expected := uint32(advertVersion3)
		for word := range slices.Chunk(i.IP.AsSlice(), 4) {
			expected ^= binary.BigEndian.Uint32(word)
		}
		program = append(program, bpf.JumpIf{Val: uint32(i.RouterID), SkipFalse: 4}, bpf.TXA{}, bpf.JumpIf{Val: expected, SkipFalse: 1}, drop, pass)
	}
	return append(program, drop)
}

func (s *sentry) read(socket net.PacketConn, ours []instance) {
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
		if i < 0 || packet[0] == advertVersion3 && bytes.HasPrefix(packet[addressOffset:length], ours[i].IP.AsSlice()) {
			continue
		}
		sender, _ := netip.AddrFromSlice(from.(*net.IPAddr).IP)
		s.note(protocol.Foreign{RouterID: ours[i].RouterID, Sender: sender.Unmap()}, packet[priorityOffset] == 0, time.Now())
	}
}

func (s *sentry) note(router protocol.Foreign, leaving bool, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen == nil {
		s.seen = map[protocol.Foreign]span{}
	}
	if known, found := s.seen[router]; leaving {
		delete(s.seen, router)
	} else if now.Sub(s.changed[router.RouterID]) >= 2*peerLag && (found || len(s.seen) < maxSightings) {
		s.seen[router] = span{first: cmp.Or(known.first, now), last: now}
	}
}

// sightings has a router until it says goodbye or the ID is changed, or until a steady one falls silent.
func (s *sentry) sightings(now time.Time) []protocol.Foreign {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.seen, func(_ protocol.Foreign, seen span) bool {
		return seen.last.Sub(seen.first) > steadyAfter && now.Sub(seen.last) > steadyAfter
	})
	var routers []protocol.Foreign
	for router, seen := range s.seen {
		if now.Sub(seen.first) >= peerLag {
			routers = append(routers, router)
		}
	}
	slices.SortFunc(routers, func(a, b protocol.Foreign) int {
		return cmp.Or(cmp.Compare(a.RouterID, b.RouterID), a.Sender.Compare(b.Sender))
	})
	return routers
}
