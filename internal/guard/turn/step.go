package turn

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/rule"
)

// Wait is what keeps a turn from its next phase.
type Wait string

// The waits, in the order in which a turn meets them.
const (
	AwaitsOtherLock   Wait = "OtherLock"
	AwaitsRule        Wait = "Rule"
	AwaitsEviction    Wait = "Eviction"
	AwaitsBudget      Wait = "Budget"
	AwaitsPreparation Wait = "Preparation"
	AwaitsCheck       Wait = "Check"
	AwaitsUnlabelling Wait = "Unlabelling"
	AwaitsReboot      Wait = "Reboot"
	AwaitsHealth      Wait = "Health"
	AwaitsSettling    Wait = "Settling"
)

// Member is what the controller knows of one node, as far as its turns depend on it.
type Member struct {
	Name string
	// BootID is the Node's, and OperandPods changes whenever an operand's pod is replaced.
	BootID, OperandPods string
	Released, Cordoned  bool
	// Drained is whether a drain has taken its guard, or may have missed it.
	Drained bool
	// Boot is set for a member that is always cordoned. It changes when the member's maintenance is over.
	Boot string
	// AwaitsDrainGrant is whether its drain needs the controller's yes, and has no webhook to ask for that.
	AwaitsDrainGrant bool
	// NeedsRollout is whether its guard is the next to be changed.
	NeedsRollout bool

	// Uncounted is whether the budget, as it is stored, is closed and no longer counts the member.
	Uncounted bool
	// InBudget is whether its guard has the budget's label. A hold expires, so a lock is granted only without that.
	InBudget bool
	// Prepared is whether everything that is to move before a lock has done so.
	Prepared bool
	// Healthy is whether its operands pass their checks.
	Healthy bool
	// AwayLater is whether its turn is not over under a guard that comes after this one.
	AwayLater bool
}

func (m Member) hasReturnedFrom(drain Turn) bool { return !m.Cordoned || drain.DrainedIn != m.Boot }

// Input is all that [Step] goes by.
type Input struct {
	Now     time.Time
	Members []Member
	// View returns the rule's input under a record. Checked does too, from results that are newer than the last
	// [AwaitsCheck] alone.
	View, Checked func(Record) rule.View
	// Uncertain is whether a member may be down without the controller knowing yet, as before its first probes.
	Uncertain bool
	// Silent reports whether the turn has not been renewed for [RequestLifetime], by the controller's own clock.
	Silent func(Turn) bool
	// Settled reports whether the member of an ended lock has been healthy for long enough.
	Settled func(Turn) bool
}

// Step is a pure function that takes each turn at most one phase on, and adds those that nobody has to ask for.
func Step(record Record, in Input) Record {
	for _, m := range in.Members {
		record = addDrain(record, m, in)
		if m.Released && !record.Of(m.Name, Release).In(Granted) {
			record = record.With(grant(New(Release, m.Name, Granted, in.Now), m, in.Now))
		}
		if m.NeedsRollout && len(record.Of(m.Name, Rollout)) == 0 {
			record = record.With(New(Rollout, m.Name, Waiting, in.Now))
		}
	}
	// Turns that end come first, so that the next can start in the same step.
	for _, pending := range []bool{false, true} {
		for _, t := range record {
			if t.Pending() != pending || record.Find(t.Request).Phase == "" {
				continue
			}
			i := slices.IndexFunc(in.Members, func(m Member) bool { return m.Name == t.Node })
			var m Member // It has no name if the node is no member.
			if i >= 0 {
				m = in.Members[i]
			}
			switch t.Phase {
			case Waiting, Preparing:
				record = stepRequest(record, t, m, in)
			case Granted:
				record = stepGranted(record, t, m, in)
			case Ended:
				record = stepEnded(record, t, m, in)
			case Freed:
				record = record.Without(t)
			}
		}
	}
	return record
}

// addDrain records a drain that the API server has granted, perhaps while the controller was down.
func addDrain(record Record, m Member, in Input) Record {
	drains := record.Of(m.Name, Drain)
	switch {
	case m.Drained && !drains.In(Granted):
		granted := grant(New(Drain, m.Name, Granted, in.Now), m, in.Now)
		return slices.DeleteFunc(record.With(granted), func(t Turn) bool { return drains.Find(t.Request).Phase != "" })
	case m.AwaitsDrainGrant && len(drains) == 0 && rule.MayGo(in.View(record), m.Name).Allowed():
		return record.With(New(Drain, m.Name, Preparing, in.Now))
	}
	return record
}

func stepRequest(record Record, t Turn, m Member, in Input) Record {
	wait := func(phase Phase, awaits Wait) Record {
		t.Phase, t.Awaits = phase, awaits
		return record.With(t)
	}
	isAbandoned := in.Silent(t) || t.Kind() == Drain && m.hasReturnedFrom(t) || t.Kind() == Rollout && !m.NeedsRollout
	switch {
	case isAbandoned && !t.Held():
		return record.Without(t)
	// A drain that may have been granted ends as one that was. A lock goes on being judged, since its owner may only be
	// cut off, and would take Granted for a yes.
	case isAbandoned && t.Kind() == Drain:
		return stepGranted(record, t.In(Granted), m, in)
	case record.Rival(t, in.Silent).Phase != "":
		return wait(Waiting, AwaitsOtherLock)
	case !allows(in.View(record), t) && t.Kind() == Rollout: // It is in no hurry, and asks again.
		return record.Without(t)
	case !allows(in.View(record), t):
		return wait(Waiting, AwaitsRule)
	case t.Phase == Waiting && t.Kind() == Drain: // The drain itself knows when its last moment has come.
		return wait(Waiting, AwaitsEviction)
	case t.Phase == Waiting || !m.Uncounted:
		return wait(Preparing, AwaitsBudget)
	case t.Kind() == Lock && !m.Prepared:
		return wait(Preparing, AwaitsPreparation)
	case in.Uncertain || !allows(in.Checked(record), t):
		return wait(Preparing, AwaitsCheck)
	case t.Kind() == Lock && m.InBudget:
		return wait(Preparing, AwaitsUnlabelling)
	}
	return takeUp(record, grant(t, m, in.Now))
}

// allows asks the rule. A rollout stops no operand, so it has only to wait for the other members.
func allows(view rule.View, t Turn) bool {
	verdict := rule.MayGo(view, t.Node)
	return verdict.Allowed() || t.Kind() == Rollout && !verdict.AwaitsOthers()
}

func grant(t Turn, m Member, now time.Time) Turn {
	t = t.In(Granted)
	t.GrantedAt, t.BootID = new(metav1.NewTime(now)), m.BootID
	if t.EndsAtRestart {
		t.OperandPods = m.OperandPods
	}
	if t.Kind() == Drain {
		t.DrainedIn = m.Boot
	}
	return t
}

// Rival returns the lock on the same node that the request has to wait for, or the zero value. That is another
// owner's, or that of another process which is still alive.
func (r Record) Rival(request Turn, isSilent func(Turn) bool) Turn {
	if request.Kind() != Lock {
		return Turn{}
	}
	isEarlier := true
	for _, other := range r.Of(request.Node, Lock) {
		switch {
		case other.Is(request.Request):
			isEarlier = false
		case request.JoinsOtherLocks:
			mayReboot := other.Reboot || other.SettleSeconds > 0
			if other.Phase == Granted && other.Renewing && !isSilent(other) && !mayReboot {
				return other
			}
		case !other.Held() && (!isEarlier || request.Held()):
		case other.Owner != request.Owner && other.Held():
			return other
		case other.Owner != request.Owner && r.Of(request.Node, Lock).Held().Owner != request.Owner:
			return other
		case other.Owner == request.Owner && other.Renewing && other.Phase != Ended && !isSilent(other):
			return other
		}
	}
	return Turn{}
}

// takeUp records a grant, in place of the owner's earlier locks of the node. A process that has a lock only while it
// runs leaves alone one that is still in use, since it would end that too early.
func takeUp(record Record, granted Turn) Record {
	for _, earlier := range record.Of(granted.Node, granted.Kind()) {
		staysInUse := granted.Renewing && !earlier.Renewing && earlier.Phase == Granted
		if earlier.Is(granted.Request) || earlier.Owner != granted.Owner || !earlier.Held() || staysInUse {
			continue
		}
		if earlier.BootID == granted.BootID { // A reboot that was announced, or feared, may still come.
			granted.Reboot = granted.Reboot || earlier.Reboot
			granted.SettleSeconds = max(granted.SettleSeconds, earlier.SettleSeconds)
		}
		earlier.Replaced = nil
		granted.GrantedAt, granted.Replaced = earlier.GrantedAt, new(earlier.In(earlier.Phase))
		record = record.Without(earlier)
	}
	return record.With(granted)
}

func stepGranted(record Record, t Turn, m Member, in Input) Record {
	var isOver bool
	switch t.Kind() {
	case Lock:
		hasRestarted := t.EndsAtRestart && m.OperandPods != t.OperandPods
		isOver = m.Name != "" && (t.EndsAtReboot && m.BootID != t.BootID || hasRestarted) ||
			t.EndsUnlessRenewed && in.Silent(t)
	case Drain:
		isOver = m.hasReturnedFrom(t)
	case Rollout:
		isOver = !m.NeedsRollout || !allows(in.View(record), t)
	case Release:
		isOver = !m.Released
	}
	if isOver {
		t = t.In(Ended)
		t.Awaits, t.AwayLater = AwaitsHealth, m.AwayLater
	}
	return record.With(t)
}

func stepEnded(record Record, t Turn, m Member, in Input) Record {
	t.AwayLater = m.AwayLater
	back := rule.Return{
		AwaitsReboot: t.AwaitsReboot(m.BootID),
		Healthy:      m.Healthy && !in.Uncertain && !m.AwayLater,
		// Only after a lock may an operand be about to restart.
		Settled: t.Kind() != Lock || in.Settled(t),
	}
	switch {
	// The node may have lost only its labels, and be about to reboot.
	case m.Name == "" && t.Held() && t.Kind() == Lock && len(in.View(record).MissingVoters) > 0:
		t.Awaits = AwaitsHealth
	// A released member gets no guard that could show its health, and stays out for as long as it is released.
	case m.Name == "" || !t.Held() || rule.IsBack(back) || m.Released && !back.AwaitsReboot:
		return record.Without(t)
	case back.AwaitsReboot:
		t.Awaits = AwaitsReboot
	case !back.Healthy:
		t.Awaits = AwaitsHealth
	default:
		t.Awaits = AwaitsSettling
	}
	return record.With(t)
}
