package guard

import (
	"context"
	"slices"

	"github.com/openshift/library-go/pkg/controller/factory"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
)

// trigger wakes the controller for the objects of one informer that concern it.
type trigger struct {
	informer factory.Informer
	concerns func(metav1.Object) bool
	// optional informers are not waited for. One whose API is absent would never sync, and library-go ends
	// the process over that.
	optional bool
}

// triggers are attached by hand. The factory never detaches its handlers, which would leak whenever a guard
// is replaced while its informers live on.
type triggers []trigger

func triggersOf(config Config, deps Dependencies) triggers {
	always := func(metav1.Object) bool { return true }
	inNamespace := func(object metav1.Object) bool { return object.GetNamespace() == config.Namespace }
	podSelectors := config.PodSelectors()

	all := triggers{
		{informer: deps.Operator.Informer(), concerns: always},
		{informer: deps.Budgets.Informer(), concerns: inNamespace},
		{informer: deps.ServiceAccounts.Informer(), concerns: func(account metav1.Object) bool {
			return inNamespace(account) && account.GetName() == config.accountName()
		}},
	}
	for _, nodes := range deps.Nodes {
		all = append(all, trigger{informer: nodes.Informer(), concerns: func(node metav1.Object) bool { return matchesAny(config.NodeSelectors, node) }})
	}
	for _, pods := range deps.Pods {
		all = append(all, trigger{informer: pods.Informer(), concerns: func(pod metav1.Object) bool { return inNamespace(pod) && matchesAny(podSelectors, pod) }})
	}
	for _, informer := range deps.Conditional.Informers {
		all = append(all, trigger{informer: informer, concerns: always, optional: true})
	}
	return all
}

func matchesAny(selectors []labels.Selector, object metav1.Object) bool {
	return slices.ContainsFunc(selectors, func(selector labels.Selector) bool { return selector.Matches(labels.Set(object.GetLabels())) })
}

func (t triggers) awaited() []factory.Informer {
	var informers []factory.Informer
	for _, trigger := range t {
		if !trigger.optional {
			informers = append(informers, trigger.informer)
		}
	}
	return informers
}

type detachable interface {
	RemoveEventHandler(cache.ResourceEventHandlerRegistration) error
}

// run calls wake for each event of concern until the context ends.
func (t triggers) run(ctx context.Context, wake func()) error {
	for _, trigger := range t {
		registration, err := trigger.informer.AddEventHandler(cache.FilteringResourceEventHandler{
			FilterFunc: func(item any) bool {
				object, isObject := item.(metav1.Object)
				return !isObject || trigger.concerns(object) // Tombstones are rare, and all let through.
			},
			Handler: cache.ResourceEventHandlerFuncs{
				AddFunc:    func(any) { wake() },
				UpdateFunc: func(any, any) { wake() },
				DeleteFunc: func(any) { wake() },
			},
		})
		if err != nil {
			return err
		}
		if informer, ok := trigger.informer.(detachable); ok && registration != nil {
			defer informer.RemoveEventHandler(registration) //nolint:errcheck // It fails only for another informer's handle.
		}
	}
	wake()
	<-ctx.Done()
	return nil
}
