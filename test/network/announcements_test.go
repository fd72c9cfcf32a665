package network

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mdlayher/packet"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"github.com/planeguard/planeguard/internal/vip/protocol"
)

// announcements follows which machine has last announced each address of a Service, or answered for it. A client's
// kernel cannot follow 2,000 addresses, since the size of its neighbour table is a setting of the whole machine.
type announcements struct {
	mu      sync.Mutex
	holders map[netip.Addr]holder
	// latest is when anything was last announced.
	latest time.Time
}

type holder struct {
	mac   string
	since time.Time
}

func watchAnnouncements(b *testing.B) *announcements {
	a := &announcements{holders: map[netip.Addr]holder{}}
	a.listen(b, unix.ETH_P_ARP, func(frame []byte) []byte { return frame[14:18] }) // The sender.
	a.listen(b, unix.ETH_P_IPV6, func(frame []byte) []byte {
		if frame[6] != unix.IPPROTO_ICMPV6 || frame[40] != byte(ipv6.ICMPTypeNeighborAdvertisement) {
			return nil
		}
		return frame[48:64] // The target.
	})
	return a
}

func (a *announcements) listen(b *testing.B, etherType int, addressIn func(frame []byte) []byte) {
	link, err := net.InterfaceByName("switch")
	require.NoError(b, err)
	conn, err := packet.Listen(link, packet.Datagram, etherType, nil)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, conn.Close()) })
	raw, err := conn.SyscallConn()
	require.NoError(b, err)
	require.NoError(b, raw.Control(func(fd uintptr) {
		require.NoError(b, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 16<<20))
	}))
	ofServices := protocol.ParseSet(serviceRanges)
	go func() {
		for frame := make([]byte, 128); ; clear(frame) {
			_, sender, err := conn.ReadFrom(frame)
			if err != nil {
				return
			}
			if ip, _ := netip.AddrFromSlice(addressIn(frame)); ofServices.Contains(ip) {
				a.record(ip, sender.String())
			}
		}
	}()
}

func (a *announcements) record(ip netip.Addr, mac string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.latest = time.Now()
	if a.holders[ip].mac != mac {
		a.holders[ip] = holder{mac, a.latest}
	}
}

// heldBy returns the addresses in the ranges whose holder's MAC address begins with the prefix, in order.
func (a *announcements) heldBy(macPrefix string, ranges ...string) (addresses []netip.Addr) {
	within := protocol.ParseSet(ranges)
	a.mu.Lock()
	defer a.mu.Unlock()
	for ip, h := range a.holders {
		if within.Contains(ip) && strings.HasPrefix(h.mac, macPrefix) {
			addresses = append(addresses, ip)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses
}

// lastChange returns when the last of the addresses got its holder, or an error while one has a holder that does not suit.
func (a *announcements) lastChange(addresses []netip.Addr, suits func(mac string) bool) (last time.Time, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, ip := range addresses {
		h := a.holders[ip]
		if h.mac == "" || !suits(h.mac) {
			return last, fmt.Errorf("%s was last announced by [%s]", ip, h.mac)
		}
		if h.since.After(last) {
			last = h.since
		}
	}
	return last, nil
}

func (a *announcements) quietFor() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return time.Since(a.latest)
}
