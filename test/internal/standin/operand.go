package standin

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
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
	// Probe, if set, is declared in the mirror pod as kubeadm does it: to this host, by a named port.
	Probe *string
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
		o.server.StartTLS()
	}
	n.operands = append(n.operands, o)
	return o, o.CreateMirrorPod(ctx)
}

func (o *Operand) serve(w http.ResponseWriter, r *http.Request) {
	switch {
	case o.hidden.Load() && strings.HasPrefix(r.UserAgent(), "planeguard"):
		<-r.Context().Done()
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
	if o.spec.Probe != nil {
		get := &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Host: *o.spec.Probe, Port: intstr.FromString("probe-port"), Path: o.spec.Path}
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

// RunKubeadm starts the static pods of a kubeadm control-plane node, and returns them by component.
// The ports are not kubeadm's, so a guard can only have read them from the mirror pods.
func (n *Node) RunKubeadm(ctx context.Context, stackedEtcd bool) (map[string]*Operand, error) {
	loopback := new("127.0.0.1")
	specs := []OperandSpec{
		{Name: "kube-apiserver", Port: 26443, Path: "/readyz", Probe: &n.IP},
		{Name: "kube-controller-manager", Port: 20257, Path: "/healthz", Probe: loopback},
		{Name: "kube-scheduler", Port: 20259, Path: "/readyz", Probe: loopback},
	}
	if stackedEtcd {
		specs = append(specs, OperandSpec{Name: "etcd", Port: 22381, Path: "/readyz", Probe: loopback, PlainHTTP: true})
	}
	operands := map[string]*Operand{}
	for _, spec := range specs {
		spec.Namespace, spec.Labels = metav1.NamespaceSystem, map[string]string{"tier": "control-plane", "component": spec.Name}
		operand, err := n.RunOperand(ctx, spec)
		if err != nil {
			return nil, err
		}
		operands[spec.Name] = operand
	}
	return operands, nil
}

func itoa(port int32) string { return strconv.Itoa(int(port)) }
