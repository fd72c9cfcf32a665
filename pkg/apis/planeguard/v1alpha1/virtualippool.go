package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// More validation of addresses, nodeSelector and tolerations is added to the CRDs by hack/tools/crds/rules.go.

// VirtualIPPool keeps each of its addresses on one of a set of nodes, and moves it when that node fails.
// Its agents run in the operator's namespace.
//
// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=vipp
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1alpha1"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.spec.controlPlaneEndpoint) || has(self.spec.controlPlaneEndpoint) && self.spec.controlPlaneEndpoint == oldSelf.spec.controlPlaneEndpoint",message="spec.controlPlaneEndpoint cannot be changed or removed"
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 50 && !self.metadata.name.contains('.')",message="metadata.name must have at most 50 characters and no dot"
// +kubebuilder:printcolumn:name=Address,type=string,JSONPath=`.status.addresses[0].address`,description="The first address"
// +kubebuilder:printcolumn:name=Holder,type=string,JSONPath=`.status.addresses[0].holder`,description="The node that serves the first address"
// +kubebuilder:printcolumn:name=Services,type=integer,JSONPath=`.status.services.assigned`,description="The addresses that Services have"
// +kubebuilder:printcolumn:name=Available,type=string,JSONPath=`.status.conditions[?(@.type=="Available")].status`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type VirtualIPPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says which addresses to serve, and on which nodes. If the operator refuses an edit, the Configured
	// condition says why, and the last accepted spec stays in force.
	// +required
	Spec VirtualIPPoolSpec `json:"spec"`
	// status says which addresses are being served, and by which nodes.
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

// VirtualIPPoolSpec says which addresses to serve, and on which nodes.
//
// +kubebuilder:validation:XValidation:rule="!has(self.controlPlaneEndpoint) || has(self.addresses) && self.controlPlaneEndpoint.host in self.addresses",message="controlPlaneEndpoint.host must be one of the addresses, spelled the same"
// +kubebuilder:validation:XValidation:rule="(has(self.addresses) || has(self.services)) != has(self.staticPod)",message="set addresses, services or both, or else staticPod"
type VirtualIPPoolSpec struct {
	// addresses are virtual IPs for servers on the nodes themselves. Each entry is an IPv4 or IPv6 address, a range
	// such as 198.51.100.200-198.51.100.203, or a CIDR. Each address uses one of the cluster's 255 VRRP router IDs.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=255
	// +kubebuilder:validation:items:MaxLength=96
	Addresses []string `json:"addresses,omitempty"`

	// services has the addresses that the pool gives to Services of type LoadBalancer.
	Services *PoolServices `json:"services,omitempty"`

	// staticPod is the name of a static pod from planeguard vip-manifest. The pool then serves nothing itself. It
	// reports on that pod's addresses, and moves them off a node that is cordoned or locked. Only nodeSelector,
	// tolerations and resources apply, and the pool must be in the operator's namespace.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	StaticPod string `json:"staticPod,omitempty"`

	// nodeSelector has the labels of the nodes that may serve the addresses. It may select at most 64 nodes.
	// The default is every node whose taints are tolerated.
	// +mapType=atomic
	// +kubebuilder:validation:MaxProperties=16
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// tolerations let the agents run on tainted nodes, such as the control plane's.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// resources are those of each agent. The defaults are requests of 100m and 48Mi, and limits of two CPUs and 256Mi.
	// A lower CPU limit can make healthy nodes look dead.
	Resources *Resources `json:"resources,omitempty"`

	// interface is the name of the network interface that gets the addresses, and is the same on every node.
	// By default each address goes to the interface whose subnet contains it.
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9][-a-zA-Z0-9_.]{0,14}$`
	Interface string `json:"interface,omitempty"`

	// transport is how the nodes send VRRP adverts to each other. The default is Multicast. Use Unicast on a network
	// that drops multicast.
	Transport Transport `json:"transport,omitempty"`

	// advertIntervalMilliseconds is how often the node that serves an address tells the others that it is alive.
	// A failover takes about three intervals. The default is 100.
	// +kubebuilder:validation:Minimum=20
	// +kubebuilder:validation:Maximum=10000
	// +kubebuilder:validation:MultipleOf=10
	AdvertIntervalMilliseconds int32 `json:"advertIntervalMilliseconds,omitempty"`

	// healthcheck is run on each node, and the addresses move to nodes that pass it. If no node passes, the addresses
	// are still served. By default there is no check.
	Healthcheck *Healthcheck `json:"healthcheck,omitempty"`

	// skipDuplicateCheck takes an address even if another machine answers for it. Set it on a network that answers ARP
	// or NDP for the addresses itself, as a router with proxy ARP does.
	SkipDuplicateCheck bool `json:"skipDuplicateCheck,omitempty"`

	// virtualRouterIDs overrides the choice of VRRP router IDs. By default an address gets its own last byte as
	// its ID if that is free, and otherwise the highest free ID.
	VirtualRouterIDs *VirtualRouterIDs `json:"virtualRouterIDs,omitempty"`

	// controlPlaneEndpoint lets a GuestCluster name this pool in its infrastructureRef. Its host must be one of
	// addresses, and its port is where the guest's API server listens on the pool's nodes. It cannot be changed later.
	ControlPlaneEndpoint *APIEndpoint `json:"controlPlaneEndpoint,omitempty"`
}

// PoolServices says which addresses Services may get, and which Services.
type PoolServices struct {
	// addresses are IPv4 or IPv6 addresses, ranges and CIDRs. If you remove one that a Service has, the Service keeps
	// it. At most 4096 of a pool's addresses can be in use.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=96
	Addresses []string `json:"addresses"`

	// namespaceSelector picks the namespaces whose Services may get an address. The default is all. A pool outside the
	// operator's namespace serves only its own.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// onlyOnRequest gives an address only to a Service that names the pool, or asks for one of its addresses. It is
	// MetalLB's autoAssign set to false.
	OnlyOnRequest bool `json:"onlyOnRequest,omitempty"`
}

// RouterID is a VRRP virtual router ID. No two users of one network may share one.
//
// +kubebuilder:validation:Minimum=1
// +kubebuilder:validation:Maximum=255
type RouterID int32

// VirtualRouterIDs overrides the choice of router IDs.
type VirtualRouterIDs struct {
	// excluded are IDs that this pool must not use. An address that has one of them gets another ID.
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
	// id is the router ID that the address gets.
	// +required
	ID RouterID `json:"id"`
}

// Healthcheck is a check that each agent makes of its own node.
//
// +kubebuilder:validation:XValidation:rule="has(self.httpGet) != has(self.tcpSocket)",message="set either httpGet or tcpSocket"
type Healthcheck struct {
	// httpGet sends a request, and passes on a status from 200 to 399. It follows no redirect and checks no
	// certificate. A server that answers 401 or 403 ranks between one that passes and one that fails. Set either
	// httpGet or tcpSocket.
	HTTPGet *HTTPGetCheck `json:"httpGet,omitempty"`
	// tcpSocket passes if a TCP connection opens.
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
	// successThreshold is how many passes in a row make a node healthy again. The default is 10.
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
	// host is the address to connect to: NodeIP for the node's own, or Loopback. The default is NodeIP.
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

	// scheme is HTTP or HTTPS. The default is HTTPS.
	// +kubebuilder:validation:Enum=HTTP;HTTPS
	Scheme corev1.URIScheme `json:"scheme,omitempty"`
	// path is the URL's path, and may include a query. The default is /healthz.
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
