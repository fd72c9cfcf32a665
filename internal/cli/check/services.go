package check

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/cli/connection"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/operator/poolset"
	"github.com/planeguard/planeguard/internal/vip/loadbalancer"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// observeServices returns what the pools would allocate from if they served every LoadBalancer Service. It is empty
// unless some pool has addresses for Services.
func observeServices(
	ctx context.Context, c *connection.Connection, s snapshot, staticPods map[string]protocol.Config,
	pools []v1alpha1.VirtualIPPool,
) (in loadbalancer.Input, _ error) {
	in.Reserved, in.NodeAddresses = map[netip.Addr]string{}, protocol.NodeAddresses(s.nodes)
	for name, config := range staticPods {
		for _, address := range config.Addresses {
			in.Reserved[address.IP] = "static pod " + name
		}
	}
	for _, pool := range pools {
		name, accepted := types.NamespacedName{Namespace: pool.Namespace, Name: pool.Name}, pool.Status.Serving
		for _, entry := range pool.Status.Addresses {
			ip, _ := protocol.ParseAddress(entry.Address) // What is no address is never looked up.
			in.Reserved[ip] = "pool " + name.String()
		}
		if accepted != nil && accepted.Services != nil {
			in.Pools = append(in.Pools, loadbalancer.NewPool(name, accepted.Services, pool.Namespace == c.Namespace))
		}
	}
	if len(in.Pools) == 0 {
		return in, nil
	}
	services, err := c.Kube.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return in, fmt.Errorf("listing Services: %w", err)
	}
	namespaces, err := c.Kube.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return in, fmt.Errorf("listing namespaces: %w", err)
	}
	in.NamespaceLabels = func(name string) labels.Set {
		return kube.Find(namespaces.Items, func(n corev1.Namespace) bool { return n.Name == name }).Labels
	}
	for _, service := range services.Items {
		if loadbalancer.Concerns(&service) {
			in.Services = append(in.Services, &service)
		}
		if class := service.Spec.LoadBalancerClass; class != nil {
			in.Classes = append(in.Classes, *class)
		}
	}
	in.IsDefault, in.Awaited = true, protocol.SetOf()
	in.Grants, _ = poolset.ParseGrants(s.planeGuard.Spec.AddressGrants) // The operator reports a bad one.
	return in, nil
}

// assessServices runs the operator's own allocation, and notes what would differ for each Service that is not yet ours.
func (a *assessment) assessServices() {
	var classes []string
	unchanged := 0
	for _, next := range loadbalancer.Allocate(a.services) {
		service := next.Service
		if service.Spec.Type != corev1.ServiceTypeLoadBalancer || a.isServed(service) {
			continue
		}
		if class := service.Spec.LoadBalancerClass; class != nil {
			classes = append(classes, *class)
		}
		has := kube.Map(service.Status.LoadBalancer.Ingress, func(i corev1.LoadBalancerIngress) string { return i.IP })
		gets := kube.Map(next.IPs(), netip.Addr.String)
		switch name := service.Namespace + "/" + service.Name; {
		case next.Problem.Reason != "":
			a.note("If the pools served Service %s: %s.", name, next.Problem.Message)
		case len(has) > 0 && !sets.New(has...).Equal(sets.New(gets...)):
			a.note("If the pools served Service %s, it would have %s in place of %s.",
				name, strings.Join(gets, " and "), strings.Join(has, " and "))
		default:
			unchanged++
		}
	}
	if unchanged > 0 {
		a.note("%d Services could move to the pools and lose nothing. Stop their load balancer's controller, and then "+
			"set defaultLoadBalancer.", unchanged)
	}
	if len(classes) > 0 {
		a.note("Services with a class move only if it is in loadBalancerClasses: %s.",
			strings.Join(sets.List(sets.New(classes...)), ", "))
	}
}

// isServed reports whether the Service is the operator's already.
func (a *assessment) isServed(service *corev1.Service) bool {
	spec := a.planeGuard.Spec
	return loadbalancer.Input{IsDefault: spec.DefaultLoadBalancer, Classes: spec.LoadBalancerClasses}.IsOurs(service)
}
