package guardset

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

const (
	// failureGrace is how long a start or a removal may keep failing. It outlasts a change of API server.
	failureGrace = 20 * time.Second
	// cacheGrace outlasts the lag between two caches, in which they can show a state that never was.
	cacheGrace = 2 * time.Second

	degradedType      = controllerName + "Degraded"
	reasonNotStarting = "GuardNotStarting"
)

// report is this controller's part of the PlaneGuard's status.
type report struct {
	guards []v1alpha1.GuardStatus
	// version is "" while the published one has to stay.
	version string
	// conditions are this controller's, and all those of the guards named in owners.
	conditions []operatorv1.OperatorCondition
	owners     []string
}

// summarize works out the report and the next memory from what apply has done. It changes none of its inputs.
func summarize(s snapshot, m memory, removals map[guardID]error, now time.Time) (report, memory) {
	var r report
	listed := m.listed
	m.listed = nil
	for _, entry := range listed {
		if err, tried := removals[idOf(entry)]; tried && err == nil {
			m.removed = append(slices.Clip(m.removed), idOf(entry))
			continue
		}
		m.listed = append(m.listed, entry)
		if status := s.running[idOf(entry)].status; status != nil && status.Active {
			describe(&entry, *status)
		}
		r.guards = append(r.guards, entry)
	}
	rollingOut := slices.ContainsFunc(s.wanted, func(id guardID) bool {
		return s.running[id].status == nil || !s.running[id].status.UpToDate
	})
	if !rollingOut && !s.is(operatorv1.Unmanaged) {
		r.version = s.version
	}
	r.conditions, m = conditionsOf(s, m, findFaults(s, m, removals), now)
	// Of two guards with one name, the conditions are those of the one that is wanted.
	hasMoved := func(id guardID) bool { return !slices.Contains(s.wanted, id) && slices.Contains(s.names(), id.Name) }
	for _, id := range slices.Concat(kube.Map(m.listed, idOf), m.removed) {
		own := s.running[id].conditions
		if !hasMoved(id) && (own != nil || slices.Contains(m.removed, id)) {
			r.conditions, r.owners = append(r.conditions, own...), append(r.owners, id.Name)
		}
	}
	return r, m
}

// describe copies a guard's own status to its entry in the PlaneGuard's.
func describe(entry *v1alpha1.GuardStatus, status guard.Status) {
	entry.MinAvailable = new(status.MinAvailable)
	entry.BlockedBy, entry.Unverified, entry.Unchecked = status.BlockedBy, status.Unverified, status.Unchecked
	for _, l := range status.Locks {
		entry.Locks = append(entry.Locks, v1alpha1.LockStatus(l))
	}
	for _, member := range status.Members {
		entry.Members = append(entry.Members, v1alpha1.MemberStatus(member))
	}
	for _, operand := range status.Operands {
		entry.Operands = append(entry.Operands, v1alpha1.OperandStatus(operand))
	}
	for _, certificate := range status.Certificates {
		entry.Certificates = append(entry.Certificates, v1alpha1.CertificateStatus(certificate))
	}
	if status.Etcd != nil {
		entry.Etcd = &v1alpha1.EtcdStatus{Alarms: status.Etcd.Alarms}
		for _, member := range status.Etcd.Members {
			entry.Etcd.Members = append(entry.Etcd.Members, v1alpha1.EtcdMemberStatus(member))
		}
	}
}

func findFaults(s snapshot, m memory, removals map[guardID]error) (faults []controller.Fault) {
	add := func(reason conditions.Reason, subject string, grace time.Duration, format string) {
		found := conditions.Found(reason, format, subject)
		faults = append(faults, controller.Fault{Finding: found, Key: string(reason) + subject, After: grace})
	}
	for _, err := range s.invalid {
		add("InvalidGuard", err.Error(), 0, "%s; correct this entry of the PlaneGuard, which is not applied")
	}
	for id := range s.budgets {
		if !lists(m.listed, id) {
			add("UnclaimedGuard", id.String(), cacheGrace, "Guard %s is left from a deleted PlaneGuard and still "+
				"limits drains; add it to spec.guards again, and then remove the entry if it is not wanted")
		}
	}
	for _, id := range s.wanted {
		if state, started := s.running[id]; started && state.status == nil {
			add(reasonNotStarting, id.String(), failureGrace, "Guard %s cannot read what it needs; check that the "+
				"operator has rights in that namespace, and for a preset that --guard-namespaces includes kube-system")
		}
	}
	for id, err := range removals {
		if err != nil {
			found := conditions.Found("RemovalFailing", "Guard %s cannot be removed until this is mended: %v", id, err)
			faults = append(faults, controller.Fault{Finding: found, Key: id.String(), After: failureGrace})
		}
	}
	if s.topology == nil {
		add("TopologyUnknown", "config.openshift.io/v1", failureGrace, "No new guard is created, because the API "+
			"server does not say whether it serves %s; see the operator's log and kubectl get apiservices")
	}
	return faults
}

// conditionsOf returns what no single guard can report, and the next memory.
func conditionsOf(
	s snapshot, m memory, faults []controller.Fault, now time.Time,
) ([]operatorv1.OperatorCondition, memory) {
	faults = slices.Clone(faults)
	var inherited conditions.Reason
	if !m.reported {
		inherited = conditions.ReasonIf(s.planeGuard.Status.Conditions, degradedType, operatorv1.ConditionTrue)
	}
	for i, fault := range faults {
		if fault.Reason == inherited { // A new leader does not wait again for what the last one has reported.
			faults[i].After = 0
		}
	}
	var degraded, progressing, unprotected conditions.Findings
	degraded, m.timers = m.timers.Lasting(now, faults, "")
	m.reported = true
	for _, id := range s.wanted {
		state, started := s.running[id]
		// A change of leader, as in any drain of its node, is not worth reporting.
		if state.status == nil && (!state.resumed || m.timers.Expired(reasonNotStarting+id.String())) {
			unprotected.Add("GuardNotRunning", "Guard %s is not running; if this lasts, see GuardsDegraded", id)
		}
		if state.status == nil && started && !state.resumed {
			progressing.Add("GuardStarting", "Guard %s is starting", id)
		}
	}
	if s.is(operatorv1.Removed) {
		unprotected.Add("Removed", "Nothing is guarded, because managementState is Removed")
	} else if len(s.wanted) == 0 {
		unprotected.Add("NoGuards", "Nothing is guarded, because spec.guards is empty; add a guard there")
	}
	for _, entry := range m.listed {
		if len(entry.Successors) > 0 && !m.timers.Expired(idOf(entry).String()) {
			successors := message.List(entry.Successors)
			progressing.Add("AwaitingSuccessor", "Guard %s stays until %s is Ready", idOf(entry), successors)
		}
	}
	return []operatorv1.OperatorCondition{
		conditions.New(controllerName+"Available", true, conditions.AsExpected, "The operator is running"),
		degraded.Condition(degradedType, false, "spec.guards is in force"),
		progressing.Condition(controllerName+"Progressing", false, "No guard is starting or leaving"),
		unprotected.Condition(controllerName+"Protected", true, "Every guard is running"),
		degraded.Condition(controllerName+"Upgradeable", true, "spec.guards is in force"),
	}, m
}

// writeStatus runs on the reporter's worker.
func (c *Controller) writeStatus(ctx context.Context, planeGuard *v1alpha1.PlaneGuard, r report) error {
	client := c.deps.Client.PlaneguardV1alpha1().PlaneGuards()
	_, err := kube.UpdateStatus(ctx, client, planeGuard, func(updated *v1alpha1.PlaneGuard) {
		status := &updated.Status
		status.ObservedGeneration, status.Guards = updated.Generation, r.guards
		status.HealthyMembers, status.MembersOut = columnsOf(r.guards)
		status.Version = cmp.Or(r.version, status.Version)
		status.Conditions = slices.DeleteFunc(status.Conditions, func(c operatorv1.OperatorCondition) bool {
			return v1helpers.FindOperatorCondition(r.conditions, c.Type) == nil &&
				slices.ContainsFunc(r.owners, func(name string) bool { return isConditionOf(name, c.Type) })
		})
		for _, condition := range r.conditions {
			v1helpers.SetOperatorCondition(&status.Conditions, condition)
		}
	})
	return kube.IgnoreStale(err) // After a conflict the cache is behind, and its catching up brings a newer report.
}

// isConditionOf allows for a guard whose prefix begins that of another, as AGuard begins AGuardGuard.
func isConditionOf(guardName, conditionType string) bool {
	rest, hasPrefix := strings.CutPrefix(conditionType, config.Guard{Name: guardName}.ControllerName())
	return hasPrefix && !strings.Contains(rest, "Guard")
}
