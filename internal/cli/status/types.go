package status

import (
	"github.com/planeguard/planeguard/internal/roll"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// Answer says whether a node can be drained now. Unknown is never to be taken for yes.
type Answer string

// The answers.
const (
	Yes     Answer = "yes"
	No      Answer = "no"
	Unknown Answer = "unknown"
)

// Report is the output of -o json, so its JSON field names must not change.
type Report struct {
	Operator Operator `json:"operator"`
	// Nodes are the members of any guard, and the control-plane nodes.
	Nodes     []Drain       `json:"nodes"`
	Guards    []Guard       `json:"guards"`
	Addresses []Address     `json:"addresses"`
	Cleanup   []CleanupNode `json:"cleanup"`
	Guests    []Guest       `json:"guests"`
	Locks     []Lock        `json:"locks"`
	// Machines has an entry for each of Nodes.
	Machines []Machine `json:"machines"`
	// Rolls are those that have work left.
	Rolls []roll.Roll `json:"rolls"`
	// ServicePools are the pools that give addresses to Services.
	ServicePools []ServicePool `json:"servicePools"`
	// Warnings are the operator's lasting faults, the outages to come, and the sections that could not be read.
	Warnings []string `json:"warnings"`
}

// Operator says how far the rest can be trusted.
type Operator struct {
	// Current is true if the operator is running and its status describes the present spec.
	Current bool `json:"current"`
	// Problem says why Current is false.
	Problem string `json:"problem,omitempty"`
	Version string `json:"version,omitempty"`
}

// Drain is the answer for one node.
type Drain struct {
	Node     string `json:"node"`
	CanDrain Answer `json:"canDrain"`
	Reason   string `json:"reason"`
}

// Machine is what runs on one node. A version is left out if it is not known.
type Machine struct {
	Node string `json:"node"`
	// RebootUnit says whether the unit that makes a reboot wait for its turn runs there.
	RebootUnit Answer `json:"rebootUnit"`
	// RebootProblem says why a reboot would not wait all the same.
	RebootProblem string `json:"rebootProblem,omitempty"`
	Kubelet       string `json:"kubelet,omitempty"`
	// APIServer and Etcd are the tags of their static pods' images.
	APIServer string `json:"apiServer,omitempty"`
	Etcd      string `json:"etcd,omitempty"`
	Runtime   string `json:"runtime,omitempty"`
	Kernel    string `json:"kernel,omitempty"`
	OS        string `json:"os,omitempty"`
}

// Guard is one budget and its members.
type Guard struct {
	Name         string   `json:"name"`
	Namespace    string   `json:"namespace"`
	MinAvailable *int32   `json:"minAvailable,omitempty"`
	Members      []Member `json:"members"`
	// Unverified says what the guard cannot see.
	Unverified string `json:"unverified,omitempty"`
	// Unchecked says where the budget alone judges evictions.
	Unchecked string `json:"unchecked,omitempty"`
	Etcd      *Etcd  `json:"etcd,omitempty"`
	// Certificates are those that the member agents have read.
	Certificates []v1alpha1.CertificateStatus `json:"certificates,omitempty"`
}

// Lock is the maintenance lock of one member under one guard, or the request for it.
type Lock struct {
	Guard string `json:"guard"`
	v1alpha1.LockStatus
}

// Etcd is what the guard's member agents know of etcd.
type Etcd struct {
	Members []EtcdMember `json:"members"`
	Alarms  []string     `json:"alarms"`
}

// EtcdMember is one voter or learner.
type EtcdMember struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// Node is empty if it is not known to run on a member of the guard.
	Node    string `json:"node,omitempty"`
	Learner bool   `json:"learner"`
	Leader  bool   `json:"leader"`
	Down    bool   `json:"down"`
	// These are its database's. Each is left out if it is not known.
	SizeBytes  int64 `json:"sizeBytes,omitempty"`
	InUseBytes int64 `json:"inUseBytes,omitempty"`
	QuotaBytes int64 `json:"quotaBytes,omitempty"`
}

// Member is one row of a guard's table.
type Member struct {
	Node     string            `json:"node"`
	State    string            `json:"state"`
	Guarded  bool              `json:"guarded"`
	Healthy  bool              `json:"healthy"`
	Cordoned bool              `json:"cordoned"`
	Operands map[string]Health `json:"operands"`
	Message  string            `json:"message,omitempty"`
}

// Health is what a member's agent, or else its kubelet, says of an operand.
type Health string

// HealthUnknown means that nothing checks the operand, or that the last report on it cannot be trusted.
const (
	Up            Health = "up"
	Down          Health = "down"
	HealthUnknown Health = "unknown"
)

// Address is a virtual IP. A pool that serves none has one entry with no address.
type Address struct {
	Address string `json:"address,omitempty"`
	Pool    string `json:"pool"`
	// StaticPod is set in place of Pool if no pool reports on the address. Its holder is then not known.
	StaticPod     string `json:"staticPod,omitempty"`
	Holder        string `json:"holder,omitempty"`
	PreferredNode string `json:"preferredNode,omitempty"`
	// Problem says why the pool is not Ready.
	Problem string `json:"problem,omitempty"`
}

// ServicePool is how one pool's addresses for Services are used.
type ServicePool struct {
	Pool string `json:"pool"`
	v1alpha1.PoolServicesStatus
	// Problem says why the pool is not Ready.
	Problem string `json:"problem,omitempty"`
}

// CleanupNode is a Node that is not Ready, and why it is still there.
type CleanupNode struct {
	// Guest is empty for a Node of this cluster.
	Guest    string `json:"guest,omitempty"`
	Node     string `json:"node"`
	Reason   string `json:"reason"`
	HeldBack bool   `json:"heldBack"`
	Message  string `json:"message,omitempty"`
}

// Guest is a GuestCluster.
type Guest struct {
	Name      string `json:"name"`
	Phase     string `json:"phase"`
	Endpoint  string `json:"endpoint,omitempty"`
	Reachable bool   `json:"reachable"`
	// OmittedNodes counts the Nodes that await cleanup but did not fit in the GuestCluster's status.
	OmittedNodes int32  `json:"omittedNodes,omitempty"`
	Message      string `json:"message,omitempty"`
}
