package guardset

import (
	"maps"
	"slices"

	operatorv1 "github.com/openshift/api/operator/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// world is what one sync works from.
type world struct {
	management operatorv1.ManagementState
	// edited is whether the spec has changed since any leader last saw it.
	edited bool
	// wanted are the guards of the spec, valid or not.
	wanted  []identity
	valid   []guard.Config
	invalid field.ErrorList
	roster  []v1alpha1.GuardStatus
	// unclaimed guards have a budget but are not on the roster, because their PlaneGuard was deleted.
	unclaimed     []identity
	removalErrors map[identity]error
}

func (c *reconciler) observe(planeGuard *v1alpha1.PlaneGuard) (world, error) {
	w := world{management: planeGuard.Spec.ManagementState, edited: planeGuard.Generation != planeGuard.Status.ObservedGeneration, removalErrors: map[identity]error{}}
	if w.management != operatorv1.Removed {
		for i, entry := range planeGuard.Spec.Guards {
			config, errs := ConfigOf(entry, c.deps.DefaultImage, field.NewPath("spec", "guards").Index(i))
			w.wanted = append(w.wanted, identity{namespace: config.Namespace, name: config.Name})
			if w.invalid = append(w.invalid, errs...); len(errs) == 0 {
				w.valid = append(w.valid, config)
			}
		}
	}
	w.roster = nextRoster(planeGuard.Status.Guards, w.wanted)

	budgets, err := c.budgets.List(labels.Everything())
	if err != nil {
		return w, err
	}
	var existing []identity
	for _, budget := range budgets {
		if name := budget.Labels[guard.NameLabel]; name != "" && budget.DeletionTimestamp == nil {
			existing = append(existing, identity{namespace: budget.Namespace, name: name})
		}
	}
	if w.management == operatorv1.Removed {
		existing = slices.AppendSeq(existing, maps.Keys(c.runners))
	}
	for _, id := range existing {
		listed := slices.ContainsFunc(w.roster, func(entry v1alpha1.GuardStatus) bool { return identityOf(entry) == id })
		if !listed && w.management == operatorv1.Removed {
			w.roster = append(w.roster, v1alpha1.GuardStatus{Name: id.name, Namespace: id.namespace})
		} else if !listed {
			w.unclaimed = append(w.unclaimed, id)
		}
	}
	return w, nil
}
