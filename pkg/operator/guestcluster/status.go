package guestcluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster/internal/infrastructure"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

const maxListedNodes = 100

// finding is the reason and message of a condition. The zero value means that there is none yet.
type finding struct{ reason, message string }

func found(reason, format string, args ...any) finding {
	return finding{reason: reason, message: message.Clip(fmt.Sprintf(format, args...))}
}

func (f finding) good() bool { return f.reason == conditions.AsExpected }

// draft is a status being written. What is not known yet stays as it was, so that a new leader changes nothing.
type draft struct {
	snapshot
	v1alpha1.GuestClusterStatus
	now time.Time
}

// statusOf is a pure function. failure is that of the plan's step, if it failed.
func statusOf(s snapshot, p plan, failure finding, now time.Time) v1alpha1.GuestClusterStatus {
	d := draft{snapshot: s, GuestClusterStatus: *s.guest.Status.DeepCopy(), now: now}
	d.Infrastructure, d.Phase = p.record, cmp.Or(d.Phase, v1alpha1.PhasePending)
	switch {
	case s.guest.DeletionTimestamp != nil:
		d.Phase = v1alpha1.PhaseDeleting
		d.set(v1alpha1.GuestDeleting, metav1.ConditionTrue, cmp.Or(failure, p.waiting))
	case s.dismissed.reason != "":
		d.set(v1alpha1.GuestInfrastructureReady, metav1.ConditionUnknown, cmp.Or(failure, s.dismissed))
	default:
		d.set(v1alpha1.GuestDeleting, metav1.ConditionFalse, found(conditions.AsExpected, "The GuestCluster is not being deleted"))
		d.describeInfrastructure(failure)
	}
	if s.guest.Spec.Paused {
		d.set(v1alpha1.GuestPaused, metav1.ConditionTrue, found("Paused", "spec.paused is set"))
	} else {
		d.set(v1alpha1.GuestPaused, metav1.ConditionFalse, found(conditions.AsExpected, "spec.paused is not set"))
	}
	d.describeGuest()
	return d.GuestClusterStatus
}

func (d *draft) set(conditionType string, status metav1.ConditionStatus, f finding) {
	if f.reason != "" {
		condition := operatorv1.OperatorCondition{Type: conditionType, Status: operatorv1.ConditionStatus(status), Reason: f.reason, Message: f.message}
		conditions.Set(&d.Conditions, condition, d.guest.Generation, d.now)
	}
}

func (d *draft) setIfGood(conditionType string, f finding) {
	if f.good() {
		d.set(conditionType, metav1.ConditionTrue, f)
	} else {
		d.set(conditionType, metav1.ConditionFalse, f)
	}
}

func (d *draft) describeInfrastructure(failure finding) {
	if errors.Is(d.objectErr, infrastructure.ErrNotSynced) {
		return
	} else if d.objectErr != nil && !errors.Is(d.objectErr, infrastructure.ErrUnknownKind) {
		d.set(v1alpha1.GuestInfrastructureReady, metav1.ConditionUnknown, d.unreadable())
		return
	}
	var f finding
	d.Phase, d.ControlPlaneEndpoint, d.FailureReason, d.FailureMessage = v1alpha1.PhasePending, nil, "", ""
	switch {
	case d.guest.Spec.InfrastructureRef == nil:
		d.Phase, f = v1alpha1.PhaseProvisioned, found(conditions.AsExpected, "There is no infrastructureRef")
	case d.objectErr != nil:
		f = d.unreadable()
	case d.object == nil:
		f = found("NotFound", "%s does not exist", d.objectName())
	case d.owned():
		f = d.mirror(infrastructure.Read(d.object.Unstructured))
	case d.rival() != "":
		d.Phase, f = v1alpha1.PhaseFailed, found("OwnedByAnother", "%s belongs to %s", d.objectName(), d.rival())
	default:
		f = cmp.Or(failure, found("NotAdopted", "%s is not adopted yet", d.objectName()))
	}
	d.setIfGood(v1alpha1.GuestInfrastructureReady, f)
}

func (d *draft) mirror(r infrastructure.Report) finding {
	leaving := d.object.GetDeletionTimestamp() != nil
	d.Phase, d.FailureReason, d.FailureMessage = v1alpha1.PhaseProvisioning, r.FailureReason, r.FailureMessage
	if r.Provisioned && !leaving {
		d.Phase, d.ControlPlaneEndpoint = v1alpha1.PhaseProvisioned, r.Endpoint
	}
	var details []string
	if r.Endpoint == nil {
		details = append(details, "it has no valid spec.controlPlaneEndpoint")
	}
	unready := r.Ready.Type != "" && r.Ready.Status != metav1.ConditionTrue
	if unready {
		details = append(details, "it says: "+strings.TrimSpace(r.Ready.Reason+" "+r.Ready.Message))
	}
	say := func(reason, state string) finding {
		return found(reason, "%s", strings.Join(append([]string{d.objectName() + " " + state}, details...), "; "))
	}
	switch {
	case r.Failed():
		d.Phase = v1alpha1.PhaseFailed
		return found("Failed", "%s has failed: %s %s", d.objectName(), r.FailureReason, r.FailureMessage)
	case leaving:
		return found("BeingDeleted", "%s is being deleted", d.objectName())
	case !r.Provisioned:
		return say("NotProvisioned", "is not provisioned")
	case unready:
		return say("NotReady", "is provisioned, but not Ready")
	}
	return say(conditions.AsExpected, "is provisioned")
}

func (d *draft) describeGuest() {
	if !d.wantsWorker() {
		idle := found("NoKubeconfig", "There is no kubeconfigSecretRef")
		if d.guest.DeletionTimestamp != nil {
			idle = found("Deleting", "Node cleanup has stopped, because the GuestCluster is being deleted")
		} else if d.guest.Spec.Paused {
			idle = found("Paused", "Node cleanup has stopped, because spec.paused is set")
		}
		for _, conditionType := range []string{v1alpha1.GuestKubeconfigValid, v1alpha1.GuestReachable, v1alpha1.GuestNodeCleanupBlocked} {
			d.set(conditionType, metav1.ConditionUnknown, cmp.Or(d.dismissed, idle))
		}
		d.Nodes, d.OmittedNodes = nil, 0
		return
	}
	d.setIfGood(v1alpha1.GuestKubeconfigValid, d.sight.kubeconfig)
	d.setIfGood(v1alpha1.GuestReachable, d.sight.reach)
	if d.sight.reach.good() {
		d.describeNodes(d.sight.nodes)
	} else if d.sight.reach.reason != "" {
		d.Nodes, d.OmittedNodes = nil, 0
		d.set(v1alpha1.GuestNodeCleanupBlocked, metav1.ConditionUnknown, found("GuestUnreachable", "No Node is cleaned up until the guest can be reached"))
	}
}

func (d *draft) describeNodes(nodes []nodelifecycle.NodeStatus) {
	var blocked conditions.Notes
	var held, others []v1alpha1.GuestNodeStatus
	for _, node := range nodes {
		// No real API server has such a Node, so this would be a guest's free text.
		if len(validation.IsDNS1123Subdomain(node.Name)) > 0 {
			continue
		}
		entry := v1alpha1.GuestNodeStatus{Name: node.Name, Reason: string(node.Reason), Message: message.Clip(node.Message), HeldBack: node.Reason.HoldsBack()}
		if entry.HeldBack {
			held = append(held, entry)
			blocked.Add(entry.Reason, "Node "+entry.Name+": "+entry.Message)
		} else {
			others = append(others, entry)
		}
	}
	all := slices.Concat(held, others)
	d.Nodes = all[:min(len(all), maxListedNodes)]
	d.OmittedNodes = int32(len(all) - len(d.Nodes))
	c := blocked.Condition(v1alpha1.GuestNodeCleanupBlocked, false, "No Node is held back")
	d.set(c.Type, metav1.ConditionStatus(c.Status), finding{reason: c.Reason, message: c.Message})
}
