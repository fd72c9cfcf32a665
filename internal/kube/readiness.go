package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// NodeReadyCondition returns the Node's Ready condition, which is empty until its kubelet first reports.
func NodeReadyCondition(node *corev1.Node) corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i >= 0 {
		return node.Status.Conditions[i]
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
