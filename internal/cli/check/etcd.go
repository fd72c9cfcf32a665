package check

import (
	"cmp"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
	"github.com/planeguard/planeguard/internal/operator/guardset"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	certificatesCost = "The member agent then runs as root, and could read every Secret."
	metricsLimit     = "etcd is read at its metrics port. There a learner on no member looks like a voter, and " +
		"refuses drains until it is removed or etcd.hostCertificates is set."
	notExternal = "etcd runs on the members, so etcd.external leaves its quorum unguarded. Remove that field."
)

// assessEtcd works out where etcd runs, and adds what the agents lack in order to read it. A setting that exists stays.
func (a *assessment) assessEtcd() {
	pods := a.podsOf(protocol.Etcd)
	hasRole := slices.ContainsFunc(a.members, func(node *corev1.Node) bool { return kube.HasEtcdRole(node) })
	switch {
	case len(pods) > 0:
		a.layout += ", with etcd in static pods"
		a.assessInstallersEtcd(!slices.ContainsFunc(pods, lacksMetrics))
	case a.guard.Preset == v1alpha1.PresetK3s && !hasRole:
		a.layout += ", with no etcd on any node"
		a.adviseExternal("No Node has etcd's role, so etcd.external is set.")
	default:
		a.assessEtcdServers(hasRole)
	}
}

// etcd returns the settings that would be printed.
func (a *assessment) etcd() v1alpha1.Etcd { return ptr.Deref(a.guard.Etcd, v1alpha1.Etcd{}) }

func (a *assessment) hasEtcdSettings() bool {
	return !equality.Semantic.DeepEqual(a.etcd(), v1alpha1.Etcd{})
}

// assessInstallersEtcd is for an etcd on the members, whose certificates are where its installer puts them.
func (a *assessment) assessInstallersEtcd(hasMetrics bool) {
	switch etcd := a.etcd(); {
	case etcd.External:
		a.problem(notExternal)
	case etcd.HostCertificates != nil, len(etcd.Care) > 0:
	case etcd.Endpoint != "" && !strings.HasPrefix(etcd.Endpoint, "https://"):
	case a.agentsFindEtcd() || hasMetrics && !a.agentsMissEtcd():
		a.note(metricsLimit)
	case a.guard.Preset == v1alpha1.PresetKubeadm && len(a.podsOf(protocol.Etcd)) == 0: // It is not kubeadm's etcd.
	default:
		etcd.HostCertificates = new(guardset.InstallerCertificates(a.guard.Preset))
		a.guard.Etcd = &etcd
		a.note("etcd cannot be read at a metrics port, so it needs etcd.hostCertificates. " + certificatesCost)
	}
}

func lacksMetrics(etcd *corev1.Pod) bool {
	metrics := kube.PodFlag(etcd, "--listen-metrics-urls")
	return !strings.Contains(metrics, "http://") && (metrics != "" || kube.PodFlag(etcd, "--config-file") == "")
}

// assessHostsEtcd is for an etcd that the API servers reach on the members, at this endpoint.
func (a *assessment) assessHostsEtcd(endpoint string) {
	etcd := a.etcd()
	switch {
	case etcd.External:
		a.problem(notExternal)
		return
	case a.agentsFindEtcd():
		if etcd.HostCertificates == nil {
			a.note(metricsLimit)
		}
		return
	case etcd.HostCertificates == nil:
		etcd.Endpoint = cmp.Or(etcd.Endpoint, endpoint)
		if strings.HasPrefix(etcd.Endpoint, "https://") {
			etcd.HostCertificates = a.borrowCertificates()
		}
	case a.agentsMissEtcd() && strings.HasPrefix(endpoint, "https://"): // It may not listen at the default.
		etcd.Endpoint = cmp.Or(etcd.Endpoint, endpoint)
	}
	a.guard.Etcd = &etcd
}

// adviseExternal sets etcd.external, unless something shows that etcd runs on the members after all.
func (a *assessment) adviseExternal(why string) {
	if !a.hasEtcdSettings() && !a.agentsFindEtcd() {
		a.guard.Etcd = &v1alpha1.Etcd{External: true}
		a.note("%s", why)
	}
}

// assessEtcdServers goes by what the API servers connect to, and then by whether any member has etcd's role.
func (a *assessment) assessEtcdServers(hasRole bool) {
	var onMembers, onOtherNodes, unresolved []string
	var endpoint string
	servers := a.podsOf(protocol.APIServer)
	for _, server := range servers {
		for address := range strings.SplitSeq(kube.PodFlag(server, "--etcd-servers"), ",") {
			parsed, err := url.Parse(address)
			if err != nil || parsed.Port() == "" {
				unresolved = append(unresolved, cmp.Or(address, "the API server on "+server.Spec.NodeName))
				continue
			}
			host := parsed.Hostname()
			ip, notIP := netip.ParseAddr(host)
			switch node := a.nodeAt(host); {
			case host == "localhost" || ip.IsLoopback() && node == "":
				onMembers, endpoint = append(onMembers, server.Spec.NodeName), cmp.Or(endpoint, address)
			case a.isMember(node):
				own := "$(NODE_IP)"
				if ip.Is6() {
					own = "[$(NODE_IP)]"
				}
				onMembers, endpoint = append(onMembers, node), parsed.Scheme+"://"+own+":"+parsed.Port()
			case node != "":
				onOtherNodes = append(onOtherNodes, node)
			case notIP != nil:
				unresolved = append(unresolved, host)
			}
		}
	}
	if len(onOtherNodes) > 0 {
		a.problem("etcd runs on %s, which would not be guarded. Label each of those Nodes %s=true.",
			message.List(onOtherNodes), kube.EtcdLabel)
	}
	switch {
	case len(onMembers) > 0:
		a.layout += ", with etcd as a service of the host"
		for _, node := range onMembers {
			if !slices.Contains(a.operands[node], protocol.Etcd) {
				a.operands[node] = slices.Insert(a.operands[node], 0, protocol.Etcd)
			}
		}
		a.assessHostsEtcd(endpoint)
	case len(onOtherNodes) > 0:
		a.layout += ", with etcd as a service of other nodes"
	case hasRole:
		a.layout += ", with etcd on the nodes of that role"
		a.assessInstallersEtcd(true)
	case len(unresolved) == 0 && len(servers) > 0:
		a.layout += ", with etcd outside the cluster"
		a.adviseExternal("No address in --etcd-servers is that of a Node, so etcd.external is set. That is wrong " +
			"if one of them is a load balancer, or a second address of a member.")
	case !a.hasEtcdSettings() && !a.agentsFindEtcd():
		a.problem("Where etcd runs cannot be seen from here. Unless the member agents find its metrics at port 2381, " +
			"set etcd.endpoint and etcd.hostCertificates, or etcd.external if it runs on no member.")
	}
}

// nodeAt returns the Node that has this address or name, or "".
func (s snapshot) nodeAt(host string) string {
	for _, node := range s.nodes {
		if kube.NodeHasAddress(node, host) || node.Name == host {
			return node.Name
		}
	}
	return ""
}

// borrowCertificates returns the files with which the API servers reach etcd, or nil.
func (a *assessment) borrowCertificates() *v1alpha1.HostCertificates {
	servers := a.podsOf(protocol.APIServer)
	agreed := func(flag string) string {
		plain := kube.Map(servers, func(pod *corev1.Pod) string { return kube.PodFlag(pod, flag) })
		byNode := kube.Map(servers, func(pod *corev1.Pod) string {
			folder, file := path.Split(kube.PodFlag(pod, flag))
			return folder + strings.Replace(file, pod.Spec.NodeName, "$(NODE)", 1)
		})
		for _, paths := range [][]string{slices.Compact(plain), slices.Compact(byNode)} {
			if len(paths) == 1 {
				return paths[0]
			}
		}
		return ""
	}
	files := v1alpha1.HostCertificates{
		CA: agreed("--etcd-cafile"), Cert: agreed("--etcd-certfile"), Key: agreed("--etcd-keyfile"),
	}
	if files.CA == "" || files.Cert == "" || files.Key == "" {
		a.problem("The API servers do not agree on their certificates for etcd. Set etcd.hostCertificates yourself.")
		return nil
	}
	a.note("etcd.hostCertificates names the API servers' own files, which every member must have. " + certificatesCost)
	return &files
}
