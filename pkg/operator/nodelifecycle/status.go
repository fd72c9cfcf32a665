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

// These reasons block nothing: the machine exists, a wait will end by itself, or the Node is not ours to delete.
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
	ReasonNoNodeRecognized Reason = "NoNodeRecognized"
	ReasonBudgetSpent      Reason = "BudgetSpent"
	ReasonDryRun           Reason = "DryRun"
)

// HoldsBack reports whether the Node may be dead, and is kept by a failure, a safeguard or a setting.
func (r Reason) HoldsBack() bool {
	return !slices.Contains([]Reason{
		ReasonMachinePresent, ReasonMachineStopped, ReasonNotMine, ReasonConfirming, ReasonTooYoung, ReasonDeleting,
	}, r)
}

// Status is the name that the other controllers' packages have for their [Summary].
type Status = Summary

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
	before := c.store.Get(node.Name)
	reason := Reason(p.finding.Reason)
	status := NodeStatus{Name: node.Name, Reason: reason, Message: p.finding.Message, Since: before.status.Since}
	isNew := reason != before.status.Reason || node.UID != before.memory.period.uid
	if isNew {
		status.Since = time.Now()
	}
	c.store.Store(node.Name, storedNode{memory: p.memory, status: status})
	if status != before.status {
		c.reporter.EnqueueAfter(controller.DefaultKey, reportDelay)
	}
	if !isNew {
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
	if c.store.Get(name).status.Name != "" {
		c.store.Delete(name)
		c.reporter.EnqueueAfter(controller.DefaultKey, reportDelay)
	}
}

// report publishes the summary and the conditions, and returns when they would change by themselves.
func (c *reconciler) report(ctx context.Context, management controller.Management) (time.Duration, error) {
	unsynced := func(node *corev1.Node) bool {
		return !kube.IsNodeReady(node) && c.store.Get(node.Name).status.Reason == ""
	}
	incomplete := !c.reportMemory.faults.Started() && management.State == operatorv1.Managed &&
		slices.ContainsFunc(c.selected(), unsynced)
	summary := Summary{Nodes: c.statuses(), Deleted: int(c.deletions.Load())}
	for _, notify := range []func(Status){c.deps.OnStatus, c.deps.OnSummary} {
		if notify != nil {
			notify(summary)
		}
	}
	wanted, memory := decideConditions(c.config, management, summary.Nodes, incomplete, c.reportMemory, time.Now())
	c.reportMemory = memory
	requeueAfter := controller.Soonest(memory.firstReport.NextExpiry(), memory.faults.NextExpiry())
	if c.deps.Operator == nil || wanted == nil {
		return requeueAfter, nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	return requeueAfter, conditions.Apply(ctx, c.deps.Operator, conditions.FieldManager(ControllerName), wanted)
}

// reportMemory times the wait for a complete list of Nodes, and then each Node whose calls fail.
type reportMemory struct{ firstReport, faults controller.Timers }

// decideConditions is a pure function. A new leader knows nothing at first, and would clear every condition. So while
// its list of Nodes is incomplete it returns none, for DegradedAfter at most, and the last leader's conditions stay.
func decideConditions(
	config Config, m controller.Management, nodes []NodeStatus, incomplete bool, memory reportMemory, now time.Time,
) ([]operatorv1.OperatorCondition, reportMemory) {
	if incomplete {
		memory.firstReport = memory.firstReport.Advance(now, controller.Waits{"": config.DegradedAfter})
		if !memory.firstReport.Expired("") {
			return nil, memory
		}
	}
	var blocked, pending conditions.Findings
	var faults []controller.Fault
	for _, node := range nodes {
		found := conditions.Found(conditions.Reason(node.Reason), "Node %s: %s", node.Name, node.Message)
		if node.Reason.HoldsBack() {
			blocked = append(blocked, found)
		} else if node.Reason == ReasonConfirming || node.Reason == ReasonTooYoung {
			pending = append(pending, found)
		}
		if node.Reason == ReasonProviderFailing || node.Reason == ReasonRequestFailing {
			faults = append(faults, controller.Fault{Finding: found, Key: node.Name, After: config.DegradedAfter})
		}
	}
	reported := conditions.ReasonIf(m.Reported, ControllerName+"Degraded", operatorv1.ConditionTrue)
	degraded, timers := memory.faults.Lasting(now, faults, reported)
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
	}, reportMemory{faults: timers}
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
