package traffic

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

const (
	// maxProbes bounds a client that nobody stops.
	maxProbes = 1 << 20
	// settled is how many answers in a row show who serves.
	settled = 10
)

// Client probes one address until its test ends.
type Client struct {
	t       testing.TB
	address string

	mu     sync.Mutex
	probes []probe
	// from is the first probe that Outage and Servers count.
	from int
}

type probe struct {
	sent time.Time
	// server is empty until an answer comes.
	server string
}

// Probe sends a datagram to the address once a period.
func Probe(t testing.TB, address string, period time.Duration) *Client {
	c := &Client{t: t, address: address}
	socket, err := net.ListenUDP("udp", nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, socket.Close()) })
	go func() {
		ticks := time.NewTicker(period)
		defer ticks.Stop()
		for i := uint32(0); i < maxProbes && t.Context().Err() == nil; i++ {
			c.mu.Lock()
			c.probes = append(c.probes, probe{sent: time.Now()})
			c.mu.Unlock()
			_, _ = socket.WriteToUDPAddrPort(binary.BigEndian.AppendUint32(nil, i), netip.AddrPortFrom(netip.MustParseAddr(address), Port)) // It counts as lost.
			<-ticks.C
		}
	}()
	go func() {
		for packet := make([]byte, 64); ; {
			length, err := socket.Read(packet)
			if err != nil {
				return
			}
			c.mu.Lock()
			c.probes[binary.BigEndian.Uint32(packet)].server = string(packet[4:length])
			c.mu.Unlock()
		}
	}()
	return c
}

// Await waits until probes sent from now on are all answered by one node that suits, and returns it.
func (c *Client) Await(patience time.Duration, suits func(node string) bool) (node string) {
	c.t.Helper()
	now := time.Now()
	require.NoError(c.t, cluster.Poll(c.t.Context(), patience, func() error {
		probes := c.answered(0)
		probes = probes[max(len(probes)-settled, 0):]
		if len(probes) < settled || probes[0].sent.Before(now) {
			return cluster.Expect(false, "%s does not answer", c.address)
		}
		node = probes[0].server
		steady := !slices.ContainsFunc(probes, func(p probe) bool { return p.server != node })
		return cluster.Expect(steady && suits(node), "%s is answered by %q", c.address, node)
	}))
	return node
}

// Is suits the named node alone.
func Is(name string) func(string) bool { return func(node string) bool { return node == name } }

// IsNot suits any other node. With no name it suits all.
func IsNot(name string) func(string) bool { return func(node string) bool { return node != name } }

// answered returns the probes from an index up to the last that has its answer.
func (c *Client) answered(from int) []probe {
	c.mu.Lock()
	defer c.mu.Unlock()
	end := len(c.probes)
	for end > from && c.probes[end-1].server == "" {
		end--
	}
	return slices.Clone(c.probes[from:end])
}

// Reset forgets all before the last answer.
func (c *Client) Reset() { c.from = max(len(c.answered(0))-1, 0) }

// Outage returns the longest time between two answered probes that has a lost one in it. Call Await first.
func (c *Client) Outage() (longest time.Duration) {
	probes, last := c.answered(c.from), 0
	for i, p := range probes {
		if p.server != "" {
			if i > last+1 {
				longest = max(longest, p.sent.Sub(probes[last].sent))
			}
			last = i
		}
	}
	return longest
}

// Servers returns the nodes that have answered, in turn.
func (c *Client) Servers() []string {
	var servers []string
	for _, p := range c.answered(c.from) {
		if p.server != "" {
			servers = append(servers, p.server)
		}
	}
	return slices.Compact(servers)
}
