package apifailover

import (
	"context"
	"net"
	"strconv"

	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/kube"
)

// Rules returns the rights that WatchEndpoints needs in the default namespace.
func Rules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule(discoveryv1.GroupName, "endpointslices", "list", "watch")}
}

// WatchEndpoints returns a function that gives the addresses of the API servers as last seen.
func WatchEndpoints(ctx context.Context, client kubernetes.Interface) func() []string {
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0,
		informers.WithNamespace(metav1.NamespaceDefault),
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.FieldSelector = "metadata.name=kubernetes" }))
	lister := factory.Discovery().V1().EndpointSlices().Lister()
	factory.Start(ctx.Done())
	return func() []string {
		all, _ := lister.List(labels.Everything()) // A cache cannot fail to list.
		var addresses []string
		for _, slice := range all {
			if len(slice.Ports) == 0 || slice.Ports[0].Port == nil {
				continue
			}
			for _, endpoint := range slice.Endpoints {
				for _, address := range endpoint.Addresses {
					addresses = append(addresses, net.JoinHostPort(address, strconv.Itoa(int(*slice.Ports[0].Port))))
				}
			}
		}
		return addresses
	}
}
