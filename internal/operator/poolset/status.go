package poolset

import (
	"context"
	"errors"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	degradedType = controllerName + "Degraded"
	// failureGrace outlasts a change of API server. The retries of the failing write notice when it is over.
	failureGrace = 20 * time.Second
)

// writeStatus runs on the reporter's worker.
func (c *Controller) writeStatus(ctx context.Context, planeGuard *v1alpha1.PlaneGuard, p plan, applyErr error) error {
	client := c.deps.Client.PlaneguardV1alpha1().PlaneGuards()
	_, err := kube.UpdateStatus(ctx, client, planeGuard, func(updated *v1alpha1.PlaneGuard) {
		updated.Status.VirtualIPPools = p.status
	})
	err = kube.IgnoreStale(kube.IgnoreNotFound(err, planeGuard.Name))
	degraded, timers := degradedOf(planeGuard, p, errors.Join(applyErr, err), c.timers, time.Now())
	c.timers = timers
	return errors.Join(err, conditions.Apply(ctx, c.deps.Operator, conditions.FieldManager(controllerName), degraded))
}

func degradedOf(
	planeGuard *v1alpha1.PlaneGuard, p plan, writeErr error, timers controller.Timers, now time.Time,
) ([]operatorv1.OperatorCondition, controller.Timers) {
	var faults []controller.Fault
	if writeErr != nil {
		failing := conditions.Found("WriteFailing",
			"spec.virtualIPPools or spec.addressGrants cannot be put in force: %v", writeErr)
		faults = append(faults, controller.Fault{Finding: failing, After: failureGrace})
	}
	reported := conditions.ReasonIf(planeGuard.Status.Conditions, degradedType, operatorv1.ConditionTrue)
	lasting, timers := timers.Lasting(now, faults, reported)
	const allIsWell = "spec.virtualIPPools and spec.addressGrants are in force"
	degraded := slices.Concat(p.degraded, lasting).Condition(degradedType, false, allIsWell)
	return []operatorv1.OperatorCondition{degraded}, timers
}
