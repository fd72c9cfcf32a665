package guardset

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// apply carries out the plan. It returns the outcome of each removal, which is nil for a guard that is gone.
func (c *Controller) apply(ctx context.Context, s snapshot, p plan) (map[guardID]error, error) {
	var errs []error
	for _, l := range p.start {
		errs = append(errs, c.start(l))
	}
	for _, id := range p.annotate {
		budget := s.budgets[id].DeepCopy()
		metav1.SetMetaDataAnnotation(&budget.ObjectMeta, kube.ListedByAnnotation, string(s.planeGuard.UID))
		_, err := c.deps.Kube.PolicyV1().PodDisruptionBudgets(id.Namespace).Update(ctx, budget, metav1.UpdateOptions{})
		errs = append(errs, kube.IgnoreStale(err))
	}
	removals := map[guardID]error{}
	for _, id := range p.remove {
		removals[id] = c.remove(ctx, s, id, p.successors[id])
		if removals[id] != nil {
			errs = append(errs, fmt.Errorf("removing guard %s: %w", id, removals[id]))
		}
	}
	return removals, errors.Join(errs...)
}

func (c *Controller) remove(ctx context.Context, s snapshot, id guardID, successors []guardID) error {
	if err := kube.RequireCurrentSpec(ctx, c.deps.Client.PlaneguardV1alpha1().PlaneGuards(), s.planeGuard); err != nil {
		return err
	}
	c.stop(id)
	err := c.handOverLocks(ctx, id, successors)
	if err == nil {
		err = guard.Remove(ctx, c.deps.Kube, c.deps.Recorder, id.Namespace, id.Name)
	}
	if apierrors.IsForbidden(err) && s.budgets[id] == nil {
		return nil // The operator never had rights in that namespace, so the guard has nothing there.
	}
	return err
}
