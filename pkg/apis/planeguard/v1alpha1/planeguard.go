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
// +kubebuilder:printcolumn:name=Healthy,type=string,JSONPath=`.status.healthyMembers`
// +kubebuilder:printcolumn:name=Out,type=string,JSONPath=`.status.membersOut`
// +kubebuilder:printcolumn:name=Drain-Allowed,type=string,JSONPath=`.status.conditions[?(@.type=="DrainAllowed")].status`
// +kubebuilder:printcolumn:name=Degraded,type=string,JSONPath=`.status.conditions[?(@.type=="Degraded")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Protected,type=string,JSONPath=`.status.conditions[?(@.type=="Protected")].status`,priority=1
// +kubebuilder:printcolumn:name=Progressing,type=string,JSONPath=`.status.conditions[?(@.type=="Progressing")].status`,priority=1
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.version`,priority=1
type PlaneGuard struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what to guard, and which virtual IP addresses to serve.
	// +kubebuilder:default={}
	Spec PlaneGuardSpec `json:"spec"`
	// status is what the operator last saw. The conditions Available, Degraded, Progressing, Upgradeable,
	// Protected and DrainAllowed each sum up the conditions whose types end in that word.
	Status PlaneGuardStatus `json:"status,omitempty"`
}

// PlaneGuardSpec says what to guard, and which virtual IP addresses to serve.
type PlaneGuardSpec struct {
	operatorv1.OperatorSpec `json:",inline"`

	// guards lists what to protect from drains. Each guard keeps a pod on every member node, under a
	// PodDisruptionBudget that lets one member be drained at a time. Removing an entry removes its pods and budget,
	// once any guard added in the same edit is Ready. By default nothing is guarded.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Guards []Guard `json:"guards,omitempty"`

	// virtualIPPools lists VirtualIPPools for the operator to create and update in its own namespace.
	// Removing an entry deletes its pool. By default there are none.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	VirtualIPPools []ManagedPool `json:"virtualIPPools,omitempty"`

	// defaultLoadBalancer makes the pools serve Services of type LoadBalancer that have no loadBalancerClass, besides
	// those of the class planeguard.dev/vip. Set it only if nothing else serves them. If you unset it, the Services
	// that have an address keep it.
	DefaultLoadBalancer bool `json:"defaultLoadBalancer,omitempty"`

	// loadBalancerClasses lists more values of loadBalancerClass whose Services the pools serve, such as that of a load
	// balancer that they replace. If you remove one, the Services that have an address keep it.
	// +listType=set
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=317
	LoadBalancerClasses []string `json:"loadBalancerClasses,omitempty"`

	// addressGrants says which addresses the pools outside the operator's namespace may use. By default they may use
	// none. If you take a grant away, the namespace's pools and guests lose those addresses.
	// +listType=map
	// +listMapKey=namespace
	// +kubebuilder:validation:MaxItems=255
	AddressGrants []AddressGrant `json:"addressGrants,omitempty"`

	// excludedVirtualRouterIDs lists VRRP router IDs that no pool may use. List those of the other VRRP routers on
	// the network. By default none is excluded.
	// +listType=set
	// +kubebuilder:validation:MaxItems=255
	ExcludedVirtualRouterIDs []RouterID `json:"excludedVirtualRouterIDs,omitempty"`
}

// ManagedPool is a VirtualIPPool that the operator keeps.
//
// +kubebuilder:validation:XValidation:rule="!has(self.spec.controlPlaneEndpoint)",message="controlPlaneEndpoint is only for a guest's pool"
type ManagedPool struct {
	// name is the name of the VirtualIPPool.
	// +required
	// +kubebuilder:validation:MaxLength=50
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// spec is the spec of the VirtualIPPool. It cannot have a controlPlaneEndpoint.
	// +required
	Spec VirtualIPPoolSpec `json:"spec"`
}

// AddressGrant lets the pools of one namespace use some addresses.
type AddressGrant struct {
	// namespace is the namespace whose pools may use the addresses.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`
	// cidrs lists the address ranges, such as 198.51.100.128/28. Write each with the first address of the range.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=49
	CIDRs []string `json:"cidrs"`
}

// PlaneGuardStatus is what the operator last saw.
type PlaneGuardStatus struct {
	operatorv1.OperatorStatus `json:",inline"`

	// healthyMembers says how many of the guards' members are in service, as in 2/3. It is for people.
	HealthyMembers string `json:"healthyMembers,omitempty"`

	// membersOut names the others, each with a word for why. It is for people.
	MembersOut string `json:"membersOut,omitempty"`

	// guards has an entry for each guard of spec.guards, and for each that has left it and is still to be removed.
	// +listType=atomic
	Guards []GuardStatus `json:"guards,omitempty"`

	// virtualIPPools gives the addresses that each pool of spec.virtualIPPools serves.
	// +listType=atomic
	VirtualIPPools []ManagedPoolStatus `json:"virtualIPPools,omitempty"`
}

// ManagedPoolStatus lists a pool's addresses, for certificates and DNS.
type ManagedPoolStatus struct {
	// name is the name of the VirtualIPPool.
	// +required
	Name string `json:"name"`
	// addresses lists what the pool serves, in canonical spelling. An address that was refused is left out.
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
