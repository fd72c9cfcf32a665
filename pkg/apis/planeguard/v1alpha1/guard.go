package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Preset names a ready-made set of operands.
//
// +kubebuilder:validation:Enum=Kubeadm;RKE2;K3s
type Preset string

const (
	// PresetKubeadm covers the static pods of a kubeadm control plane.
	PresetKubeadm Preset = "Kubeadm"
	// PresetRKE2 covers the static pods of RKE2's servers.
	PresetRKE2 Preset = "RKE2"
	// PresetK3s covers the programs that run inside k3s's servers.
	PresetK3s Preset = "K3s"
)

// Guard runs a guard pod on every member node, under one PodDisruptionBudget that lets one node be drained at a time.
//
// +kubebuilder:validation:XValidation:rule="has(self.preset) != has(self.operands)",message="set either preset or operands"
// +kubebuilder:validation:XValidation:rule="has(self.preset) || has(self.__namespace__)",message="namespace is required without a preset"
// +kubebuilder:validation:XValidation:rule="has(self.preset) || !has(self.etcd) && !has(self.memberAgentPort)",message="etcd and memberAgentPort need a preset"
// +kubebuilder:validation:XValidation:rule="has(self.preset) || !has(self.fleetLockPort)",message="fleetLockPort needs a preset"
// +kubebuilder:validation:XValidation:rule="!has(self.preset) || !has(self.unhealthyPodEvictionPolicy) || self.unhealthyPodEvictionPolicy != 'AlwaysAllow'",message="unhealthyPodEvictionPolicy cannot be AlwaysAllow with a preset, since it would skip the count of etcd's votes; a member that is down can go without it"
type Guard struct {
	// name identifies the guard. Its pods are called <name>-guard-<node>, and its budget <name>-guard-pdb.
	// +required
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// preset is a ready-made list of operands: etcd, kube-apiserver, kube-controller-manager and kube-scheduler, as
	// that installer runs them. It runs the member agent, which checks them on each member and asks etcd for its
	// voters. It also turns on hostNetwork.
	Preset Preset `json:"preset,omitempty"`

	// etcd is for an etcd that the preset cannot find, or cannot read in full, at its metrics port, and for its care.
	Etcd *Etcd `json:"etcd,omitempty"`

	// memberAgentPort is where the member agent listens, on 127.0.0.1 of each member. The default lies between 19000
	// and 19999, and follows from the guard's namespace and name.
	// +kubebuilder:validation:Minimum=1024
	// +kubebuilder:validation:Maximum=65535
	MemberAgentPort int32 `json:"memberAgentPort,omitempty"`

	// fleetLockPort makes the member agent serve the FleetLock protocol there, on 127.0.0.1 of each member. Any program
	// on the member can then take that member's maintenance lock, with no credential.
	// +kubebuilder:validation:Minimum=1024
	// +kubebuilder:validation:Maximum=65535
	FleetLockPort int32 `json:"fleetLockPort,omitempty"`

	// alwaysCordoned gives cordoned members a guard too. A member that has been drained is then back when it has
	// rebooted, is uncordoned, or has a new value of the annotation planeguard.dev/returned.
	AlwaysCordoned bool `json:"alwaysCordoned,omitempty"`

	// namespace is where the operands run, and where the guard's own objects go. With a preset it is kube-system
	// by default.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace,omitempty"`

	// operands are the programs to protect, where no preset is given. A member is healthy when all of them are.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	Operands []Operand `json:"operands,omitempty"`

	// nodeSelectors picks the members, which are the nodes that match any one selector. The default is nodes labelled
	// node-role.kubernetes.io/control-plane or node-role.kubernetes.io/master and, with a preset, those
	// labelled node-role.kubernetes.io/etcd.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	NodeSelectors []metav1.LabelSelector `json:"nodeSelectors,omitempty"`

	// expectedMembers is how many members there should be. The budget then keeps at least one fewer than this,
	// even if the Node of a dead member is deleted.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	ExpectedMembers int32 `json:"expectedMembers,omitempty"`

	// unhealthyPodEvictionPolicy defaults to IfHealthyBudget: an unhealthy member can be drained only while all
	// the others are healthy. AlwaysAllow lets any unhealthy member be drained, which does not suit a quorum,
	// and so cannot be set with a preset.
	// +kubebuilder:validation:Enum=IfHealthyBudget;AlwaysAllow
	UnhealthyPodEvictionPolicy policyv1.UnhealthyPodEvictionPolicyType `json:"unhealthyPodEvictionPolicy,omitempty"`

	// activeProbe makes the operator probe the operands itself, so that it notices a death that the member's
	// kubelet cannot report. It is on by default.
	ActiveProbe *bool `json:"activeProbe,omitempty"`

	// image runs in each guard container, as user 65532, and only has to wait for SIGTERM.
	// The default is the operator's own.
	// +kubebuilder:validation:MaxLength=1024
	Image string `json:"image,omitempty"`

	// command replaces the image's own command. It must keep running until it gets SIGTERM.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=4096
	Command []string `json:"command,omitempty"`

	// resources are those of each guard container. The defaults are requests of 10m and 5Mi, and limits of 250m and
	// 64Mi.
	Resources *Resources `json:"resources,omitempty"`

	// memberAgentResources are those of a preset's member agent. The defaults are requests of 20m and 32Mi, and limits
	// of one CPU and 256Mi. A lower CPU limit can make healthy members look silent.
	MemberAgentResources *Resources `json:"memberAgentResources,omitempty"`

	// imagePullSecrets names Secrets in the guard's namespace.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// hostNetwork lets the guard pods start while the pod network is broken. It is on by default with a preset.
	HostNetwork *bool `json:"hostNetwork,omitempty"`

	// userNamespace sets hostUsers: false on the guards. The runtime must support it, and it excludes hostNetwork.
	UserNamespace bool `json:"userNamespace,omitempty"`

	// ownedByNode makes each Node the controller of its guard, in place of the budget.
	// Some drain tools take such a pod for a static one and skip it.
	OwnedByNode bool `json:"ownedByNode,omitempty"`

	// minReadySeconds is how long every guard must have been Ready before a rollout goes on. The default is 10.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=86400
	MinReadySeconds int32 `json:"minReadySeconds,omitempty"`

	// degradedAfterSeconds is how long a temporary fault may last before Degraded is set.
	// The default is 60. An operand that is down gets ten times as long.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=86400
	DegradedAfterSeconds int32 `json:"degradedAfterSeconds,omitempty"`
}

// Operand is one program that runs on every member.
//
// +kubebuilder:validation:XValidation:rule="has(self.selector) || !has(self.probe) || (has(self.probe.host) && self.probe.host != 'PodIP')",message="selector is required unless probe.host is NodeIP or Loopback"
type Operand struct {
	// name identifies the operand. It is also the name of the guard container that probes it.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// selector finds the operand's pods. A program that runs outside Kubernetes needs none.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// probe tells whether the operand is healthy.
	// +required
	Probe Probe `json:"probe"`
}

// ProbeHost says which address of a member a probe goes to.
//
// +kubebuilder:validation:Enum=PodIP;NodeIP;Loopback
type ProbeHost string

// Probe is an HTTP GET that the member's kubelet sends. It passes on a status from 200 to 399.
type Probe struct {
	// scheme is HTTP or HTTPS (the default). The certificate is not checked.
	// +kubebuilder:validation:Enum=HTTP;HTTPS
	Scheme corev1.URIScheme `json:"scheme,omitempty"`

	// host is the address to probe: the operand pod's (PodIP, the default), the node's (NodeIP), or Loopback.
	Host ProbeHost `json:"host,omitempty"`

	// port is where the operand listens.
	// +required
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port"`

	// path is the path of the URL. The default is /healthz.
	// +kubebuilder:validation:MaxLength=1024
	Path string `json:"path,omitempty"`

	// periodSeconds is the time between two probes. The default is 1.
	// +kubebuilder:validation:Minimum=1
	PeriodSeconds int32 `json:"periodSeconds,omitempty"`

	// timeoutSeconds is how long a probe may take before it fails. The default is 3.
	// +kubebuilder:validation:Minimum=1
	TimeoutSeconds int32 `json:"timeoutSeconds,omitempty"`

	// failureThreshold is how many probes must fail in a row for the member to be unhealthy. The default is 2.
	// +kubebuilder:validation:Minimum=1
	FailureThreshold int32 `json:"failureThreshold,omitempty"`

	// successThreshold is how many probes must pass in a row for it to be healthy again. The default is 1.
	// +kubebuilder:validation:Minimum=1
	SuccessThreshold int32 `json:"successThreshold,omitempty"`
}

// GuardStatus is the state of one guard.
type GuardStatus struct {
	// name is the guard's name.
	// +required
	Name string `json:"name"`

	// namespace is where the guard's pods and budget are.
	Namespace string `json:"namespace,omitempty"`

	// successors is set on a guard that has been taken out of the spec. The guard stays until these ones are Ready.
	// +listType=atomic
	Successors []string `json:"successors,omitempty"`

	// minAvailable is how many members the budget keeps.
	MinAvailable *int32 `json:"minAvailable,omitempty"`

	// members are the nodes that the guard covers.
	// +listType=atomic
	Members []MemberStatus `json:"members,omitempty"`

	// blockedBy says what refuses drains even while every member is healthy.
	BlockedBy string `json:"blockedBy,omitempty"`

	// unverified says what the guard cannot see. While it is set, no drain is known to be safe.
	Unverified string `json:"unverified,omitempty"`

	// operands has each operand of each member that has a member agent.
	// +listType=atomic
	Operands []OperandStatus `json:"operands,omitempty"`

	// etcd is set once a member agent has read etcd.
	Etcd *EtcdStatus `json:"etcd,omitempty"`

	// certificates has those that the member agents have read.
	// +listType=atomic
	Certificates []CertificateStatus `json:"certificates,omitempty"`

	// unchecked says where the member agents do not check evictions.
	Unchecked string `json:"unchecked,omitempty"`

	// locks are the members' turns to be out, of every kind, and the requests for them, in the order in which they
	// were asked for.
	// +listType=atomic
	Locks []LockStatus `json:"locks,omitempty"`
}

// LockStatus is a member's turn to be out, or the request for it.
type LockStatus struct {
	// kind is Lock for a maintenance lock, and otherwise Drain, Rollout or Release.
	Kind string `json:"kind,omitempty"`

	// node is the name of the member's Node.
	// +required
	Node string `json:"node"`

	// owner is the name that the caller gave.
	// +required
	Owner string `json:"owner"`

	// reason is what the caller said the lock is for.
	Reason string `json:"reason,omitempty"`

	// phase is Waiting until the other members can do without this one, and Preparing while its virtual IPs move away.
	// It is Granted while the owner may take the member down, and Ended until the member is back.
	// +required
	Phase string `json:"phase"`

	// grantedAt is not set for a request.
	GrantedAt *metav1.Time `json:"grantedAt,omitempty"`

	// waitingFor says why the turn is not granted, or not over.
	WaitingFor string `json:"waitingFor,omitempty"`
}

// MemberStatus is the state of one member.
type MemberStatus struct {
	// node is the name of the member's Node.
	// +required
	Node string `json:"node"`

	// state is InService, Down (not known to be healthy), Leaving (its turn is being prepared), Out or Returning.
	State string `json:"state,omitempty"`

	// guarded is true if the node has a guard pod that a drain has to ask about.
	Guarded bool `json:"guarded"`

	// healthy is true if the member is in service: its operands pass their probes, and it has no turn.
	Healthy bool `json:"healthy"`

	// cordoned is true if the node is unschedulable.
	Cordoned bool `json:"cordoned,omitempty"`

	// mayDisrupt is true if the other members can do without this one now.
	MayDisrupt bool `json:"mayDisrupt"`

	// unknown is true if mayDisrupt is false only because the guard cannot see whether that would be safe.
	Unknown bool `json:"unknown,omitempty"`

	// reason is the first ground for mayDisrupt, in one word.
	Reason string `json:"reason,omitempty"`

	// explanation gives all the grounds, for people.
	Explanation string `json:"explanation,omitempty"`

	// message says why the member is not healthy.
	Message string `json:"message,omitempty"`

	// rebootUnit is true if planeguard-reboot.service runs on the node. It is not set while no member agent answers.
	RebootUnit *bool `json:"rebootUnit,omitempty"`

	// rebootProblem says why a reboot would not wait for its turn although that unit runs.
	RebootProblem string `json:"rebootProblem,omitempty"`
}

// OperandStatus is what a member's agent says of one operand.
type OperandStatus struct {
	// node is the name of the member's Node.
	// +required
	Node string `json:"node"`

	// name is the operand's.
	// +required
	Name string `json:"name"`

	// healthy is not set while the agent does not answer.
	Healthy *bool `json:"healthy,omitempty"`
}
