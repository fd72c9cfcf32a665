// Package slim keeps the largest fields that no controller reads out of the caches.
package slim

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Object is an informer's transform.
func Object(item any) (any, error) {
	if object, ok := item.(metav1.Object); ok {
		object.SetManagedFields(nil)
	}
	if node, ok := item.(*corev1.Node); ok {
		node.Status.Images = nil
	}
	return item, nil
}
