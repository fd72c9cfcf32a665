package guard

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/member/lock"
)

// snapshot is the part of the cluster that one guard cares about. Its objects are shared and read-only.
type snapshot struct {
	management   controller.Management
	nodes        []*corev1.Node // The members, by name.
	pods         []*corev1.Pod  // Guards, operands and agents, by name.
	budget       *policyv1.PodDisruptionBudget
	otherBudgets []*policyv1.PodDisruptionBudget
	account      *corev1.ServiceAccount
	probes       map[string]probe.Result // By URL or address. One that has no result yet is absent.
	agent        *agentObjects           // Nil without an Agent, and until the caches have synced.
	// seesWebhook is whether the cache of webhooks has synced, which takes a right of its own.
	seesWebhook bool
	// preparations has what Dependencies.OnLock says of each lock that is Preparing. It is nil without that function.
	preparations map[string]string
}

// observer makes snapshots, and no request.
type observer struct {
	config     Config
	management *controller.ManagementReader
	nodes      []kube.Lister[*corev1.Node]
	pods       []kube.Lister[*corev1.Pod]
	budgets    kube.Lister[*policyv1.PodDisruptionBudget]
	accounts   corelisters.ServiceAccountNamespaceLister
	probes     func() map[string]probe.Result
	agent      func() (_ *agentObjects, seesWebhook bool) // Nil without an Agent.
	onLock     func(node string) string
}

// newObserver also returns the events that change what it sees.
func newObserver(config Config, deps Dependencies) (*observer, controller.Triggers) {
	o := &observer{
		config:     config,
		onLock:     deps.OnLock,
		management: controller.NewManagementReader(deps.Operator, controller.Conditionals(deps.Conditional)),
		budgets:    deps.Budgets.Lister().PodDisruptionBudgets(config.Namespace),
		accounts:   deps.ServiceAccounts.Lister().ServiceAccounts(config.Namespace),
	}
	// library-go's guard ignores managementState, so no edit of that may take away a guard that it would have kept.
	o.management.IgnoresState = config.DropIn
	podSelectors := config.PodSelectors()
	inNamespace := func(object metav1.Object) bool { return object.GetNamespace() == config.Namespace }
	isAccount := func(a metav1.Object) bool { return inNamespace(a) && a.GetName() == config.accountName() }
	isMember := func(node metav1.Object) bool { return kube.MatchesAny(config.NodeSelectors, node) }
	isGuardOrOperand := func(pod metav1.Object) bool { return inNamespace(pod) && kube.MatchesAny(podSelectors, pod) }
	triggers := o.management.Triggers(
		controller.Trigger{Informer: deps.Budgets.Informer(), Concerns: inNamespace},
		controller.Trigger{Informer: deps.ServiceAccounts.Informer(), Concerns: isAccount})
	for _, nodes := range deps.Nodes {
		o.nodes = append(o.nodes, nodes.Lister())
		triggers = append(triggers, controller.Trigger{Informer: nodes.Informer(), Concerns: isMember})
	}
	for _, pods := range deps.Pods {
		o.pods = append(o.pods, pods.Lister().Pods(config.Namespace))
		triggers = append(triggers, controller.Trigger{Informer: pods.Informer(), Concerns: isGuardOrOperand})
	}
	if config.Agent != nil {
		var ofAgent controller.Triggers
		o.agent, ofAgent = observeAgent(config, deps.AgentObjects)
		triggers = append(triggers, ofAgent...)
	}
	return o, triggers
}

func (o *observer) observe() (snapshot, error) {
	management, err := o.management.Read()
	s := snapshot{management: management, probes: o.probes()}
	s.nodes = kube.ListUnion(o.nodes, o.config.NodeSelectors...)
	s.pods = kube.ListUnion(o.pods, o.config.PodSelectors()...)
	for _, budget := range kube.List(o.budgets, labels.Everything()) {
		if budget.Name == o.config.BudgetName() {
			s.budget = budget
		} else {
			s.otherBudgets = append(s.otherBudgets, budget)
		}
	}
	s.account, _ = o.accounts.Get(o.config.accountName()) // A cache fails only if the object is absent.
	if o.agent != nil {
		s.agent, s.seesWebhook = o.agent()
	}
	if o.onLock != nil {
		s.preparations = map[string]string{}
		locks, _ := s.locks() // The planner reports that.
		for _, l := range locks {
			if l.Phase == lock.Preparing {
				s.preparations[l.Node] = o.onLock(l.Node)
			}
		}
	}
	return s, err
}

// refreshed replaces everything that safety rests on with what the API server has now.
// Operand pods, other budgets and the agent stay as they were.
func (s snapshot) refreshed(ctx context.Context, client kubernetes.Interface, config Config) (snapshot, error) {
	pods := slices.DeleteFunc(slices.Clone(s.pods), func(pod *corev1.Pod) bool { return config.owns(pod) })
	for _, selector := range config.ownPodSelectors() {
		options := metav1.ListOptions{LabelSelector: selector.String()}
		list, err := client.CoreV1().Pods(config.Namespace).List(ctx, options)
		if err != nil {
			return s, fmt.Errorf("listing guards: %w", err)
		}
		pods = append(pods, kube.Map(list.Items, ptr.To)...)
	}
	var nodes []*corev1.Node
	for _, selector := range config.NodeSelectors {
		list, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
		if err != nil {
			return s, fmt.Errorf("listing members: %w", err)
		}
		nodes = append(nodes, kube.Map(list.Items, ptr.To)...)
	}
	s.pods, s.nodes = kube.Newest(pods), kube.Newest(nodes)

	// The budget is read last, so that it knows of every eviction that the lists above show or missed.
	var err error
	s.budget, err = getBudget(ctx, client, config)
	return s, err
}

func getBudget(ctx context.Context, client kubernetes.Interface, config Config) (*policyv1.PodDisruptionBudget, error) {
	budget, err := kube.Get(ctx, client.PolicyV1().PodDisruptionBudgets(config.Namespace).Get, config.BudgetName())
	if err != nil {
		return nil, fmt.Errorf("reading the budget: %w", err)
	}
	return budget, nil
}

// hasForeignAccount reports whether a service account of our name exists that this guard did not make.
// The guards run under it all the same, with no token, so that the members are protected.
func (s snapshot) hasForeignAccount(config Config) bool {
	return s.account != nil && !config.owns(s.account)
}

// hasForeignBudget reports whether a budget of our name exists with no sign that this guard was ever here.
// library-go's guard uses such names, and would not repair a selector that we overwrote.
func (s snapshot) hasForeignBudget(config Config) bool {
	ourAccount := s.account != nil && config.owns(s.account)
	return s.budget != nil && !config.owns(s.budget) && !selectsGuards(config, s.budget) && !ourAccount
}

// mayHaveAgent reports whether an earlier or the present config may have left objects of the member agent.
func (s snapshot) mayHaveAgent() bool {
	annotated := s.budget != nil && metav1.HasAnnotation(s.budget.ObjectMeta, agentAnnotation)
	return annotated || s.agent != nil && *s.agent != agentObjects{}
}
