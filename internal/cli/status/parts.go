package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

func faultsOf(status v1alpha1.PlaneGuardStatus) []string {
	if degraded := v1helpers.FindOperatorCondition(status.Conditions, operatorv1.OperatorStatusTypeDegraded); degraded != nil && degraded.Status == operatorv1.ConditionTrue {
		return strings.Split(degraded.Message, "\n")
	}
	return []string{}
}

func (e evidence) describe(status v1alpha1.GuardStatus, nodes map[string]*corev1.Node) Guard {
	g := Guard{Name: status.Name, Namespace: status.Namespace, MinAvailable: status.MinAvailable, Members: []Member{}}
	for _, m := range status.Members {
		member := Member{Node: m.Node, Guarded: m.Guarded, Healthy: m.Healthy, Cordoned: m.Cordoned, Message: m.Message, Operands: map[string]Health{}}
		for _, pod := range e.pods[m.Node] {
			if pod.Namespace == status.Namespace && pod.Labels[guard.NameLabel] == status.Name {
				member.Operands = operandsOf(&pod, nodes[m.Node])
			}
		}
		g.Members = append(g.Members, member)
	}
	return g
}

// operandsOf reads a guard, which has one container for each operand.
func operandsOf(pod *corev1.Pod, node *corev1.Node) map[string]Health {
	containers := pod.Status.ContainerStatuses
	// The operator overrules a kubelet that has died with all its probes passing.
	overruled := !kube.IsPodReady(pod) && !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return !c.Ready })
	operands := map[string]Health{}
	for _, container := range containers {
		switch {
		case node == nil || !kube.IsNodeReady(node) || overruled || container.State.Running == nil:
			operands[container.Name] = Unproven
		case container.Ready:
			operands[container.Name] = Up
		default:
			operands[container.Name] = Down
		}
	}
	return operands
}

func (r Reader) addPools(ctx context.Context, report *Report) error {
	pools, err := r.Client.PlaneguardV1alpha1().VirtualIPPools("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("addresses: %w", err)
	}
	for _, pool := range pools.Items {
		name, problem := cache.MetaObjectToName(&pool).String(), messageIf(pool.Status.Conditions, v1alpha1.PoolReady, metav1.ConditionFalse)
		if len(pool.Status.Addresses) == 0 {
			report.Addresses = append(report.Addresses, Address{Pool: name, Problem: problem})
		}
		for _, address := range pool.Status.Addresses {
			report.Addresses = append(report.Addresses, Address{Address: address.Address, Pool: name, Holder: address.Holder, PreferredNode: address.PreferredNode, Problem: problem})
		}
	}
	return nil
}

// addCleanup reads events, which are all that a cloud controller manager leaves.
func (r Reader) addCleanup(ctx context.Context, report *Report, nodes map[string]*corev1.Node) error {
	events, err := r.Kube.CoreV1().Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "source=" + kube.NodeCleanupAccount})
	if err != nil {
		return fmt.Errorf("node cleanup: %w", err)
	}
	// The list is in the order of names, which end in the time of creation and so settle a tie.
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	latest := map[string]corev1.Event{}
	for _, event := range events.Items {
		if node := nodes[event.InvolvedObject.Name]; node != nil && node.UID == event.InvolvedObject.UID && !kube.IsNodeReady(node) {
			latest[node.Name] = event
		}
	}
	for _, name := range slices.Sorted(maps.Keys(latest)) {
		event := latest[name]
		report.Cleanup = append(report.Cleanup, CleanupNode{Node: name, Reason: event.Reason, HeldBack: nodelifecycle.Reason(event.Reason).HoldsBack(), Message: event.Message})
	}
	return nil
}

func (r Reader) addGuests(ctx context.Context, report *Report) error {
	guests, err := r.Client.PlaneguardV1alpha1().GuestClusters("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("guests: %w", err)
	}
	for _, resource := range guests.Items {
		status := resource.Status
		guest := Guest{
			Name: cache.MetaObjectToName(&resource).String(), Phase: string(status.Phase), OmittedNodes: status.OmittedNodes,
			Reachable: meta.IsStatusConditionTrue(status.Conditions, v1alpha1.GuestReachable),
			Message: cmp.Or(
				messageIf(status.Conditions, v1alpha1.GuestPaused, metav1.ConditionTrue),
				messageIf(status.Conditions, v1alpha1.GuestDeleting, metav1.ConditionTrue),
				messageIf(status.Conditions, v1alpha1.GuestInfrastructureReady, metav1.ConditionFalse),
				messageIf(status.Conditions, v1alpha1.GuestKubeconfigValid, metav1.ConditionFalse),
				messageIf(status.Conditions, v1alpha1.GuestReachable, metav1.ConditionFalse)),
		}
		if endpoint := status.ControlPlaneEndpoint; endpoint != nil {
			guest.Endpoint = net.JoinHostPort(endpoint.Host, strconv.Itoa(int(endpoint.Port)))
		}
		report.Guests = append(report.Guests, guest)
		for _, node := range status.Nodes {
			report.Cleanup = append(report.Cleanup, CleanupNode{Guest: guest.Name, Node: node.Name, Reason: node.Reason, HeldBack: node.HeldBack, Message: node.Message})
		}
	}
	return nil
}

func messageIf(conditions []metav1.Condition, conditionType string, status metav1.ConditionStatus) string {
	if found := meta.FindStatusCondition(conditions, conditionType); found != nil && found.Status == status {
		return found.Message
	}
	return ""
}
