package view

import (
	"maps"
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

// unreachableAfter is how long no operand may answer before the fault is taken for the controller's own.
// It outlasts an etcd election, which silences every API server for a moment.
const unreachableAfter = 10 * time.Second

// readProbes puts each failure of the controller's own probes on its member. An operand that answers on no member is
// likelier hidden from us than dead everywhere, so no member is blamed for it.
func (s *State) readProbes(timers controller.Timers, now time.Time) controller.Timers {
	unanswered, waits := map[string][]string{}, controller.Waits{}
	for _, operand := range s.Guard.Operands {
		failures, hasAnswered := map[*Member]string{}, false
		for _, m := range s.Members {
			if !s.Guard.ActiveProbe || !s.isReachable(operand, m) {
				continue
			}
			url := m.Targets[operand.Name].URL()
			s.ProbeURLs = append(s.ProbeURLs, url)
			result, isKnown := s.Probes[url]
			s.Uncertain = s.Uncertain || !isKnown
			hasAnswered = hasAnswered || result.StatusCode != 0
			if !result.Passed() {
				failures[m] = url + " " + result.Failure
				m.ProbeRefused = m.ProbeRefused || result.Refused()
			}
		}
		if !hasAnswered && len(failures) > 0 {
			unanswered[operand.Name], waits[operand.Name] = slices.Collect(maps.Values(failures)), unreachableAfter
			continue
		}
		for m, failure := range failures {
			m.Failure = failure
		}
	}
	timers = timers.Advance(now, waits)
	for operand, failures := range unanswered {
		if timers.Expired(operand) {
			s.Unreachable = append(s.Unreachable, failures...)
		} else {
			s.Uncertain = true
		}
	}
	return timers
}

// isReachable reports whether the operand's address means the same from the controller as from the member.
func (s *State) isReachable(operand config.Operand, m *Member) bool {
	t := m.Targets[operand.Name]
	sharesHost := func(other *Member) bool { return other != m && other.Targets[operand.Name].Host == t.Host }
	switch {
	case t.Host == "":
		return false
	case operand.Probe.FromOperand:
		return kube.NodeHasAddress(m.Node, t.Host) || !t.onLoopback() && !slices.ContainsFunc(s.Members, sharesHost)
	}
	return operand.Probe.Host != config.Loopback
}
