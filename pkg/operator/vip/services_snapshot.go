package vip

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/loadbalancer"
)

const byService = "service"

// serviceSnapshot is the part of a snapshot that only pools with spec.services need.
type serviceSnapshot struct {
	// services are oldest first.
	services        []*corev1.Service
	namespaceLabels func(name string) labels.Set
	endpointsOf     func(*corev1.Service) []*discoveryv1.EndpointSlice
	// last is the outcome of the last allocation.
	last []*loadbalancer.Assignment
	// duplicates lasts from one snapshot to the next, and each allocation updates it.
	duplicates lateDuplicates
}

// serviceCaches are started when some pool first needs them, since a large cluster's are costly.
type serviceCaches struct {
	factory                         informers.SharedInformerFactory
	services, endpoints, namespaces cache.SharedIndexInformer
	// stop returns the channel that closes when the controller ends.
	stop       func() <-chan struct{}
	startedAt  time.Time
	last       []*loadbalancer.Assignment
	duplicates lateDuplicates
}

func newServiceCaches(client kubernetes.Interface, stop func() <-chan struct{}) *serviceCaches {
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0,
		informers.WithTransform(dropUnusedServiceFields),
		informers.WithTweakListOptions(func(options *metav1.ListOptions) {
			if options.ResourceVersion == "0" { // A lagging API server could show an address as free that is not.
				options.ResourceVersion = ""
			}
		}))
	c := &serviceCaches{
		factory: factory, stop: stop, duplicates: lateDuplicates{},
		services:   factory.Core().V1().Services().Informer(),
		endpoints:  factory.Discovery().V1().EndpointSlices().Informer(),
		namespaces: factory.Core().V1().Namespaces().Informer(),
	}
	utilruntime.Must(c.endpoints.AddIndexers(cache.Indexers{byService: func(item any) ([]string, error) {
		return []string{serviceKeyOf(asEndpointSlice(item))}, nil
	}})) // It fails only for an informer that has stopped.
	return c
}

func asEndpointSlice(item any) *discoveryv1.EndpointSlice { return item.(*discoveryv1.EndpointSlice) }

func serviceKeyOf(slice metav1.Object) string {
	return slice.GetNamespace() + "/" + slice.GetLabels()[discoveryv1.LabelServiceName]
}

func dropUnusedServiceFields(item any) (any, error) {
	if slice, isSlice := item.(*discoveryv1.EndpointSlice); isSlice {
		slice.Ports, slice.Annotations, slice.OwnerReferences = nil, nil, nil
		for i, endpoint := range slice.Endpoints {
			slice.Endpoints[i] = discoveryv1.Endpoint{NodeName: endpoint.NodeName, Conditions: endpoint.Conditions}
		}
	}
	return kube.DropUnusedFields(item)
}

func (c *serviceCaches) triggers() controller.Triggers {
	isOfLocalService := func(slice metav1.Object) bool {
		service, exists, _ := c.services.GetStore().GetByKey(serviceKeyOf(slice)) // A cache cannot fail.
		return exists && loadbalancer.IsLocal(service.(*corev1.Service))
	}
	concerns := func(service metav1.Object) bool { return loadbalancer.Concerns(service.(*corev1.Service)) }
	return controller.Triggers{
		{Informer: c.services, Concerns: concerns, Optional: true},
		{Informer: c.endpoints, Concerns: isOfLocalService, Optional: true},
		{Informer: c.namespaces, Optional: true},
	}
}

// observe returns nil unless the caches are needed, and have synced.
func (c *serviceCaches) observe(pools []*pool) *serviceSnapshot {
	if c.startedAt.IsZero() && slices.ContainsFunc(pools, (*pool).usesServices) {
		c.startedAt = time.Now()
		c.factory.Start(c.stop())
	}
	if !c.hasSynced() {
		return nil
	}
	services := kube.List(c.factory.Core().V1().Services().Lister(), labels.Everything())
	services = kube.Filter(services, loadbalancer.Concerns)
	slices.SortFunc(services, byAge)
	return &serviceSnapshot{
		services: services, last: c.last, duplicates: c.duplicates,
		namespaceLabels: func(name string) labels.Set {
			if namespace, err := c.factory.Core().V1().Namespaces().Lister().Get(name); err == nil {
				return namespace.Labels
			}
			return nil
		},
		endpointsOf: func(service *corev1.Service) []*discoveryv1.EndpointSlice {
			// The index exists.
			items, _ := c.endpoints.GetIndexer().ByIndex(byService, cache.MetaObjectToName(service).String())
			return kube.Map(items, asEndpointSlice)
		},
	}
}

func (c *serviceCaches) hasSynced() bool {
	return c.services.HasSynced() && c.endpoints.HasSynced() && c.namespaces.HasSynced()
}

// recheck returns when to look again, since no event tells that the last cache has synced.
func (c *serviceCaches) recheck() time.Duration {
	if c == nil || c.startedAt.IsZero() {
		return 0
	}
	return min(max(controller.FirstRetry, time.Since(c.startedAt)/4), 5*time.Second)
}
