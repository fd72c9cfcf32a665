package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The condition types of a VirtualIPPool.
const (
	PoolConfigured = "Configured"
	PoolAvailable  = "Available"
	PoolConflict   = "Conflict"
	PoolReady      = "Ready"
)

// VirtualIPPoolStatus is what is being served, and by whom. It is also the controller's only record.
type VirtualIPPoolStatus struct {
	// conditions are of four types.
	// Configured: the spec is accepted, and the agents' objects match it. While it is False, the last good spec serves.
	// Available: every address being served has a holder.
	// Conflict: an address has several holders, or a foreign router is using one of the router IDs.
	// Ready: the pool is Configured and Available with no Conflict, every holder passes the health check,
	// and every node that is Ready and not cordoned runs the current config, so that it could take over.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// addresses are those being served.
	// +listType=atomic
	Addresses []AddressStatus `json:"addresses,omitempty"`

	// nodes are those that the pool selects, and those whose agent has yet to stop.
	// +listType=atomic
	Nodes []PoolNodeStatus `json:"nodes,omitempty"`

	// serving is the last spec that was accepted.
	Serving *VirtualIPPoolSpec `json:"serving,omitempty"`

	// initialization is there if the spec has a controlPlaneEndpoint.
	Initialization *Initialization `json:"initialization,omitempty"`
}

// Initialization is part of Cluster API's contract for infrastructure.
type Initialization struct {
	// provisioned is whether the address of the controlPlaneEndpoint is booked for this pool. It waits for no
	// health check, since the API server's certificate must have the address first.
	// +required
	Provisioned bool `json:"provisioned"`
}

// AddressStatus says where an address should be, and where it is.
type AddressStatus struct {
	// address is in its canonical spelling.
	// +required
	Address string `json:"address"`
	// preferredNode has the address whenever it is up and healthy.
	PreferredNode string `json:"preferredNode,omitempty"`
	// standbyNode is the first to take over.
	StandbyNode string `json:"standbyNode,omitempty"`
	// holder is the node whose kernel has the address. If several have, the Conflict condition names them.
	Holder string `json:"holder,omitempty"`
	// virtualRouterID is the address's VRRP router ID.
	// +required
	VirtualRouterID RouterID `json:"virtualRouterID"`
}

// PoolRole is the part that a node plays in a pool.
//
// +kubebuilder:validation:Enum=Active;LastResort;Joining
type PoolRole string

// The roles.
const (
	RoleActive     PoolRole = "Active"
	RoleLastResort PoolRole = "LastResort"
	RoleJoining    PoolRole = "Joining"
)

// PoolNodeStatus is a node of a pool.
type PoolNodeStatus struct {
	// name is the Node's.
	// +required
	Name string `json:"name"`
	// zone is the Node's topology.kubernetes.io/zone label.
	Zone string `json:"zone,omitempty"`
	// role is Active for a node that gets its share of the addresses. A node that is cordoned, not Ready or no longer
	// selected is a LastResort, which takes an address only if no healthy Active one can. A Joining node takes none
	// until its agent runs and, with Unicast, the others send to it.
	// +required
	Role PoolRole `json:"role"`
	// message says what is wrong with the node's agent or health check, if anything is.
	Message string `json:"message,omitempty"`
}
