package vip

import (
	"context"
	"fmt"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	availableType   = ControllerName + "Available"
	degradedType    = ControllerName + "Degraded"
	progressingType = ControllerName + "Progressing"
)

func writeFailing(err error) conditions.Finding {
	return conditions.Found("WriteFailing", "The controller %v", err)
}

var servicesUnseen = conditions.Found("ServicesUnseen", "The controller has yet to list the Services, EndpointSlices "+
	"and Namespaces; if this lasts, give it the rights of ClusterRole planeguard-services")

// conditions returns the pool's conditions, with Configured first, given how the writes of the plan went.
func (next *plan) conditions(failure error) []operatorv1.OperatorCondition {
	unconfigured := slices.Clone(next.unconfigured)
	if failure != nil {
		unconfigured = append(unconfigured, writeFailing(failure))
	}
	unready := slices.Concat(unconfigured, next.conflicts, next.unready)
	// A new leader lists them afresh, which must not make a pool unready for a moment.
	if next.awaitsServices && next.memory.holderTimers.Expired("services") {
		unready = append(unready, servicesUnseen)
	}
	all := []operatorv1.OperatorCondition{
		unconfigured.Condition(v1alpha1.PoolConfigured, true, "The spec is in force"),
		next.unavailable.Condition(v1alpha1.PoolAvailable, true, "Every address is served"),
		next.conflicts.Condition(v1alpha1.PoolConflict, false,
			"No address is served twice, and nothing outside the pool has one of its addresses or IDs"),
		unready.Condition(v1alpha1.PoolReady, true,
			"Every address is served by one healthy node, and every node in service could take over"),
	}
	if next.awaitsReports {
		isAvailable := func(c operatorv1.OperatorCondition) bool { return c.Type == v1alpha1.PoolAvailable }
		all = slices.DeleteFunc(all, isAvailable)
	}
	if next.action == operatorv1.Removed {
		for i := range all {
			all[i] = conditions.New(all[i].Type, false, all[0].Reason, all[0].Message)
		}
	}
	return all
}

// writeStatus writes the plan's status with these conditions, and leaves any other condition as it is.
func (c *reconciler) writeStatus(ctx context.Context, state *poolState, wanted []operatorv1.OperatorCondition) error {
	before, status := state.stored, state.plan.status
	if state.plan.reportsPause {
		wanted, status = nil, before.Status
	} else if state.plan.action == operatorv1.Unmanaged {
		return nil
	}
	client := c.deps.PoolClient.PlaneguardV1alpha1().VirtualIPPools(before.Namespace)
	return state.statusWrites.try(ctx, state.pool, func(ctx context.Context) error {
		after, err := kube.UpdateStatus(ctx, client, before, func(updated *v1alpha1.VirtualIPPool) {
			list := updated.Status.Conditions
			for _, condition := range wanted {
				conditions.Set(&list, condition, before.Generation, time.Now())
			}
			if paused := state.pool.pause.condition; paused.Type != "" {
				conditions.Set(&list, paused, before.Generation, time.Now())
			} else {
				meta.RemoveStatusCondition(&list, v1alpha1.PoolPaused)
			}
			updated.Status = status
			updated.Status.Conditions = list
		})
		if err != nil {
			return fmt.Errorf("cannot write the status: %w", err)
		}
		state.stored = after
		if moves := movedAddresses(before.Status.Addresses, after.Status.Addresses); len(moves) > 0 {
			c.Recorder().Eventf("AddressMoved", "Pool %s: %s", state.pool, message.List(moves))
		}
		return nil
	})
}

func movedAddresses(before, after []v1alpha1.AddressStatus) (moves []string) {
	holderBefore := map[string]string{}
	for _, entry := range before {
		holderBefore[entry.Address] = entry.Holder
	}
	for _, entry := range after {
		if entry.Holder != "" && entry.Holder != holderBefore[entry.Address] {
			moves = append(moves, entry.Address+" is on "+entry.Holder)
		}
	}
	return moves
}

// summary is what the operator's conditions say of all pools.
type summary struct {
	unavailable, degraded, progressing conditions.Findings
	// These timers are the memory of the next summary.
	outages, faults controller.Timers
}

// summarize is a pure function.
func summarize(
	config Config, m controller.Management, pools []*poolState, serviceFailure error, last summary, now time.Time,
) summary {
	var next summary
	var outages, faults []controller.Fault
	if serviceFailure != nil {
		fault := controller.Fault{Finding: writeFailing(serviceFailure), Key: "services", After: config.DegradedAfter}
		faults = append(faults, fault)
	}
	// No guest may delay the host's upgrade, and its GuestCluster reports on its pool.
	ofHost := func(state *poolState) bool { return state.pool.Spec.ControlPlaneEndpoint == nil }
	for _, state := range kube.Filter(pools, ofHost) {
		p := state.pool
		for _, finding := range state.plan.unavailable {
			// A pool that has never served anything is Degraded, but takes nothing down.
			if finding.Reason != reasonNothingServed {
				outages = append(outages, p.fault(finding, "outage", config.DegradedAfter))
			}
		}
		faults = append(faults, state.plan.faults...)
		if state.failure != nil {
			faults = append(faults, p.fault(writeFailing(state.failure), "writes", config.DegradedAfter))
		}
		if state.plan.awaitsServices {
			faults = append(faults, p.fault(servicesUnseen, "services", config.DegradedAfter))
		}
		if state.plan.progressing {
			next.progressing.Add("RollingOut", "Pool %s: replacing the outdated agents", p)
		}
	}
	wasUnavailable := conditions.ReasonIf(m.Reported, availableType, operatorv1.ConditionFalse)
	wasDegraded := conditions.ReasonIf(m.Reported, degradedType, operatorv1.ConditionTrue)
	// The timers do not start before the pools are managed, so they can still take over what was reported.
	if m.State == operatorv1.Managed || last.faults.Started() {
		next.unavailable, next.outages = last.outages.Lasting(now, outages, wasUnavailable)
		next.degraded, next.faults = last.faults.Lasting(now, faults, wasDegraded)
	}
	if m.Failed {
		next.degraded = append(next.degraded, notManaged(m))
	}
	return next
}

func notManaged(m controller.Management) conditions.Finding {
	return m.Finding("The pools are not looked after")
}

func (c *reconciler) reportOperator(ctx context.Context, m controller.Management, pools []*poolState) error {
	last := c.summary
	c.summary = summarize(c.config, m, pools, c.serviceFailure, last, time.Now())
	if c.deps.OnStatus != nil {
		c.deps.OnStatus(Status{
			Active:   m.State == operatorv1.Managed,
			UpToDate: len(c.summary.progressing) == 0 && m.State != operatorv1.Unmanaged,
		})
	}
	available := c.summary.unavailable.Condition(availableType, true, "No address has gone unserved for long")
	if m.State != operatorv1.Managed {
		available.Reason, available.Message = m.Reason, notManaged(m).Message
	}
	degraded := c.summary.degraded.Condition(degradedType, false, "No lasting fault")
	progressing := c.summary.progressing.Condition(progressingType, false, "No rollout is under way")
	wanted := []operatorv1.OperatorCondition{available, degraded, progressing}
	if len(pools)+len(c.last.abandoned) == 0 {
		wanted = nil
	} else if last.faults.Started() && len(c.summary.degraded) > len(last.degraded) {
		c.Recorder().Warning(degraded.Reason, degraded.Message)
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return conditions.Apply(ctx, c.deps.Operator, conditions.FieldManager(ControllerName), wanted)
}
