package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// VirtualIPPool keeps each of its addresses on one of a set of nodes, and moves it when that node fails.
// Its agents run in the pool's namespace, which must be at the privileged Pod Security level.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=vipp
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1alpha1"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.spec.controlPlaneEndpoint) || has(self.spec.controlPlaneEndpoint) && self.spec.controlPlaneEndpoint == oldSelf.spec.controlPlaneEndpoint",message="spec.controlPlaneEndpoint cannot be changed or removed"
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 50 && !self.metadata.name.contains('.')",message="metadata.name must have at most 50 characters and no dot"
// +kubebuilder:printcolumn:name=Address,type=string,JSONPath=`.status.addresses[0].address`,description="The first address"
// +kubebuilder:printcolumn:name=Holder,type=string,JSONPath=`.status.addresses[0].holder`,description="The node that has the first address"
// +kubebuilder:printcolumn:name=Available,type=string,JSONPath=`.status.conditions[?(@.type=="Available")].status`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type VirtualIPPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says which addresses to keep, and where. If it is refused, the last good one keeps serving.
	// +required
	Spec VirtualIPPoolSpec `json:"spec"`
	// status is what is being served, and by whom.
	Status VirtualIPPoolStatus `json:"status,omitempty"`
}

// Transport is how VRRP adverts travel between nodes.
//
// +kubebuilder:validation:Enum=Multicast;Unicast
type Transport string

// The transports.
const (
	TransportMulticast Transport = "Multicast"
	TransportUnicast   Transport = "Unicast"
)

// VirtualIPPoolSpec says which addresses to keep, and where.
//
// +kubebuilder:validation:XValidation:rule="!has(self.controlPlaneEndpoint) || self.controlPlaneEndpoint.host in self.addresses",message="controlPlaneEndpoint.host must be one of the addresses, spelled the same"
type VirtualIPPoolSpec struct {
	// addresses are IPv4 or IPv6 addresses, without a prefix length. Each takes one of the cluster's 255 router IDs.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=255
	// +kubebuilder:validation:items:MaxLength=45
	Addresses []string `json:"addresses"`

	// nodeSelector picks the nodes, at most 64. The default is every node.
	// +mapType=atomic
	// +kubebuilder:validation:MaxProperties=16
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// tolerations let the agents run on tainted nodes, such as the control plane's.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// interface carries the addresses on every node. By default each goes to the interface whose subnet contains it.
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9][-a-zA-Z0-9_.]{0,14}$`
	Interface string `json:"interface,omitempty"`

	// transport is Multicast by default. Unicast is for networks that drop multicast.
	Transport Transport `json:"transport,omitempty"`

	// advertIntervalMilliseconds is how often a holder says that it is alive. Failover takes about three of these.
	// The default is 100.
	// +kubebuilder:validation:Minimum=50
	// +kubebuilder:validation:Maximum=10000
	// +kubebuilder:validation:MultipleOf=10
	AdvertIntervalMilliseconds int32 `json:"advertIntervalMilliseconds,omitempty"`

	// healthcheck keeps the addresses on nodes that pass it. If none does, they stay up all the same.
	Healthcheck *Healthcheck `json:"healthcheck,omitempty"`

	// virtualRouterIDs overrides the choice of VRRP router IDs. An address gets its own last byte where that is free.
	VirtualRouterIDs *VirtualRouterIDs `json:"virtualRouterIDs,omitempty"`

	// controlPlaneEndpoint makes the pool fit to be a GuestCluster's infrastructure. Its host is one of the addresses,
	// and its port is where the guest's API server listens on the pool's nodes. Once set, it cannot be changed.
	ControlPlaneEndpoint *APIEndpoint `json:"controlPlaneEndpoint,omitempty"`
}

// RouterID is a VRRP virtual router ID. No two users of one network may share one.
//
// +kubebuilder:validation:Minimum=1
// +kubebuilder:validation:Maximum=255
type RouterID int32

// VirtualRouterIDs overrides the choice of router IDs.
type VirtualRouterIDs struct {
	// excluded are never given to this pool's addresses. An address that has one gets another.
	// +listType=set
	// +kubebuilder:validation:MaxItems=255
	Excluded []RouterID `json:"excluded,omitempty"`

	// pinned gives addresses a fixed ID.
	// +listType=map
	// +listMapKey=address
	// +kubebuilder:validation:MaxItems=255
	Pinned []PinnedRouterID `json:"pinned,omitempty"`
}

// PinnedRouterID gives an address a fixed router ID.
type PinnedRouterID struct {
	// address is one of spec.addresses.
	// +required
	// +kubebuilder:validation:MaxLength=45
	Address string `json:"address"`
	// id is its router ID.
	// +required
	ID RouterID `json:"id"`
}

// Healthcheck is a check that each agent makes of its own node.
//
// +kubebuilder:validation:XValidation:rule="has(self.httpGet) != has(self.tcpSocket)",message="set either httpGet or tcpSocket"
type Healthcheck struct {
	// httpGet passes on a status from 200 to 399. It follows no redirect and checks no certificate.
	HTTPGet *HTTPGetCheck `json:"httpGet,omitempty"`
	// tcpSocket passes if a connection opens.
	TCPSocket *TCPSocketCheck `json:"tcpSocket,omitempty"`

	// periodMilliseconds is the time between checks. The default is 100.
	// +kubebuilder:validation:Minimum=50
	// +kubebuilder:validation:Maximum=60000
	PeriodMilliseconds int32 `json:"periodMilliseconds,omitempty"`
	// timeoutMilliseconds is how long a check may take. The default is 2000.
	// +kubebuilder:validation:Minimum=50
	// +kubebuilder:validation:Maximum=60000
	TimeoutMilliseconds int32 `json:"timeoutMilliseconds,omitempty"`
	// failureThreshold is how many failures in a row make a node unhealthy. The default is 2.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	FailureThreshold int32 `json:"failureThreshold,omitempty"`
	// successThreshold is how many passes in a row make it healthy again. The default is 10.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	SuccessThreshold int32 `json:"successThreshold,omitempty"`
}

// CheckHost is the address of its own node that an agent checks.
//
// +kubebuilder:validation:Enum=NodeIP;Loopback
type CheckHost string

// The hosts of a health check.
const (
	CheckHostNodeIP   CheckHost = "NodeIP"
	CheckHostLoopback CheckHost = "Loopback"
)

// TCPSocketCheck is a port of the agent's node.
type TCPSocketCheck struct {
	// host is NodeIP by default.
	Host CheckHost `json:"host,omitempty"`
	// port is the port to connect to.
	// +required
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port"`
}

// HTTPGetCheck is a URL on the agent's node.
type HTTPGetCheck struct {
	TCPSocketCheck `json:",inline"`

	// scheme is HTTPS by default.
	// +kubebuilder:validation:Enum=HTTP;HTTPS
	Scheme corev1.URIScheme `json:"scheme,omitempty"`
	// path may have a query. The default is /healthz.
	// +kubebuilder:validation:MaxLength=1024
	Path string `json:"path,omitempty"`
}

// VirtualIPPoolList is a list of VirtualIPPools.
//
// +kubebuilder:object:root=true
type VirtualIPPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the pools.
	Items []VirtualIPPool `json:"items"`
}
