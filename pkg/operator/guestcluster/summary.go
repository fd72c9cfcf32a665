package guestcluster

import (
	"slices"
	"strings"

	operatorv1 "github.com/openshift/api/operator/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// summarise returns the operator's conditions. Only Degraded has a suffix that a ClusterOperator takes up.
func summarise(m controller.Management, guests []*v1alpha1.GuestCluster) []operatorv1.OperatorCondition {
	if len(guests) == 0 {
		return nil
	}
	slices.SortFunc(guests, func(a, b *v1alpha1.GuestCluster) int { return strings.Compare(keyOf(a), keyOf(b)) })
	var blocked, pending, degraded, unprovisioned, unreachable conditions.Notes
	if m.Decision != conditional.Create {
		blocked.Add(m.Reason, "The guests are not looked after because "+m.Why)
		guests = nil
	}
	if m.Failed {
		degraded.Include(blocked)
	}
	for _, guest := range guests {
		prefix := "Guest " + keyOf(guest) + ": "
		if phase := guest.Status.Phase; phase != "" && phase != v1alpha1.PhaseProvisioned {
			unprovisioned.Add(string(phase), prefix+string(phase))
		}
		if c := meta.FindStatusCondition(guest.Status.Conditions, v1alpha1.GuestReachable); c != nil && c.Status == metav1.ConditionFalse {
			unreachable.Add(c.Reason, prefix+c.Message)
		}
		for _, node := range guest.Status.Nodes {
			if line := prefix + "Node " + node.Name + ": " + node.Reason; node.HeldBack {
				blocked.Add(node.Reason, line)
			} else if reason := nodelifecycle.Reason(node.Reason); reason == nodelifecycle.ReasonConfirming || reason == nodelifecycle.ReasonTooYoung {
				pending.Add(node.Reason, line)
			}
		}
	}
	all := []operatorv1.OperatorCondition{
		blocked.Condition(ControllerName+"CleanupBlocked", false, "No Node is held back"),
		degraded.Condition(ControllerName+"Degraded", false, "No fault of the operator's"),
	}
	for _, condition := range []operatorv1.OperatorCondition{
		pending.Condition(ControllerName+"CleanupPending", false, "No Node awaits deletion"),
		unprovisioned.Condition(ControllerName+"Provisioned", true, "Every guest is provisioned"),
		unreachable.Condition(ControllerName+"Reachable", true, "Every guest that is being probed answers"),
	} {
		if m.Decision != conditional.Create {
			condition.Status, condition.Reason, condition.Message = operatorv1.ConditionUnknown, m.Reason, blocked.Lines[0]
		}
		all = append(all, condition)
	}
	return all
}
