package cluster

import (
	"slices"
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/guard/config"
)

// Guard looks at one guard from outside, by its documented names alone. Its methods fail the test.
type Guard struct {
	T testing.TB
	*Cluster
	Namespace, Name string
	// Conditions reads the operator resource that the guard reports to.
	Conditions func() ([]operatorv1.OperatorCondition, error)
}

// Guard returns a guard of the planeguard operator.
func (c *Cluster) Guard(t testing.TB, namespace, name string) Guard {
	return Guard{T: t, Cluster: c, Namespace: namespace, Name: name, Conditions: func() ([]operatorv1.OperatorCondition, error) {
		planeGuard, err := c.PlaneGuard.PlaneguardV1alpha1().PlaneGuards().Get(t.Context(), "cluster", metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return planeGuard.Status.Conditions, nil
	}}
}

// PodName returns the name of the node's guard.
func (g Guard) PodName(node string) string { return g.Name + "-guard-" + node }

// PlaceholderName returns the name of the pod that stands in for the node's guard.
func (g Guard) PlaceholderName(node string) string {
	return config.Guard{Name: g.Name}.PlaceholderName(node)
}

// BudgetName returns the name of the budget.
func (g Guard) BudgetName() string { return g.Name + "-guard-pdb" }

// Pod reads the node's guard.
func (g Guard) Pod(node string) (*corev1.Pod, error) {
	return g.Kube.CoreV1().Pods(g.Namespace).Get(g.T.Context(), g.PodName(node), metav1.GetOptions{})
}

// Budget reads the budget.
func (g Guard) Budget() (*policyv1.PodDisruptionBudget, error) {
	return g.Kube.PolicyV1().PodDisruptionBudgets(g.Namespace).Get(g.T.Context(), g.BudgetName(), metav1.GetOptions{})
}

// Pods returns the guard's pods by node.
func (g Guard) Pods() map[string]*corev1.Pod {
	g.T.Helper()
	list, err := g.Kube.CoreV1().Pods(g.Namespace).List(g.T.Context(), metav1.ListOptions{LabelSelector: "planeguard.dev/guard=" + g.Name})
	require.NoError(g.T, err)
	pods := map[string]*corev1.Pod{}
	for i, pod := range list.Items {
		if pod.Spec.NodeName != "" { // A placeholder may be on no node.
			pods[pod.Spec.NodeName] = &list.Items[i]
		}
	}
	return pods
}

// UIDs returns the UIDs of the guard's pods by node.
func (g Guard) UIDs() map[string]types.UID {
	uids := map[string]types.UID{}
	for node, pod := range g.Pods() {
		uids[node] = pod.UID
	}
	return uids
}

// Ready reports whether a budget would count the pod as healthy.
func Ready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// BudgetIs checks the budget's minimum and its up-to-date count of healthy guards.
func (g Guard) BudgetIs(minAvailable, healthy int32) error {
	budget, err := g.Budget()
	if err != nil {
		return err
	}
	status := budget.Status
	return Expect(budget.Spec.MinAvailable != nil && budget.Spec.MinAvailable.IntVal == minAvailable && status.CurrentHealthy == healthy &&
		status.DisruptionsAllowed == max(healthy-minAvailable, 0) && status.ObservedGeneration == budget.Generation,
		"want minAvailable %d and %d healthy, have %v and %+v", minAvailable, healthy, budget.Spec.MinAvailable, status)
}

// BudgetIsOpen reports whether the budget alone would let a Ready guard go.
func (g Guard) BudgetIsOpen() (bool, error) {
	budget, err := g.Budget()
	return err == nil && budget.Status.DisruptionsAllowed > 0 && budget.Status.ObservedGeneration == budget.Generation, err
}

// AwaitBudget waits for BudgetIs.
func (g Guard) AwaitBudget(minAvailable, healthy int32) {
	g.T.Helper()
	Eventually(g.T, func() error { return g.BudgetIs(minAvailable, healthy) })
}

// AwaitGone waits until the budget and the pods are.
func (g Guard) AwaitGone() {
	g.T.Helper()
	Eventually(g.T, func() error {
		out, err := g.Kubectl(g.T.Context(), "get", "pods,pdb,serviceaccounts", "-n", g.Namespace, "-l", "planeguard.dev/guard="+g.Name, "-o", "name")
		if out == "" {
			out, err = g.Kubectl(g.T.Context(), "get", "daemonsets,configmaps,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,validatingwebhookconfigurations", "-n", g.Namespace, "-l", "planeguard.dev/member-agent="+g.Name, "-o", "name")
		}
		return Expect(err == nil && out == "", "left over: %s", out)
	})
}

// AwaitPods waits until there are count guards and every one passes the check.
func (g Guard) AwaitPods(count int, check func(*corev1.Pod) bool) {
	g.T.Helper()
	Eventually(g.T, func() error {
		return Expect(len(g.Pods()) == count && len(g.NodesWhere(check)) == count, "only these of %d guards are as wanted: %v", count, g.NodesWhere(check))
	})
}

// NodesWhere returns the nodes whose guards pass the check, sorted.
func (g Guard) NodesWhere(check func(*corev1.Pod) bool) []string {
	var nodes []string
	for node, pod := range g.Pods() {
		if check(pod) {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// Runs returns a check that a guard is Ready with every container running the image.
func Runs(image string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		return Ready(pod) && Asks(image)(pod) &&
			!slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.Image != image })
	}
}

// Asks returns a check that a guard's spec names the image.
func Asks(image string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == image }
}

// Evictable checks what the Eviction API would answer for the node's guard.
func (g Guard) Evictable(node string, want bool) error {
	granted, err := g.Evict(g.T.Context(), g.Namespace, g.PodName(node), true)
	if err != nil {
		return err
	}
	return Expect(granted == want, "eviction on %s granted: %t", node, granted)
}

// RequireEvictable requires the Eviction API's answer, now, for each node's guard.
func (g Guard) RequireEvictable(want bool, nodes ...string) {
	g.T.Helper()
	for _, node := range nodes {
		require.NoError(g.T, g.Evictable(node, want))
	}
}

// RequireDrain requires kubectl drain to complete.
func (g Guard) RequireDrain(node string, flags ...string) {
	g.T.Helper()
	_, err := g.Drain(g.T.Context(), node, Patience, flags...)
	require.NoError(g.T, err)
}

// RequireDrainRefused requires kubectl drain to be stopped by this guard, and uncordons the node again.
func (g Guard) RequireDrainRefused(node string) {
	g.T.Helper()
	out, err := g.Drain(g.T.Context(), node, 3*time.Second)
	require.Error(g.T, err, out)
	require.Regexp(g.T, g.PodName(node)+`.*(disruption budget|failed calling webhook)`, out)
	g.Cordon(node, false)
}

// Cordon cordons or uncordons the node.
func (g Guard) Cordon(node string, cordoned bool) {
	g.T.Helper()
	require.NoError(g.T, g.SetCordon(g.T.Context(), node, cordoned))
}

// Run runs kubectl, which must succeed.
func (g Guard) Run(args ...string) string {
	g.T.Helper()
	out, err := g.Kubectl(g.T.Context(), args...)
	require.NoError(g.T, err)
	return out
}

// Delete deletes objects that need no grace period. kubectl must not wait, because it can hang for good when the
// controller puts an object back at once.
func (g Guard) Delete(args ...string) {
	g.T.Helper()
	g.Run(append([]string{"delete", "--wait=false"}, args...)...)
}

// DeletePod deletes the node's guard, and waits until it is gone or replaced.
func (g Guard) DeletePod(node string) {
	g.T.Helper()
	uid := func() string {
		return g.Run("get", "pod", "-n", g.Namespace, g.PodName(node), "--ignore-not-found", "-o", "jsonpath={.metadata.uid}")
	}
	before := uid()
	g.Delete("pod", "-n", g.Namespace, g.PodName(node))
	Eventually(g.T, func() error { return Expect(uid() != before, "the guard on %s is still there", node) })
}

// ConditionIs checks a condition's status, and that its reason and message hold each of the texts.
func (g Guard) ConditionIs(conditionType string, status operatorv1.ConditionStatus, texts ...string) error {
	conditions, err := g.Conditions()
	if err != nil {
		return err
	}
	found := v1helpers.FindOperatorCondition(conditions, conditionType)
	return Expect(found != nil && found.Status == status && HasAll(found.Reason+": "+found.Message, texts...),
		"want %s=%s with %q, have %+v", conditionType, status, texts, found)
}

// AwaitCondition waits for ConditionIs.
func (g Guard) AwaitCondition(conditionType string, status operatorv1.ConditionStatus, texts ...string) {
	g.T.Helper()
	Eventually(g.T, func() error { return g.ConditionIs(conditionType, status, texts...) })
}
