// Package report puts into words what the packages beside it have found and decided: the rule's verdicts (verdict.go),
// the webhook's refusals (refusal.go), what a turn waits for (turns.go), and the guard's conditions (conditions.go).
// Nothing that decides imports it.
//
// The same state always gives the same text, and no code reads a text back.
package report

import (
	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/guard/pods"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// Subject is the guard that is reported on.
type Subject struct {
	*view.State
	// Turns is the record that the verdicts go by.
	Turns turn.Record
	// Planner is nil outside the controller.
	Planner *pods.Planner
}

// planned returns what the controller knows of the member's guard, which is nothing outside the controller.
func (s Subject) planned(m *view.Member) *pods.Member {
	if s.Planner == nil {
		return &pods.Member{Member: m}
	}
	return kube.Find(s.Planner.Members, func(planned *pods.Member) bool { return planned.Name == m.Name })
}

// finding adds to a conditions.Finding which of the guard's conditions it affects.
type finding struct {
	conditions.Finding
	// unprotected means that a member can be drained whatever the state of the others.
	unprotected bool
	// blocksDrains means that some healthy member cannot be drained.
	blocksDrains bool
	// unverified means that the guard cannot see whether a drain is safe. It implies unprotected.
	unverified bool
	// unchecked means that some evictions are not checked, although there is an agent.
	unchecked bool
	// ofLayout means that drains are blocked although the members may all be healthy.
	ofLayout bool
	// degraded means that the fault will not end by itself. It is set for you when any timer of degradeAfter expires.
	degraded     bool
	degradeAfter controller.Waits
	// remedy is added to the message once the fault has lasted. Until then there is nothing to do but wait.
	remedy string
}

func newFinding(reason conditions.Reason, format string, args ...any) finding {
	return finding{Finding: conditions.Found(reason, format, args...)}
}

// These faults may last for a multiple of DegradedAfter.
const (
	// A dead node stays Ready for 50 s, or longer if the controller manager died with it.
	silentNodeFactor = 2
	// A kubelet can be cut off for that long, and then back off for another minute before it watches its pods again.
	silentKubeletFactor = 3
	// A graceful restart of an API server takes minutes.
	operandDownFactor = 10
)
