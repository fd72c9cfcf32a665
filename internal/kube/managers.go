package kube

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Manager is a system that itself adds and removes etcd's members, and renews their certificates.
type Manager string

// The known ones.
const (
	K3s        Manager = "k3s"
	RKE2       Manager = "RKE2"
	K0s        Manager = "k0s"
	Talos      Manager = "Talos"
	OpenShift  Manager = "OpenShift"
	ClusterAPI Manager = "Cluster API"
)

// OpenShiftLabel is on each of its Nodes.
const OpenShiftLabel = "node.openshift.io/os_id"

// ManagerOf returns the one that has made the Node, or "".
func ManagerOf(node *corev1.Node) Manager {
	switch info := node.Status.NodeInfo; {
	case strings.Contains(info.KubeletVersion, "+k3s"):
		return K3s
	case strings.Contains(info.KubeletVersion, "+rke2"):
		return RKE2
	case strings.Contains(info.KubeletVersion, "+k0s"):
		return K0s
	case strings.HasPrefix(info.OSImage, "Talos"):
		return Talos
	case metav1.HasLabel(node.ObjectMeta, OpenShiftLabel):
		return OpenShift
	case metav1.HasAnnotation(node.ObjectMeta, ClusterAPIGroup+"/machine"):
		return ClusterAPI
	}
	return ""
}

// EtcdManager returns the Manager of the cluster's etcd, or "". Cluster API may manage only the workers.
func EtcdManager(nodes []*corev1.Node) Manager {
	for _, node := range nodes {
		if manager := ManagerOf(node); manager != "" && (manager != ClusterAPI || RunsControlPlaneOrEtcd(node)) {
			return manager
		}
	}
	return ""
}
