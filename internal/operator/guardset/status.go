package guardset

import (
	"context"
	"fmt"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// saveStatus writes everything but the conditions. It is an update, so a roster from a stale cache is refused.
func (c *reconciler) saveStatus(ctx context.Context, planeGuard *v1alpha1.PlaneGuard, w world) (*v1alpha1.PlaneGuard, error) {
	updated := planeGuard.DeepCopy()
	updated.Status.ObservedGeneration = planeGuard.Generation
	updated.Status.Guards = nil
	for _, entry := range w.roster {
		updated.Status.Guards = append(updated.Status.Guards, withMembers(entry, c.statusOf(identityOf(entry))))
	}
	rollingOut := slices.ContainsFunc(w.wanted, func(id identity) bool {
		status := c.statusOf(id)
		return status == nil || !status.UpToDate
	})
	if !rollingOut && c.deps.OthersUpToDate() && w.management != operatorv1.Unmanaged {
		updated.Status.Version = c.deps.Version
	}
	if equality.Semantic.DeepEqual(updated.Status, planeGuard.Status) {
		return planeGuard, nil
	}
	return c.deps.Client.PlaneguardV1alpha1().PlaneGuards().UpdateStatus(ctx, updated, metav1.UpdateOptions{})
}

func withMembers(entry v1alpha1.GuardStatus, status *guard.Status) v1alpha1.GuardStatus {
	if status != nil && status.Active {
		entry.MinAvailable = new(status.MinAvailable)
		for _, member := range status.Members {
			entry.Members = append(entry.Members, v1alpha1.MemberStatus(member))
		}
	}
	return entry
}

const (
	// startLimit is how long a guard's caches may take to sync.
	startLimit = 20 * time.Second
	// removalLimit is how long a removal may keep failing.
	removalLimit = 20 * time.Second
	// settleTime outlasts the lag between two caches, in which a removed guard looks unclaimed.
	settleTime = 2 * time.Second
)

// conditions reports what no single guard can.
func (c *reconciler) conditions(w world, clock *controller.Pass) []operatorv1.OperatorCondition {
	var degraded, progressing, unprotected conditions.Notes
	for _, fault := range w.invalid {
		degraded.Add("InvalidGuard", fault.Error())
	}
	for _, id := range w.unclaimed {
		if clock.Lasted("unclaimed/"+id.String(), settleTime) {
			degraded.Add("UnclaimedGuard", fmt.Sprintf("Guard %s is left from a deleted PlaneGuard and still limits drains; "+
				"add it to spec.guards again, and then remove the entry if it is not wanted", id))
		}
	}
	statuses := map[string]guard.Status{}
	for _, id := range w.wanted {
		if status := c.statusOf(id); status != nil {
			statuses[id.name] = *status
			continue
		}
		runner := c.runners[id]
		stuck := runner != nil && clock.Lasted("starting/"+id.String(), startLimit)
		if stuck {
			degraded.Add("GuardNotStarting", fmt.Sprintf("Guard %s cannot read its namespace; check that the operator has rights there", id))
		}
		// A change of leader, as in any drain of its node, is no news.
		if runner == nil || stuck || !runner.resumed {
			unprotected.Add("GuardNotRunning", fmt.Sprintf("Guard %s is not running", id))
		}
		if runner != nil && !runner.resumed {
			progressing.Add("GuardStarting", fmt.Sprintf("Guard %s is starting", id))
		}
	}
	if len(w.wanted) == 0 && w.management == operatorv1.Removed {
		unprotected.Add("Removed", "managementState is Removed")
	} else if len(w.wanted) == 0 {
		unprotected.Add("NoGuards", "spec.guards is empty")
	}
	for _, entry := range w.roster[len(w.wanted):] {
		id := identityOf(entry)
		if err := w.removalErrors[id]; err != nil && clock.Lasted("removing/"+id.String(), removalLimit) {
			degraded.Add("RemovalFailing", fmt.Sprintf("Guard %s cannot be removed: %v", id, err))
		} else if len(entry.Successors) > 0 {
			progressing.Add("AwaitingSuccessor", fmt.Sprintf("Guard %s stays until %s is Ready", id, message.List(entry.Successors)))
		}
	}
	if nodes := deadlocked(statuses); len(nodes) > 0 && clock.Lasted("deadlock", settleTime) {
		degraded.Add("DrainsDeadlocked", fmt.Sprintf("The drains of %s each hold a budget that the other needs; uncordon all but one", message.List(nodes)))
	}
	return []operatorv1.OperatorCondition{
		conditions.New(controllerName+"Available", true, conditions.AsExpected, "The operator is running"),
		degraded.Condition(controllerName+"Degraded", false, "spec.guards is in force"),
		progressing.Condition(controllerName+"Progressing", false, "No guard is starting or leaving"),
		unprotected.Condition(controllerName+"Protected", true, "Every guard is running"),
		degraded.Condition(controllerName+"Upgradeable", true, "spec.guards is in force"),
	}
}

// deadlocked returns the cordoned nodes that wait for each other, each having won a different guard's budget.
func deadlocked(statuses map[string]guard.Status) []string {
	waitsFor := map[[2]string]bool{}
	for _, status := range statuses {
		for _, waiting := range status.Members {
			for _, drained := range status.Members {
				if waiting.Cordoned && waiting.Guarded && !waiting.MayDisrupt && drained.Cordoned && !drained.Guarded {
					waitsFor[[2]string{waiting.Node, drained.Node}] = true
				}
			}
		}
	}
	var nodes []string
	for pair := range waitsFor {
		if waitsFor[[2]string{pair[1], pair[0]}] {
			nodes = append(nodes, pair[0])
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(nodes)))
}
