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

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	dialTimeout = time.Second
	// retryPause stays short however long the API is away. An informer would back off for half a minute.
	retryPause = time.Second
)

// apiServers are the ways to the API. The kubernetes Service alone would not do: it may lead to the very API server
// whose failure is to be reported.
type apiServers struct {
	// config verifies the name of the configured server, whichever address is dialled.
	config                *rest.Config
	configured, namespace string

	mu sync.Mutex
	// hosts are the servers' URLs, the best first.
	hosts []string
	// reordered is closed when another host becomes the best.
	reordered chan struct{}
	clients   map[string]coreclient.ConfigMapInterface
}

func newAPIServers(config *rest.Config, namespace string) (*apiServers, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.ServerName = cmp.Or(config.ServerName, server.Hostname())
	config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.QPS = -1
	_, err = coreclient.NewForConfig(config)
	return &apiServers{
		config: config, configured: config.Host, namespace: namespace, hosts: []string{config.Host},
		reordered: make(chan struct{}), clients: map[string]coreclient.ConfigMapInterface{},
	}, err
}

// prefer puts this node's own API server first while the member is healthy, since the agent knows at once when that
// one fails. Otherwise the other members' go first.
func (s *apiServers) prefer(config protocol.Config, report protocol.Report) {
	var own, others []string
	healthy := true
	for _, operand := range config.Operands {
		healthy = healthy && (operand.Optional || report.Failures[operand.Name] == "")
		if operand.Name == protocol.APIServer && len(operand.URLs) > 0 {
			if parsed, err := url.Parse(operand.URLs[0]); err == nil {
				own = []string{"https://" + parsed.Host}
			}
		}
	}
	others = kube.Map(config.APIServers, func(address string) string { return "https://" + address })
	hosts := slices.Concat(others, []string{s.configured}, own)
	if healthy {
		hosts = slices.Concat(own, []string{s.configured}, others)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if hosts[0] != s.hosts[0] {
		close(s.reordered)
		s.reordered = make(chan struct{})
	}
	s.hosts = hosts
}

// list returns a client for each server, the best first, and a channel that is closed when another is the best.
func (s *apiServers) list() (clients []coreclient.ConfigMapInterface, reordered <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, host := range s.hosts {
		if s.clients[host] == nil {
			config := rest.CopyConfig(s.config)
			config.Host = host
			client, err := coreclient.NewForConfig(config)
			if err != nil {
				utilruntime.HandleError(err)
				continue
			}
			s.clients[host] = client.ConfigMaps(s.namespace)
		}
		clients = append(clients, s.clients[host])
	}
	return clients, s.reordered
}

// follow calls seen with each version of the ConfigMap, until the context ends. A deletion is ignored.
func (s *apiServers) follow(ctx context.Context, name string, seen func(*corev1.ConfigMap)) {
	for ctx.Err() == nil {
		began := time.Now()
		clients, reordered := s.list()
		round, cancel := context.WithCancel(ctx)
		go func() {
			select {
			case <-reordered:
				cancel()
			case <-round.Done():
			}
		}()
		for _, client := range clients {
			if watchOnce(round, client, name, seen) {
				break
			}
		}
		controller.Sleep(round, wait.Jitter(retryPause, 0.5)-time.Since(began))
		cancel()
	}
}

// watchOnce returns when the watch has ended, and reports whether it ever showed the ConfigMap.
func watchOnce(
	ctx context.Context, client coreclient.ConfigMapInterface, name string, seen func(*corev1.ConfigMap),
) (shown bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// With no resource version, a watch opens with the current state. A server that has lost its etcd shows nothing.
	giveUp := time.AfterFunc(checkTimeout, cancel)
	defer giveUp.Stop()
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	changes, err := client.Watch(ctx, metav1.ListOptions{FieldSelector: byName})
	if err != nil {
		klog.V(1).InfoS("Cannot watch, and will keep trying", "configMap", name, "error", err)
		return false
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		object, isConfigMap := change.Object.(*corev1.ConfigMap)
		if isConfigMap && change.Type != watch.Deleted {
			giveUp.Stop()
			shown = true
			seen(object)
		}
	}
	return shown
}
