package view

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const defaultKubeletPort = 10250

// locateOperands works out which operands each agent is to check, and where.
func (s *State) locateOperands() {
	located := map[*Member][]protocol.Operand{}
	for _, operand := range s.Guard.Operands {
		pods := operandPods(operand, s.Pods)
		for _, m := range s.Members {
			// Whether a member has to run etcd is known only once etcd has been read.
			isExpected := s.Guard.ReadsEtcd()
			if !operand.IsEtcd() {
				isExpected = pods[m.Name] != nil || kube.IsControlPlane(m.Node) || !kube.HasEtcdRole(m.Node)
			}
			if isExpected {
				located[m] = append(located[m], localTarget(operand, m, s.Members, pods))
			}
		}
	}
	for _, m := range s.Members {
		m.Agent.Config.Operands = located[m]
	}
}

// localTarget returns where m's agent may find the operand. The host of a declared probe is never used, since it may
// be an address that the members share.
func localTarget(operand config.Operand, m *Member, members []*Member, pods map[string]*corev1.Pod) protocol.Operand {
	pod := pods[m.Name]
	// A kubelet deletes the mirror pod of an operand that is taken away for a moment.
	recorded := m.Agent.Config.Find(operand.Name)
	if pod == nil && recorded.FromPod {
		return recorded
	}
	t := Target{Scheme: operand.Probe.Scheme, Port: operand.Probe.Port, Path: operand.Probe.Path}
	hosts := nodeAddresses(m.Node)
	// Without flags to go by, a loopback port may be that of a proxy to every member's API server.
	if pod != nil || operand.Probe.Host == config.Loopback {
		hosts = append([]string{"127.0.0.1", "::1"}, hosts...)
	}
	if operand.Probe.FromOperand {
		model := pod
		for _, sibling := range members {
			model = cmp.Or(model, pods[sibling.Name])
		}
		t = listener(t, model)
	}
	if operand.IsEtcd() {
		t.Path = ""
	}
	located := protocol.Operand{Name: operand.Name, FromPod: pod != nil}
	if operand.IsEtcd() {
		located.ClientURLs = etcdURLs(pod, "--listen-client-urls", "https://0.0.0.0:2379", hosts)
		located.PeerURLs = etcdURLs(pod, "--listen-peer-urls", "https://0.0.0.0:2380", hosts)
	}
	if pod != nil && operand.Probe.FromOperand {
		located.URLs = etcdURLs(pod, "--listen-metrics-urls", "", hosts)
		hosts = boundTo(kube.PodFlag(pod, "--bind-address"), hosts)
	}
	if located.URLs == nil {
		scheme := strings.ToLower(string(t.Scheme))
		located.URLs = kube.Map(hosts, func(host string) string { return scheme + "://" + t.address(host) + t.Path })
	}
	return located
}

// etcdURLs returns where etcd listens by one of its flags, or else by the usual value. The pod may be nil.
func etcdURLs(pod *corev1.Pod, flag, usual string, hosts []string) (urls []string) {
	for address := range strings.SplitSeq(cmp.Or(kube.PodFlag(cmp.Or(pod, &corev1.Pod{}), flag), usual), ",") {
		if parsed, err := url.Parse(address); err == nil && parsed.Port() != "" {
			for _, host := range boundTo(parsed.Hostname(), hosts) {
				urls = append(urls, parsed.Scheme+"://"+net.JoinHostPort(host, parsed.Port()))
			}
		}
	}
	return urls
}

// listener corrects the scheme, port and path of t by what a pod of the operand says. The pod may be nil.
func listener(t Target, pod *corev1.Pod) Target {
	if pod == nil {
		return t
	}
	declared, isDeclared := declaredTarget(pod)
	flag, _ := strconv.ParseUint(kube.PodFlag(pod, "--secure-port"), 10, 16) // Zero if there is none.
	// A probe of another port goes to a load balancer or a sidecar.
	if !isDeclared || flag != 0 && int32(flag) != declared.Port {
		t.Port = cmp.Or(int32(flag), t.Port)
		return t
	}
	if t.Path == "/readyz" { // A pod with only a liveness probe declares a weaker path.
		declared.Path = t.Path
	}
	return declared
}

// boundTo returns the hosts at which to look for a server that binds this address.
func boundTo(bound string, everywhere []string) []string {
	address, err := netip.ParseAddr(bound)
	if err != nil || address.IsUnspecified() {
		return everywhere
	}
	return []string{bound}
}

func nodeAddresses(node *corev1.Node) (addresses []string) {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			addresses = append(addresses, address.Address)
		}
	}
	if first := nodeAddress(node); addresses == nil && first != "" {
		return []string{first}
	}
	return addresses
}

// APIServerAddress returns the host:port at which others reach m's API server, or "" if they cannot.
func (s *State) APIServerAddress(m *Member) string {
	operand := kube.Find(s.Guard.Operands, func(o config.Operand) bool { return o.Name == protocol.APIServer })
	for _, address := range m.Agent.Config.Find(protocol.APIServer).URLs {
		parsed, err := url.Parse(address)
		if err != nil || operand.Probe.Host == config.Loopback {
			continue
		}
		if host := parsed.Hostname(); !(Target{Host: host}).onLoopback() || kube.NodeHasAddress(m.Node, host) {
			return parsed.Host
		}
	}
	return ""
}

// watchedAddress returns a TLS server of m that others are likely to be let through to, or "".
func (s *State) watchedAddress(m *Member) string {
	address := s.APIServerAddress(m)
	if host := nodeAddress(m.Node); address == "" && host != "" {
		kubelet := Target{Port: cmp.Or(m.Node.Status.DaemonEndpoints.KubeletEndpoint.Port, defaultKubeletPort)}
		return kubelet.address(host)
	}
	return address
}
