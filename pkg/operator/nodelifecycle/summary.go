package nodelifecycle

import (
	"errors"
	"slices"
	"strings"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
)

// Reason says why a Node that is not Ready is still there. It is also the reason of the Node's event.
type Reason string

// These pass by themselves, or call for nothing.
const (
	ReasonMachinePresent Reason = "MachinePresent"
	ReasonMachineStopped Reason = "MachineStopped"
	ReasonNotMine        Reason = "NotThisProviders"
	ReasonConfirming     Reason = "ConfirmingGone"
	ReasonTooYoung       Reason = "NodeTooYoung"
	ReasonDeleting       Reason = "NodeDeleted"
)

// These hold back a Node that may be dead.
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
	return !slices.Contains([]Reason{ReasonMachinePresent, ReasonMachineStopped, ReasonNotMine, ReasonConfirming, ReasonTooYoung, ReasonDeleting}, r)
}

// Summary is what the controller is waiting on or holding back.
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

// describe gives the kind of an API server's error without its words, which may be a tenant's.
func describe(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return message.HTTPStatus(status.Status().Code)
	}
	return "no usable answer"
}

// conditionsOf returns the operator's conditions, and how long until they would change by themselves.
func conditionsOf(config Config, m controller.Management, summary Summary, now time.Time) (_ []operatorv1.OperatorCondition, recheck time.Duration) {
	var degraded, blocked, pending conditions.Notes
	clock, degradedBefore := controller.NewPass(nil, now), m.MessageIfTrue(ControllerName+"Degraded")
	for _, node := range summary.Nodes {
		prefix := "Node " + node.Name + ": "
		if node.Reason.HoldsBack() {
			blocked.Add(string(node.Reason), prefix+node.Message)
		} else if node.Reason == ReasonConfirming || node.Reason == ReasonTooYoung {
			pending.Add(string(node.Reason), prefix+node.Message)
		}
		// A change of leader clears nothing.
		failing := node.Reason == ReasonProviderFailing || node.Reason == ReasonRequestFailing
		if failing && (clock.Reached(node.Since.Add(config.DegradedAfter)) || strings.Contains(degradedBefore, prefix)) {
			degraded.Add(string(node.Reason), prefix+node.Message)
		}
	}
	if m.Decision != conditional.Create {
		blocked.Add(m.Reason, "No Node is cleaned up because "+m.Why)
	}
	if m.Failed {
		degraded.Include(blocked)
	}
	return []operatorv1.OperatorCondition{
		blocked.Condition(ControllerName+"Blocked", false, "No Node is held back"),
		degraded.Condition(ControllerName+"Degraded", false, "No lasting fault"),
		pending.Condition(ControllerName+"Pending", false, "No Node awaits deletion"),
	}, clock.Next()
}
