package guardset

import (
	"context"
	"errors"
	"slices"

	operatorv1 "github.com/openshift/api/operator/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// dueForRemoval returns the guards that have left the spec and have no successor to wait for.
func (c *controller) dueForRemoval(w world) []identity {
	unready := func(name string) bool {
		status := c.statusOf(w.wanted[slices.IndexFunc(w.wanted, func(id identity) bool { return id.name == name })])
		return status == nil || !status.Unwanted &&
			(!status.Active || slices.ContainsFunc(status.Members, func(m guard.MemberStatus) bool { return !m.Healthy }))
	}
	var due []identity
	for _, entry := range w.roster[len(w.wanted):] {
		if w.management != operatorv1.Unmanaged && !slices.ContainsFunc(entry.Successors, unready) {
			due = append(due, identityOf(entry))
		}
	}
	return due
}

func (c *controller) remove(ctx context.Context, planeGuard *v1alpha1.PlaneGuard, id identity, w world) error {
	live, err := c.deps.Client.PlaneguardV1alpha1().PlaneGuards().Get(ctx, planeGuard.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if live.UID != planeGuard.UID || live.Generation != planeGuard.Generation {
		return apierrors.NewConflict(v1alpha1.Resource("planeguards"), planeGuard.Name, errors.New("the spec has changed"))
	}
	if runner := c.runners[id.name]; runner != nil && runner.identity() == id {
		c.stop(id.name)
	}
	err = guard.Remove(ctx, c.deps.Kube, c.deps.Recorder, id.namespace, id.name)
	if apierrors.IsForbidden(err) && !c.hasBudget(id) {
		err = nil // The namespace was never ours to use.
	}
	if err != nil || slices.ContainsFunc(w.wanted, func(other identity) bool { return other.name == id.name }) {
		return err // A guard that has moved keeps its conditions.
	}
	return guard.RemoveConditions(ctx, c.deps.Operator, id.name)
}

func (c *controller) hasBudget(id identity) bool {
	budgets, err := c.budgets.PodDisruptionBudgets(id.namespace).List(labels.Set{guard.NameLabel: id.name}.AsSelector())
	return err != nil || len(budgets) > 0
}
