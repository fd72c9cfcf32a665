package pods

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// drift is how a guard differs from what it should be.
type drift int

const (
	noDrift drift = iota
	// imageDrift is a difference in the image alone.
	imageDrift
	// addressDrift means that an operand has moved, which is no change of config.
	addressDrift
	specDrift
)

// driftOf takes a desired pod that is nil while the member has no address to probe.
func driftOf(m *view.Member, desired *corev1.Pod) drift {
	if !m.HasGuard() || desired == nil {
		return noDrift
	}
	differs := func(key string) bool { return m.Guard.Annotations[key] != desired.Annotations[key] }
	admitted, isRecorded := m.Guard.Annotations[config.AdmittedAnnotation]
	otherImage := differs(config.ImageAnnotation) || isRecorded && admitted != imagesDigest(m.Guard)
	otherSpec := differs(config.SpecAnnotation)
	if m.MadeByLibraryGo {
		otherSpec = !sameSpec(m.Guard, desired)
	}
	switch {
	case otherSpec, differs(config.ProbesAnnotation) && otherImage:
		return specDrift
	case differs(config.ProbesAnnotation):
		return addressDrift
	case otherImage:
		return imageDrift
	}
	return noDrift
}

func imagesDigest(pod *corev1.Pod) string {
	return kube.Digest(kube.JSON(kube.Map(pod.Spec.Containers, func(c corev1.Container) string { return c.Image })))
}

// sameSpec stands in for config.SpecAnnotation on a guard that library-go made. It allows for what admission adds.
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
