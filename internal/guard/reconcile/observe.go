package reconcile

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	policyinformers "k8s.io/client-go/informers/policy/v1"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/agents"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// Observation is what a sync starts from. The Snapshot has yet to get what it needs of Agent.
type Observation struct {
	view.Snapshot
	Management controller.Management
	Agent      agents.Objects
}

// Informers are those of guard.Dependencies.
type Informers struct {
	Nodes           []coreinformers.NodeInformer
	Pods            []coreinformers.PodInformer
	Budgets         policyinformers.PodDisruptionBudgetInformer
	ServiceAccounts coreinformers.ServiceAccountInformer
	AgentObjects    informers.SharedInformerFactory
}

// observe returns a function that makes no request, and the events that change what it sees.
func (i Informers) observe(guard config.Guard) (func() view.Snapshot, controller.Triggers) {
	podSelectors := guard.PodSelectors()
	inNamespace := func(object metav1.Object) bool { return object.GetNamespace() == guard.Namespace }
	isAccount := func(a metav1.Object) bool { return inNamespace(a) && a.GetName() == guard.AccountName() }
	isMember := func(node metav1.Object) bool { return kube.MatchesAny(guard.NodeSelectors, node) }
	isWatched := func(pod metav1.Object) bool { return inNamespace(pod) && kube.MatchesAny(podSelectors, pod) }
	// Of another budget only the selector matters, so that one guard's turn does not wake every other guard.
	budgetChanged := func(before, after metav1.Object) bool {
		return after.GetName() == guard.BudgetName() || before.GetGeneration() != after.GetGeneration()
	}
	triggers := controller.Triggers{
		{Informer: i.Budgets.Informer(), Concerns: inNamespace, Changed: budgetChanged},
		{Informer: i.ServiceAccounts.Informer(), Concerns: isAccount},
	}
	var nodes []kube.Lister[*corev1.Node]
	for _, informer := range i.Nodes {
		nodes = append(nodes, informer.Lister())
		triggers = append(triggers, controller.Trigger{Informer: informer.Informer(), Concerns: isMember})
	}
	var pods []kube.Lister[*corev1.Pod]
	for _, informer := range i.Pods {
		pods = append(pods, informer.Lister().Pods(guard.Namespace))
		triggers = append(triggers, controller.Trigger{Informer: informer.Informer(), Concerns: isWatched})
	}
	var budgets kube.Lister[*policyv1.PodDisruptionBudget] = i.Budgets.Lister().PodDisruptionBudgets(guard.Namespace)
	accounts := i.ServiceAccounts.Lister().ServiceAccounts(guard.Namespace)
	return func() (s view.Snapshot) {
		s.Nodes, s.Pods = kube.ListUnion(nodes, guard.NodeSelectors...), kube.ListUnion(pods, podSelectors...)
		for _, budget := range kube.List(budgets, labels.Everything()) {
			if budget.Name == guard.BudgetName() {
				s.Budget = budget
			} else {
				s.OtherBudgets = append(s.OtherBudgets, budget)
			}
		}
		s.Account, _ = accounts.Get(guard.AccountName()) // A cache fails only if the object is absent.
		return s
	}, triggers
}
