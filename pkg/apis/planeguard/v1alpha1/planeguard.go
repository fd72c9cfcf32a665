package v1alpha1

import (
	operatorv1 "github.com/openshift/api/operator/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PlaneGuardName is the name of the only PlaneGuard.
const PlaneGuardName = "cluster"

// PlaneGuard configures the planeguard operator and reports what it sees. There is one, named cluster.
// Deleting it removes no guard; set managementState to Removed for that.
//
// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'cluster'",message="metadata.name must be cluster"
// +kubebuilder:printcolumn:name=Protected,type=string,JSONPath=`.status.conditions[?(@.type=="Protected")].status`
// +kubebuilder:printcolumn:name=Drain-Allowed,type=string,JSONPath=`.status.conditions[?(@.type=="DrainAllowed")].status`
// +kubebuilder:printcolumn:name=Progressing,type=string,JSONPath=`.status.conditions[?(@.type=="Progressing")].status`
// +kubebuilder:printcolumn:name=Degraded,type=string,JSONPath=`.status.conditions[?(@.type=="Degraded")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.version`,priority=1
type PlaneGuard struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what to guard.
	// +kubebuilder:default={}
	Spec PlaneGuardSpec `json:"spec"`
	// status is what the operator last saw. The conditions Available, Degraded, Progressing, Upgradeable,
	// Protected and DrainAllowed sum up those whose types end in the same word.
	Status PlaneGuardStatus `json:"status,omitempty"`
}

// PlaneGuardSpec says what to guard.
type PlaneGuardSpec struct {
	operatorv1.OperatorSpec `json:",inline"`

	// guards each keep a pod on every member node, under a budget that lets one member be drained at a time.
	// Removing an entry removes its pods and budget, once any guard added in the same edit is Ready.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Guards []Guard `json:"guards,omitempty"`
}

// PlaneGuardStatus is what the operator last saw.
type PlaneGuardStatus struct {
	operatorv1.OperatorStatus `json:",inline"`

	// guards are those of the spec, and those that have left it and are still to be removed.
	// +listType=atomic
	Guards []GuardStatus `json:"guards,omitempty"`
}

// PlaneGuardList is a list of PlaneGuards.
//
// +kubebuilder:object:root=true
type PlaneGuardList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the PlaneGuards.
	Items []PlaneGuard `json:"items"`
}
