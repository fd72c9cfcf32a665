package pods

import (
	"crypto/sha1" //nolint:gosec // It makes library-go's hostname, and protects nothing.
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

var podTemplate = bindata.MustDecode[corev1.Pod]("guard/pod.yaml")

const libraryGoScript = `set -euo pipefail
trap 'jobs -p | xargs -r kill; exit 0' TERM
sleep infinity & wait
`

// Render returns the guard for a node, without the budget's label. With an agent it has one container, which probes
// that, and otherwise one for each operand in targets.
func Render(guard config.Guard, node *corev1.Node, targets map[string]view.Target) *corev1.Pod {
	if guard.Agent == nil {
		return renderPod(guard, node, targets)
	}
	probe := config.Probe{
		Host: config.Loopback, PeriodSeconds: 1, TimeoutSeconds: 3, FailureThreshold: 2, SuccessThreshold: 1,
	}
	guard.Operands = []config.Operand{{Name: config.AgentContainer, Probe: probe}}
	return renderPod(guard, node, map[string]view.Target{config.AgentContainer: {
		Scheme: corev1.URISchemeHTTPS, Host: config.AgentHost, Port: guard.Agent.Port, Path: protocol.HealthPath,
	}})
}

// ProbesAgent reports whether the pod was made for a guard with an agent. It may be nil.
func ProbesAgent(pod *corev1.Pod) bool {
	return view.RecordedTargets(pod)[config.AgentContainer].Host == config.AgentHost
}

func renderPod(guard config.Guard, node *corev1.Node, targets map[string]view.Target) *corev1.Pod {
	pod := podTemplate.DeepCopy()
	pod.Name, pod.Namespace, pod.Labels = guard.PodName(node.Name), guard.Namespace, guard.OwnLabels()
	if guard.OwnedByNode {
		pod.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)},
		}
	}
	spec := &pod.Spec
	spec.NodeName, spec.ServiceAccountName, spec.HostNetwork = node.Name, guard.AccountName(), guard.HostNetwork
	if !guard.HostNetwork {
		// The kubelet would cut a long pod name to a hostname that is no longer unique.
		spec.Hostname = "guard-" + kube.Digest(pod.Namespace+"/"+pod.Name)
	}
	if guard.UserNamespace {
		spec.HostUsers = new(false)
	}
	spec.ImagePullSecrets, spec.Containers = kube.References(guard.ImagePullSecrets), nil
	var hostKinds []config.Host
	for _, operand := range guard.Operands {
		if target, covered := targets[operand.Name]; covered {
			spec.Containers = append(spec.Containers, renderContainer(guard, operand, target))
			hostKinds = append(hostKinds, operand.Probe.Host)
		}
	}
	if guard.DropIn {
		renderAsLibraryGo(pod)
	}

	// Image and addresses stay out of the digest: the first can change in place, the second is no config change.
	chosen := kube.JSON(pod.OwnerReferences) + kube.JSON(spec) + kube.JSON(hostKinds)
	pod.Annotations[config.SpecAnnotation] = kube.Digest(chosen)
	pod.Annotations[config.ImageAnnotation] = guard.Image
	pod.Annotations[config.ProbesAnnotation] = kube.JSON(targets)
	for i := range spec.Containers {
		container := &spec.Containers[i]
		container.Image = guard.Image
		container.ReadinessProbe.HTTPGet.Host = targets[container.Name].Host
	}
	return pod
}

func renderContainer(guard config.Guard, operand config.Operand, target view.Target) corev1.Container {
	container := *podTemplate.Spec.Containers[0].DeepCopy()
	container.Name, container.Command = operand.Name, slices.Clone(guard.Command)
	if guard.DropIn { // library-go's has none.
		container.Resources.Limits = nil
	}
	kube.SetResources(&container, guard.Resources.Requests, guard.Resources.Limits)
	get := &corev1.HTTPGetAction{Scheme: target.Scheme, Port: intstr.FromInt32(target.Port), Path: target.Path}
	container.ReadinessProbe = &corev1.Probe{
		ProbeHandler:     corev1.ProbeHandler{HTTPGet: get},
		PeriodSeconds:    operand.Probe.PeriodSeconds,
		TimeoutSeconds:   operand.Probe.TimeoutSeconds,
		FailureThreshold: operand.Probe.FailureThreshold,
		SuccessThreshold: operand.Probe.SuccessThreshold,
	}
	return container
}

// renderAsLibraryGo turns our pod into library-go's, whose image decides on the user.
func renderAsLibraryGo(pod *corev1.Pod) {
	spec, container := &pod.Spec, &pod.Spec.Containers[0]
	sum := sha1.Sum([]byte(pod.Namespace + "-" + spec.NodeName)) //nolint:gosec // See the import.
	spec.Hostname = fmt.Sprintf("guard-%x-end", sum)
	spec.EnableServiceLinks, spec.SecurityContext, container.SecurityContext = nil, nil, nil
	if len(container.Command) == 0 {
		container.Command, container.Args = []string{"/bin/bash"}, []string{"-c", libraryGoScript}
	}
}
