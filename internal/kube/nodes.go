package kube

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Either label marks a control-plane node.
const (
	ControlPlaneLabel = "node-role.kubernetes.io/control-plane"
	MasterLabel       = "node-role.kubernetes.io/master"
)

// EtcdLabel marks a node that runs etcd, in the clusters of RKE2 and k3s.
const EtcdLabel = "node-role.kubernetes.io/etcd"

// GuestClusterFinalizer keeps a GuestCluster until its infrastructure has been deleted or orphaned.
const GuestClusterFinalizer = "planeguard.dev/guest-cluster"

// MembersAnnotation has the count that a guard remembers.
const MembersAnnotation = "planeguard.dev/members"

// FaultTolerantAnnotation says that a guard has seen etcd with a voter to spare.
const FaultTolerantAnnotation = "planeguard.dev/was-fault-tolerant"

// KeepPoolsAnnotation on the PlaneGuard keeps a pool that leaves its spec, as one does in a Helm rollback.
const KeepPoolsAnnotation = "planeguard.dev/keep-unlisted-pools"

// ListedByAnnotation is the UID of the last PlaneGuard whose spec listed a pool or a guard. Only an edit of that
// PlaneGuard removes the object. An owner reference would also remove it when the PlaneGuard is deleted by accident.
const ListedByAnnotation = "planeguard.dev/listed-by"

// IsControlPlane reports whether the Node has either label.
func IsControlPlane(node metav1.Object) bool {
	_, controlPlane := node.GetLabels()[ControlPlaneLabel]
	_, master := node.GetLabels()[MasterLabel]
	return controlPlane || master
}

// HasEtcdRole reports whether the Node has EtcdLabel.
func HasEtcdRole(node metav1.Object) bool {
	_, found := node.GetLabels()[EtcdLabel]
	return found
}

// RunsControlPlaneOrEtcd reports whether the Node has any of the three roles.
func RunsControlPlaneOrEtcd(node metav1.Object) bool {
	return IsControlPlane(node) || HasEtcdRole(node)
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
	return Find(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
}

// NodeHasAddress reports whether the host is one of the Node's addresses or names.
func NodeHasAddress(node *corev1.Node, host string) bool {
	return slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Address == host })
}

// NodeRunsEtcdMember reports whether a member of etcd with this name and peer host is the Node's. A Node's name is the
// host's in lower case, and a member's need not be.
func NodeRunsEtcdMember(node *corev1.Node, name, peerHost string) bool {
	return strings.EqualFold(node.Name, name) || peerHost != "" && NodeHasAddress(node, peerHost)
}

// IsNodeReady reports whether the Node is Ready.
func IsNodeReady(node *corev1.Node) bool {
	return NodeReadyCondition(node).Status == corev1.ConditionTrue
}

// PodCondition returns the pod's condition of this type, which is empty if there is none.
func PodCondition(pod *corev1.Pod, conditionType corev1.PodConditionType) corev1.PodCondition {
	return Find(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType })
}

// IsPodReady reports whether the pod is Ready, and not being deleted. It may be nil.
func IsPodReady(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil &&
		PodCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// IsPodFinished reports whether the pod has ended, and will not be restarted.
func IsPodFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// IsMirrorPod reports whether the pod stands for a static pod.
func IsMirrorPod(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
}

// PodFlag returns the last value that the pod's containers give a flag, such as "--secure-port", or "".
func PodFlag(pod *corev1.Pod, name string) (value string) {
	for _, container := range pod.Spec.Containers {
		words := slices.Concat(container.Command, container.Args)
		for i, word := range words {
			if joined, found := strings.CutPrefix(word, name+"="); found {
				value = joined
			} else if word == name && i+1 < len(words) {
				value = words[i+1]
			}
		}
	}
	return value
}
