package connections

import (
	"maps"
	"time"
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

// each visits the newer connections first.
func (m *memory) each(visit func(connection)) {
	for _, part := range []map[connection]time.Time{m.newer, m.older} {
		for c := range part {
			visit(c)
		}
	}
}

func (m *memory) forgetExpired(now time.Time) {
	isExpired := func(_ connection, until time.Time) bool { return now.After(until) }
	maps.DeleteFunc(m.newer, isExpired)
	maps.DeleteFunc(m.older, isExpired)
}
