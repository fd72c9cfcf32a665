package guard

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/controller"
)

func triggersOf(config Config, deps Dependencies) controller.Triggers {
	inNamespace := func(object metav1.Object) bool { return object.GetNamespace() == config.Namespace }
	podSelectors := config.PodSelectors()

	all := controller.Triggers{
		{Informer: deps.Operator.Informer()},
		{Informer: deps.Budgets.Informer(), Concerns: inNamespace},
		{Informer: deps.ServiceAccounts.Informer(), Concerns: func(account metav1.Object) bool {
			return inNamespace(account) && account.GetName() == config.accountName()
		}},
	}
	for _, nodes := range deps.Nodes {
		all = append(all, controller.Trigger{Informer: nodes.Informer(), Concerns: func(node metav1.Object) bool { return matchesAny(config.NodeSelectors, node) }})
	}
	for _, pods := range deps.Pods {
		all = append(all, controller.Trigger{Informer: pods.Informer(), Concerns: func(pod metav1.Object) bool { return inNamespace(pod) && matchesAny(podSelectors, pod) }})
	}
	return append(all, controller.Optional(deps.Conditional.Informers...)...)
}

func matchesAny(selectors []labels.Selector, object metav1.Object) bool {
	return slices.ContainsFunc(selectors, func(selector labels.Selector) bool { return selector.Matches(labels.Set(object.GetLabels())) })
}
