package kube

import (
	"context"
	"errors"
	"net"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
)

const (
	// rewatchPause stays short however long the API is away. An informer would back off for half a minute.
	rewatchPause = time.Second
	// firstEventTimeout is how long a watch may show nothing while there is another server to try.
	firstEventTimeout = 2 * time.Second
)

// ServerAddresses returns the host:port of each API server in a slice of the kubernetes Service.
func ServerAddresses(slice *discoveryv1.EndpointSlice) (addresses []string) {
	if len(slice.Ports) == 0 || slice.Ports[0].Port == nil {
		return nil
	}
	port := strconv.Itoa(int(*slice.Ports[0].Port))
	for _, endpoint := range slice.Endpoints {
		for _, address := range endpoint.Addresses {
			addresses = append(addresses, net.JoinHostPort(address, port))
		}
	}
	return addresses
}

// OnAnyServer returns as soon as the request has succeeded on one of the API servers, and otherwise the error of each.
// It asks them in order. The next is asked when one fails, or has had its head start.
func OnAnyServer[Server, T any](
	ctx context.Context, servers []Server, headStart time.Duration, request func(context.Context, Server) (T, error),
) (none T, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		value T
		err   error
	}
	outcomes := make(chan outcome, len(servers))
	var errs []error
	for started := 0; len(errs) < len(servers); {
		var next <-chan time.Time
		if started < len(servers) {
			server := servers[started]
			go func() {
				value, err := request(ctx, server)
				outcomes <- outcome{value, err}
			}()
			started, next = started+1, time.After(headStart)
		}
		select {
		case <-next:
		case o := <-outcomes:
			if o.err == nil {
				return o.value, nil
			}
			errs = append(errs, o.err)
		}
	}
	if len(servers) == 0 {
		return none, errors.New("no API server is known")
	}
	return none, errors.Join(errs...)
}

// ConfigMapServers returns a client for each API server, the best first, and a channel that is closed when another is
// the best. The channel is nil if that never happens.
type ConfigMapServers func() (_ []coreclient.ConfigMapInterface, reordered <-chan struct{})

// FollowConfigMap calls seen with each version of the ConfigMap, until the context ends. A deletion is ignored.
func FollowConfigMap(ctx context.Context, servers ConfigMapServers, name string, seen func(*corev1.ConfigMap)) {
	for ctx.Err() == nil {
		pause := time.After(wait.Jitter(rewatchPause, 0.5))
		clients, reordered := servers()
		round, cancel := context.WithCancel(ctx)
		go func() {
			select {
			case <-reordered:
				cancel()
			case <-round.Done():
			}
		}()
		for _, client := range clients {
			if watchOnce(round, client, name, len(clients) > 1, seen) {
				break
			}
		}
		select {
		case <-pause:
		case <-round.Done():
		}
		cancel()
	}
}

// watchOnce returns when the watch has ended, and reports whether it ever showed the ConfigMap.
func watchOnce(
	ctx context.Context, client coreclient.ConfigMapInterface, name string, hasOthers bool,
	seen func(*corev1.ConfigMap),
) (shown bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// With no resource version, a watch opens with the current state. A server that has lost its etcd shows nothing.
	giveUp := time.AfterFunc(firstEventTimeout, func() {
		if hasOthers {
			cancel()
		}
	})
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
