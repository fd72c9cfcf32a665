package guard

import (
	"cmp"
	"hash/crc32"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/planeguard/planeguard/internal/guard/agents"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// Agent asks for the member agent: a DaemonSet that checks the operands on each member's own network, and asks etcd
// for its voters. Each guard pod then has one container, which probes the agent.
//
// The operand named "etcd" is read as etcd, at the port of its probe. Every other operand is expected on each member,
// except one whose only role is node-role.kubernetes.io/etcd.
//
// Each agent also serves the API server beside it a webhook, which checks the other members at the moment when a guard
// is evicted or deleted. The controller does not start without [AgentRules] and [AgentClusterRules].
type Agent struct {
	// Image is planeguard's.
	Image string
	// Port is where the agent listens, on 127.0.0.1. The default lies between 19000 and 19999, and follows from the
	// guard's namespace and name.
	Port int32
	// FleetLockPort, if set, is where each agent serves the FleetLock protocol, on 127.0.0.1 and without TLS. Any
	// process on a member can then take that member's maintenance lock.
	FleetLockPort int32
	// Resources are laid over its default requests and limits.
	Resources corev1.ResourceRequirements
	// Etcd is for an etcd that cannot be read at its metrics port.
	Etcd Etcd
}

// Etcd says where a member's own etcd is. In its texts, $(NODE) stands for the Node's name and $(NODE_IP) for its
// address.
type Etcd struct {
	// External says that etcd runs on no member, so that only the other operands are counted.
	External bool
	// Endpoint is a URL on the member. With HostCertificates it is etcd's client port, by default
	// https://127.0.0.1:2379. Without them it is a port that serves etcd's metrics to anyone.
	Endpoint string
	// HostCertificates lets the agent list etcd's members. It then runs as root, and can read every Secret.
	HostCertificates HostCertificates
	// Care is what the agents do unattended. It needs HostCertificates.
	Care Care
}

// Care says which work on etcd the agents do unattended. Before the last two they save a snapshot on the member, in
// /var/lib/planeguard/snapshots.
type Care struct {
	// Defragment does each member that has much to gain, in its turn.
	Defragment bool
	// RemoveStaleMembers removes one that has no Node, once every voter has lost it for five minutes.
	RemoveStaleMembers bool
	// RecoverSpace ends the alarm NOSPACE.
	RecoverSpace bool
}

func (c Care) kinds() []protocol.Care {
	isOn := map[protocol.Care]bool{
		protocol.Defragment: c.Defragment, protocol.RemoveStaleMembers: c.RemoveStaleMembers,
		protocol.RecoverSpace: c.RecoverSpace,
	}
	return kube.Filter(slices.Sorted(maps.Keys(isOn)), func(kind protocol.Care) bool { return isOn[kind] })
}

// HostCertificates are absolute paths of PEM files on each member. Set all three, or none.
type HostCertificates struct {
	// CA signed etcd's certificate.
	CA string
	// Cert is a client certificate that etcd accepts.
	Cert string
	// Key is the key of Cert.
	Key string
}

// AgentRules returns the rights that a guard with an [Agent] needs in its namespace, besides [NamespaceRules].
func AgentRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		kube.Rule("", "configmaps", append(managingVerbs(), "patch")...),
		kube.Rule("", "serviceaccounts", managingVerbs()...),
		kube.Rule("apps", "daemonsets", managingVerbs()...),
		kube.Rule(rbacv1.GroupName, "roles", managingVerbs()...),
		kube.Rule(rbacv1.GroupName, "rolebindings", managingVerbs()...),
		kube.Rule("", "pods/binding", "create"),
		kube.Rule("", "pods/eviction", "create"), // It is only passed on to the agent.
	}
}

// AgentClusterRules returns the cluster-wide rights that a guard with an [Agent] needs. They include those that it
// passes on to the agent, and it can pass on no others.
func AgentClusterRules() []rbacv1.PolicyRule {
	// The chart finds these rules by the first of them.
	return append([]rbacv1.PolicyRule{
		kube.Rule(admissionv1.GroupName, "validatingwebhookconfigurations", managingVerbs()...),
		kube.Rule(rbacv1.GroupName, "clusterroles", managingVerbs()...),
		kube.Rule(rbacv1.GroupName, "clusterrolebindings", managingVerbs()...),
	}, agents.ClusterRules()...)
}

func managingVerbs() []string { return []string{"get", "list", "watch", "create", "update", "delete"} }

const (
	// The default ports lie below those of NodePort Services and of outgoing connections.
	firstAgentPort, agentPorts = 19000, 1000
	defaultEtcdEndpoint        = "https://127.0.0.1:2379"
)

// withDefaults returns a filled-in copy.
func (a Agent) withDefaults(c Config) *Agent {
	// Two guards run side by side while one replaces the other, and need different ports.
	a.Port = cmp.Or(a.Port, firstAgentPort+int32(crc32.ChecksumIEEE([]byte(c.Namespace+"/"+c.Name))%agentPorts))
	a.Resources = *a.Resources.DeepCopy()
	if a.Etcd.hasCertificates() {
		a.Etcd.Endpoint = cmp.Or(a.Etcd.Endpoint, defaultEtcdEndpoint)
	}
	return &a
}

func (e Etcd) hasCertificates() bool { return e.HostCertificates != HostCertificates{} }

// readsEtcd reports whether the agents are to find etcd on the members.
func (c Config) readsEtcd() bool {
	return c.Agent != nil && !c.Agent.Etcd.External && slices.ContainsFunc(c.Operands, Operand.isEtcd)
}

func (o Operand) isEtcd() bool { return o.Name == protocol.Etcd }

func (c Config) validateAgent(path *field.Path) field.ErrorList {
	if c.Agent == nil {
		return nil
	}
	agentPath := path.Child("agent")
	errs := slices.Concat(
		validateWord(agentPath.Child("image"), c.Agent.Image),
		kube.Invalid(agentPath.Child("port"), c.Agent.Port, validation.IsValidPortNum(int(c.Agent.Port))),
		kube.ValidateResources(agentPath.Child("resources"), c.Agent.Resources.Requests, c.Agent.Resources.Limits),
		c.Agent.Etcd.Validate(agentPath.Child("etcd")))
	if port := c.Agent.FleetLockPort; port != 0 {
		problems := validation.IsValidPortNum(int(port))
		if port == c.Agent.Port {
			problems = []string{"must differ from the member agent's own port"}
		}
		errs = append(errs, kube.Invalid(agentPath.Child("fleetLockPort"), port, problems)...)
	}
	if c.UnhealthyPodEvictionPolicy == policyv1.AlwaysAllow {
		errs = append(errs, field.Forbidden(path.Child("unhealthyPodEvictionPolicy"), "cannot be AlwaysAllow with a "+
			"preset or an agent, since it would skip the count of etcd's votes; "+
			"a member that is down can go without it"))
	}
	if c.DropIn {
		errs = append(errs, field.Forbidden(agentPath, "a drop-in guard keeps library-go's pod, and can have no agent"))
	}
	for i, operand := range c.Operands {
		if operand.Probe.Host == PodIP {
			errs = append(errs, field.Invalid(path.Child("operands").Index(i).Child("probe", "host"), PodIP,
				"must be NodeIP or Loopback, because the agent checks only its own node's addresses"))
		}
	}
	return errs
}

// variables stands in for what the kubelet expands.
var variables = strings.NewReplacer("$(NODE)", "node", "$(NODE_IP)", "192.0.2.1")

// Validate returns every fault, with field names below path, which may be nil.
func (e Etcd) Validate(fields *field.Path) (errs field.ErrorList) {
	if e.External && e != (Etcd{External: true}) {
		const problem = "cannot be set with endpoint, hostCertificates or care"
		return field.ErrorList{field.Forbidden(fields.Child("external"), problem)}
	}
	invalid := func(at *field.Path, value, problem string) { errs = append(errs, field.Invalid(at, value, problem)) }
	// expanded returns "" for a text that is not to be looked at further.
	expanded := func(at *field.Path, value string) string {
		text := variables.Replace(value)
		if problems := validateWord(at, value); len(problems) > 0 {
			errs = append(errs, problems...)
			return ""
		} else if strings.Contains(text, "$") {
			invalid(at, value, "may have no $ but in $(NODE) and $(NODE_IP)")
			return ""
		}
		return text
	}
	if at := fields.Child("endpoint"); e.Endpoint != "" {
		text := expanded(at, strings.Replace(e.Endpoint, "[$(NODE_IP)]", "[::1]", 1))
		switch parsed, err := url.Parse(text); {
		case text == "":
		case strings.Contains(text, ","):
			invalid(at, e.Endpoint, "must be one URL, that of the member's own etcd, such as https://$(NODE_IP):2379")
		case err != nil || parsed.Port() == "" || parsed.Hostname() == "" || parsed.User != nil ||
			parsed.Scheme != "http" && parsed.Scheme != "https" || strings.TrimPrefix(parsed.RequestURI(), "/") != "":
			invalid(at, e.Endpoint, "must be a URL with a port and no path, such as "+defaultEtcdEndpoint)
		case e.hasCertificates() && parsed.Scheme != "https":
			invalid(at, e.Endpoint, "must begin with https://, since hostCertificates is set")
		}
	}
	if !e.hasCertificates() {
		if e.Care != (Care{}) {
			errs = append(errs, field.Required(fields.Child("hostCertificates"), "care needs a client certificate"))
		}
		return errs
	}
	files := e.HostCertificates
	for _, file := range [][2]string{{"ca", files.CA}, {"cert", files.Cert}, {"key", files.Key}} {
		at := fields.Child("hostCertificates", file[0])
		switch text := expanded(at, file[1]); {
		case text == "":
		case !path.IsAbs(text) || path.Clean(text) != text:
			invalid(at, file[1], "must be the absolute path of a file, with no . or .. in it")
		}
	}
	return errs
}
