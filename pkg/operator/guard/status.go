package guard

import (
	"context"
	"slices"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
)

// Status is a guard's state at the end of a sync.
type Status struct {
	// Active is false while the guard is unmanaged, removed, held back by its conditionals or without members.
	// There are then no Members.
	Active bool
	// Unwanted is true if the delete conditional or the management state says that there should be no guard.
	Unwanted bool
	// UpToDate is false while a change of config is being rolled out.
	UpToDate bool
	// MinAvailable is the budget's minimum, with any hold.
	MinAvailable int32
	// Members is sorted by node name.
	Members []MemberStatus
}

// MemberStatus is the state of one member.
type MemberStatus struct {
	// Node is the member's name.
	Node string
	// Guarded is whether a drain of the node has to ask the budget.
	Guarded bool
	// Healthy is whether the member counts towards the budget.
	Healthy bool
	// Cordoned is whether the node is unschedulable.
	Cordoned bool
	// MayDisrupt is what [MayDisrupt] would answer.
	MayDisrupt bool
	// Message says why the member is not healthy.
	Message string
}

// conditions returns the full set that the guard owns.
func (p plan) conditions(prefix string) []operatorv1.OperatorCondition {
	from := func(suffix string, good bool, allIsWell string, matches func(finding) bool) operatorv1.OperatorCondition {
		found := slices.DeleteFunc(slices.Clone(p.findings), func(f finding) bool { return !matches(f) })
		if len(found) == 0 {
			return conditions.New(prefix+suffix, good, conditions.AsExpected, allIsWell)
		}
		var lines []string
		for _, f := range found {
			lines = append(lines, f.message)
		}
		// The reason is that of the gravest finding, or else the first.
		gravest := found[max(slices.IndexFunc(found, func(f finding) bool { return f.degraded }), 0)]
		return conditions.New(prefix+suffix, !good, gravest.reason, message.Lines(lines))
	}

	progressing := conditions.New(prefix+"Progressing", false, conditions.AsExpected, "No rollout is under way")
	if p.progress.active {
		progressing = conditions.New(prefix+"Progressing", true, "RollingOut", p.progress.message)
		if p.progress.stalled {
			progressing.Reason = "RolloutStalled"
		}
	}
	protected := from("Protected", true, "Every member has a running guard", func(f finding) bool { return f.unprotected })
	drainAllowed := from("DrainAllowed", true, "Any one member can be drained", func(f finding) bool { return f.blocksDrains })
	if !p.status.Active {
		drainAllowed.Status, drainAllowed.Reason, drainAllowed.Message = operatorv1.ConditionUnknown, protected.Reason, protected.Message
	}
	return []operatorv1.OperatorCondition{
		from("Degraded", false, "No lasting fault", func(f finding) bool { return f.degraded }),
		drainAllowed,
		progressing,
		protected,
		from("Upgradeable", true, "Nothing stands in the way of an upgrade", func(f finding) bool { return f.degraded || f.reason == reasonBelowFloor }),
	}
}

// idle is the plan of a guard that is to be left alone. Whether it protects anything is not looked at.
func idle(found finding) plan {
	found.unprotected = true
	return plan{findings: []finding{found}, status: Status{UpToDate: true}}
}

func (c Config) fieldManager() string {
	if c.DropIn {
		return factory.ControllerFieldManager(libraryGoController, "reportDegraded")
	}
	return factory.ControllerFieldManager(c.controllerName(), "reportStatus")
}

// report publishes the plan's conditions, with an event when Degraded or Protected has news.
func (c *reconciler) report(ctx context.Context, p plan) error {
	if c.onStatus != nil {
		c.onStatus(p.status)
	}
	c.memory.progressing = p.progress.active
	prefix := c.config.controllerName()
	wanted := p.conditions(prefix)
	for _, condition := range wanted {
		bad := condition.Reason != conditions.AsExpected
		news := c.announced[condition.Type] != condition.Message
		switch {
		case !bad || !news:
		case condition.Type == prefix+"Degraded":
			c.writer.recorder.Warning(condition.Reason, condition.Message)
		case condition.Type == prefix+"Protected":
			c.writer.recorder.Event(condition.Reason, condition.Message)
		}
		c.announced[condition.Type] = condition.Message
	}
	if c.config.DropIn { // Any other would change what the consumer's ClusterOperator says.
		wanted = slices.DeleteFunc(wanted, func(condition operatorv1.OperatorCondition) bool { return condition.Type != prefix+"Degraded" })
	}
	return conditions.Apply(ctx, c.operator, c.config.fieldManager(), wanted)
}
