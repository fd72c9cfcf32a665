package check

import (
	"crypto/x509"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestWhatKeepsClientsFromTheAPIsVirtualIPIsNamed(t *testing.T) {
	const virtualIP, nodeIP = "192.0.2.100", "192.0.2.1"
	certificateFor := func(address string) *x509.Certificate {
		return &x509.Certificate{IPAddresses: []net.IP{net.ParseIP(address)}}
	}
	for name, test := range map[string]struct {
		second        *x509.Certificate
		host          string
		problem, note string
	}{
		"all is well":                           {certificateFor(virtualIP), virtualIP, "^$", "^$"},
		"one certificate lacks it":              {certificateFor(nodeIP), virtualIP, "certificate on m2 lacks virtual IP " + virtualIP, "^$"},
		"which a name may make up for":          {certificateFor(nodeIP), "api.example.com", "^$", "certificate on m2 lacks"},
		"a server that is out of reach is said": {nil, virtualIP, "^$", "not known.*the certificate on m2"},
		"so is a kubeconfig that is forbidden":  {certificateFor(virtualIP), "", "^$", "not known.*kube-proxy"},
		"a kubeconfig names a node's address":   {certificateFor(virtualIP), nodeIP, "^$", "at one node.* by kube-proxy"},
		"or its name":                           {certificateFor(virtualIP), "m1", "^$", "at one node"},
		"kubeadm has no endpoint":               {certificateFor(virtualIP), controlPlaneEndpointOf("kind: ClusterConfiguration"), "^$", "at one node"},
	} {
		a := &assessment{}
		a.nodes = []*corev1.Node{{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: nodeIP}, {Address: "m1"}}}}}
		a.endpoint = endpoint{
			addresses:    []netip.Addr{netip.MustParseAddr(virtualIP)},
			certificates: map[string]*x509.Certificate{"m1": certificateFor(virtualIP), "m2": test.second},
			hosts:        map[string]string{"kube-proxy": test.host},
		}
		a.assessEndpoint()
		require.Regexp(t, test.problem, strings.Join(a.problems, " "), name)
		require.Regexp(t, test.note, strings.Join(a.notes, " "), name)
	}
	require.Equal(t, "2001:db8::1", controlPlaneEndpointOf(`controlPlaneEndpoint: "[2001:db8::1]:6443"`))
	require.Equal(t, nodeIP, serverOf("clusters: [{name: '', cluster: {server: 'https://"+nodeIP+":6443'}}]"))
}
