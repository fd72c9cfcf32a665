package guardset

import (
	"context"
	"fmt"
	"reflect"
	"strconv"
	"sync/atomic"

	"github.com/openshift/library-go/pkg/controller/factory"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/cacheunion"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// runner is one guard's controller, with informers that see only what it needs.
type runner struct {
	config guard.Config
	cancel context.CancelFunc
	done   chan struct{}
	// status is nil until the first sync has ended.
	status atomic.Pointer[guard.Status]
}

// startRunner runs a guard until stop is called. It calls changed whenever the guard's status does.
func startRunner(config guard.Config, deps Dependencies, changed func()) (*runner, error) {
	r := &runner{config: config, done: make(chan struct{})}
	var factories []informers.SharedInformerFactory
	watch := func(selector labels.Selector) informers.SharedInformerFactory {
		factory := informers.NewSharedInformerFactoryWithOptions(deps.Kube, 0,
			informers.WithNamespace(config.Namespace),
			informers.WithTransform(dropBulk),
			informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = selector.String() }))
		factories = append(factories, factory)
		return factory
	}

	namespace := watch(labels.Everything())
	guardDeps := guard.Dependencies{
		Client:          deps.Kube,
		Operator:        deps.Operator,
		Recorder:        deps.Recorder,
		Budgets:         namespace.Policy().V1().PodDisruptionBudgets(),
		ServiceAccounts: namespace.Core().V1().ServiceAccounts(),
		OnStatus: func(status guard.Status) {
			if !reflect.DeepEqual(r.status.Swap(&status), &status) {
				changed()
			}
		},
	}
	for _, selector := range config.MemberSelectors() {
		guardDeps.Nodes = append(guardDeps.Nodes, watch(selector).Core().V1().Nodes())
	}
	for _, selector := range config.PodSelectors() {
		guardDeps.Pods = append(guardDeps.Pods, watch(selector).Core().V1().Pods())
	}
	if deps.Topology != nil {
		guardDeps.Conditional = *deps.Topology
	} else {
		guardDeps.Conditional = conditional.Pair{Delete: func() (bool, error) { return singleNode(config, guardDeps) }}
	}
	controller, err := guard.New(config, guardDeps)
	if err != nil {
		return nil, err
	}

	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(r.done)
		run(ctx, controller, factories)
	}()
	return r, nil
}

// run waits for the caches itself. library-go would end the process if one guard's never synced.
func run(ctx context.Context, controller factory.Controller, factories []informers.SharedInformerFactory) {
	for _, factory := range factories {
		factory.Start(ctx.Done())
	}
	for _, factory := range factories {
		factory.WaitForCacheSync(ctx.Done())
	}
	controller.Run(ctx, 1)
}

func (r *runner) stop() {
	r.cancel()
	<-r.done
}

func (r *runner) identity() identity {
	return identity{namespace: r.config.Namespace, name: r.config.Name}
}

// singleNode is the single-node check of a cluster without OpenShift's API. A cluster that has lost members
// is not a single-node one.
func singleNode(config guard.Config, deps guard.Dependencies) (bool, error) {
	var listers []cacheunion.Lister[*corev1.Node]
	for _, nodes := range deps.Nodes {
		listers = append(listers, nodes.Lister())
	}
	members, err := cacheunion.List(listers, labels.Everything())
	if err != nil || len(members) != 1 {
		return false, err
	}
	if config.ExpectedMembers > 0 {
		return config.ExpectedMembers == 1, nil
	}
	own := labels.Set{guard.NameLabel: config.Name}.AsSelector()
	for _, informer := range []cache.SharedIndexInformer{deps.Budgets.Informer(), deps.ServiceAccounts.Informer()} {
		for _, item := range informer.GetStore().List() {
			object, ok := item.(metav1.Object)
			if !ok {
				return false, fmt.Errorf("the cache holds a %T", item)
			}
			remembered, _ := strconv.Atoi(object.GetAnnotations()[guard.MembersAnnotation]) // Unset is none.
			if own.Matches(labels.Set(object.GetLabels())) && remembered > 1 {
				return false, nil
			}
		}
	}
	return true, nil
}

// dropBulk keeps the largest fields that no guard reads out of the caches.
func dropBulk(item any) (any, error) {
	if object, ok := item.(metav1.Object); ok {
		object.SetManagedFields(nil)
	}
	if node, ok := item.(*corev1.Node); ok {
		node.Status.Images = nil
	}
	return item, nil
}
