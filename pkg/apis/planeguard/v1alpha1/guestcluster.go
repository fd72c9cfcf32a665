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
// +kubebuilder:resource:shortName=guest;guests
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

	// spec names the guest's infrastructure and kubeconfig, and configures its node cleanup.
	// +kubebuilder:default={}
	Spec GuestClusterSpec `json:"spec"`
	// status is the state of the guest and its infrastructure, as the operator last observed it.
	Status GuestClusterStatus `json:"status,omitempty"`
}

// GuestClusterSpec names a guest's infrastructure and kubeconfig, and configures its node cleanup.
//
// +kubebuilder:validation:XValidation:rule="has(self.infrastructureRef) == has(oldSelf.infrastructureRef)",message="infrastructureRef is immutable, so it cannot be added or removed"
type GuestClusterSpec struct {
	// infrastructureRef names an object in this namespace, such as a VirtualIPPool, whose CRD has Cluster API's
	// contract label. The GuestCluster becomes its owner, unless deletionPolicy is Orphan. This field cannot be
	// changed, added or removed later.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="infrastructureRef is immutable"
	InfrastructureRef *InfrastructureReference `json:"infrastructureRef,omitempty"`

	// deletionPolicy is Delete (the default) to delete the infrastructure with the GuestCluster, or Orphan to keep it.
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// kubeconfigSecretRef names the Secret in this namespace that contains the guest's kubeconfig, which needs an
	// https server and inline credentials. By default there is none, and no Node is cleaned up.
	KubeconfigSecretRef *SecretKeyReference `json:"kubeconfigSecretRef,omitempty"`

	// nodeCleanup says which Nodes may be deleted once their pod is gone, and how soon.
	NodeCleanup NodeCleanup `json:"nodeCleanup,omitzero"`

	// clusterNetwork is read by the infrastructure's controller or the guest's installer. The operator ignores it.
	ClusterNetwork *ClusterNetwork `json:"clusterNetwork,omitempty"`

	// paused stops node cleanup, adoption of the infrastructure, and deletion. The default is false.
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
	// apiGroup is the object's API group without a version, such as planeguard.dev.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	APIGroup string `json:"apiGroup"`
	// kind is the object's kind, such as VirtualIPPool. Letter case matters.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$`
	Kind string `json:"kind"`
	// name is the name of the object.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// SecretKeyReference names a value of a Secret in the same namespace.
type SecretKeyReference struct {
	// name is the name of the Secret.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
	// key is the key in the Secret's data that contains the kubeconfig. The default is "value", as in Cluster API.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key,omitempty"`
}

// NodeCleanup says which of a guest's Nodes may be deleted once their pod is gone, and how soon.
//
// +kubebuilder:validation:XValidation:rule="!has(self.matchByNameSchemes) || size(self.matchByNameSchemes) == 0 || has(self.matchByName) && self.matchByName",message="matchByNameSchemes needs matchByName: true"
type NodeCleanup struct {
	// nodeSelector limits cleanup to the Nodes that have all of these labels. The default is every Node.
	// +mapType=atomic
	// +kubebuilder:validation:MaxProperties=16
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// matchByName matches a Node that has no spec.providerID to the pod of the same name. Use it only where every
	// Node is a pod. The default is false.
	MatchByName bool `json:"matchByName,omitempty"`
	// matchByNameSchemes makes matchByName cover the Nodes whose spec.providerID has one of these schemes, such as k3s
	// for k3s://NAME. By default those Nodes are never deleted.
	// +listType=set
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z][-+.a-z0-9]*$`
	MatchByNameSchemes []string `json:"matchByNameSchemes,omitempty"`
	// controlPlane allows deleting control-plane Nodes, one in each budgetPeriod. The default is false.
	ControlPlane bool `json:"controlPlane,omitempty"`
	// dryRun reports what would be done in status.nodes, and changes no Node. The default is false.
	DryRun bool `json:"dryRun,omitempty"`
	// confirmFor is how long a Node's pod must be gone before the Node is deleted. The default is 1m.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(h|m|s|ms))+$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 30s or 2m"
	ConfirmFor *metav1.Duration `json:"confirmFor,omitempty"`
	// minimumNodeAge is how old a Node must be before it can be deleted. The default is 5m.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(h|m|s|ms))+$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 30s or 2m"
	MinimumNodeAge *metav1.Duration `json:"minimumNodeAge,omitempty"`

	// maxDeletions is how many Nodes may be deleted in any budgetPeriod: a number, or a percentage of the selected
	// Nodes, rounded up. The default is 20%.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 5000 : self.matches('^([1-9][0-9]?|100)%$')",message="must be a number from 1 to 5000, or a percentage from 1% to 100%"
	MaxDeletions *intstr.IntOrString `json:"maxDeletions,omitempty"`
	// budgetPeriod is how long a deletion counts towards maxDeletions. The default is 10m.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(h|m|s|ms))+$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 30s or 2m"
	BudgetPeriod *metav1.Duration `json:"budgetPeriod,omitempty"`
}

// ClusterNetwork has the fields of Cluster API's.
type ClusterNetwork struct {
	// pods are the address ranges of the guest's pods.
	Pods *NetworkRanges `json:"pods,omitempty"`
	// services are the address ranges of the guest's Services.
	Services *NetworkRanges `json:"services,omitempty"`
	// serviceDomain is the guest's DNS domain, such as cluster.local.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	ServiceDomain string `json:"serviceDomain,omitempty"`
}

// NetworkRanges are address ranges.
type NetworkRanges struct {
	// cidrBlocks are address ranges in CIDR notation, such as 10.244.0.0/16.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=49
	// +kubebuilder:validation:items:Format=cidr
	CIDRBlocks []string `json:"cidrBlocks"`
}

// APIEndpoint is where a cluster's API server is reached.
type APIEndpoint struct {
	// host is the IP address or DNS name of the API server.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Host string `json:"host"`
	// port is the TCP port of the API server.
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
