// Package members knows how control-plane nodes are marked, and how their count is remembered.
package members

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Either label marks a control-plane node.
const (
	ControlPlaneLabel = "node-role.kubernetes.io/control-plane"
	MasterLabel       = "node-role.kubernetes.io/master"
)

// Annotation holds the count that a guard remembers.
const Annotation = "planeguard.dev/members"

// IsControlPlane reports whether the Node has either label.
func IsControlPlane(node metav1.Object) bool {
	_, controlPlane := node.GetLabels()[ControlPlaneLabel]
	_, master := node.GetLabels()[MasterLabel]
	return controlPlane || master
}

// Remembered returns the count on a guard's object, or zero if there is none that makes sense.
func Remembered(object metav1.Object) int32 {
	count, err := strconv.ParseInt(object.GetAnnotations()[Annotation], 10, 16)
	if err != nil {
		return 0
	}
	return int32(count)
}
