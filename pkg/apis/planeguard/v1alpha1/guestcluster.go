package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// GuestCluster is a cluster whose nodes run as pods of this namespace. The operator follows its infrastructure,
// and deletes its Nodes when their pods are gone.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=guest
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Host,type=string,JSONPath=`.status.controlPlaneEndpoint.host`
// +kubebuilder:printcolumn:name=Port,type=integer,JSONPath=`.status.controlPlaneEndpoint.port`
// +kubebuilder:printcolumn:name=Reachable,type=string,JSONPath=`.status.conditions[?(@.type=="GuestReachable")].status`
// +kubebuilder:printcolumn:name=Cleanup-Blocked,type=string,JSONPath=`.status.conditions[?(@.type=="NodeCleanupBlocked")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Infrastructure,type=string,JSONPath=`.status.conditions[?(@.type=="InfrastructureReady")].message`,priority=1
type GuestCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what the guest stands on, and how to reach it.
	// +kubebuilder:default={}
	Spec GuestClusterSpec `json:"spec"`
	// status is what the operator last saw.
	Status GuestClusterStatus `json:"status,omitempty"`
}

// GuestClusterSpec says what a guest stands on, and how to reach it.
//
// +kubebuilder:validation:XValidation:rule="has(self.infrastructureRef) == has(oldSelf.infrastructureRef)",message="infrastructureRef is immutable, so it cannot be added or removed"
type GuestClusterSpec struct {
	// infrastructureRef names an object of this namespace, whose CRD has Cluster API's contract label.
	// The GuestCluster becomes its owner. It cannot be changed, added or removed.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="infrastructureRef is immutable"
	InfrastructureRef *InfrastructureReference `json:"infrastructureRef,omitempty"`

	// deletionPolicy says what becomes of the infrastructure when the GuestCluster is deleted. The default is Delete.
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// kubeconfigSecretRef names a Secret of this namespace. Without one, no Node is cleaned up.
	// The kubeconfig must have its credentials inline, and an https server.
	KubeconfigSecretRef *SecretKeyReference `json:"kubeconfigSecretRef,omitempty"`

	// nodeCleanup says which Nodes may be deleted once their pod is gone, and how soon.
	NodeCleanup NodeCleanup `json:"nodeCleanup,omitzero"`

	// clusterNetwork is for the infrastructure's controller, and whatever installs the guest. The operator only checks it.
	ClusterNetwork *ClusterNetwork `json:"clusterNetwork,omitempty"`

	// paused stops node cleanup, and leaves the infrastructure untouched. Deletion waits too.
	Paused bool `json:"paused,omitempty"`
}

// DeletionPolicy says what becomes of a deleted GuestCluster's infrastructure.
//
// +kubebuilder:validation:Enum=Delete;Orphan
type DeletionPolicy string

// The deletion policies.
const (
	DeletionPolicyDelete DeletionPolicy = "Delete"
	DeletionPolicyOrphan DeletionPolicy = "Orphan"
)

// InfrastructureReference names an object of the same namespace. Its CRD's contract label gives the version.
type InfrastructureReference struct {
	// apiGroup has no version, as in planeguard.dev.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	APIGroup string `json:"apiGroup"`
	// kind is spelled as in the object, as in VirtualIPPool.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$`
	Kind string `json:"kind"`
	// name is the object's.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// SecretKeyReference names a value of a Secret in the same namespace.
type SecretKeyReference struct {
	// name is the Secret's.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
	// key is "value" by default, as in Cluster API.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key,omitempty"`
}

// NodeCleanup says which of a guest's Nodes may be deleted once their pod is gone, and how soon.
type NodeCleanup struct {
	// nodeSelector picks the Nodes to look after. The default is all.
	// +mapType=atomic
	// +kubebuilder:validation:MaxProperties=16
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// matchByName takes a Node with no provider ID for the pod of the same name. Use it only where every Node is a pod.
	MatchByName bool `json:"matchByName,omitempty"`
	// controlPlane allows deleting control-plane Nodes, one in each budgetPeriod.
	ControlPlane bool `json:"controlPlane,omitempty"`
	// dryRun reports what would be done, and changes no Node.
	DryRun bool `json:"dryRun,omitempty"`

	// confirmFor is how long a pod must be gone. The default is 1m.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(h|m|s|ms))+$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 30s or 2m"
	ConfirmFor *metav1.Duration `json:"confirmFor,omitempty"`
	// minimumNodeAge protects a new Node. The default is 5m.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(h|m|s|ms))+$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 30s or 2m"
	MinimumNodeAge *metav1.Duration `json:"minimumNodeAge,omitempty"`

	// maxDeletions is the budget for any budgetPeriod: a number, or a percentage of the selected Nodes, rounded up.
	// The default is 20%.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 5000 : self.matches('^([1-9][0-9]?|100)%$')",message="must be a number from 1 to 5000, or a percentage from 1% to 100%"
	MaxDeletions *intstr.IntOrString `json:"maxDeletions,omitempty"`
	// budgetPeriod is 10m by default.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(h|m|s|ms))+$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 30s or 2m"
	BudgetPeriod *metav1.Duration `json:"budgetPeriod,omitempty"`
}

// ClusterNetwork has the fields of Cluster API's.
type ClusterNetwork struct {
	// pods are the ranges of the guest's pods.
	Pods *NetworkRanges `json:"pods,omitempty"`
	// services are the ranges of the guest's Services.
	Services *NetworkRanges `json:"services,omitempty"`
	// serviceDomain is the guest's DNS domain, such as cluster.local.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	ServiceDomain string `json:"serviceDomain,omitempty"`
}

// NetworkRanges are address ranges.
type NetworkRanges struct {
	// cidrBlocks are ranges such as 10.244.0.0/16.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=49
	// +kubebuilder:validation:items:XValidation:rule="isCIDR(self)",message="must be a range such as 10.244.0.0/16"
	CIDRBlocks []string `json:"cidrBlocks"`
}

// APIEndpoint is where a cluster's API server is reached.
type APIEndpoint struct {
	// host is an address or a DNS name.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Host string `json:"host"`
	// port is a TCP port.
	// +required
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port"`
}

// GuestClusterList is a list of GuestClusters.
//
// +kubebuilder:object:root=true
type GuestClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the GuestClusters.
	Items []GuestCluster `json:"items"`
}
