package report

import (
	"fmt"
	"maps"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/gate"
	"github.com/planeguard/planeguard/internal/guard/pods"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// recheckDegradedFor is how long a new controller may need to find again a fault that the last one reported.
// It outlasts the wait for an unreachable operand, and the default wait before a rollout's first step.
const recheckDegradedFor = 20 * time.Second

// Inactivity is why a guard does nothing about its members.
type Inactivity string

// The causes.
const (
	Unmanaged   Inactivity = "Unmanaged"
	Removing    Inactivity = "Removing"
	Removed     Inactivity = "Removed"
	NoMembers   Inactivity = "NoMembers"
	BudgetTaken Inactivity = "BudgetTaken"
)

// Sync is what came of one. Its Subject has the budget and the record as they were really stored.
type Sync struct {
	Subject
	Management controller.Management
	// Inactive is "" for a guard that is at work. Otherwise the Subject has only the guard and the Snapshot.
	Inactive Inactivity
	Gate     gate.Plan
	// HadWork is whether anything was to be written, and Err is the first request that failed.
	HadWork bool
	Err     error

	HasWebhook bool
	// AgentDigest is that of an agent's pod that is up to date.
	AgentDigest string
}

// Report is what one sync publishes, with what the next starts from.
type Report struct {
	// Conditions are all that the guard owns, with Degraded first.
	Conditions []operatorv1.OperatorCondition
	RollingOut bool
	// The texts are those of guard.Status.
	Held, BlockedBy, Unverified, Unchecked string
	// Overlaps is whether another budget makes every eviction of a guard fail.
	Overlaps bool

	timers controller.Timers
	// inherited is the Degraded condition of an earlier controller, for as long as this one cannot yet judge it.
	inherited conditions.Finding
}

// NextExpiry returns when time alone could change the Report, or zero.
func (r Report) NextExpiry() time.Duration { return r.timers.NextExpiry() }

// New is a pure function.
func New(y Sync, last Report, now time.Time) (r Report) {
	findings, mayFindMore := []finding{}, y.Management.Recheck > 0
	if y.Inactive != "" {
		findings = append(findings, y.diagnoseInactive())
	} else {
		seen := y.View(y.Turns)
		findings, r.RollingOut = y.diagnose(seen), y.isRollingOut(last)
		mayFindMore = y.Uncertain || y.HadWork || slices.ContainsFunc(y.Planner.Members, (*pods.Member).Differs) ||
			slices.ContainsFunc(seen.Members, func(m rule.Member) bool { return m.State != rule.InService })
	}
	if y.Err != nil {
		findings = append(findings, y.diagnoseFailure())
	}
	findings = r.degradeLasting(findings, y.inheritedFrom(last), last.timers, mayFindMore, now)

	// Lasting faults go in front, since the first finding gives a condition's reason.
	slices.SortStableFunc(findings, func(a, b finding) int { return kube.TrueFirst(a.degraded, b.degraded) })
	lines := func(test func(finding) bool) string {
		return message.Lines(kube.Map(where(findings, test), conditions.Finding.Error))
	}
	r.Held = lines(func(f finding) bool { return f.Reason == reasonHeld || f.Reason == "MemberSuspected" })
	r.BlockedBy = lines(func(f finding) bool { return f.ofLayout })
	r.Unverified = lines(func(f finding) bool { return f.unverified })
	r.Unchecked = lines(func(f finding) bool { return f.unchecked })
	r.Overlaps = slices.ContainsFunc(findings, func(f finding) bool { return f.Reason == reasonOverlappingBudget })
	r.Conditions = y.conditionsOf(findings, r.RollingOut)
	if y.Inactive == "" {
		r.Conditions = append(r.Conditions, y.warningConditions(now)...)
	}
	return r
}

func where(findings []finding, test func(finding) bool) conditions.Findings {
	return kube.Map(kube.Filter(findings, test), func(f finding) conditions.Finding { return f.Finding })
}

func (y Sync) inheritedFrom(last Report) conditions.Finding {
	reported := v1helpers.FindOperatorCondition(y.Management.Reported, y.Guard.ControllerName()+"Degraded")
	if last.Conditions == nil && reported != nil && reported.Status == operatorv1.ConditionTrue {
		return conditions.Finding{Reason: conditions.Reason(reported.Reason), Message: reported.Message}
	}
	return last.inherited
}

// degradeLasting marks the findings that have lasted, and gives them their remedy. A change of leader or an upgrade
// must not clear Degraded, only for it to come back when the timers expire.
func (r *Report) degradeLasting(
	findings []finding, inherited conditions.Finding, timers controller.Timers, mayFindMore bool, now time.Time,
) []finding {
	waits := controller.Waits{}
	for _, found := range findings {
		maps.Copy(waits, found.degradeAfter)
	}
	switch {
	case inherited.Reason == "":
	case slices.ContainsFunc(findings, func(f finding) bool { return f.Reason == inherited.Reason }):
		timers = controller.Timers{}
		for key := range waits {
			waits[key] = 0
		}
	case mayFindMore:
		waits["inherited"] = recheckDegradedFor
	}
	r.timers = timers.Advance(now, waits)
	if waits["inherited"] > 0 && !r.timers.Expired("inherited") {
		r.inherited, findings = inherited, append(findings, finding{Finding: inherited, degraded: true})
	}
	for i := range findings {
		found := &findings[i]
		for timer := range found.degradeAfter {
			found.degraded = found.degraded || r.timers.Expired(timer)
		}
		if found.degraded && found.remedy != "" {
			found.Message += "; " + found.remedy
		}
	}
	return findings
}

// conditionsOf returns the full set. Add a new condition at the end.
func (y Sync) conditionsOf(findings []finding, isRollingOut bool) []operatorv1.OperatorCondition {
	prefix := y.Guard.ControllerName()
	faults := where(findings, func(f finding) bool { return f.degraded })
	protected := where(findings, func(f finding) bool { return f.unprotected || f.unverified }).
		Condition(prefix+"Protected", true, "Every member has a running guard")
	drainAllowed := where(findings, func(f finding) bool { return f.blocksDrains }).
		Condition(prefix+"DrainAllowed", true, "Any one member can be drained")
	checked := where(findings, func(f finding) bool { return f.unchecked }).
		Condition(prefix+"EvictionsChecked", true, "Every API server has the other members checked at each eviction")
	if y.Inactive != "" {
		for _, unknown := range []*operatorv1.OperatorCondition{&drainAllowed, &checked} {
			unknown.Status = operatorv1.ConditionUnknown
			unknown.Reason, unknown.Message = protected.Reason, protected.Message
		}
	}
	progressing := conditions.New(prefix+"Progressing", false, conditions.AsExpected, "No rollout is under way")
	if isRollingOut {
		obstacles := where(findings, func(f finding) bool { return f.degraded || f.blocksDrains })
		progressing = conditions.New(prefix+"Progressing", true, "RollingOut", y.describeRollout(obstacles))
		if len(faults) > 0 {
			progressing.Reason = "RolloutStalled"
		}
	}
	blocksUpgrade := func(f finding) bool { return f.degraded || f.Reason == conditions.Reason(rule.BelowFloor) }
	upgradeable := where(findings, blocksUpgrade).
		Condition(prefix+"Upgradeable", true, "Nothing stands in the way of an upgrade")
	degraded := faults.Condition(prefix+"Degraded", false, "No lasting fault")
	all := []operatorv1.OperatorCondition{degraded, drainAllowed, progressing, protected, upgradeable}
	if y.Guard.Agent != nil {
		all = append(all, checked)
	}
	return all
}

// isRollingOut reports whether some guard is outdated, or the guards of a rollout or an install are not yet Ready.
func (y Sync) isRollingOut(last Report) bool {
	wasReported := v1helpers.IsOperatorConditionTrue(y.Management.Reported, y.Guard.ControllerName()+"Progressing")
	wasRollingOut := last.RollingOut || last.Conditions == nil && wasReported
	isInstalling := !slices.ContainsFunc(y.Members, func(m *view.Member) bool { return m.Guard != nil })
	isStarting := slices.ContainsFunc(y.Members, func(m *view.Member) bool {
		isAway := m.Cordoned && !m.AlwaysCordoned || m.Released || y.Turns.IsAway(m.Name)
		isReady := m.InBudget && kube.IsPodReady(m.Guard) && !view.AwaitsRestart(m.Guard)
		return !isAway && !m.NodeNotReady && (!isReady || len(y.Turns.Of(m.Name, turn.Rollout)) > 0)
	})
	isOutdated := slices.ContainsFunc(y.Planner.Members, func(m *pods.Member) bool {
		return m.Outdated() || y.hasOutdatedAgent(m.Member)
	})
	return isOutdated || isStarting && (wasRollingOut || isInstalling)
}

func (y Sync) describeRollout(obstacles conditions.Findings) string {
	text := "Waiting for the new guards to be Ready"
	if outdated := y.Names(y.hasOutdatedAgent); len(outdated) > 0 {
		text = "Replacing the outdated member agents on " + message.List(outdated)
	}
	if outdated := y.Names(func(m *view.Member) bool { return y.planned(m).Outdated() }); len(outdated) > 0 {
		text = "Replacing the outdated guards on " + message.List(outdated)
	}
	lines := kube.Map(obstacles, conditions.Finding.Error)
	for _, m := range y.Planner.Members {
		if m.Outdated() && y.Planner.IsKeptByCordon(m) {
			lines = append(lines, fmt.Sprintf("Node %s is cordoned, so its guard is left as it is", m.Name))
		}
		if m.HasGuard() && kube.IsPodReady(m.Guard) && view.AwaitsRestart(m.Guard) {
			lines = append(lines, fmt.Sprintf("The kubelet on %s has not started the new image", m.Name))
		}
	}
	if len(lines) > 0 {
		text += "\n" + message.Lines(lines)
	}
	return text
}
