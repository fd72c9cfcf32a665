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
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	handshakeTimeout    = 3 * time.Second
	kubeletKubeconfig   = "/etc/kubernetes/kubelet.conf"
	kubeProxyKubeconfig = "ConfigMap kube-system/kube-proxy"
)

// endpoint is what decides whether clients can use the API's virtual IPs, and whether they do.
type endpoint struct {
	addresses []netip.Addr
	// certificates has those that the clients of each address get, and of each name for one. They are by control-plane
	// node, and nil for one that could not be reached.
	certificates map[string]map[string]*x509.Certificate
	// hosts has the server that each kubeconfig names, by where that is. It is "" if that could not be read.
	hosts map[string]string
	// resolved has the addresses of each of those hosts, as this machine finds them. A name may have none.
	resolved map[string][]netip.Addr
	// own are this machine's addresses.
	own []netip.Addr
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
	e := endpoint{addresses: addresses}
	if len(addresses) == 0 {
		return e
	}
	e.hosts = map[string]string{"the kubeconfig in use": c.Kube.CoreV1().RESTClient().Get().URL().Hostname()}
	for _, path := range []string{"/etc/kubernetes/admin.conf", kubeletKubeconfig} {
		if text, err := os.ReadFile(path); err == nil { //nolint:gosec // They are constants.
			e.hosts[path] = serverOf(string(text))
		}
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
	e.resolved = kube.InParallel(slices.Collect(maps.Values(e.hosts)), func(host string) []netip.Addr {
		ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
		defer cancel()
		found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // Having none is reported.
		return kube.Map(found, netip.Addr.Unmap)
	})
	own, _ := net.InterfaceAddrs() // Without them, a kubelet that uses the API server beside it is reported too.
	for _, address := range own {
		prefix, _ := netip.ParsePrefix(address.String())
		e.own = append(e.own, prefix.Addr())
	}
	var hosts []string
	for _, ip := range addresses {
		hosts = append(append(hosts, ip.String()), e.namesOf(ip)...)
	}
	e.certificates = kube.InParallel(hosts, func(host string) map[string]*x509.Certificate {
		read := func(node *corev1.Node) *x509.Certificate { return servingCertificate(ctx, node, host) }
		byName := map[string]*x509.Certificate{}
		for node, certificate := range kube.InParallel(kube.Filter(nodes, runsAPIServer), read) {
			byName[node.Name] = certificate
		}
		return byName
	})
	return e
}

// namesOf returns the DNS names in the kubeconfigs that lead to the address.
func (e endpoint) namesOf(ip netip.Addr) (names []string) {
	for host, addresses := range e.resolved {
		if slices.Contains(addresses, ip) && host != ip.String() {
			names = append(names, host)
		}
	}
	slices.Sort(names)
	return names
}

func runsAPIServer(node *corev1.Node) bool {
	return metav1.HasLabel(node.ObjectMeta, kube.ControlPlaneLabel)
}

// servingCertificate returns the one that a client of the host gets, or nil. A server may have another for a name.
func servingCertificate(ctx context.Context, node *corev1.Node, host string) *x509.Certificate {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	own := kube.Find(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
	if own.Address == "" {
		return nil
	}
	dialer := tls.Dialer{
		Config: &tls.Config{ServerName: host, InsecureSkipVerify: true}, //nolint:gosec // Nothing is sent.
	}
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
