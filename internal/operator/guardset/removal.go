package guardset

import (
	"context"
	"slices"

	operatorv1 "github.com/openshift/api/operator/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// dueForRemoval returns the guards that have left the spec and have no successor to wait for.
func (c *reconciler) dueForRemoval(w world) []identity {
	var due []identity
	for _, entry := range w.roster[len(w.wanted):] {
		leaving := identityOf(entry)
		awaited := func(id identity) bool {
			return slices.Contains(entry.Successors, id.name) && !c.canSucceed(id, leaving)
		}
		if w.management != operatorv1.Unmanaged && !slices.ContainsFunc(w.wanted, awaited) {
			due = append(due, leaving)
		}
	}
	return due
}

// canSucceed reports whether a guard is Ready, and would not forget members that the leaving one remembers.
func (c *reconciler) canSucceed(id, leaving identity) bool {
	status := c.statusOf(id)
	if status == nil {
		return false
	}
	if config := c.runners[id].config; config.RememberMembers && config.ExpectedMembers == 0 &&
		remembered(c.budgets.PodDisruptionBudgets(id.namespace), id.name) < remembered(c.budgets.PodDisruptionBudgets(leaving.namespace), leaving.name) {
		return false
	}
	return status.Unwanted || status.Active && !slices.ContainsFunc(status.Members, func(m guard.MemberStatus) bool { return !m.Healthy })
}

func (c *reconciler) remove(ctx context.Context, planeGuard *v1alpha1.PlaneGuard, id identity, w world) error {
	if err := kube.RequireCurrentSpec(ctx, c.deps.Client.PlaneguardV1alpha1().PlaneGuards(), planeGuard); err != nil {
		return err
	}
	c.stop(id)
	err := guard.Remove(ctx, c.deps.Kube, c.deps.Recorder, id.namespace, id.name)
	if apierrors.IsForbidden(err) && len(objectsOf(c.budgets.PodDisruptionBudgets(id.namespace), id.name)) == 0 {
		err = nil // The namespace was never ours to use.
	}
	if err != nil || slices.ContainsFunc(w.wanted, func(other identity) bool { return other.name == id.name }) {
		return err // A guard that has moved keeps its conditions.
	}
	return guard.RemoveConditions(ctx, c.deps.Operator, id.name)
}
