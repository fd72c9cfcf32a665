package failover

import (
	"context"
	"path"

	coordinationv1 "k8s.io/api/coordination/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/planeguard/planeguard/internal/kube"
)

// Connect returns a copy of the config whose clients stay on an API server that works, until the context ends.
// It needs [EndpointRules], and the right to get the Lease, which it reads three times a second and which need not
// exist. Any network policy must let the operator reach each API server's own address.
//
// Unless the config has a rate limit, each client gets 100 requests a second. With client-go's 5, a guard's write
// would wait behind other work.
func Connect(ctx context.Context, config *rest.Config, lease types.NamespacedName) (*rest.Config, error) {
	config = rest.CopyConfig(config)
	if config.QPS == 0 {
		config.QPS, config.Burst = 100, 200
	}
	leases := path.Join("/apis", coordinationv1.SchemeGroupVersion.String(), "namespaces", lease.Namespace, "leases")
	d, err := newDialer(config, path.Join(leases, lease.Name))
	if err != nil {
		return nil, err
	}
	config.Dial = d.DialContext
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	go d.run(ctx, watchEndpoints(ctx, client))
	return config, nil
}

// EndpointRules returns the rights that [Connect] needs in the namespace default.
func EndpointRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule(discoveryv1.GroupName, "endpointslices", "list", "watch")}
}

// watchEndpoints returns a function that gives the addresses of the API servers as last seen.
func watchEndpoints(ctx context.Context, client kubernetes.Interface) func() []string {
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0,
		informers.WithNamespace(metav1.NamespaceDefault),
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.FieldSelector = "metadata.name=kubernetes" }))
	lister := factory.Discovery().V1().EndpointSlices().Lister()
	factory.Start(ctx.Done())
	return func() (addresses []string) {
		for _, slice := range kube.List(lister, labels.Everything()) {
			addresses = append(addresses, kube.ServerAddresses(slice)...)
		}
		return addresses
	}
}
