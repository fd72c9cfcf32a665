package check

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/internal/cli/connection"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	handshakeTimeout = 3 * time.Second
	endpointRecipe   = `See "Give a running cluster its address" in the manual.`
)

// endpoint is what decides whether clients can use the API's virtual IPs, and whether they do.
type endpoint struct {
	addresses []netip.Addr
	// certificates has that of each control-plane node's API server, or nil if it could not be reached.
	certificates map[string]*x509.Certificate
	// hosts has the server that each kubeconfig names, by where that is. It is "" if that could not be read.
	hosts map[string]string
}

// apiAddresses returns the virtual IPs that follow the cluster's own API servers.
func apiAddresses(
	staticPods map[string]protocol.Config, pools []v1alpha1.VirtualIPPool, namespace string,
) (addresses []netip.Addr) {
	for _, config := range staticPods {
		for _, address := range config.Addresses {
			if protocol.ChecksAPIServer(config.Healthcheck) {
				addresses = append(addresses, address.IP)
			}
		}
	}
	for _, pool := range pools {
		isOfHost := pool.Namespace == namespace && pool.Spec.ControlPlaneEndpoint == nil
		for _, entry := range pool.Status.Addresses {
			ip, err := protocol.ParseAddress(entry.Address)
			if err == nil && isOfHost && protocol.ChecksAPIServer(pool.Spec.Healthcheck) {
				addresses = append(addresses, ip)
			}
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

func observeEndpoint(
	ctx context.Context, c *connection.Connection, addresses []netip.Addr, nodes []*corev1.Node,
) endpoint {
	e := endpoint{addresses: addresses, certificates: map[string]*x509.Certificate{}}
	if len(addresses) == 0 {
		return e
	}
	read := func(node *corev1.Node) *x509.Certificate { return servingCertificate(ctx, node) }
	for node, certificate := range kube.InParallel(kube.Filter(nodes, runsAPIServer), read) {
		e.certificates[node.Name] = certificate
	}
	e.hosts = map[string]string{"the kubeconfig in use": c.Kube.CoreV1().RESTClient().Get().URL().Hostname()}
	const admin = "/etc/kubernetes/admin.conf"
	if text, err := os.ReadFile(admin); err == nil {
		e.hosts[admin] = serverOf(string(text))
	}
	for _, stored := range []struct {
		namespace, name, key string
		hostOf               func(string) string
	}{
		{metav1.NamespacePublic, "cluster-info", "kubeconfig", serverOf},
		{metav1.NamespaceSystem, "kube-proxy", "kubeconfig.conf", serverOf},
		{metav1.NamespaceSystem, "kubeadm-config", "ClusterConfiguration", controlPlaneEndpointOf},
	} {
		where := fmt.Sprintf("ConfigMap %s/%s", stored.namespace, stored.name)
		if object, err := kube.Get(ctx, c.Kube.CoreV1().ConfigMaps(stored.namespace).Get, stored.name); err != nil {
			e.hosts[where] = ""
		} else if object != nil {
			e.hosts[where] = stored.hostOf(object.Data[stored.key])
		}
	}
	return e
}

func runsAPIServer(node *corev1.Node) bool {
	return metav1.HasLabel(node.ObjectMeta, kube.ControlPlaneLabel)
}

// servingCertificate returns the one that a client of an IP address gets, or nil.
func servingCertificate(ctx context.Context, node *corev1.Node) *x509.Certificate {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	own := kube.Find(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
	if own.Address == "" {
		return nil
	}
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}} //nolint:gosec // Nothing is sent.
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(own.Address, strconv.Itoa(protocol.APIServerPort)))
	if err != nil {
		return nil
	}
	defer conn.Close() //nolint:errcheck // Nothing was written.
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0]
}

// serverOf returns the host of a kubeconfig's first cluster, or "".
func serverOf(kubeconfig string) string {
	config, err := clientcmd.Load([]byte(kubeconfig))
	if err != nil || len(config.Clusters) == 0 {
		return ""
	}
	server, _ := url.Parse(config.Clusters[slices.Min(slices.Collect(maps.Keys(config.Clusters)))].Server)
	return cmp.Or(server, &url.URL{}).Hostname()
}

// noEndpoint stands for the host in a ClusterConfiguration that has none. kubeadm then uses a node's own.
const noEndpoint = "(none)"

func controlPlaneEndpointOf(clusterConfiguration string) string {
	var config struct {
		ControlPlaneEndpoint string `json:"controlPlaneEndpoint"`
	}
	if yaml.Unmarshal([]byte(clusterConfiguration), &config) != nil {
		return ""
	}
	return cmp.Or((&url.URL{Host: config.ControlPlaneEndpoint}).Hostname(), noEndpoint)
}

func (a *assessment) assessEndpoint() {
	isOneNode := func(host string) bool {
		return host == noEndpoint || slices.ContainsFunc(a.nodes, func(node *corev1.Node) bool {
			isHost := func(address corev1.NodeAddress) bool { return address.Address == host }
			return slices.ContainsFunc(node.Status.Addresses, isHost)
		})
	}
	var nameOneNode, unread []string
	// A name may lead to a virtual IP, and the certificate then needs only the name.
	var usesName bool
	for where, host := range a.endpoint.hosts {
		if _, notAnAddress := netip.ParseAddr(host); host == "" {
			unread = append(unread, where)
		} else if isOneNode(host) {
			nameOneNode = append(nameOneNode, where)
		} else if notAnAddress != nil {
			usesName = true
		}
	}
	for _, ip := range a.endpoint.addresses {
		var lacking []string
		for node, certificate := range a.endpoint.certificates {
			if certificate != nil && certificate.VerifyHostname(ip.String()) != nil {
				lacking = append(lacking, node)
			}
		}
		const text = "The API server's certificate on %s lacks virtual IP %s, so clients of that address fail with " +
			"an x509 error. " + endpointRecipe
		if len(lacking) > 0 && usesName {
			a.note(text, message.List(lacking), ip)
		} else if len(lacking) > 0 {
			a.problem(text, message.List(lacking), ip)
		}
	}
	for node, certificate := range a.endpoint.certificates {
		if certificate == nil {
			unread = append(unread, "the certificate on "+node)
		}
	}
	if len(nameOneNode) > 0 {
		slices.Sort(nameOneNode)
		for _, where := range nameOneNode {
			a.note("The API is reached at one node, and not at a virtual IP, by %s.", where)
		}
		a.note("So may /etc/kubernetes/kubelet.conf on each worker, which cannot be read from here. " + endpointRecipe)
	}
	if len(unread) > 0 {
		a.note("Whether clients can use the API's virtual IP is not known, since this could not be read: %s.",
			message.List(unread))
	}
}
