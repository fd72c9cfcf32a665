package report

import (
	"fmt"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
)

// Waits is what the controller knows of why turns wait, besides the Subject.
type Waits struct {
	// Check is the one that the agents are to answer.
	Check string
	// Preparations says, by node, what has yet to move before a lock.
	Preparations map[string]string
	// Silent is turn.Input.Silent.
	Silent func(turn.Turn) bool
}

// Explained returns the record with what each turn waits for, in words.
func (s Subject) Explained(waits Waits) (explained turn.Record) {
	for _, t := range s.Turns {
		t.WaitingFor, t.Unverified = "", false
		if t.Awaits != "" {
			t.WaitingFor = message.Clip(s.waitingFor(t, waits))
			t.Unverified = t.Awaits == turn.AwaitsRule && rule.MayGo(s.View(s.Turns), t.Node).Answer == rule.Unknown
		}
		explained = append(explained, t)
	}
	return explained
}

func (s Subject) waitingFor(t turn.Turn, waits Waits) string {
	m := s.Member(t.Node)
	if m == nil && t.Awaits != turn.AwaitsOtherLock {
		t.Awaits = turn.AwaitsRule // It says that the node is no member.
	}
	switch t.Awaits {
	case turn.AwaitsOtherLock:
		rival := s.Turns.Rival(t, waits.Silent)
		if !rival.Held() {
			return fmt.Sprintf("%s has asked for the lock of %s first", rival.Owner, t.Node)
		}
		return rival.Describe()
	case turn.AwaitsRule:
		return s.Explain(t.Node, rule.MayGo(s.View(s.Turns), t.Node))
	case turn.AwaitsEviction:
		return "the drain has yet to ask again, or to evict its other pods"
	case turn.AwaitsPreparation:
		return waits.Preparations[t.Node]
	case turn.AwaitsCheck:
		silent := s.Names(func(other *view.Member) bool { return other != m && !other.Agent.HasAnswered(waits.Check) })
		if s.Guard.Agent == nil || s.Uncertain || len(silent) == 0 {
			return "the operator's own probes have yet to show that the other members are healthy"
		}
		return "the member agents have yet to check their members once more"
	case turn.AwaitsReboot:
		return t.Node + " has not rebooted yet"
	case turn.AwaitsHealth:
		if m.IsHealthy() && t.AwayLater {
			return t.Node + " is not back under another guard yet"
		} else if m.IsHealthy() {
			return fmt.Sprintf("the new guard on %s is not Ready yet", t.Node)
		}
		return s.diagnoseHealth(s.planned(m)).Message
	case turn.AwaitsSettling:
		return fmt.Sprintf("%s has to stay healthy for %s", t.Node, t.SettlingTime(m.BootID(), s.Guard.MinReady))
	default:
		return "the budget has yet to stop counting " + t.Node
	}
}
