package connections

import (
	"maps"
	"net/netip"
	"slices"
	"time"
)

const (
	helloPeriod = 2 * time.Second
	// peerLifetime outlasts two lost hellos.
	peerLifetime = 7 * time.Second
	// maxPeers bounds what forged hellos can cost.
	maxPeers = 256
)

// peer is another agent of the pool. In an upgrade, a node has two.
type peer struct {
	address netip.Addr
	run     uint32
}

// hellos says when a peer was first and last heard, and when it last greeted this node directly, if ever.
type hellos struct{ first, last, lastDirect time.Time }

// peers are those whose hellos have been heard.
type peers map[peer]hellos

// meet takes a hello, and reports whether it is the peer's first, or the first of its direct ones.
func (all peers) meet(p peer, isDirect bool, now time.Time) (isNews bool) {
	heard, isKnown := all[p]
	if !isKnown && len(all) >= maxPeers {
		return false
	} else if !isKnown {
		heard.first = now
	}
	heard.last, isNews = now, !isKnown
	if isDirect {
		heard.lastDirect, isNews = now, now.Sub(heard.lastDirect) > peerLifetime
	}
	all[p] = heard
	return isNews
}

func (all peers) forgetSilent(now time.Time) {
	maps.DeleteFunc(all, func(_ peer, heard hellos) bool { return now.Sub(heard.last) > peerLifetime })
}

func (all peers) addresses() (addresses []netip.Addr) {
	for p := range all {
		if !slices.Contains(addresses, p.address) {
			addresses = append(addresses, p.address)
		}
	}
	return addresses
}

// haveOneBlocked reports whether a peer keeps greeting everyone, and yet does not get through to this node alone. Its
// connections would not either.
func (all peers) haveOneBlocked() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(all)), func(heard hellos) bool {
		return heard.last.Sub(heard.first) > peerLifetime && heard.last.Sub(heard.lastDirect) > peerLifetime
	})
}
