package nodelifecycle

import (
	"context"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	corev1 "k8s.io/api/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
)

// Reason says why a Node that is not Ready is still there. It is also the reason of the Node's event.
type Reason string

// These reasons end by themselves, or need no action.
const (
	ReasonMachinePresent Reason = "MachinePresent"
	ReasonMachineStopped Reason = "MachineStopped"
	ReasonNotMine        Reason = "NotThisProviders"
	ReasonConfirming     Reason = "ConfirmingGone"
	ReasonTooYoung       Reason = "NodeTooYoung"
	ReasonDeleting       Reason = "NodeDeleted"
)

// These reasons block the deletion of a Node that may be dead.
const (
	ReasonProviderFailing  Reason = "ProviderFailing"
	ReasonRequestFailing   Reason = "RequestFailing"
	ReasonLeaseRenewing    Reason = "LeaseRenewing"
	ReasonOptedOut         Reason = "OptedOut"
	ReasonControlPlane     Reason = "ControlPlaneNode"
	ReasonProviderUnproven Reason = "ProviderUnproven"
	ReasonBudgetSpent      Reason = "BudgetSpent"
	ReasonDryRun           Reason = "DryRun"
)

// HoldsBack reports whether the Node may be dead, and is kept by a failure, a safeguard or a setting.
func (r Reason) HoldsBack() bool {
	return !slices.Contains([]Reason{
		ReasonMachinePresent, ReasonMachineStopped, ReasonNotMine, ReasonConfirming, ReasonTooYoung, ReasonDeleting,
	}, r)
}

// Summary lists the Nodes that the controller has not deleted, or not yet.
type Summary struct {
	// Nodes are those that are selected and not Ready, by name.
	Nodes []NodeStatus
	// Deleted counts the Nodes that this controller has deleted since it started.
	Deleted int
}

// NodeStatus says why one Node is still there.
type NodeStatus struct {
	Name   string
	Reason Reason
	// Message is one line for people. It quotes the provider's errors, but nothing that the Node's API server said.
	Message string
	// Since is when the controller first gave this reason.
	Since time.Time
}

// reportDelay gathers the changes of many Nodes into one report.
const reportDelay = 100 * time.Millisecond

// reportNode stores the outcome of a sync, and sends an event if the reason is new.
func (c *reconciler) reportNode(ctx context.Context, node *corev1.Node, p plan) {
	before := c.store.get(node.Name)
	reason := Reason(p.finding.Reason)
	status := NodeStatus{Name: node.Name, Reason: reason, Message: p.finding.Message, Since: before.status.Since}
	isNew := reason != before.status.Reason || node.UID != before.memory.period.uid
	if isNew {
		status.Since = time.Now()
	}
	c.store.put(storedNode{memory: p.memory, status: status})
	if status != before.status {
		c.reporter.EnqueueAfter(controller.DefaultKey, reportDelay)
	}
	if !isNew || reason == ReasonMachinePresent {
		return
	}
	eventType := corev1.EventTypeNormal
	if reason.HoldsBack() || reason == ReasonDeleting {
		eventType = corev1.EventTypeWarning
	}
	reference := &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
	c.nodeEvents.Event(reference, eventType, string(reason), status.Message)
	klog.FromContext(ctx).V(2).Info("Node cleanup", "node", node.Name, "reason", reason, "message", status.Message)
}

func (c *reconciler) forget(name string) {
	if c.store.delete(name) {
		c.reporter.EnqueueAfter(controller.DefaultKey, reportDelay)
	}
}

// report publishes the summary and the conditions, and returns when they would change by themselves.
func (c *reconciler) report(ctx context.Context, management controller.Management) (time.Duration, error) {
	unsynced := func(node *corev1.Node) bool {
		return !kube.IsNodeReady(node) && c.store.get(node.Name).status.Reason == ""
	}
	incomplete := !c.reportMemory.reported && management.State == operatorv1.Managed &&
		slices.ContainsFunc(c.selected(), unsynced)
	summary := Summary{Nodes: c.store.statuses(), Deleted: int(c.deletions.Load())}
	if c.deps.OnSummary != nil {
		c.deps.OnSummary(summary)
	}
	wanted, memory := decideConditions(c.config, management, summary.Nodes, incomplete, c.reportMemory, time.Now())
	c.reportMemory = memory
	if c.deps.Operator == nil || wanted == nil {
		return memory.timers.NextExpiry(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	err := conditions.Apply(ctx, c.deps.Operator, conditions.FieldManager(ControllerName), wanted)
	return memory.timers.NextExpiry(), err
}

type reportMemory struct {
	// reported is whether this process has decided the conditions before.
	reported bool
	// timers has one for each Node whose calls fail, under its name.
	timers controller.Timers
}

// decideConditions is a pure function. A new leader knows nothing at first, and would clear every condition. So while
// its list of Nodes is incomplete it returns none, for DegradedAfter at most, and the last leader's conditions stay.
func decideConditions(
	config Config, m controller.Management, nodes []NodeStatus, incomplete bool, memory reportMemory, now time.Time,
) ([]operatorv1.OperatorCondition, reportMemory) {
	if incomplete {
		const firstReport = "first report"
		memory.timers = memory.timers.Advance(now, controller.Waits{firstReport: config.DegradedAfter})
		if !memory.timers.Expired(firstReport) {
			return nil, memory
		}
	}

	// A fault that the last leader reported has lasted long enough already.
	wait := config.DegradedAfter
	inherited := Reason(m.ReasonIf(ControllerName+"Degraded", operatorv1.ConditionTrue))
	if !memory.reported && slices.ContainsFunc(nodes, func(node NodeStatus) bool { return node.Reason == inherited }) {
		wait = 0
	}
	waits := controller.Waits{}
	for _, node := range nodes {
		if node.Reason == ReasonProviderFailing || node.Reason == ReasonRequestFailing {
			waits[node.Name] = wait
		}
	}
	timers := memory.timers.Advance(now, waits)

	var blocked, degraded, pending conditions.Findings
	for _, node := range nodes {
		found := conditions.Found(conditions.Reason(node.Reason), "Node %s: %s", node.Name, node.Message)
		if node.Reason.HoldsBack() {
			blocked = append(blocked, found)
		} else if node.Reason == ReasonConfirming || node.Reason == ReasonTooYoung {
			pending = append(pending, found)
		}
		if timers.Expired(node.Name) {
			degraded = append(degraded, found)
		}
	}
	if m.State != operatorv1.Managed {
		blocked = append(blocked, m.Finding("No Node is cleaned up"))
	}
	if m.Failed {
		degraded = append(degraded, blocked...)
	}
	return []operatorv1.OperatorCondition{
		blocked.Condition(ControllerName+"Blocked", false, "No Node's deletion is blocked"),
		degraded.Condition(ControllerName+"Degraded", false, "No lasting fault"),
		pending.Condition(ControllerName+"Pending", false, "No Node awaits deletion"),
	}, reportMemory{reported: true, timers: timers}
}

// eventSink ends its requests with the controller. client-go's own would wait for ever on a server that hangs.
type eventSink struct {
	lifetime context.Context
	timeout  time.Duration
	events   coreclient.EventInterface
}

func (s eventSink) Create(event *corev1.Event) (*corev1.Event, error) {
	ctx, cancel := context.WithTimeout(s.lifetime, s.timeout)
	defer cancel()
	return s.events.CreateWithEventNamespaceWithContext(ctx, event)
}

func (s eventSink) Update(event *corev1.Event) (*corev1.Event, error) {
	ctx, cancel := context.WithTimeout(s.lifetime, s.timeout)
	defer cancel()
	return s.events.UpdateWithEventNamespaceWithContext(ctx, event)
}

func (s eventSink) Patch(event *corev1.Event, patch []byte) (*corev1.Event, error) {
	ctx, cancel := context.WithTimeout(s.lifetime, s.timeout)
	defer cancel()
	return s.events.PatchWithEventNamespaceWithContext(ctx, event, patch)
}
