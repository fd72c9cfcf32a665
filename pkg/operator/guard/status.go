package guard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
)

// Status is a guard's state at the end of a sync.
type Status struct {
	// Active is false while the guard is unmanaged, removed, left alone by its conditionals or without members.
	// There are then no Members.
	Active bool
	// Unwanted is true if the delete conditional or the management state says that there should be no guard.
	Unwanted bool
	// UpToDate is false while a change of config is being rolled out.
	UpToDate bool
	// MinAvailable is the budget's minimum as it is stored, with any hold.
	MinAvailable int32
	// Held says why the budget refuses every drain for the time being, or is "".
	Held string
	// Members is sorted by node name.
	Members []MemberStatus
	// BlockedBy says what refuses drains even while every member is healthy, or is "".
	BlockedBy string
	// Unverified says what the guard cannot see, or is "". Unless it is "", no drain is known to be safe.
	Unverified string
	// Operands has each operand of each member that has an agent.
	Operands []OperandStatus
	// Etcd is nil unless an agent has read etcd.
	Etcd *EtcdStatus
	// Locks has the maintenance locks, and the requests for them, in the order in which they were asked for.
	Locks []LockStatus
	// Unchecked says where an [Agent] does not check evictions, so that the budget alone judges them, or is "".
	Unchecked string
}

// LockStatus is the maintenance lock of one member, or the request for it.
type LockStatus struct {
	// Node, Owner and Reason are those of the [Reservation].
	Node, Owner, Reason string
	// Phase is Waiting, Preparing, Granted or Ended.
	Phase string
	// GrantedAt is nil for a request.
	GrantedAt *metav1.Time
	// WaitingFor says why the lock is not granted, or not freed.
	WaitingFor string
}

// OperandStatus is what a member's agent says of one operand.
type OperandStatus struct {
	// Node is the member's name, and Name is the operand's.
	Node, Name string
	// Healthy is nil while the agent does not answer.
	Healthy *bool
}

// EtcdStatus is etcd as its healthy members see it.
type EtcdStatus struct {
	// Members is sorted by ID.
	Members []EtcdMemberStatus
	// Alarms are names such as NOSPACE.
	Alarms []string
}

// EtcdMemberStatus is one voter or learner.
type EtcdMemberStatus struct {
	// ID is in hexadecimal, as etcdctl prints it. Name is known only with [HostCertificates].
	ID, Name string
	// Node is the member that it is known to run on, or "".
	Node string
	// Learner is whether it is known to have no vote. Leader is whether it leads.
	Learner, Leader bool
	// Down is whether it is known to have failed, or never to have started.
	Down bool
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

const (
	// forbiddenAfter is how long rights or the namespace may be missing before Degraded is set. It outlasts the 403s
	// of an API server that has just started.
	forbiddenAfter = 5 * time.Second
	// recheckDegradedFor is how long a new controller may need to find again a fault that the last one reported.
	// It outlasts unreachableAfter, and the default wait before a rollout's first step.
	recheckDegradedFor = 20 * time.Second
)

// report is what one sync publishes, with what the next report starts from.
type report struct {
	status     Status
	conditions []operatorv1.OperatorCondition
	// timers are those of the findings.
	timers controller.Timers
	// inherited is the Degraded condition of an earlier controller, for as long as this one cannot yet judge it.
	inherited conditions.Finding
}

// newReport is a pure function. It describes the budget as it is stored, which may not be what the plan wanted.
func newReport(config Config, management controller.Management, result outcome, last report, now time.Time) report {
	r := report{inherited: last.inherited}
	reported := v1helpers.FindOperatorCondition(management.Reported, config.controllerName()+"Degraded")
	if last.conditions == nil && reported != nil && reported.Status == operatorv1.ConditionTrue {
		r.inherited = conditions.Finding{Reason: conditions.Reason(reported.Reason), Message: reported.Message}
	}
	findings := slices.Concat(result.findings, writeFindings(config, result))
	waits := controller.Waits{}
	for _, found := range findings {
		maps.Copy(waits, found.degradeAfter)
	}

	// A change of leader or an upgrade must not clear Degraded, only for it to come back when the timers expire.
	switch {
	case r.inherited.Reason == "":
	case slices.ContainsFunc(findings, func(f finding) bool { return f.Reason == r.inherited.Reason }):
		r.inherited, last.timers = conditions.Finding{}, controller.Timers{}
		for key := range waits {
			waits[key] = 0
		}
	case result.mayFindMore:
		waits["inherited"] = recheckDegradedFor
	}
	r.timers = last.timers.Advance(now, waits)
	if waits["inherited"] > 0 && !r.timers.Expired("inherited") {
		findings = append(findings, finding{Finding: r.inherited, degraded: true})
	} else {
		r.inherited = conditions.Finding{}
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
	r.status = statusOf(config, result, findings)
	r.status.Unwanted = management.State == operatorv1.Removed
	r.conditions = conditionsOf(config, result.plan, findings)
	return r
}

// writeFindings says how the stored budget differs from the planned one, and which request has failed.
func writeFindings(config Config, result outcome) []finding {
	var findings []finding
	var found finding
	stored := minAvailableOf(result.budget)
	switch {
	case len(result.members) == 0:
	case result.budget == nil:
		found = newFinding("BudgetMissing", "Budget %s/%s does not exist yet", config.Namespace, config.BudgetName())
		found.unprotected = true
	case stored < result.minAvailable || !selectsGuards(config, result.budget):
		found = newFinding("BudgetNotUpdated", "Budget %s/%s could not be set to keep %d guards, so it may grant "+
			"a drain that it should refuse; drain no member until this has cleared",
			config.Namespace, config.BudgetName(), result.minAvailable)
		found.unprotected, found.blocksDrains = true, true
	case len(result.holds) > 0:
		found = newFinding(reasonHeld, "Drains are held because %s", message.List(result.holds))
		found.blocksDrains = true
	case result.loweringAwaits != "":
		found = newFinding(reasonHeld, "Drains are held until %s", result.loweringAwaits)
		found.blocksDrains = true
	case stored > result.minAvailable:
		found = newFinding(reasonHeld, "Drains are held because budget %s could not be lowered yet",
			config.BudgetName())
		found.blocksDrains = true
	}
	if found.Reason != "" {
		findings = append(findings, found)
	}
	if result.err != nil {
		found = newFinding("RequestFailing", "The controller keeps failing at %v", result.err)
		found.degradeAfter = controller.Waits{"failing": config.DegradedAfter}
		found.remedy = "check the API server, its webhooks, and the operator's rights in namespace " + config.Namespace
		if apierrors.IsForbidden(result.err) || kube.IsNotFound(result.err, config.Namespace) {
			found.degradeAfter["forbidden"] = forbiddenAfter
		}
		findings = append(findings, found)
	}
	return findings
}

func statusOf(config Config, result outcome, findings []finding) Status {
	status := Status{Active: len(result.members) > 0, UpToDate: !result.memory.rollingOut, Etcd: result.etcd.status()}
	messages := func(matches func(finding) bool) string { return message.Lines(messagesOf(findings, matches)) }
	status.Unchecked = messages(func(f finding) bool { return f.unchecked })
	locks, _ := snapshot{budget: result.budget}.locks() // There is a finding for that.
	for _, l := range locks {
		status.Locks = append(status.Locks, LockStatus{
			Node: l.Node, Owner: l.Owner, Reason: l.Reason, Phase: string(l.Phase),
			GrantedAt: l.GrantedAt, WaitingFor: l.WaitingFor,
		})
	}
	status.Held = messages(func(f finding) bool { return f.Reason == reasonHeld })
	status.BlockedBy = messages(func(f finding) bool { return f.ofLayout })
	status.Unverified = messages(func(f finding) bool { return f.unverified })
	overlaps := slices.ContainsFunc(findings, func(f finding) bool { return f.Reason == reasonOverlappingBudget })
	for _, m := range result.members {
		status.MinAvailable = max(minAvailableOf(result.budget), 0)
		status.Members = append(status.Members, MemberStatus{
			Node: m.name, Guarded: m.guarded(), Healthy: m.healthy(), Message: m.message,
			Cordoned:   m.cordoned || m.alwaysCordoned,
			MayDisrupt: mayDisrupt(config, result.budget, result.members, m).Allowed && (!overlaps || !m.guarded()),
		})
		for _, name := range m.agent.operands() {
			operand := OperandStatus{Node: m.name, Name: name}
			if failure, known := m.agent.failure(name); known {
				operand.Healthy = new(failure == "")
			}
			if m.usesAgent() {
				status.Operands = append(status.Operands, operand)
			}
		}
	}
	return status
}

// conditionsOf returns the full set that the guard owns, with Degraded first, since a drop-in guard publishes only
// that. Add a new condition at the end.
func conditionsOf(config Config, p plan, findings []finding) []operatorv1.OperatorCondition {
	prefix := config.controllerName()
	// Lasting faults go in front, since the first finding gives a condition's reason.
	slices.SortStableFunc(findings, func(a, b finding) int { return kube.TrueFirst(a.degraded, b.degraded) })
	where := func(matches func(finding) bool) conditions.Findings {
		return kube.Map(kube.Filter(findings, matches), func(f finding) conditions.Finding { return f.Finding })
	}
	faults := where(func(f finding) bool { return f.degraded })
	protected := where(func(f finding) bool { return f.unprotected || f.unverified }).
		Condition(prefix+"Protected", true, "Every member has a running guard")
	drainAllowed := where(func(f finding) bool { return f.blocksDrains }).
		Condition(prefix+"DrainAllowed", true, "Any one member can be drained")
	if len(p.members) == 0 {
		drainAllowed.Status = operatorv1.ConditionUnknown
		drainAllowed.Reason, drainAllowed.Message = protected.Reason, protected.Message
	}
	progressing := conditions.New(prefix+"Progressing", false, conditions.AsExpected, "No rollout is under way")
	if p.memory.rollingOut {
		obstacles := where(func(f finding) bool { return f.degraded || f.blocksDrains })
		progressing = conditions.New(prefix+"Progressing", true, "RollingOut", describeRollout(p.members, obstacles))
		if len(faults) > 0 {
			progressing.Reason = "RolloutStalled"
		}
	}
	upgradeable := where(func(f finding) bool { return f.degraded || f.Reason == reasonBelowFloor }).
		Condition(prefix+"Upgradeable", true, "Nothing stands in the way of an upgrade")
	degraded := faults.Condition(prefix+"Degraded", false, "No lasting fault")
	all := []operatorv1.OperatorCondition{degraded, drainAllowed, progressing, protected, upgradeable}
	if config.Agent == nil {
		return all
	}
	checked := where(func(f finding) bool { return f.unchecked }).
		Condition(prefix+"EvictionsChecked", true, "Every API server has the other members checked at each eviction")
	if len(p.members) == 0 {
		checked.Status, checked.Reason, checked.Message = drainAllowed.Status, drainAllowed.Reason, drainAllowed.Message
	}
	return append(all, checked)
}

func describeRollout(members []*member, obstacles conditions.Findings) string {
	text := "Waiting for the new guards to be Ready"
	if outdated := namesOf(members, func(m *member) bool { return m.agent.outdated }); len(outdated) > 0 {
		text = "Replacing the outdated member agents on " + message.List(outdated)
	}
	if outdated := namesOf(members, (*member).outdated); len(outdated) > 0 {
		text = "Replacing the outdated guards on " + message.List(outdated)
	}
	lines := kube.Map(obstacles, conditions.Finding.Error)
	for _, m := range members {
		if m.outdated() && (m.cordoned || m.alwaysCordoned && !m.canPatchImage()) {
			lines = append(lines, fmt.Sprintf("Node %s is cordoned, so its guard is left as it is", m.name))
		}
		if m.countsAsReady() && awaitsRestart(m.guard) {
			lines = append(lines, fmt.Sprintf("The kubelet on %s has not started the new image", m.name))
		}
	}
	if len(lines) > 0 {
		text += "\n" + message.Lines(lines)
	}
	return text
}

func (c Config) fieldManager() string {
	if c.DropIn {
		return factory.ControllerFieldManager(libraryGoController, "reportDegraded")
	}
	return conditions.FieldManager(c.controllerName())
}

// publish writes the conditions, with an event when one has something new to say.
func (r *reconciler) publish(ctx context.Context, next report) error {
	if r.onStatus != nil {
		r.onStatus(next.status)
	}
	config := r.writer.config
	for _, condition := range next.conditions {
		switch {
		case condition.Reason == conditions.AsExpected || slices.Contains(r.lastReport.conditions, condition):
		case condition.Type == config.controllerName()+"Degraded":
			r.writer.recorder.Warning(condition.Reason, condition.Message)
		case condition.Type == config.controllerName()+"Protected",
			// A drop-in guard has no other way to say what a rollout waits for.
			condition.Type == config.controllerName()+"Progressing" && config.DropIn:
			r.writer.recorder.Event(condition.Reason, condition.Message)
		}
	}
	if config.DropIn { // Any condition but Degraded would change what the consumer's ClusterOperator says.
		degraded := next.conditions[0]
		if degraded.Status == operatorv1.ConditionFalse { // So would a message.
			degraded.Message = ""
		}
		next.conditions = []operatorv1.OperatorCondition{degraded}
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	return conditions.Apply(ctx, r.operator, config.fieldManager(), next.conditions)
}
