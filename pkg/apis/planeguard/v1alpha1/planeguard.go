package v1alpha1

import (
	operatorv1 "github.com/openshift/api/operator/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PlaneGuardName is the name of the only PlaneGuard.
const PlaneGuardName = "cluster"

// PlaneGuard configures the planeguard operator and reports what it sees. There is one, named cluster.
// Deleting it removes no guard and no pool; set managementState to Removed for that.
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

	// spec says what to guard, and which addresses to keep.
	// +kubebuilder:default={}
	Spec PlaneGuardSpec `json:"spec"`
	// status is what the operator last saw. The conditions Available, Degraded, Progressing, Upgradeable,
	// Protected and DrainAllowed sum up those whose types end in the same word.
	Status PlaneGuardStatus `json:"status,omitempty"`
}

// PlaneGuardSpec says what to guard, and which addresses to keep.
type PlaneGuardSpec struct {
	operatorv1.OperatorSpec `json:",inline"`

	// guards each keep a pod on every member node, under a budget that lets one member be drained at a time.
	// Removing an entry removes its pods and budget, once any guard added in the same edit is Ready.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Guards []Guard `json:"guards,omitempty"`

	// virtualIPPools are pools that the operator creates, updates and deletes in its own namespace.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	VirtualIPPools []ManagedPool `json:"virtualIPPools,omitempty"`

	// addressGrants say which addresses the pools of other namespaces may use. Without a grant they may use none.
	// Taking one away is reported on the pool, and withdraws no address that is being served.
	// +listType=map
	// +listMapKey=namespace
	// +kubebuilder:validation:MaxItems=255
	AddressGrants []AddressGrant `json:"addressGrants,omitempty"`

	// excludedVirtualRouterIDs are given to no pool. List those that other VRRP routers on the network use.
	// +listType=set
	// +kubebuilder:validation:MaxItems=255
	ExcludedVirtualRouterIDs []RouterID `json:"excludedVirtualRouterIDs,omitempty"`
}

// ManagedPool is a VirtualIPPool that the operator keeps.
//
// +kubebuilder:validation:XValidation:rule="!has(self.spec.controlPlaneEndpoint)",message="controlPlaneEndpoint is only for a guest's pool"
type ManagedPool struct {
	// name is the pool's.
	// +required
	// +kubebuilder:validation:MaxLength=50
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// spec is the pool's.
	// +required
	Spec VirtualIPPoolSpec `json:"spec"`
}

// AddressGrant lets the pools of one namespace use some addresses.
type AddressGrant struct {
	// namespace is the one whose pools may use them.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`
	// cidrs are ranges such as 198.51.100.128/28.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=49
	CIDRs []string `json:"cidrs"`
}

// PlaneGuardStatus is what the operator last saw.
type PlaneGuardStatus struct {
	operatorv1.OperatorStatus `json:",inline"`

	// guards are those of the spec, and those that have left it and are still to be removed.
	// +listType=atomic
	Guards []GuardStatus `json:"guards,omitempty"`

	// virtualIPPools are those of the spec, with the addresses that they serve.
	// +listType=atomic
	VirtualIPPools []ManagedPoolStatus `json:"virtualIPPools,omitempty"`
}

// ManagedPoolStatus lists a pool's addresses, for certificates and DNS.
type ManagedPoolStatus struct {
	// name is the pool's.
	// +required
	Name string `json:"name"`
	// addresses are in their canonical spelling. One that was refused is not here.
	// +listType=atomic
	Addresses []string `json:"addresses,omitempty"`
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
