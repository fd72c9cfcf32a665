package guard

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

// Config describes one guard: a pod on each member node, and one budget.
type Config struct {
	// Name is a DNS label of at most 40 characters. The pods are <Name>-guard-<node>, the budget is
	// <Name>-guard-pdb. Guards that report to one operator resource need different names.
	Name string
	// Namespace is that of the operands, and gets the guard's own objects.
	Namespace string
	// Image runs in each guard container, as user 65532. It only has to wait for SIGTERM, and needs no shell.
	// A drop-in guard needs more; see [DropInWithPolicy].
	Image string
	// Command replaces the image's own.
	Command []string
	// ImagePullSecrets names Secrets in Namespace.
	ImagePullSecrets []string
	// Resources are laid over the default requests and limits of each guard container.
	Resources corev1.ResourceRequirements
	// Labels are added to every object the guard makes.
	Labels map[string]string

	// Operands are the programs that the guard covers, at most 16. A member is healthy when all of them are.
	Operands []Operand
	// NodeSelectors picks the members: nodes that match any one. The default is [ControlPlaneNodes], and
	// with an Agent also the nodes labelled node-role.kubernetes.io/etcd.
	NodeSelectors []labels.Selector
	// Agent, if set, has the operands checked on each member, and etcd asked for its voters.
	Agent *Agent
	// AlwaysCordoned gives cordoned members a guard too. A member that has been drained is then back when it
	// has rebooted, is uncordoned, or has a new value of [ReturnedAnnotation].
	AlwaysCordoned bool

	// ExpectedMembers keeps minAvailable at ExpectedMembers-1 or above, however many Nodes exist.
	ExpectedMembers int32
	// RememberMembers keeps minAvailable at a majority of the largest odd member count seen, or above.
	// ExpectedMembers overrides and resets that memory, and so do the voters that an Agent finds.
	RememberMembers bool
	// UnhealthyPodEvictionPolicy defaults to IfHealthyBudget. AlwaysAllow lets any number of unready members
	// be drained, which does not suit a quorum, and so cannot be set with an Agent.
	UnhealthyPodEvictionPolicy policyv1.UnhealthyPodEvictionPolicyType

	// ActiveProbe makes the controller probe the operands itself, so that it notices a death that the
	// member's kubelet cannot report. Operands that listen only on loopback are left to the kubelet.
	ActiveProbe bool

	// HostNetwork lets guards start while the pod network is broken.
	HostNetwork bool
	// UserNamespace sets hostUsers: false. The runtime must support it, and it excludes HostNetwork.
	UserNamespace bool
	// OwnedByNode makes each Node the controller of its guard, so that kubectl drain needs no --force.
	// Some drain tools take such a pod for a static one and skip it.
	OwnedByNode bool
	// OwnedByBudget does the same with the budget as the controller, which no drain tool skips. The service account
	// is a second owner, so that deleting either of the two deletes no guard.
	OwnedByBudget bool

	// DropIn keeps the names, labels, pod and single condition of library-go's guard, and adopts its objects.
	// A namespace has room for one such guard. Start from [DropInWithPolicy].
	DropIn bool

	// MinReady is how long every guard must have been Ready before a rollout takes its next step.
	// The default of 10s outlasts the false Ready that follows a kubelet restart.
	MinReady time.Duration
	// DegradedAfter is how long a temporary fault may last before Degraded is set.
	// The default is 1m. An operand that is down gets ten times as long.
	DegradedAfter time.Duration
}

// Operand is one program that runs on every member.
type Operand struct {
	// Name is a DNS label, and names the guard container that probes this operand.
	Name string
	// Selector finds the operand's pods. It may be nil if nothing is read from them: the probe's Host is
	// NodeIP or Loopback, and neither FromOperand nor Optional is set.
	Selector labels.Selector
	// Optional leaves the operand out while no member runs it, as with external etcd.
	Optional bool
	// Probe tells whether the operand is healthy.
	Probe Probe
}

// Host says which address of a member a probe goes to.
type Host string

const (
	// PodIP is the operand pod's address. The node's stands in until there is such a pod.
	PodIP Host = "PodIP"
	// NodeIP is the node's first internal address.
	NodeIP Host = "NodeIP"
	// Loopback is 127.0.0.1 on the node, or ::1 if the node's address is IPv6.
	Loopback Host = "Loopback"
)

// Probe is an HTTP GET that the member's kubelet sends. It passes on a status from 200 to 399.
type Probe struct {
	// Scheme defaults to HTTPS. The certificate is not checked.
	Scheme corev1.URIScheme
	// Host defaults to PodIP.
	Host Host
	// Port is required.
	Port int32
	// Path defaults to /healthz.
	Path string
	// FromOperand copies scheme, host, port and path from the operand pod's own readiness or liveness probe.
	// The four fields above then apply only while no member has such a pod.
	FromOperand bool

	// PeriodSeconds defaults to 1.
	PeriodSeconds int32
	// TimeoutSeconds defaults to 3.
	TimeoutSeconds int32
	// FailureThreshold defaults to 2.
	FailureThreshold int32
	// SuccessThreshold defaults to 1.
	SuccessThreshold int32
}

// ControlPlaneNodes returns a selector for each of the two role labels that mark a control-plane node.
func ControlPlaneNodes() []labels.Selector {
	return []labels.Selector{kube.HasLabel(kube.ControlPlaneLabel), kube.HasLabel(kube.MasterLabel)}
}

// MemberSelectors returns NodeSelectors, or its default. Node informers may be narrowed to these.
func (c Config) MemberSelectors() []labels.Selector {
	switch {
	case len(c.NodeSelectors) > 0:
		return slices.Clone(c.NodeSelectors)
	case c.readsEtcd():
		return append(ControlPlaneNodes(), kube.HasLabel(kube.EtcdLabel))
	}
	return ControlPlaneNodes()
}

// PodSelectors matches every pod that the controller needs to see. Pod informers may be narrowed to these.
func (c Config) PodSelectors() []labels.Selector { return c.settings().PodSelectors() }

// withDefaults returns a filled-in copy that later changes by the caller cannot reach.
func (c Config) withDefaults() Config {
	c.Command = slices.Clone(c.Command)
	c.ImagePullSecrets = slices.Clone(c.ImagePullSecrets)
	c.Labels, c.Resources = maps.Clone(c.Labels), *c.Resources.DeepCopy()
	c.NodeSelectors = c.MemberSelectors()
	if c.Agent != nil {
		c.Agent = c.Agent.withDefaults(c)
	}
	c.UnhealthyPodEvictionPolicy = cmp.Or(c.UnhealthyPodEvictionPolicy, policyv1.IfHealthyBudget)
	c.MinReady = cmp.Or(c.MinReady, 10*time.Second)
	c.DegradedAfter = cmp.Or(c.DegradedAfter, time.Minute)
	c.Operands = slices.Clone(c.Operands)
	for i := range c.Operands {
		probe := &c.Operands[i].Probe
		probe.Scheme = cmp.Or(probe.Scheme, corev1.URISchemeHTTPS)
		probe.Host = cmp.Or(probe.Host, PodIP)
		probe.Path = cmp.Or(probe.Path, "/healthz")
		if !c.DropIn { // library-go would replace a guard whose path is spelled differently.
			probe.Path = config.Rooted(probe.Path)
		}
		probe.PeriodSeconds = cmp.Or(probe.PeriodSeconds, 1)
		probe.TimeoutSeconds = cmp.Or(probe.TimeoutSeconds, 3)
		probe.FailureThreshold = cmp.Or(probe.FailureThreshold, 2)
		probe.SuccessThreshold = cmp.Or(probe.SuccessThreshold, 1)
	}
	return c
}
