package vip

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

// A node that loses power leaves a report that still claims its addresses. Heartbeats would cost writes for ever,
// so the controller holds a roll call when it has cause for doubt, and disbelieves whoever does not answer.
const (
	answerTime = 2 * time.Second
	// repeatAfter finds a death during a doubt that lasts.
	repeatAfter = 30 * time.Second
	// conflictAfter leaves time to wait for one roll call, and to hold another.
	conflictAfter = 2*answerTime + time.Second
)

// rollCall is the last one that this process has held.
type rollCall struct {
	number int
	at     time.Time
	// doubted are the nodes that it was about.
	doubted string
}

// attendance is what the reports say, after discounting those of silent agents.
type attendance struct {
	// claims are the nodes that have each address, the likeliest first.
	claims map[netip.Addr][]string
	silent map[string]bool
	call   rollCall
}

func attend(p *pool, members []member, holderBefore map[netip.Addr]string, last rollCall, now time.Time, clock *controller.Pass) attendance {
	a := attendance{claims: map[netip.Addr][]string{}, silent: map[string]bool{}, call: last}
	asked, _ := strconv.Atoi(p.published(protocol.RollCallKey)) // None is zero.
	a.call.number = max(last.number, asked)

	var answered, awaited []member
	for _, m := range members {
		switch a.call.number = max(a.call.number, m.report.RollCall); {
		case m.agent == nil || !m.reported:
		case m.report.RollCall >= asked:
			answered = append(answered, m)
		case m.report.RollCall == asked-1 && !clock.Lasted("roll call "+strconv.Itoa(asked), answerTime):
			awaited = append(awaited, m)
		default:
			a.silent[m.name] = true
		}
	}
	for _, m := range answered {
		for _, ip := range m.report.Held {
			if a.claims[ip] = append(a.claims[ip], m.name); m.name == holderBefore[ip] {
				slices.Reverse(a.claims[ip])
			}
		}
	}
	for _, m := range awaited {
		for _, ip := range m.report.Held {
			// A new leader waits for an old roll call afresh, which must not bring a dead holder back.
			if len(a.claims[ip]) > 0 || m.name == holderBefore[ip] {
				a.claims[ip] = append(a.claims[ip], m.name)
			}
		}
	}

	var doubted []string
	for _, m := range members {
		contested := slices.ContainsFunc(m.report.Held, func(ip netip.Addr) bool { return len(a.claims[ip]) > 1 })
		believed := m.agent != nil && !a.silent[m.name]
		if believed && (contested || len(m.report.Held) > 0 && !m.running()) || m.running() && !m.reported {
			doubted = append(doubted, m.name)
		}
	}
	pause, subject := answerTime, strings.Join(doubted, " ")
	if subject == last.doubted {
		pause = repeatAfter
	}
	if subject == "" {
		a.call.doubted = ""
	} else if clock.Reached(last.at.Add(pause)) {
		a.call = rollCall{number: a.call.number + 1, at: now, doubted: subject}
	}
	return a
}
