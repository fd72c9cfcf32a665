package view

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
)

// Snapshot is the part of the cluster that one guard cares about. Its objects are shared and read-only.
type Snapshot struct {
	// Nodes are the members, and Pods are the guards, operands and agents. Both are sorted by name.
	Nodes []*corev1.Node
	Pods  []*corev1.Pod
	// Budget and Account are nil if they do not exist.
	Budget       *policyv1.PodDisruptionBudget
	Account      *corev1.ServiceAccount
	OtherBudgets []*policyv1.PodDisruptionBudget

	// Probes has the results of the controller's own, by URL or address. One that has no result yet is absent.
	Probes map[string]probe.Result
	// AgentConfigs and AgentReports are the data of the agents' two ConfigMaps.
	AgentConfigs, AgentReports map[string]string
	// WebhookEnforced is whether no guard can be evicted or deleted without an agent's yes.
	WebhookEnforced bool
	// OtherGuards is set only while a member is cordoned.
	OtherGuards OtherGuards
	// DeletedOrReleased has the nodes that have left the guard for good. Only [Snapshot.Refreshed] finds them.
	DeletedOrReleased []string
}

// OtherGuards is what the other guards on the same nodes say of the members.
type OtherGuards struct {
	// BlockedEarlier has those whose drain is refused by a guard that comes before this one.
	BlockedEarlier []string
	// AwayLater has those whose turn is not over under a guard that comes after this one. Their turns here must last as
	// long: a drain that has given that guard back does not ask it again, and waits only for this one.
	AwayLater []string
}

// Refreshed replaces the guards, the Nodes, the budget and the service account with what the API server has now.
func (s Snapshot) Refreshed(ctx context.Context, client kubernetes.Interface, guard config.Guard) (Snapshot, error) {
	own, err := listPods(ctx, client, guard.Namespace, guard.OwnPodSelectors()...)
	if err != nil {
		return s, fmt.Errorf("listing guards: %w", err)
	}
	others := kube.Filter(s.Pods, func(pod *corev1.Pod) bool { return !guard.Owns(pod) })
	s.Pods = kube.Newest(slices.Concat(others, own))

	// The budget is read after the pods, so that it knows of every eviction that they show or have missed.
	s.Budget, err = kube.Get(ctx, client.PolicyV1().PodDisruptionBudgets(guard.Namespace).Get, guard.BudgetName())
	if err != nil {
		return s, fmt.Errorf("reading the budget: %w", err)
	}
	s.Account, err = kube.Get(ctx, client.CoreV1().ServiceAccounts(guard.Namespace).Get, guard.AccountName())
	if err != nil {
		return s, fmt.Errorf("reading the service account: %w", err)
	}

	// The Nodes come last, so that they show the cordon of every drain that the pods or the record tell of.
	var nodes []*corev1.Node
	for _, selector := range guard.NodeSelectors {
		list, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
		if err != nil {
			return s, fmt.Errorf("listing members: %w", err)
		}
		nodes = append(nodes, kube.Map(list.Items, ptr.To)...)
	}
	s.Nodes = kube.Newest(nodes)
	if s.DeletedOrReleased, err = s.readDeletedOrReleased(ctx, client, guard); err != nil {
		return s, fmt.Errorf("reading the Node of a former member: %w", err)
	}
	return s, nil
}

// Fetch returns a Snapshot from the API server alone, for a caller that has no caches.
func Fetch(ctx context.Context, client kubernetes.Interface, guard config.Guard) (Snapshot, error) {
	var s Snapshot
	if guard.Agent == nil {
		return s.Refreshed(ctx, client, guard)
	}
	for name, data := range map[string]*map[string]string{
		guard.AgentName(): &s.AgentConfigs, guard.ReportsName(): &s.AgentReports,
	} {
		configMap, err := kube.Get(ctx, client.CoreV1().ConfigMaps(guard.Namespace).Get, name)
		if err != nil {
			return s, fmt.Errorf("reading what the member agents know: %w", err)
		} else if configMap != nil {
			*data = configMap.Data
		}
	}
	var err error
	if s.Pods, err = listPods(ctx, client, guard.Namespace, guard.AgentLabels().AsSelector()); err != nil {
		return s, fmt.Errorf("listing member agents: %w", err)
	}
	return s.Refreshed(ctx, client, guard)
}

func listPods(
	ctx context.Context, client kubernetes.Interface, namespace string, selectors ...labels.Selector,
) (pods []*corev1.Pod, _ error) {
	for _, selector := range selectors {
		list, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
		if err != nil {
			return nil, err
		}
		pods = append(pods, kube.Map(list.Items, ptr.To)...)
	}
	return pods, nil
}

// NeedsAccount reports whether the budget is missing or damaged, so that [Live] has to go by its copy.
// A turn that the budget has merely lost still shows, since its member has no guard that is counted.
func (s Snapshot) NeedsAccount() bool {
	_, err := turn.Read(s.Budget, nil)
	return s.Budget == nil || err != nil
}

// HasForeignAccount reports whether a service account of our name exists that this guard did not make.
// The guards run under it all the same, with no token, so that the members are protected.
func (s Snapshot) HasForeignAccount(guard config.Guard) bool {
	return s.Account != nil && !guard.Owns(s.Account)
}

// HasForeignBudget reports whether a budget of our name exists with no sign that this guard was ever here.
// library-go's guard uses such names, and would not repair a selector that we overwrote.
func (s Snapshot) HasForeignBudget(guard config.Guard) bool {
	hasOurAccount := s.Account != nil && guard.Owns(s.Account)
	return s.Budget != nil && !guard.Owns(s.Budget) && !SelectsGuards(guard, s.Budget) && !hasOurAccount
}
