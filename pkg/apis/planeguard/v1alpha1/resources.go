package v1alpha1

import corev1 "k8s.io/api/core/v1"

// Resources are laid over a container's default requests and limits. Each may name cpu, memory and ephemeral-storage.
type Resources struct {
	// requests are as in a pod. A default limit that is lower is raised.
	Requests corev1.ResourceList `json:"requests,omitempty"`
	// limits are as in a pod. A default request that is higher is lowered.
	Limits corev1.ResourceList `json:"limits,omitempty"`
}
