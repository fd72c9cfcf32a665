package nodelifecycle

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/planeguard/planeguard/internal/kube"
)

// Trim is a transform for an informer that only this controller uses. Of what a provider may want, it keeps
// the name, labels and provider ID.
func Trim(item any) (any, error) {
	node, isNode := item.(*corev1.Node)
	if !isNode {
		return item, nil
	}
	trimmed := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels,
			CreationTimestamp: node.CreationTimestamp, DeletionTimestamp: node.DeletionTimestamp,
		},
		Spec: corev1.NodeSpec{ProviderID: node.Spec.ProviderID, Taints: node.Spec.Taints},
	}
	if word, found := node.Annotations[Annotation]; found {
		trimmed.Annotations = map[string]string{Annotation: word}
	}
	if ready := kube.NodeReadyCondition(node); ready.Type != "" {
		trimmed.Status.Conditions = []corev1.NodeCondition{{Type: ready.Type, Status: ready.Status, LastTransitionTime: ready.LastTransitionTime}}
	}
	return trimmed, nil
}

// spell is one Node's unbroken time in one state of unreadiness. No evidence carries over from another.
type spell struct {
	uid        types.UID
	providerID string
	status     corev1.ConditionStatus
	since      time.Time
}

func spellOf(node *corev1.Node) spell {
	ready := kube.NodeReadyCondition(node)
	return spell{uid: node.UID, providerID: node.Spec.ProviderID, status: ready.Status, since: ready.LastTransitionTime.UTC()}
}

func overridden(node *corev1.Node) bool {
	return strings.EqualFold(strings.TrimSpace(node.Annotations[Annotation]), Override)
}

func optedOut(node *corev1.Node) bool {
	_, annotated := node.Annotations[Annotation]
	return annotated && !overridden(node)
}

var shutdownTaint = corev1.Taint{Key: cloudproviderapi.TaintNodeShutdown, Effect: corev1.TaintEffectNoSchedule}

func isShutdownTaint(taint corev1.Taint) bool { return taint.MatchTaint(&shutdownTaint) }

func tainted(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isShutdownTaint) }
