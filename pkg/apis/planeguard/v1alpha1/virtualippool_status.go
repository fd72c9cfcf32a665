package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The condition types of a VirtualIPPool.
const (
	PoolConfigured = "Configured"
	PoolAvailable  = "Available"
	PoolConflict   = "Conflict"
	PoolReady      = "Ready"
	PoolPaused     = "Paused"
)

// VirtualIPPoolStatus says what is being served, and by which nodes. It is also the controller's only record.
type VirtualIPPoolStatus struct {
	// conditions are of these types.
	// Configured: the spec is accepted, and the agents' objects are written. If not, status.serving stays in force.
	// Available: every accepted address is served by a node.
	// Conflict: several nodes serve one address, something outside the pool has one of its addresses, or a router
	// outside the pool uses one of its router IDs.
	// Ready: the pool is Configured and Available with no Conflict, every serving node passes the health check,
	// and every node that is Ready and not cordoned runs the current config, so that it could take over.
	// Paused, only for Cluster API: the pool or its Cluster is paused. The agents go on as they are, and the rest of
	// the status is not kept up to date.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// addresses are the accepted addresses, each with the node that serves it.
	// +listType=atomic
	Addresses []AddressStatus `json:"addresses,omitempty"`

	// services says how the addresses for Services are used.
	Services *PoolServicesStatus `json:"services,omitempty"`

	// nodes are those that the pool selects, and those whose agent has yet to stop.
	// +listType=atomic
	Nodes []PoolNodeStatus `json:"nodes,omitempty"`

	// serving is the spec in force, which is the last one that the operator accepted.
	Serving *VirtualIPPoolSpec `json:"serving,omitempty"`

	// initialization is for Cluster API, and is set only if the spec has a controlPlaneEndpoint.
	Initialization *Initialization `json:"initialization,omitempty"`
}

// Initialization is part of Cluster API's contract for infrastructure.
type Initialization struct {
	// provisioned is true once spec.controlPlaneEndpoint.host is allocated to this pool. It does not wait for the
	// health check, since the API server's certificate must have the address first. It then stays true.
	// +required
	Provisioned bool `json:"provisioned"`
}

// AddressStatus says where an address should be, and where it is.
type AddressStatus struct {
	// address is the virtual IP, in its canonical spelling.
	// +required
	Address string `json:"address"`
	// preferredNode serves the address whenever that node is up and healthy.
	PreferredNode string `json:"preferredNode,omitempty"`
	// standbyNode is the first to take over if preferredNode fails.
	StandbyNode string `json:"standbyNode,omitempty"`
	// holder is the node that serves the address now. If several do, the Conflict condition names them.
	Holder string `json:"holder,omitempty"`
	// virtualRouterID is the address's VRRP router ID.
	// +required
	VirtualRouterID RouterID `json:"virtualRouterID"`
}

// PoolServicesStatus says how a pool's addresses for Services are used. Each Service's own status has its addresses.
type PoolServicesStatus struct {
	// assigned is how many addresses Services have.
	// +required
	Assigned int32 `json:"assigned"`
	// free is how many more they can get.
	// +required
	Free int32 `json:"free"`
	// retained are addresses that have left the spec, and that Services still have.
	// +listType=atomic
	Retained []string `json:"retained,omitempty"`
	// holders are the nodes that serve the addresses now.
	// +listType=atomic
	Holders []ServiceHolder `json:"holders,omitempty"`
	// pending are the first 20 Services that could use this pool, and lack what they ask for.
	// +listType=atomic
	Pending []PendingService `json:"pending,omitempty"`
}

// ServiceHolder is a node that serves addresses of Services.
type ServiceHolder struct {
	// node is the name of the Node.
	// +required
	Node string `json:"node"`
	// count is how many addresses it serves.
	// +required
	Count int32 `json:"count"`
	// withoutStandby is how many of them no other Active node could take. With externalTrafficPolicy Local, a node
	// needs an endpoint of the Service.
	WithoutStandby int32 `json:"withoutStandby,omitempty"`
	// addresses lists them, with neighbours joined into ranges.
	// +listType=atomic
	Addresses []string `json:"addresses,omitempty"`
}

// PendingService is a Service that lacks an address, or the address that it asks for.
type PendingService struct {
	// name is the Service's namespace and name, with a slash between them.
	// +required
	Name string `json:"name"`
	// reason is the cause, in one word.
	// +required
	Reason string `json:"reason"`
	// message says what to do.
	Message string `json:"message,omitempty"`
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
	// name is the name of the Node.
	// +required
	Name string `json:"name"`
	// zone is the Node's topology.kubernetes.io/zone label.
	Zone string `json:"zone,omitempty"`
	// role is Active for a node that gets its share of the addresses. A node that is cordoned, locked for
	// maintenance, not Ready or no longer selected is a LastResort, which takes an address only if no healthy Active
	// one can. While a node is in maintenance and no other is in service, those that are only cordoned are Active.
	// A Joining node takes none until its agent runs and, with Unicast, the others send to it. With
	// spec.staticPod, Joining means that the node's static pod does not answer the pool's agent.
	// +required
	Role PoolRole `json:"role"`
	// message says what is wrong with the node's agent or health check, if anything is.
	Message string `json:"message,omitempty"`
}
