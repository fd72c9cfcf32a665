// Package config has one guard's settings as the packages beside it read them, and the names of its objects. The public
// guard.Config documents each setting, validates it and fills in its default.
package config

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/member/protocol"
)

// Guard is guard.Config with its defaults. It is read-only.
type Guard struct {
	Name, Namespace, Image    string
	Command, ImagePullSecrets []string
	Labels                    map[string]string
	Resources                 corev1.ResourceRequirements

	Operands      []Operand
	NodeSelectors []labels.Selector
	// Agent is nil for a guard that has none.
	Agent *Agent

	ExpectedMembers            int32
	UnhealthyPodEvictionPolicy policyv1.UnhealthyPodEvictionPolicyType
	MinReady, DegradedAfter    time.Duration

	AlwaysCordoned, RememberMembers, ActiveProbe, DropIn   bool
	HostNetwork, UserNamespace, OwnedByNode, OwnedByBudget bool
}

// Operand is guard.Operand.
type Operand struct {
	Name     string
	Selector labels.Selector
	Optional bool
	Probe    Probe
}

// Host is guard.Host.
type Host string

// The hosts.
const (
	PodIP    Host = "PodIP"
	NodeIP   Host = "NodeIP"
	Loopback Host = "Loopback"
)

// Probe is guard.Probe.
type Probe struct {
	Scheme      corev1.URIScheme
	Host        Host
	Port        int32
	Path        string
	FromOperand bool

	PeriodSeconds, TimeoutSeconds, FailureThreshold, SuccessThreshold int32
}

// Agent is guard.Agent.
type Agent struct {
	Image               string
	Port, FleetLockPort int32
	Resources           corev1.ResourceRequirements

	ExternalEtcd bool
	EtcdEndpoint string
	// The three files are set together, or not at all.
	EtcdCA, EtcdCert, EtcdKey string
	EtcdCare                  []protocol.Care
}

// Rooted returns the path of a URL with its leading slash.
func Rooted(path string) string { return "/" + strings.TrimPrefix(path, "/") }

// IsEtcd reports whether an agent reads the operand as etcd.
func (o Operand) IsEtcd() bool { return o.Name == protocol.Etcd }

// ReadsEtcd reports whether the agents are to find etcd on the members.
func (g Guard) ReadsEtcd() bool {
	return g.Agent != nil && !g.Agent.ExternalEtcd && slices.ContainsFunc(g.Operands, Operand.IsEtcd)
}
