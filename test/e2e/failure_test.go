//go:build full

package e2e

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

func crash(component string) func(*kubeadm.Node, context.Context) error {
	return func(node *kubeadm.Node, ctx context.Context) error { return node.Crash(ctx, component) }
}

func cutLink(node *kubeadm.Node, ctx context.Context) error { return node.SetLink(ctx, false) } //nolint:revive // Shaped like a method.

func nodeReady(g cluster.Guard, name string) bool {
	return g.Run("get", "node", name, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`) == yes
}

func stillReady(g cluster.Guard, victim string) error {
	return cluster.Expect(nodeReady(g, victim), "the node controller was first")
}

// stillLeads is for a fault that the kubelet can report. The next controller manager would then correct the budget.
func stillLeads(g cluster.Guard, victim string) error {
	leader, err := controllerManagerLeader(lab, g.T.Context())
	if err != nil {
		return err
	}
	return cluster.Expect(leader.Name == victim, "the new controller manager, on %s, was first", leader.Name)
}

// How fast is for the benchmarks to say. Here the budget must close before Kubernetes itself notices anything.
func TestBlindWindow(t *testing.T) {
	for _, test := range []struct {
		name   string
		victim func(*kubeadm.Lab, context.Context) (*kubeadm.Node, error)
		fault  func(*kubeadm.Node, context.Context) error
		// unnoticed checks that Kubernetes has not yet done what would refuse drains without the operator.
		unnoticed func(g cluster.Guard, victim string) error
	}{
		{"the controller manager dies", controllerManagerLeader, crash("kube-controller-manager"), stillLeads},
		{"the API server in use dies", (*kubeadm.Lab).ServerInUse, crash("kube-apiserver"), stillReady},
		{"etcd dies under the API server in use", (*kubeadm.Lab).ServerInUse, crash("etcd"), stillReady},
		{"the node of the API server in use loses its link", (*kubeadm.Lab).ServerInUse, cutLink, stillReady},
		{"the leader's node loses power", (*kubeadm.Lab).Leader, (*kubeadm.Node).PowerOff, stillReady},
	} {
		t.Run(test.name, func(t *testing.T) {
			calm := setUpInLab(t)
			victim, err := test.victim(lab, t.Context())
			require.NoError(t, err)
			calm.AwaitCalm(3)
			others := lab.Others(victim)
			g := guardVia(t, others[0].Cluster)

			began := time.Now()
			require.NoError(t, test.fault(victim, t.Context()))
			// The check at eviction would refuse whatever the budget says.
			cluster.Eventually(t, func() error {
				open, err := g.BudgetIsOpen()
				return errors.Join(err, cluster.Expect(!open, "the budget is open"))
			})
			t.Logf("the budget closed %s after the fault on %s", time.Since(began).Round(100*time.Millisecond), victim.Name)
			require.NoError(t, test.unnoticed(g, victim.Name))
			requireRefused(g, 4*time.Second, names(others)...)

			// A dead kubelet never confirms that its pods are gone.
			g.RequireDrain(victim.Name, "--skip-wait-for-delete-timeout=1")
			g.AwaitBudget(2, 2)
			g.RequireEvictable(false, names(others)...)

			require.NoError(t, victim.Repair(t.Context()))
			g.Cordon(victim.Name, false)
			g.AwaitCalm(3)
		})
	}
}

// controllerManagerLeader is the worst place for a death: nobody updates the budget's status until it is replaced.
func controllerManagerLeader(lab *kubeadm.Lab, ctx context.Context) (*kubeadm.Node, error) { //nolint:revive // Shaped like a method.
	lease, err := lab.Nodes[0].Kube.CoordinationV1().Leases("kube-system").Get(ctx, "kube-controller-manager", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return lab.Node((*lease.Spec.HolderIdentity)[:len("m1")]), nil
}

func TestFlap(t *testing.T) {
	setUpInLab(t)
	victim := lab.Nodes[2]
	others := names(lab.Others(victim))
	g := guardVia(t, lab.Nodes[0].Cluster)
	require.NoError(t, victim.Crash(t.Context(), "kube-apiserver"))
	cluster.Eventually(t, func() error { return g.Evictable(others[0], false) })
	cluster.Eventually(t, func() error {
		requireRefused(g, time.Second, others...)
		return cluster.Expect(!nodeReady(g, victim.Name), "the Node is Ready")
	})
	// With no drain and no help, the budget is back at two.
	g.AwaitBudget(2, 2)
	corrected := func() {
		cluster.Eventually(t, func() error { return errors.Join(g.BudgetIs(2, 2), g.Evictable(others[0], false)) })
		requireRefused(g, 8*time.Second, others...)
	}

	// What a flap can leave behind, made certain: the kubelet's word for its guard arrives, and that for its Node does not.
	setReady := func(status string) {
		g.Run("patch", "pod", "-n", g.Namespace, g.PodName(victim.Name), "--subresource=status", "-p", `{"status": {"conditions": [{"type": "Ready", "status": "`+status+`"}]}}`)
	}
	setReady(yes)
	corrected()
	setReady(no)

	// And the flap itself: the API server dies again the moment that the kubelet has reported its guard Ready.
	pod, err := g.Pod(victim.Name)
	require.NoError(t, err)
	changes, err := g.Kube.CoreV1().Pods(g.Namespace).Watch(t.Context(), metav1.ListOptions{
		FieldSelector: "metadata.name=" + pod.Name, ResourceVersion: pod.ResourceVersion, TimeoutSeconds: new(int64(cluster.Patience.Seconds())),
	})
	require.NoError(t, err)
	defer changes.Stop()
	require.NoError(t, victim.Repair(t.Context()))
	for !cluster.Ready(pod) {
		change, open := <-changes.ResultChan()
		require.True(t, open, "the kubelet never reported its guard Ready again")
		pod = change.Object.(*corev1.Pod)
	}
	require.NoError(t, victim.Crash(t.Context(), "kube-apiserver"))
	t.Logf("after the flap the Node is Ready: %t", nodeReady(g, victim.Name))
	corrected()

	require.NoError(t, victim.Repair(t.Context()))
	g.AwaitCalm(3)
}
