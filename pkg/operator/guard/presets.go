package guard

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/member/protocol"
)

// Kubeadm returns the Config of one guard for a kubeadm control plane: kube-apiserver, kube-scheduler,
// kube-controller-manager, and etcd unless it is external. The probes are read from the mirror pods.
//
// Set Agent too, unless the cluster is a stock one. Without it, the guard takes the Nodes for etcd's voters.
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

// RKE2 returns the Config of one guard for the servers of an RKE2 cluster, whose static pods are labelled as kubeadm's
// are. Its API servers refuse anonymous requests, so it has an Agent, and the image must be planeguard's.
func RKE2(name, image string) Config {
	config := Kubeadm(name, image)
	config.Agent = &Agent{Image: image}
	return config
}

// K3s returns the Config of one guard for the servers of a k3s cluster, which have no static pods. Its API servers
// refuse anonymous requests, so it has an Agent, and the image must be planeguard's.
func K3s(name, image string) Config {
	// Port 6443 is the supervisor's, which answers on a node that has no API server too.
	config := controlPlane(name, image, Probe{Host: Loopback, Port: 6444, Path: "/readyz"})
	config.Agent = &Agent{Image: image}
	return config
}

func controlPlane(name, image string, apiServer Probe) Config {
	etcd := Probe{Scheme: corev1.URISchemeHTTP, Host: Loopback, Port: 2381, Path: "/readyz"}
	return Config{
		Name:      name,
		Namespace: metav1.NamespaceSystem,
		Image:     image,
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
