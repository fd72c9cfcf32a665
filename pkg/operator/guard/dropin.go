package guard

import (
	"crypto/sha1" //nolint:gosec // It makes library-go's hostname, and protects nothing.
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/kube"
)

// The names that other software expects of library-go's guard.
const (
	libraryGoController = "GuardController"
	libraryGoAccount    = "guard-sa"
	libraryGoContainer  = "guard"
	libraryGoLabel      = "app"
)

const libraryGoScript = `set -euo pipefail
trap 'jobs -p | xargs -r kill; exit 0' TERM
sleep infinity & wait
`

// DropIn is [DropInWithPolicy] for a guard that had no eviction policy, as etcd's.
func DropIn(namespace, staticPodName, image string, operandPods labels.Selector, port int32, path string) Config {
	return DropInWithPolicy(namespace, staticPodName, image, operandPods, port, path, nil)
}

// DropInWithPolicy returns the Config of a guard that takes the place of library-go's, and can hand back to it, without
// replacing a pod. The arguments are those that the static pod builder gets. The image needs bash, sleep and xargs.
//
// Like library-go's, it ignores managementState, and gives a member no guard until that has an operand pod.
// Append any extra node selector to NodeSelectors.
func DropInWithPolicy(
	namespace, staticPodName, image string, operandPods labels.Selector, port int32, path string,
	policy *policyv1.UnhealthyPodEvictionPolicyType,
) Config {
	return Config{
		UnhealthyPodEvictionPolicy: ptr.Deref(policy, ""),

		DropIn: true, Name: staticPodName, Namespace: namespace, Image: image, UserNamespace: true,
		NodeSelectors: []labels.Selector{labels.Set{kube.MasterLabel: ""}.AsSelector()},
		Operands: []Operand{{
			Name: libraryGoContainer, Selector: operandPods,
			Probe: Probe{Port: port, Path: path, PeriodSeconds: 5, TimeoutSeconds: 5, FailureThreshold: 3},
		}},
	}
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

// withOurAnnotations returns a guard that library-go made, with the record of its image and target.
func withOurAnnotations(guard *corev1.Pod) *corev1.Pod {
	recorded := *guard
	known := labels.Set{imageAnnotation: guard.Spec.Containers[0].Image}
	if probe := guard.Spec.Containers[0].ReadinessProbe; probe != nil && probe.HTTPGet != nil {
		get := probe.HTTPGet
		probed := target{Scheme: get.Scheme, Host: get.Host, Port: get.Port.IntVal, Path: get.Path}
		known[probesAnnotation] = kube.JSON(map[string]target{libraryGoContainer: probed})
	}
	recorded.Annotations = labels.Merge(known, guard.Annotations)
	return &recorded
}

// sameSpec stands in for specAnnotation on a guard that library-go made. It allows for what admission adds.
func sameSpec(guard, wanted *corev1.Pod) bool {
	chosen := func(pod *corev1.Pod) string {
		container := pod.Spec.Containers[0].DeepCopy()
		if probe := container.ReadinessProbe; probe != nil && probe.HTTPGet != nil {
			probe.HTTPGet.Host = ""
		}
		return fmt.Sprintln(pod.Spec.Hostname, pod.Spec.ServiceAccountName, pod.Spec.HostNetwork,
			len(pod.OwnerReferences), container.Name, container.Command, kube.JSON(container.ReadinessProbe))
	}
	lacksSecret := slices.ContainsFunc(wanted.Spec.ImagePullSecrets, func(secret corev1.LocalObjectReference) bool {
		return !slices.Contains(guard.Spec.ImagePullSecrets, secret)
	})
	// An API server without user namespaces drops hostUsers, so only an unwanted one counts.
	unwantedHostUsers := guard.Spec.HostUsers != nil && wanted.Spec.HostUsers == nil
	return chosen(guard) == chosen(wanted) && !lacksSecret && !unwantedHostUsers
}
