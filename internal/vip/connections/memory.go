package connections

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// memory has at least the last size connections that it was given, each until its own time. Older ones, which are the
// likeliest to have ended, make room for them.
type memory struct {
	size int
	// When newer is full, it replaces older.
	newer, older map[connection]time.Time
}

func (m *memory) add(c connection, until time.Time) {
	if _, isKnown := m.newer[c]; m.newer == nil || !isKnown && len(m.newer) == m.size {
		m.newer, m.older = map[connection]time.Time{}, m.newer
	}
	delete(m.older, c)
	m.newer[c] = until
}

func (m *memory) has(c connection) bool { return !m.newer[c].IsZero() || !m.older[c].IsZero() }

// newestFirst returns the connections to the addresses, beginning with those that are to be kept the longest.
func (m *memory) newestFirst(addresses sets.Set[netip.Addr]) (all []connection) {
	// Those of one message share their time, so there are far fewer times to sort than connections.
	byTime := map[time.Time][]connection{}
	for _, part := range []map[connection]time.Time{m.newer, m.older} {
		for c, until := range part {
			if addresses.Has(c.server.Addr()) {
				byTime[until] = append(byTime[until], c)
			}
		}
	}
	for _, until := range slices.Backward(slices.SortedFunc(maps.Keys(byTime), time.Time.Compare)) {
		all = append(all, byTime[until]...)
	}
	return all
}

func (m *memory) forgetExpired(now time.Time) {
	isExpired := func(_ connection, until time.Time) bool { return now.After(until) }
	maps.DeleteFunc(m.newer, isExpired)
	maps.DeleteFunc(m.older, isExpired)
}
