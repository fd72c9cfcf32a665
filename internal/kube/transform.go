package kube

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DropUnusedFields is an informer's transform.
func DropUnusedFields(item any) (any, error) {
	if object, ok := item.(metav1.Object); ok {
		object.SetManagedFields(nil)
	}
	if node, ok := item.(*corev1.Node); ok {
		node.Status.Images = nil
	}
	return item, nil
}
