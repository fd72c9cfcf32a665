package agent

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	"k8s.io/client-go/rest"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	dialTimeout = time.Second
	// retryPause stays short however long the API is away.
	retryPause = time.Second
	// headStart is how long one way of asking has before the next is tried too.
	headStart = 150 * time.Millisecond
)

// apiServers are the ways to the API. The kubernetes Service alone would not do: it may lead to the very API server
// whose failure is to be reported.
type apiServers struct {
	// config verifies the name of the configured server, whichever address is dialled.
	config          *rest.Config
	httpClient      *http.Client
	namespace, node string

	mu sync.Mutex
	// hosts are the servers' URLs, the best first.
	hosts []string
	// reordered is closed when another host becomes the best.
	reordered chan struct{}
	clients   map[string]apiClient
}

// apiClient talks to one API server, in the guard's namespace.
type apiClient struct {
	configMaps coreclient.ConfigMapInterface
	pods       coreclient.PodInterface
	// core is for what lies outside the namespace, and the guard's service account.
	core    coreclient.CoreV1Interface
	budgets policyclient.PodDisruptionBudgetInterface
}

func newAPIServers(config *rest.Config, namespace, node string) (*apiServers, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.ServerName = cmp.Or(config.ServerName, server.Hostname())
	config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.QPS = -1
	httpClient, err := rest.HTTPClientFor(config)
	return &apiServers{
		config: config, httpClient: httpClient, namespace: namespace, node: node, hosts: []string{config.Host},
		reordered: make(chan struct{}), clients: map[string]apiClient{},
	}, err
}

// prefer puts this node's own API server first while the member is healthy, since the agent knows at once when that
// one fails. Otherwise the other members' go first.
func (s *apiServers) prefer(config protocol.Config, report protocol.Report) {
	own := ownAPIServers(config)
	own = own[:min(len(own), 1)]
	var others []string
	for _, member := range config.Members {
		if member.Node != s.node && member.APIServer != "" {
			others = append(others, "https://"+member.APIServer)
		}
	}
	hosts := slices.Concat(own, []string{s.config.Host}, others)
	fails := func(operand protocol.Operand) bool { return !operand.Optional && report.Failures[operand.Name] != "" }
	if slices.ContainsFunc(config.Operands, fails) {
		hosts = slices.Concat(others, []string{s.config.Host}, own)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if hosts[0] != s.hosts[0] {
		close(s.reordered)
		s.reordered = make(chan struct{})
	}
	s.hosts = hosts
}

// ownAPIServers returns the URLs at which this node's API server may be, the likeliest first.
func ownAPIServers(config protocol.Config) (hosts []string) {
	for _, address := range config.Find(protocol.APIServer).URLs {
		if parsed, err := url.Parse(address); err == nil {
			hosts = append(hosts, "https://"+parsed.Host)
		}
	}
	return hosts
}

// client returns the one of the server with this URL.
func (s *apiServers) client(host string) (apiClient, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if client, exists := s.clients[host]; exists {
		return client, nil
	}
	config := rest.CopyConfig(s.config)
	config.Host = host
	core, coreErr := coreclient.NewForConfigAndClient(config, s.httpClient)
	policy, policyErr := policyclient.NewForConfigAndClient(config, s.httpClient)
	if err := cmp.Or(coreErr, policyErr); err != nil {
		return apiClient{}, err
	}
	s.clients[host] = apiClient{
		configMaps: core.ConfigMaps(s.namespace), pods: core.Pods(s.namespace), core: core,
		budgets: policy.PodDisruptionBudgets(s.namespace),
	}
	return s.clients[host], nil
}

// list returns a client for each server, the best first, and a channel that is closed when another is the best.
func (s *apiServers) list() (clients []apiClient, reordered <-chan struct{}) {
	s.mu.Lock()
	hosts, reordered := s.hosts, s.reordered
	s.mu.Unlock()
	for _, host := range hosts {
		client, err := s.client(host)
		if err != nil {
			utilruntime.HandleError(err)
			continue
		}
		clients = append(clients, client)
	}
	return clients, reordered
}

// onAnyServer returns as soon as the request has succeeded on one API server, and otherwise the error of each.
func onAnyServer[T any](
	ctx context.Context, servers *apiServers, request func(context.Context, apiClient) (T, error),
) (T, error) {
	clients, _ := servers.list()
	return kube.OnAnyServer(ctx, clients, headStart, request)
}

// configMaps is kube.ConfigMapServers.
func (s *apiServers) configMaps() ([]coreclient.ConfigMapInterface, <-chan struct{}) {
	clients, reordered := s.list()
	return kube.Map(clients, func(c apiClient) coreclient.ConfigMapInterface { return c.configMaps }), reordered
}
