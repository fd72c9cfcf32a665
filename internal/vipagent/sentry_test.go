package vipagent

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/bpf"

	"github.com/planeguard/planeguard/internal/vipconfig"
)

func TestAdvertFilter(t *testing.T) {
	for _, family := range []struct {
		header             []byte
		ours, other, alien netip.Addr
	}{
		{append([]byte{0x46}, make([]byte, 23)...), ip("198.51.100.7"), ip("198.51.100.8"), ip("198.51.101.7")},
		{nil, ip("2001:db8:1::7"), ip("2001:db8:1::8"), ip("2001:db8:2::7")},
	} {
		machine, err := bpf.NewVM(advertFilter([]instance{{IP: family.other, RouterID: 8}, {IP: family.ours, RouterID: 7}}))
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

func TestOnlyARouterThatPersistsIsForeign(t *testing.T) {
	s, start := sentry{watching: []instance{{RouterID: 7}}}, time.Now()
	router := vipconfig.Foreign{RouterID: 7, Sender: ip("198.51.100.1")}
	s.note(router, start)
	require.Empty(t, s.sightings(start.Add(foreignAfter)))
	s.note(router, start.Add(foreignAfter))
	require.Equal(t, []vipconfig.Foreign{router}, s.sightings(start.Add(foreignAfter)))
	require.Empty(t, s.sightings(start.Add(time.Minute)))

	// Two edits that each find a peer behind do not add up.
	s.note(router, start)
	s.forgetUnless([]instance{{RouterID: 7, IP: ip("198.51.100.7")}})
	s.note(router, start.Add(foreignAfter))
	require.Empty(t, s.sightings(start.Add(foreignAfter)))
}
