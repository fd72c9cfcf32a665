package agent

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/bpf"

	"github.com/planeguard/planeguard/internal/vip/protocol"
)

func TestAdvertFilter(t *testing.T) {
	for _, family := range []struct {
		header             []byte
		ours, other, alien netip.Addr
	}{
		{append([]byte{0x46}, make([]byte, 23)...), ip("198.51.100.7"), ip("198.51.100.8"), ip("198.51.101.7")},
		{nil, ip("2001:db8:1::7"), ip("2001:db8:1::8"), ip("2001:db8:2::7")},
	} {
		filter := advertFilter([]instance{{IP: family.other, RouterID: 8}, {IP: family.ours, RouterID: 7}}, nil)
		_, err := bpf.Assemble(filter)
		require.NoError(t, err)
		machine, err := bpf.NewVM(filter)
		require.NoError(t, err)
		passes := func(version, id byte, address netip.Addr) bool {
			kept, err := machine.Run(slices.Concat(family.header, []byte{version, id, 100, 1, 0, 10, 0, 0}, address.AsSlice()))
			require.NoError(t, err)
			return kept > 0
		}
		require.False(t, passes(0x31, 7, family.ours), "our own")
		require.False(t, passes(0x31, 8, family.other), "our own")
		require.False(t, passes(0x31, 9, family.alien), "another ID")
		require.True(t, passes(0x31, 7, family.alien))
		require.True(t, passes(0x21, 7, family.ours), "version 2")
	}
}

func TestHowLongAForeignRouterIsReported(t *testing.T) {
	router, start := protocol.Foreign{RouterID: 7, Sender: ip("198.51.100.1")}, time.Now()
	at := func(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }
	watch := func() *conflictDetector {
		d := idleAgent(t).conflicts
		d.watch([]instance{{RouterID: 7}}, start)
		return d
	}
	t.Run("a router that we have silenced stays until it says that it is leaving", func(t *testing.T) {
		s := watch()
		s.record(router, false, at(0))
		require.Equal(t, []protocol.Foreign{router}, s.foreignRouters(at(3600)))
		s.record(router, true, at(3600))
		require.Empty(t, s.foreignRouters(at(3600)))
	})
	t.Run("a steady router is missed", func(t *testing.T) {
		s := watch()
		s.record(router, false, at(0))
		s.record(router, false, at(20))
		require.NotEmpty(t, s.foreignRouters(at(21)))
		require.Empty(t, s.foreignRouters(at(40)))
	})
	t.Run("a peer that is ahead of an edit or behind it is not foreign", func(t *testing.T) {
		s := watch()
		s.record(router, false, at(0))
		require.Empty(t, s.foreignRouters(at(1)))
		s.watch([]instance{{RouterID: 7, IP: ip("198.51.100.7")}}, at(1))
		s.record(router, false, at(2))
		require.Empty(t, s.foreignRouters(at(60)))
	})
}

func TestAnIDIsListenedForBeforeItIsUsed(t *testing.T) {
	s := idleAgent(t).conflicts
	start := time.Now()
	a, b := instance{IP: ip("198.51.100.1"), RouterID: 1}, instance{IP: ip("198.51.100.2"), RouterID: 2}
	running := []instance{a, b}
	s.watch(running, start.Add(-time.Hour))
	wanted := []instance{a, {IP: b.IP, RouterID: 9}, {IP: ip("198.51.100.3"), RouterID: 3}}
	s.watch(wanted, start)
	require.Equal(t, running, s.startable(wanted, running, start))
	require.Equal(t, wanted, s.startable(wanted, running, start.Add(listenFirst)))
}
