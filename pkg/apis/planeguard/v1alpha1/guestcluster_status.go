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

// GuestClusterStatus is what the operator last saw.
type GuestClusterStatus struct {
	// phase is Pending until the infrastructure is adopted, Provisioning until that is provisioned, and then
	// Provisioned, as it is at once with no infrastructure. It is Failed while the infrastructure reports a failure
	// or is someone else's, and Deleting at the end.
	Phase GuestPhase `json:"phase,omitempty"`

	// conditions are of six types.
	// InfrastructureReady: the infrastructure is provisioned, and reports no failure and no false Ready condition.
	// KubeconfigValid: the Secret's kubeconfig is accepted. While it is False, the last good one may be in use.
	// GuestReachable: the guest answers, and its Nodes are being watched.
	// NodeCleanupBlocked: a Node that may be dead is held back.
	// Paused: spec.paused is in force.
	// Deleting: the GuestCluster is being deleted; the message says what that waits for.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// controlPlaneEndpoint is the infrastructure's, while that is provisioned.
	ControlPlaneEndpoint *APIEndpoint `json:"controlPlaneEndpoint,omitempty"`
	// failureReason is the infrastructure's, for as long as that reports one.
	FailureReason string `json:"failureReason,omitempty"`
	// failureMessage is the infrastructure's, for as long as that reports one.
	FailureMessage string `json:"failureMessage,omitempty"`

	// infrastructure is written before the object is adopted, so that deletion knows whether there can be anything to wait for.
	Infrastructure *InfrastructureRecord `json:"infrastructure,omitempty"`

	// nodes are the guest's selected Nodes that are not Ready, at most 100. Those held back come first.
	// +listType=atomic
	Nodes []GuestNodeStatus `json:"nodes,omitempty"`
	// omittedNodes counts those that did not fit.
	OmittedNodes int32 `json:"omittedNodes,omitempty"`
}

// InfrastructureRecord identifies the object that a GuestCluster may own.
type InfrastructureRecord struct {
	// crd is the name of its CustomResourceDefinition.
	// +required
	CRD string `json:"crd"`
	// uid is the object's.
	// +required
	UID types.UID `json:"uid"`
}

// GuestNodeStatus says why a Node that is not Ready is still there.
type GuestNodeStatus struct {
	// name is the Node's.
	// +required
	Name string `json:"name"`
	// reason is one word, which is also that of the Node's event in the guest.
	// +required
	Reason string `json:"reason"`
	// message is one line for people.
	Message string `json:"message,omitempty"`
	// heldBack is whether the Node may be dead, and is kept by a failure, a safeguard or a setting.
	HeldBack bool `json:"heldBack,omitempty"`
}
