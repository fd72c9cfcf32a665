// Package v1alpha1 contains the resources of the planeguard.dev/v1alpha1 API.
//
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
// +groupName=planeguard.dev
package v1alpha1
