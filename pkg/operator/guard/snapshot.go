package guard

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/planeguard/planeguard/internal/kube"
)

// snapshot is the part of the cluster that one guard cares about. Its objects are shared and read-only.
type snapshot struct {
	nodes        []*corev1.Node // The members, by name.
	pods         []*corev1.Pod  // Guards and operands, by name.
	budget       *policyv1.PodDisruptionBudget
	otherBudgets []*policyv1.PodDisruptionBudget
	account      *corev1.ServiceAccount
}

type caches struct {
	nodes    []kube.Lister[*corev1.Node]
	pods     []kube.Lister[*corev1.Pod]
	budgets  kube.Lister[*policyv1.PodDisruptionBudget]
	accounts corelisters.ServiceAccountNamespaceLister
}

func (c caches) observe(config Config) (snapshot, error) {
	var s snapshot
	var err error
	if s.nodes, err = kube.ListUnion(c.nodes, config.NodeSelectors...); err != nil {
		return s, err
	}
	if s.pods, err = kube.ListUnion(c.pods, config.PodSelectors()...); err != nil {
		return s, err
	}
	budgets, err := c.budgets.List(labels.Everything())
	if err != nil {
		return s, err
	}
	for _, budget := range budgets {
		if budget.Name == config.budgetName() {
			s.budget = budget
		} else {
			s.otherBudgets = append(s.otherBudgets, budget)
		}
	}
	s.account, err = nilIfAbsent(c.accounts.Get(config.accountName()))
	return s, err
}

// refreshed replaces everything that safety rests on with what the API server holds now.
// Operand pods and other budgets stay as they were.
func (s snapshot) refreshed(ctx context.Context, client kubernetes.Interface, config Config) (snapshot, error) {
	guards, err := listGuards(ctx, client, config)
	if err != nil {
		return s, err
	}
	others := slices.DeleteFunc(slices.Clone(s.pods), func(pod *corev1.Pod) bool { return config.owns(pod) })
	s.pods = kube.Newest(append(guards, others...))

	var nodes []*corev1.Node
	for _, selector := range config.NodeSelectors {
		list, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
		if err != nil {
			return s, fmt.Errorf("listing members: %w", err)
		}
		nodes = append(nodes, pointers(list.Items)...)
	}
	s.nodes = kube.Newest(nodes)

	// The budget is read last, so that it knows of every eviction that the lists above show or missed.
	s.budget, err = getBudget(ctx, client, config)
	return s, err
}

func listGuards(ctx context.Context, client kubernetes.Interface, config Config) ([]*corev1.Pod, error) {
	var guards []*corev1.Pod
	for _, selector := range config.ownPodSelectors() {
		list, err := client.CoreV1().Pods(config.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
		if err != nil {
			return nil, fmt.Errorf("listing guards: %w", err)
		}
		guards = append(guards, pointers(list.Items)...)
	}
	return kube.Newest(guards), nil
}

func getBudget(ctx context.Context, client kubernetes.Interface, config Config) (*policyv1.PodDisruptionBudget, error) {
	budget, err := nilIfAbsent(client.PolicyV1().PodDisruptionBudgets(config.Namespace).Get(ctx, config.budgetName(), metav1.GetOptions{}))
	if err != nil {
		return nil, fmt.Errorf("reading the budget: %w", err)
	}
	return budget, nil
}

func nilIfAbsent[T any](object *T, err error) (*T, error) {
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

func pointers[T any](items []T) []*T {
	result := make([]*T, len(items))
	for i := range items {
		result[i] = &items[i]
	}
	return result
}
