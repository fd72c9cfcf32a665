package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// OperatorNamespace is where the install puts the operator.
const OperatorNamespace = "planeguard-system"

// EvictionsChecked is that condition of the guard named control-plane.
const EvictionsChecked = "ControlPlaneGuardEvictionsChecked"

// PlaneGuardWith returns the manifest of a PlaneGuard with these entries, each in YAML's flow style.
func PlaneGuardWith(guards ...string) string {
	return "apiVersion: planeguard.dev/v1alpha1\nkind: PlaneGuard\nmetadata: {name: cluster}\nspec:\n  guards: [" + strings.Join(guards, ", ") + "]\n"
}

// Lease returns the Lease of the operator's leader election.
func (c *Cluster) Lease(ctx context.Context) (*coordinationv1.Lease, error) {
	return c.Kube.CoordinationV1().Leases(OperatorNamespace).Get(ctx, "planeguard-lock", metav1.GetOptions{})
}

// Leader returns the operator's pod that holds the Lease and is renewing it.
func (c *Cluster) Leader(ctx context.Context) (*corev1.Pod, error) {
	lease, err := c.Lease(ctx)
	if err != nil {
		return nil, err
	}
	name, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
	if name == "" || time.Since(lease.Spec.RenewTime.Time) > 5*time.Second {
		return nil, errors.New("the operator has no leader")
	}
	pod, err := c.Kube.CoreV1().Pods(OperatorNamespace).Get(ctx, name, metav1.GetOptions{})
	if err == nil && !Ready(pod) {
		err = fmt.Errorf("the leader %s is not Ready", name)
	}
	return pod, err
}

// StopOperator scales it to zero until the test ends.
func (g Guard) StopOperator() {
	scale := func(ctx context.Context, replicas string) {
		require.NoError(g.T, Poll(ctx, Patience, func() error {
			_, err := g.Kubectl(ctx, "patch", "-n", OperatorNamespace, "deployment/planeguard", "-p", `{"spec":{"replicas":`+replicas+`}}`)
			return err
		}))
	}
	scale(g.T.Context(), "0")
	g.T.Cleanup(func() { scale(context.Background(), "2") })
	g.Run("wait", "--for=delete", "pods", "-n", OperatorNamespace, "-l", "app.kubernetes.io/component=operator", "--timeout=2m")
}

// AwaitCalm waits until both of the operator's replicas and all members are healthy, and have stayed so.
func (g Guard) AwaitCalm(members int32) {
	g.T.Helper()
	calm := func() error {
		deployment, err := g.Kube.AppsV1().Deployments(OperatorNamespace).Get(g.T.Context(), "planeguard", metav1.GetOptions{})
		if err != nil {
			return err
		}
		status := deployment.Status
		_, err = g.Leader(g.T.Context())
		return errors.Join(err,
			Expect(status.ObservedGeneration == deployment.Generation && status.Replicas == 2 && status.UpdatedReplicas == 2 && status.ReadyReplicas == 2, "the operator is %+v", status),
			g.BudgetIs(members-1, members),
			g.ConditionIs("DrainAllowed", operatorv1.ConditionTrue),
			g.ConditionIs("Progressing", operatorv1.ConditionFalse),
			g.ConditionIs("Degraded", operatorv1.ConditionFalse))
	}
	Eventually(g.T, func() error {
		for range 6 {
			if err := calm(); err != nil {
				return err
			}
			time.Sleep(500 * time.Millisecond)
		}
		return nil
	})
}
