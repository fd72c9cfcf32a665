package kube

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Either label marks a control-plane node.
const (
	ControlPlaneLabel = "node-role.kubernetes.io/control-plane"
	MasterLabel       = "node-role.kubernetes.io/master"
)

// MembersAnnotation holds the count that a guard remembers.
const MembersAnnotation = "planeguard.dev/members"

// IsControlPlane reports whether the Node has either label.
func IsControlPlane(node metav1.Object) bool {
	_, controlPlane := node.GetLabels()[ControlPlaneLabel]
	_, master := node.GetLabels()[MasterLabel]
	return controlPlane || master
}

// RememberedMembers returns the count on a guard's object, or zero if there is none that makes sense.
func RememberedMembers(object metav1.Object) int32 {
	count, err := strconv.ParseInt(object.GetAnnotations()[MembersAnnotation], 10, 16)
	if err != nil {
		return 0
	}
	return int32(count)
}

// NodeReadyCondition returns the Node's Ready condition, which is empty until its kubelet first reports.
func NodeReadyCondition(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// IsNodeReady reports whether the Node is Ready.
func IsNodeReady(node *corev1.Node) bool {
	return NodeReadyCondition(node).Status == corev1.ConditionTrue
}

// IsPodReady reports whether the pod is Ready, and not being deleted.
func IsPodReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
