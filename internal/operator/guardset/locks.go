package guardset

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/util/retry"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/lock"
)

// handOverLocks gives the maintenance locks of a guard that has stopped to the guards that take its place.
func (c *Controller) handOverLocks(ctx context.Context, leaving guardID, successors []guardID) error {
	if len(successors) == 0 {
		return nil
	}
	budgets := c.deps.Kube.PolicyV1().PodDisruptionBudgets(leaving.Namespace)
	all, err := lock.Client{Budgets: budgets, Budget: lock.BudgetName(leaving.Name)}.List(ctx)
	held := kube.Filter(all, lock.Lock.Held)
	if len(held) == 0 {
		return kube.IgnoreNotFound(err, lock.BudgetName(leaving.Name))
	}
	for _, successor := range successors {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return c.addLocks(ctx, successor, held) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Controller) addLocks(ctx context.Context, id guardID, added lock.Locks) error {
	budgets := c.deps.Kube.PolicyV1().PodDisruptionBudgets(id.Namespace)
	budget, err := kube.Get(ctx, budgets.Get, lock.BudgetName(id.Name))
	if budget == nil { // Unless there is an error, the guard is not wanted on this cluster.
		return err
	}
	locks, err := lock.Read(budget)
	if err != nil {
		return err
	}
	for _, l := range added {
		if !locks.Of(l.Node).Held() {
			locks = locks.With(l)
		}
	}
	locks.Write(&budget.ObjectMeta)
	// The locked member still has a guard here. Its controller ends this hold when it has deleted that.
	budget.Spec.MinAvailable = new(intstr.FromInt32(max(budget.Status.ExpectedPods, budget.Status.DesiredHealthy)))
	_, err = budgets.Update(ctx, budget, metav1.UpdateOptions{})
	return err
}
