package kube

import (
	"strconv"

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
