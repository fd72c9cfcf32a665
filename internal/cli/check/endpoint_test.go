package check

import (
	"cmp"
	"crypto/x509"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestWhatKeepsClientsFromTheAPIsVirtualIPIsNamed(t *testing.T) {
	const virtualIP, nodeIP, ownIP, name = "192.0.2.100", "192.0.2.1", "192.0.2.2", "api.example.com"
	const admin, proxy, kubelet = "admin.conf", kubeProxyKubeconfig, kubeletKubeconfig
	type hosts = map[string]string
	full := &x509.Certificate{IPAddresses: []net.IP{net.ParseIP(virtualIP)}, DNSNames: []string{name}}
	onlyName, onlyAddress := &x509.Certificate{DNSNames: full.DNSNames}, &x509.Certificate{IPAddresses: full.IPAddresses}
	dns := hosts{name: virtualIP, "first.example.com": nodeIP, "localhost": "127.0.0.1"}
	noEndpoint := controlPlaneEndpointOf("kind: ClusterConfiguration")
	for title, test := range map[string]struct {
		second        *x509.Certificate
		hosts         hosts
		problem, note string
	}{
		"all is well":                            {full, hosts{proxy: virtualIP, admin: name}, "^$", "^$"},
		"one certificate lacks it":               {onlyName, hosts{proxy: virtualIP}, "on m2 lacks virtual IP " + virtualIP, "^$"},
		"which a name makes up for":              {onlyName, hosts{proxy: name}, "^$", "certificate on m2 lacks"},
		"but not while another uses the address": {onlyName, hosts{proxy: virtualIP, admin: name}, "on m2 lacks virtual IP", "^$"},
		"nor a name for something else":          {onlyName, hosts{admin: "localhost"}, "on m2 lacks virtual IP", "at one node"},
		"one lacks the name":                     {onlyAddress, hosts{proxy: name}, "on m2 lacks " + name, "^$"},
		"a name is not found":                    {onlyName, hosts{proxy: "x.example.com"}, "^$", "lacks.*not known.*x.example.com"},
		"a server that is out of reach is said":  {nil, hosts{proxy: virtualIP}, "^$", "not known.*the certificate on m2"},
		"so is a kubeconfig that is forbidden":   {full, hosts{proxy: ""}, "^$", "not known.*kube-proxy"},
		"a kubeconfig names a node's address":    {full, hosts{proxy: nodeIP}, "^$", "at one node.* by " + proxy},
		"or its name":                            {full, hosts{proxy: "m1"}, "^$", "at one node"},
		"or a name for its address":              {full, hosts{proxy: "first.example.com"}, "^$", "at one node"},
		"kubeadm has no endpoint":                {full, hosts{"kubeadm-config": noEndpoint}, "^$", "at one node"},
		"a node uses what is beside it":          {full, hosts{proxy: "127.0.0.1", kubelet: ownIP}, "^$", "^$"},
		"a kubelet uses another node":            {full, hosts{kubelet: nodeIP}, "^$", "at one node.* by " + kubelet},
	} {
		a := &assessment{}
		a.nodes = []*corev1.Node{
			{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: nodeIP}, {Address: "m1"}}}},
			{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: ownIP}}}},
		}
		served := map[string]*x509.Certificate{"m1": full, "m2": test.second}
		a.endpoint = endpoint{
			addresses: []netip.Addr{netip.MustParseAddr(virtualIP)}, own: []netip.Addr{netip.MustParseAddr(ownIP)},
			certificates: map[string]map[string]*x509.Certificate{virtualIP: served, name: served},
			hosts:        test.hosts, resolved: map[string][]netip.Addr{},
		}
		for _, host := range test.hosts {
			if ip, err := netip.ParseAddr(cmp.Or(dns[host], host)); err == nil {
				a.endpoint.resolved[host] = []netip.Addr{ip}
			}
		}
		a.assessEndpoint()
		require.Regexp(t, test.problem, strings.Join(a.problems, " "), title)
		require.Regexp(t, test.note, strings.Join(a.notes, " "), title)
	}
	require.Equal(t, "2001:db8::1", controlPlaneEndpointOf(`controlPlaneEndpoint: "[2001:db8::1]:6443"`))
	require.Equal(t, nodeIP, serverOf("clusters: [{name: '', cluster: {server: 'https://"+nodeIP+":6443'}}]"))
}
