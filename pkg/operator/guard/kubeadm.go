package guard

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Kubeadm returns the Config of one guard for a kubeadm control plane: kube-apiserver, kube-scheduler,
// kube-controller-manager, and etcd unless it is external. The probes are read from the mirror pods.
func Kubeadm(name, image string) Config {
	component := func(name string, probe Probe) Operand {
		probe.FromOperand = true
		selector := labels.SelectorFromSet(labels.Set{"tier": "control-plane", "component": name})
		return Operand{Name: name, Selector: selector, Probe: probe}
	}
	etcd := component("etcd", Probe{Scheme: corev1.URISchemeHTTP, Host: Loopback, Port: 2381, Path: "/readyz"})
	etcd.Optional = true
	return Config{
		Name:      name,
		Namespace: metav1.NamespaceSystem,
		Image:     image,
		Operands: []Operand{
			etcd,
			component("kube-apiserver", Probe{Host: NodeIP, Port: 6443, Path: "/readyz"}),
			component("kube-controller-manager", Probe{Host: Loopback, Port: 10257}),
			component("kube-scheduler", Probe{Host: Loopback, Port: 10259}),
		},
		RememberMembers: true,
		ActiveProbe:     true,
		// Like the operands, the guards must not depend on the pod network.
		HostNetwork: true,
	}
}
