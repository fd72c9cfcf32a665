package guestcluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster/internal/infrastructure"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

const maxListedNodes = 100

func (c *reconciler) report(ctx context.Context, s snapshot, p plan) error {
	client := c.deps.GuestClient.PlaneguardV1alpha1().GuestClusters(s.guest.Namespace)
	_, err := kube.UpdateStatus(ctx, client, s.guest, func(guest *v1alpha1.GuestCluster) {
		guest.Status = statusOf(s, p, time.Now())
	})
	return kube.IgnoreNotFound(err, s.guest.Name)
}

// statusBuilder starts from the stored status and leaves alone what is not known yet, so a new leader changes nothing.
type statusBuilder struct {
	snapshot
	v1alpha1.GuestClusterStatus
	now time.Time
}

func statusOf(s snapshot, p plan, now time.Time) v1alpha1.GuestClusterStatus {
	b := statusBuilder{snapshot: s, GuestClusterStatus: *s.guest.Status.DeepCopy(), now: now}
	b.Infrastructure = p.record
	b.Phase = cmp.Or(b.Phase, v1alpha1.PhasePending)
	switch {
	case s.guest.DeletionTimestamp != nil:
		b.Phase = v1alpha1.PhaseDeleting
		b.set(v1alpha1.GuestDeleting, operatorv1.ConditionTrue, p.blocked)
	case s.removed() && (p.action != actionNone || s.objectErr != nil): // A request has failed, so the finalizer stays.
		b.set(v1alpha1.GuestInfrastructureReady, operatorv1.ConditionUnknown, p.blocked)
	case s.removed():
		b.set(v1alpha1.GuestInfrastructureReady, operatorv1.ConditionUnknown, s.whyNoCleanup())
	default:
		b.set(v1alpha1.GuestDeleting, operatorv1.ConditionFalse, asExpected("The GuestCluster is not being deleted"))
		b.describeInfrastructure(p.blocked)
	}
	if s.guest.Spec.Paused {
		b.set(v1alpha1.GuestPaused, operatorv1.ConditionTrue, conditions.Found("Paused", "spec.paused is set"))
	} else {
		b.set(v1alpha1.GuestPaused, operatorv1.ConditionFalse, asExpected("spec.paused is not set"))
	}
	b.describeCleanup()
	return b.GuestClusterStatus
}

func asExpected(text string) conditions.Finding {
	return conditions.Found(conditions.AsExpected, "%s", text)
}

// set does nothing if the finding is empty.
func (b *statusBuilder) set(name string, status operatorv1.ConditionStatus, f conditions.Finding) {
	if f.Reason != "" {
		c := operatorv1.OperatorCondition{Type: name, Status: status, Reason: string(f.Reason), Message: f.Message}
		conditions.Set(&b.Conditions, c, b.guest.Generation, b.now)
	}
}

func (b *statusBuilder) setTrueIfExpected(conditionType string, f conditions.Finding) {
	status := operatorv1.ConditionFalse
	if f.Reason == conditions.AsExpected {
		status = operatorv1.ConditionTrue
	}
	b.set(conditionType, status, f)
}

func (b *statusBuilder) describeInfrastructure(blocked conditions.Finding) {
	if errors.Is(b.objectErr, infrastructure.ErrNotSynced) {
		return
	} else if b.objectErr != nil && !errors.Is(b.objectErr, infrastructure.ErrUnknownKind) {
		b.set(v1alpha1.GuestInfrastructureReady, operatorv1.ConditionUnknown, b.unreadable())
		return
	}
	var f conditions.Finding
	b.Phase = v1alpha1.PhasePending
	b.ControlPlaneEndpoint = nil
	b.FailureReason, b.FailureMessage = "", ""
	switch {
	case b.guest.Spec.InfrastructureRef == nil:
		b.Phase = v1alpha1.PhaseProvisioned
		f = asExpected("There is no infrastructureRef")
	case b.objectErr != nil:
		f = b.unreadable()
	case b.object == nil:
		f = conditions.Found("NotFound", "%s does not exist; create it in this namespace", b.objectName())
	case b.owned() || b.keepsInfrastructure() && b.otherOwner() == "":
		f = b.mirror(infrastructure.Read(b.object.Unstructured))
	case b.otherOwner() != "":
		b.Phase = v1alpha1.PhaseFailed
		const text = "%s belongs to %s; remove that claim, or recreate the GuestCluster with another infrastructureRef"
		f = conditions.Found("OwnedByAnother", text, b.objectName(), b.otherOwner())
	default:
		const text = "%s is not adopted yet; that waits while spec.paused is set or the object is being deleted"
		f = cmp.Or(blocked, conditions.Found("NotAdopted", text, b.objectName()))
	}
	b.setTrueIfExpected(v1alpha1.GuestInfrastructureReady, f)
}

func (s snapshot) unreadable() conditions.Finding {
	switch {
	case errors.Is(s.objectErr, infrastructure.ErrUnknownKind):
		return conditions.Found("UnknownKind", "%s cannot be used, because %v", s.objectName(), s.objectErr)
	case apierrors.IsForbidden(s.objectErr):
		return conditions.Found("Forbidden", "Grant the operator the right to %s: %v", s.objectName(), s.objectErr)
	}
	return conditions.Found("RequestFailing", "%s cannot be read from the host: %v", s.objectName(), s.objectErr)
}

// mirror copies what the adopted object says of itself, and returns the finding for InfrastructureReady.
func (b *statusBuilder) mirror(r infrastructure.Report) conditions.Finding {
	name, deleting := b.objectName(), b.object.GetDeletionTimestamp() != nil
	b.Phase = v1alpha1.PhaseProvisioning
	b.FailureReason, b.FailureMessage = r.FailureReason, r.FailureMessage
	if r.Provisioned && !deleting {
		b.Phase = v1alpha1.PhaseProvisioned
		b.ControlPlaneEndpoint = r.Endpoint
	}
	var details string
	if r.Endpoint == nil {
		details = "; it has no valid spec.controlPlaneEndpoint"
	}
	if r.NotReady != "" {
		details += "; it says: " + r.NotReady
	}
	switch {
	case r.FailureReason != "" || r.FailureMessage != "":
		b.Phase = v1alpha1.PhaseFailed
		return conditions.Found("Failed", "%s has failed: %s %s", name, r.FailureReason, r.FailureMessage)
	case deleting:
		return conditions.Found("BeingDeleted", "%s is being deleted; create it again once it is gone", name)
	case !r.Provisioned:
		return conditions.Found("NotProvisioned", "%s is not provisioned by its controller yet%s", name, details)
	case r.NotReady != "":
		return conditions.Found("NotReady", "%s is provisioned, but not Ready%s", name, details)
	}
	return asExpected(name + " is provisioned" + details)
}

func (s snapshot) whyNoCleanup() conditions.Finding {
	switch {
	case s.removed():
		return s.management.Finding("The guest is not looked after")
	case s.guest.DeletionTimestamp != nil:
		return conditions.Found("Deleting", "Node cleanup has stopped, because the GuestCluster is being deleted")
	case s.guest.Spec.Paused:
		return conditions.Found("Paused", "Node cleanup has stopped, because spec.paused is set")
	}
	return conditions.Found("NoKubeconfig", "Node cleanup is off; set spec.kubeconfigSecretRef to turn it on")
}

func (b *statusBuilder) describeCleanup() {
	why := conditions.Found("GuestUnreachable", "No Node is cleaned up until GuestReachable is True")
	switch {
	case !b.wantsWorker():
		why = b.whyNoCleanup()
		b.set(v1alpha1.GuestKubeconfigValid, operatorv1.ConditionUnknown, why)
		b.set(v1alpha1.GuestReachable, operatorv1.ConditionUnknown, why)
	case b.workerOutdated():
		return
	default:
		b.setTrueIfExpected(v1alpha1.GuestKubeconfigValid, b.worker.kubeconfig)
		b.setTrueIfExpected(v1alpha1.GuestReachable, b.worker.reachable)
		switch b.worker.reachable.Reason {
		case "":
			return
		case conditions.AsExpected:
			b.describeNodes()
			return
		}
	}
	b.Nodes, b.OmittedNodes = nil, 0
	b.set(v1alpha1.GuestNodeCleanupBlocked, operatorv1.ConditionUnknown, why)
}

func (b *statusBuilder) describeNodes() {
	var findings conditions.Findings
	var blocked, others []v1alpha1.GuestNodeStatus
	for _, node := range b.worker.nodes {
		// No real API server has such a Node, so this would be a guest's free text.
		if len(validation.IsDNS1123Subdomain(node.Name)) > 0 {
			continue
		}
		entry := v1alpha1.GuestNodeStatus{
			Name: node.Name, Reason: string(node.Reason), Message: message.Clip(node.Message),
			HeldBack: node.Reason.HoldsBack(),
		}
		if entry.HeldBack {
			blocked = append(blocked, entry)
			findings.Add(conditions.Reason(node.Reason), "Node %s: %s", node.Name, node.Message)
		} else {
			others = append(others, entry)
		}
	}
	all := slices.Concat(blocked, others)
	b.Nodes = all[:min(len(all), maxListedNodes)]
	b.OmittedNodes = int32(len(all) - len(b.Nodes))
	condition := findings.Condition(v1alpha1.GuestNodeCleanupBlocked, false, "No Node's deletion is blocked")
	conditions.Set(&b.Conditions, condition, b.guest.Generation, b.now)
}

// summarise returns the operator's conditions. Only Degraded has a suffix that a ClusterOperator takes up.
func summarise(m controller.Management, guests []*v1alpha1.GuestCluster) []operatorv1.OperatorCondition {
	if len(guests) == 0 {
		return nil
	}
	var blocked, pending, degraded, unprovisioned, unreachable conditions.Findings
	if m.State != operatorv1.Managed {
		blocked = conditions.Findings{m.Finding("The guests are not looked after")}
		guests = nil
	}
	if m.Failed {
		degraded = blocked
	}
	for _, guest := range guests {
		key := keyOf(guest)
		if phase := guest.Status.Phase; phase != "" && phase != v1alpha1.PhaseProvisioned {
			unprovisioned.Add(conditions.Reason(phase), "Guest %s: %s; see its conditions", key, phase)
		}
		c := meta.FindStatusCondition(guest.Status.Conditions, v1alpha1.GuestReachable)
		if c != nil && c.Status == metav1.ConditionFalse {
			unreachable.Add(conditions.Reason(c.Reason), "Guest %s: %s", key, c.Message)
		}
		for _, node := range guest.Status.Nodes {
			f := conditions.Found(conditions.Reason(node.Reason), "Guest %s: Node %s: %s", key, node.Name, node.Reason)
			if reason := nodelifecycle.Reason(node.Reason); node.HeldBack {
				blocked = append(blocked, f)
			} else if reason == nodelifecycle.ReasonConfirming || reason == nodelifecycle.ReasonTooYoung {
				pending = append(pending, f)
			}
		}
	}
	ifManaged := func(c operatorv1.OperatorCondition) operatorv1.OperatorCondition {
		if m.State != operatorv1.Managed {
			c.Status, c.Reason, c.Message = operatorv1.ConditionUnknown, m.Reason, blocked[0].Message
		}
		return c
	}
	return []operatorv1.OperatorCondition{
		blocked.Condition(ControllerName+"CleanupBlocked", false, "No Node's deletion is blocked"),
		degraded.Condition(ControllerName+"Degraded", false, "The guest cluster controller has no fault"),
		ifManaged(pending.Condition(ControllerName+"CleanupPending", false, "No Node awaits deletion")),
		ifManaged(unprovisioned.Condition(ControllerName+"Provisioned", true, "Every guest is provisioned")),
		ifManaged(unreachable.Condition(ControllerName+"Reachable", true, "Every guest that is being probed answers")),
	}
}
