package connection

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// apiService names the API servers' EndpointSlice. Each has it in its certificate too, which lacks the addresses of
	// the others.
	apiService = "kubernetes"
	// directDialTimeout is short, since the servers' own addresses may be out of this machine's reach.
	directDialTimeout = 2 * time.Second
)

// FindServersRule is the right that [Connection.FindServers] needs.
func FindServersRule() rbacv1.PolicyRule {
	return kube.NamedRule(discoveryv1.GroupName, "endpointslices", apiService, "get")
}

// FindServers learns the API servers' own addresses. From then on, a request that fails sends the following ones to
// the next server. If the addresses cannot be read, the kubeconfig's server stays the only one.
func (c *Connection) FindServers(ctx context.Context) {
	slice, err := c.Kube.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Get(ctx, apiService, metav1.GetOptions{})
	if err != nil || c.servers.direct == nil {
		return
	}
	for _, address := range kube.ServerAddresses(slice) {
		c.servers.add(address)
	}
}

// servers is a transport that moves on when a server fails. The caller repeats the request.
type servers struct {
	// direct is nil if the kubeconfig verifies no certificate, since its credentials could then go to anyone.
	configured, direct http.RoundTripper

	mu sync.Mutex
	// addresses are in the order in which they are tried. The kubeconfig's is "".
	addresses []string
}

func newServers(config *rest.Config, configured http.RoundTripper) (s *servers, err error) {
	s = &servers{configured: configured, addresses: []string{""}}
	if !config.Insecure && rest.IsConfigTransportTLS(*config) {
		config = rest.CopyConfig(config)
		config.ServerName, config.Dial = apiService, (&net.Dialer{Timeout: directDialTimeout}).DialContext
		s.direct, err = rest.TransportFor(config)
	}
	return s, err
}

func (s *servers) add(address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.addresses, address) {
		s.addresses = append(s.addresses, address)
	}
}

func (s *servers) RoundTrip(request *http.Request) (*http.Response, error) {
	s.mu.Lock()
	address, transport := s.addresses[0], s.configured
	s.mu.Unlock()
	if address != "" {
		request, transport = request.Clone(request.Context()), s.direct
		request.URL.Host, request.Host = address, ""
	}
	response, err := transport.RoundTrip(request)
	s.mu.Lock()
	defer s.mu.Unlock()
	if (err != nil || response.StatusCode >= http.StatusInternalServerError) && s.addresses[0] == address {
		s.addresses = append(s.addresses[1:], address)
	}
	return response, err
}
