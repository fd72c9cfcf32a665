package guard

import (
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// NameLabel is on every object that a guard makes. Its value is the guard's name.
	NameLabel = config.NameLabel
	// AgentLabel is on the objects and pods of the member agent, in place of NameLabel. Its value is the guard's name.
	AgentLabel = config.AgentLabel
	// ReturnedAnnotation on a Node that is always cordoned says that its maintenance is over, where it needed no
	// reboot. Any value that differs from the last one does. See [Config.AlwaysCordoned].
	ReturnedAnnotation = config.ReturnedAnnotation
	// ReleaseAnnotation on a Node removes its guard whatever the state of the others, so that it can be drained.
	// The value is "true", or the names of the guards to remove, separated by commas.
	ReleaseAnnotation = config.ReleaseAnnotation
	// MembersAnnotation on the budget and the service account is the member count that
	// [Config.RememberMembers] remembers.
	MembersAnnotation = kube.MembersAnnotation
)

// PodName returns the name of a member's guard pod.
func (c Config) PodName(node string) string { return config.Guard{Name: c.Name}.PodName(node) }

// BudgetName returns the name of the PodDisruptionBudget.
func (c Config) BudgetName() string { return config.Guard{Name: c.Name}.BudgetName() }

// settings returns the Config, with its defaults, as the internal packages read it.
func (c Config) settings() config.Guard {
	c = c.withDefaults()
	g := config.Guard{
		Name: c.Name, Namespace: c.Namespace, Image: c.Image, Command: c.Command, ImagePullSecrets: c.ImagePullSecrets,
		Labels: c.Labels, NodeSelectors: c.NodeSelectors, ExpectedMembers: c.ExpectedMembers,
		UnhealthyPodEvictionPolicy: c.UnhealthyPodEvictionPolicy, MinReady: c.MinReady, DegradedAfter: c.DegradedAfter,
		AlwaysCordoned: c.AlwaysCordoned, RememberMembers: c.RememberMembers, ActiveProbe: c.ActiveProbe,
		DropIn: c.DropIn, HostNetwork: c.HostNetwork, UserNamespace: c.UserNamespace,
		OwnedByNode: c.OwnedByNode, OwnedByBudget: c.OwnedByBudget, Resources: c.Resources,
	}
	for _, operand := range c.Operands {
		probe := operand.Probe
		g.Operands = append(g.Operands, config.Operand{
			Name: operand.Name, Selector: operand.Selector, Optional: operand.Optional,
			Probe: config.Probe{
				Scheme: probe.Scheme, Host: config.Host(probe.Host), Port: probe.Port, Path: probe.Path,
				FromOperand: probe.FromOperand, PeriodSeconds: probe.PeriodSeconds,
				TimeoutSeconds:   probe.TimeoutSeconds,
				FailureThreshold: probe.FailureThreshold, SuccessThreshold: probe.SuccessThreshold,
			},
		})
	}
	if a := c.Agent; a != nil {
		files := a.Etcd.HostCertificates
		g.Agent = &config.Agent{
			Image: a.Image, Port: a.Port, FleetLockPort: a.FleetLockPort, ExternalEtcd: a.Etcd.External,
			EtcdEndpoint: a.Etcd.Endpoint, EtcdCA: files.CA, EtcdCert: files.Cert, EtcdKey: files.Key,
			EtcdCare: a.Etcd.Care.kinds(), Resources: a.Resources,
		}
	}
	return g
}
