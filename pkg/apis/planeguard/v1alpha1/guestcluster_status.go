package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The condition types of a GuestCluster.
const (
	GuestInfrastructureReady = "InfrastructureReady"
	GuestKubeconfigValid     = "KubeconfigValid"
	GuestReachable           = "GuestReachable"
	GuestNodeCleanupBlocked  = "NodeCleanupBlocked"
	GuestPaused              = "Paused"
	GuestDeleting            = "Deleting"
)

// GuestPhase sums a GuestCluster up for people. Programs should read the conditions.
//
// +kubebuilder:validation:Enum=Pending;Provisioning;Provisioned;Failed;Deleting
type GuestPhase string

// The phases.
const (
	PhasePending      GuestPhase = "Pending"
	PhaseProvisioning GuestPhase = "Provisioning"
	PhaseProvisioned  GuestPhase = "Provisioned"
	PhaseFailed       GuestPhase = "Failed"
	PhaseDeleting     GuestPhase = "Deleting"
)

// GuestClusterStatus is the state of a guest and its infrastructure, as the operator last observed it.
type GuestClusterStatus struct {
	// phase is Pending until the infrastructure is adopted, Provisioning until that is provisioned, and then
	// Provisioned. A guest with no infrastructureRef is Provisioned at once. The phase is Failed while the
	// infrastructure reports a failure or has another owner, and Deleting once the GuestCluster is being deleted.
	Phase GuestPhase `json:"phase,omitempty"`

	// conditions have these types, each of which is True in the case given.
	// InfrastructureReady: the infrastructure is provisioned, and reports no failure and no false Ready condition.
	// KubeconfigValid: the Secret's kubeconfig is accepted. While it is False, the last good one may be in use.
	// GuestReachable: the guest answers, and its Nodes are being watched.
	// NodeCleanupBlocked: a Node may be dead, but its deletion is blocked; status.nodes says why.
	// Paused: spec.paused is set.
	// Deleting: the GuestCluster is being deleted; the message says what that waits for.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// controlPlaneEndpoint is where the guest's API server is reached, copied from the provisioned infrastructure.
	ControlPlaneEndpoint *APIEndpoint `json:"controlPlaneEndpoint,omitempty"`
	// failureReason is copied from the infrastructure, for as long as that reports a failure.
	FailureReason string `json:"failureReason,omitempty"`
	// failureMessage is copied from the infrastructure, for as long as that reports a failure.
	FailureMessage string `json:"failureMessage,omitempty"`

	// infrastructure identifies the adopted object. It is set before adoption, so that deletion cannot miss it.
	Infrastructure *InfrastructureRecord `json:"infrastructure,omitempty"`

	// nodes lists up to 100 of the guest's selected Nodes that are not Ready. Those with heldBack set come first.
	// +listType=atomic
	Nodes []GuestNodeStatus `json:"nodes,omitempty"`
	// omittedNodes is how many more Nodes are not Ready than status.nodes lists.
	OmittedNodes int32 `json:"omittedNodes,omitempty"`
}

// InfrastructureRecord identifies the object that a GuestCluster may own.
type InfrastructureRecord struct {
	// crd is the name of the object's CustomResourceDefinition.
	// +required
	CRD string `json:"crd"`
	// uid is the UID of the object.
	// +required
	UID types.UID `json:"uid"`
}

// GuestNodeStatus says why a Node that is not Ready is still there.
type GuestNodeStatus struct {
	// name is the name of the Node.
	// +required
	Name string `json:"name"`
	// reason says in one word why the Node is still there. The Node's event in the guest has the same reason.
	// +required
	Reason string `json:"reason"`
	// message explains the reason to people, in one line.
	Message string `json:"message,omitempty"`
	// heldBack is true if the Node may be dead, but a failure, a safeguard or a setting blocks its deletion.
	HeldBack bool `json:"heldBack,omitempty"`
}
