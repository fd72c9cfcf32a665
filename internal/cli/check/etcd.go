package check

import (
	"cmp"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// installerCertificates are where each installer leaves a client certificate for its own etcd.
var installerCertificates = map[v1alpha1.Preset]v1alpha1.HostCertificates{
	v1alpha1.PresetKubeadm: certificatesIn("/etc/kubernetes/pki/etcd/", "ca", "healthcheck-client"),
	v1alpha1.PresetRKE2:    certificatesIn("/var/lib/rancher/rke2/server/tls/etcd/", "server-ca", "client"),
	v1alpha1.PresetK3s:     certificatesIn("/var/lib/rancher/k3s/server/tls/etcd/", "server-ca", "client"),
}

func certificatesIn(folder, ca, client string) v1alpha1.HostCertificates {
	return v1alpha1.HostCertificates{
		CA: folder + ca + ".crt", Cert: folder + client + ".crt", Key: folder + client + ".key",
	}
}

// oldEtcdImage matches the tags of the releases whose metrics do not list the members.
var oldEtcdImage = regexp.MustCompile(`:v?3\.[0-5]\.`)

const certificatesCost = "The member agent then runs as root, and could read every Secret."

// assessEtcd works out where etcd runs, and what the agents need in order to read it. A setting that exists stays.
func (a *assessment) assessEtcd() {
	pods, given := a.podsOf(protocol.Etcd), a.guard.Etcd
	defer func() { a.guard.Etcd = cmp.Or(given, a.guard.Etcd) }()
	certificates := installerCertificates[a.guard.Preset]
	switch {
	case slices.ContainsFunc(pods, metricsFallShort):
		a.layout += ", with etcd in static pods"
		a.guard.Etcd = &v1alpha1.Etcd{HostCertificates: &certificates}
		a.note("This etcd does not list its voters at a metrics port, so it needs etcd.hostCertificates. " +
			certificatesCost)
	case len(pods) > 0:
		a.layout += ", with etcd in static pods"
		a.note("etcd is read at its metrics port. There a learner on no member looks like a voter, and refuses " +
			"drains until it is removed or etcd.hostCertificates is set.")
	case slices.ContainsFunc(a.members, func(node *corev1.Node) bool { return kube.HasEtcdRole(node) }):
		a.layout += ", with etcd on the nodes of that role"
		a.note("etcd's version cannot be seen from here. Before 3.6 the guard will ask for etcd.hostCertificates: "+
			"{ca: %s, cert: %s, key: %s}", certificates.CA, certificates.Cert, certificates.Key)
	case a.guard.Preset == v1alpha1.PresetK3s:
		a.layout += ", with no etcd on any node"
		a.guard.Etcd = &v1alpha1.Etcd{External: true}
	default:
		a.assessEtcdServers()
	}
}

func metricsFallShort(etcd *corev1.Pod) bool {
	container := etcd.Spec.Containers[0]
	metrics := kube.PodFlag(etcd, "--listen-metrics-urls")
	hasMetrics := strings.Contains(metrics, "http://") || metrics == "" && kube.PodFlag(etcd, "--config-file") != ""
	return oldEtcdImage.MatchString(container.Image) || !hasMetrics
}

// assessEtcdServers goes by what the API servers connect to.
func (a *assessment) assessEtcdServers() {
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
			case host == "localhost" || ip.IsLoopback():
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
		a.guard.Etcd = &v1alpha1.Etcd{Endpoint: endpoint}
		for _, node := range slices.Compact(slices.Sorted(slices.Values(onMembers))) {
			a.operands[node] = slices.Insert(a.operands[node], 0, protocol.Etcd)
		}
		if strings.HasPrefix(endpoint, "https://") {
			a.borrowCertificates(servers)
		}
	case len(onOtherNodes) > 0:
		a.layout += ", with etcd as a service of other nodes"
	case len(unresolved) == 0 && len(servers) > 0:
		a.layout += ", with etcd outside the cluster"
		a.guard.Etcd = &v1alpha1.Etcd{External: true}
		a.note("No address in --etcd-servers is that of a Node, so etcd.external is set. That is wrong if one of " +
			"them is a load balancer, or a second address of a member.")
	case a.guard.Etcd == nil:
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

// borrowCertificates names the files with which the API servers reach etcd.
func (a *assessment) borrowCertificates(servers []*corev1.Pod) {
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
		return
	}
	a.guard.Etcd.HostCertificates = &files
	a.note("etcd.hostCertificates names the API servers' own files, which each member that runs etcd must have. " +
		certificatesCost)
}
