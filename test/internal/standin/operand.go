package standin

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// OperandSpec describes a static pod.
type OperandSpec struct {
	Namespace, Name string
	Labels          map[string]string
	Port            int32
	// Path is the only one that it serves.
	Path      string
	PlainHTTP bool
	// ProbeHost, if set, makes the mirror pod declare a probe as kubeadm does it: to this host, by a named port.
	ProbeHost string
}

// Operand is a static pod: a server, and a mirror pod.
type Operand struct {
	spec   OperandSpec
	node   *Node
	server *httptest.Server
	sick   atomic.Bool
	hidden atomic.Bool
}

// RunOperand starts a static pod on the node.
func (n *Node) RunOperand(ctx context.Context, spec OperandSpec) (*Operand, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(n.IP, itoa(spec.Port)))
	if err != nil {
		return nil, err
	}
	o := &Operand{spec: spec, node: n}
	o.server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(o.serve), ErrorLog: log.New(io.Discard, "", 0)}} //nolint:gosec // Only tests call it.
	if spec.PlainHTTP {
		o.server.Start()
	} else {
		if spec.Name == "kube-apiserver" {
			o.server.TLS = &tls.Config{Certificates: n.machines.Certificate}
		}
		o.server.StartTLS()
	}
	n.operands = append(n.operands, o)
	return o, o.CreateMirrorPod(ctx)
}

func (o *Operand) serve(w http.ResponseWriter, r *http.Request) {
	switch {
	case o.hidden.Load() && strings.HasPrefix(r.UserAgent(), "planeguard"):
		<-r.Context().Done()
		panic(http.ErrAbortHandler) // Returning would send a 200, which the client might still read.
	case isQuestionForAgent(r):
		o.node.askAgent(w, r)
	case r.URL.Path != o.spec.Path:
		w.WriteHeader(http.StatusNotFound)
	case o.sick.Load():
		w.WriteHeader(http.StatusInternalServerError)
	}
}

// SetHealthy decides whether the operand passes probes.
func (o *Operand) SetHealthy(healthy bool) { o.sick.Store(!healthy) }

// HideFromOperator leaves the operator's probes unanswered, as a network policy would, but not the kubelet's.
func (o *Operand) HideFromOperator(hidden bool) { o.hidden.Store(hidden) }

// Stop closes the operand's port.
func (o *Operand) Stop() {
	o.hidden.Store(false)
	o.server.CloseClientConnections()
	o.server.Close()
}

func (o *Operand) podName() string { return o.spec.Name + "-" + o.node.Name }

// CreateMirrorPod creates the operand's pod.
func (o *Operand) CreateMirrorPod(ctx context.Context) error {
	container := corev1.Container{Name: o.spec.Name, Image: "example.com/" + o.spec.Name}
	if o.spec.ProbeHost != "" {
		get := &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Host: o.spec.ProbeHost, Port: intstr.FromString("probe-port"), Path: o.spec.Path}
		if o.spec.PlainHTTP {
			get.Scheme = corev1.URISchemeHTTP
		}
		container.Ports = []corev1.ContainerPort{{Name: "probe-port", ContainerPort: o.spec.Port}}
		container.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get}, PeriodSeconds: 1}
	}
	_, err := o.node.machines.client.CoreV1().Pods(o.spec.Namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: o.podName(), Labels: o.spec.Labels, Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "mirror"}},
		Spec: corev1.PodSpec{
			NodeName: o.node.Name, HostNetwork: true, Containers: []corev1.Container{container},
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		},
	}, metav1.CreateOptions{})
	return err
}

// DeleteMirrorPod deletes the operand's pod, and leaves its server running.
func (o *Operand) DeleteMirrorPod(ctx context.Context) error {
	return o.node.machines.client.CoreV1().Pods(o.spec.Namespace).Delete(ctx, o.podName(), metav1.DeleteOptions{GracePeriodSeconds: new(int64)})
}

// Operand returns the one of this name.
func (n *Node) Operand(name string) *Operand {
	return n.operands[slices.IndexFunc(n.operands, func(o *Operand) bool { return o.spec.Name == name })]
}

// RunKubeadm starts the static pods of a kubeadm control-plane node, but for etcd's.
// The ports are not kubeadm's, so a guard can only have read them from the mirror pods.
func (n *Node) RunKubeadm(ctx context.Context) error {
	specs := []OperandSpec{
		kubeadmSpec("kube-apiserver", n.IP, 26443, "/readyz"),
		kubeadmSpec("kube-controller-manager", "127.0.0.1", 20257, "/healthz"),
		kubeadmSpec("kube-scheduler", "127.0.0.1", 20259, "/readyz"),
	}
	for _, spec := range specs {
		if _, err := n.RunOperand(ctx, spec); err != nil {
			return err
		}
	}
	return nil
}

// KubeadmEtcd describes the static pod of stacked etcd.
func KubeadmEtcd() OperandSpec {
	spec := kubeadmSpec("etcd", "127.0.0.1", 22381, "/readyz")
	spec.PlainHTTP = true
	return spec
}

func kubeadmSpec(name, host string, port int32, path string) OperandSpec {
	return OperandSpec{
		Namespace: metav1.NamespaceSystem, Name: name, Labels: map[string]string{"tier": "control-plane", "component": name},
		Port: port, Path: path, ProbeHost: host,
	}
}

func itoa(port int32) string { return strconv.Itoa(int(port)) }
