package guard

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/member/protocol"
)

// Kubeadm returns the Config of one guard for a kubeadm control plane: kube-apiserver, kube-scheduler,
// kube-controller-manager and etcd. Where they listen is read from the mirror pods. It has an [Agent], so the image
// must be planeguard's. Set Agent.Etcd.External if etcd runs on no member.
func Kubeadm(name, image string) Config {
	config := controlPlane(name, image, Probe{Host: NodeIP, Port: 6443, Path: "/readyz"})
	for i := range config.Operands {
		operand := &config.Operands[i]
		operand.Selector = labels.SelectorFromSet(labels.Set{"tier": "control-plane", "component": operand.Name})
		operand.Probe.FromOperand = true
		operand.Optional = operand.Name == protocol.Etcd
	}
	return config
}

// RKE2 is [Kubeadm] for the servers of an RKE2 cluster, whose static pods are labelled as kubeadm's are.
func RKE2(name, image string) Config { return Kubeadm(name, image) }

// K3s is [Kubeadm] for the servers of a k3s cluster, which have no static pods.
func K3s(name, image string) Config {
	// Port 6443 is the supervisor's, which answers on a node that has no API server too.
	return controlPlane(name, image, Probe{Host: Loopback, Port: 6444, Path: "/readyz"})
}

func controlPlane(name, image string, apiServer Probe) Config {
	etcd := Probe{Scheme: corev1.URISchemeHTTP, Host: Loopback, Port: 2381, Path: "/readyz"}
	return Config{
		Name:      name,
		Namespace: metav1.NamespaceSystem,
		Image:     image,
		Agent:     &Agent{Image: image},
		Operands: []Operand{
			{Name: protocol.Etcd, Probe: etcd},
			{Name: protocol.APIServer, Probe: apiServer},
			{Name: "kube-controller-manager", Probe: Probe{Host: Loopback, Port: 10257}},
			{Name: "kube-scheduler", Probe: Probe{Host: Loopback, Port: 10259}},
		},
		RememberMembers: true,
		ActiveProbe:     true,
		// Like the operands, the guards must not depend on the pod network.
		HostNetwork: true,
	}
}
