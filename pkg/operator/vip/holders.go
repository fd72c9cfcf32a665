package vip

import (
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// A node that loses power leaves a report that still claims its addresses. Heartbeats would cost writes for ever.
// So the controller pings the agents only when a report is suspect: it raises a number in their ConfigMap, each live
// agent repeats that in its report, and the reports of the others are ignored.
const (
	pingTimeout = 2 * time.Second
	// pingRepeat finds an agent that dies while the same reports stay suspect.
	pingRepeat = 30 * time.Second
	// conflictAfter leaves time to wait for one ping, and to send another.
	conflictAfter = 2*pingTimeout + time.Second
)

// ping is the last one that this process has sent.
type ping struct {
	number   int
	at       time.Time
	suspects []string
}

// holders is what the agents' reports say, without those of silent agents.
type holders struct {
	// claims are the nodes that serve each address, the likeliest first.
	claims map[netip.Addr][]string
	// silent are the nodes whose agent has not answered the last ping in time.
	silent map[string]bool
	timers controller.Timers
}

// findHolders gives an agent until timeout to answer the published ping. before has the holders in the status.
func findHolders(
	p *pool, members []member, before nodeOf, timers controller.Timers, timeout time.Duration, now time.Time,
) holders {
	h := holders{claims: map[netip.Addr][]string{}, silent: map[string]bool{}}
	asked := p.publishedPing()
	key := strconv.Itoa(asked)
	waits := controller.Waits{}
	var awaited []member
	for _, m := range members {
		switch {
		case m.agent == nil || !m.reported:
		case m.report.RollCall >= asked:
			for _, ip := range m.report.Held {
				h.claims[ip] = append(h.claims[ip], m.name)
				if m.name == before[ip] {
					slices.Reverse(h.claims[ip])
				}
			}
		case m.report.RollCall == asked-1:
			waits[key] = timeout
			awaited = append(awaited, m)
		default:
			h.silent[m.name] = true
		}
	}
	h.timers = timers.Advance(now, waits)
	for _, m := range awaited {
		h.silent[m.name] = h.timers.Expired(key)
		for _, ip := range m.report.Held {
			// A new leader waits for an old ping afresh, which must not bring a dead node's claim back.
			if !h.silent[m.name] && (len(h.claims[ip]) > 0 || m.name == before[ip]) {
				h.claims[ip] = append(h.claims[ip], m.name)
			}
		}
	}
	return h
}

// serves reports whether any agent says that it serves the address.
func (p *pool) serves(ip netip.Addr) bool {
	for _, report := range p.reports {
		if _, isHeld := slices.BinarySearchFunc(report.Held, ip, netip.Addr.Compare); isHeld {
			return true
		}
	}
	return false
}

func (p *pool) hearsForeignRouter(id v1alpha1.RouterID) bool {
	for _, report := range p.reports {
		if slices.ContainsFunc(report.Foreign, func(router protocol.Foreign) bool { return router.RouterID == id }) {
			return true
		}
	}
	return false
}

func (p *pool) publishedPing() int {
	number, _ := strconv.Atoi(p.published(protocol.RollCallKey)) // None is zero.
	return number
}

// nextPing returns the ping to publish, and how long until another is due, or zero.
func nextPing(p *pool, members []member, h holders, last ping, now time.Time) (ping, time.Duration) {
	last.number = max(last.number, p.publishedPing())
	var suspects []string
	for _, m := range members {
		last.number = max(last.number, m.report.RollCall)
		contested := slices.ContainsFunc(m.report.Held, func(ip netip.Addr) bool { return len(h.claims[ip]) > 1 })
		believed := m.agent != nil && !h.silent[m.name]
		if believed && (contested || len(m.report.Held) > 0 && !m.running()) || m.running() && !m.reported {
			suspects = append(suspects, m.name)
		}
	}
	if len(suspects) == 0 {
		return ping{number: last.number, at: last.at}, 0
	}
	due := last.at.Add(pingTimeout)
	if slices.Equal(suspects, last.suspects) {
		due = last.at.Add(pingRepeat)
	}
	if now.Before(due) {
		return last, due.Sub(now)
	}
	return ping{number: last.number + 1, at: now, suspects: suspects}, pingRepeat
}

// likeliest returns the node that serves the address, or "".
func (h holders) likeliest(ip netip.Addr) string {
	if len(h.claims[ip]) == 0 {
		return ""
	}
	return h.claims[ip][0]
}
