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
	degradedType       = controllerName + "Degraded"
	reasonWriteFailing = "WriteFailing"
	// failureGrace outlasts a change of API server. The retries of the failing write notice when it is over.
	failureGrace = 20 * time.Second
)

// memory is what one report leaves for the next.
type memory struct {
	timers   controller.Timers
	reported bool
}

// writeStatus runs on the reporter's worker.
func (c *Controller) writeStatus(ctx context.Context, planeGuard *v1alpha1.PlaneGuard, p plan, applyErr error) error {
	client := c.deps.Client.PlaneguardV1alpha1().PlaneGuards()
	_, err := kube.UpdateStatus(ctx, client, planeGuard, func(updated *v1alpha1.PlaneGuard) {
		updated.Status.VirtualIPPools = p.status
	})
	err = kube.IgnoreStale(kube.IgnoreNotFound(err, planeGuard.Name))
	degraded, next := degradedOf(planeGuard, p, errors.Join(applyErr, err), c.memory, time.Now())
	c.memory = next
	return errors.Join(err, conditions.Apply(ctx, c.deps.Operator, conditions.FieldManager(controllerName), degraded))
}

func degradedOf(
	planeGuard *v1alpha1.PlaneGuard, p plan, writeErr error, m memory, now time.Time,
) ([]operatorv1.OperatorCondition, memory) {
	waits := controller.Waits{}
	if writeErr != nil {
		waits[reasonWriteFailing] = failureGrace
		// A new leader does not wait again for a fault that the last one has reported.
		last := controller.Management{Reported: planeGuard.Status.Conditions}
		if !m.reported && last.ReasonIf(degradedType, operatorv1.ConditionTrue) == reasonWriteFailing {
			waits[reasonWriteFailing] = 0
		}
	}
	m = memory{timers: m.timers.Advance(now, waits), reported: true}
	degraded := slices.Clone(p.degraded)
	if m.timers.Expired(reasonWriteFailing) {
		degraded.Add(reasonWriteFailing, "spec.virtualIPPools is not in force until this is mended: %v", writeErr)
	}
	const allIsWell = "spec.virtualIPPools and spec.addressGrants are in force"
	return []operatorv1.OperatorCondition{degraded.Condition(degradedType, false, allIsWell)}, m
}
