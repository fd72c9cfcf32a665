package nodelifecycle

import (
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
)

// action is the one write that a sync may make.
type action int

const (
	addTaint action = iota + 1
	removeTaint
	deleteNode
)

// input is a part of the snapshot that is observed only on demand.
type input int

const (
	needsBudget input = iota + 1
	needsProviderCheck
	needsLiveReads
)

// plan is what to do about one Node. Its finding is empty if there is nothing to report, or the Node may be deleted.
type plan struct {
	action    action
	needs     input
	finding   finding
	memory    nodeMemory
	recheckAt time.Time
}

// finding says why a Node is still there. A check that passes returns the zero value.
type finding struct {
	conditions.Finding
	// until is when the finding ends by itself, if it does.
	until time.Time
	// conflict is whether someone else's change came first, so that the sync should be retried soon.
	conflict bool
}

func keep(reason Reason, format string, args ...any) finding {
	return keepUntil(time.Time{}, reason, format, args...)
}

func keepUntil(until time.Time, reason Reason, format string, args ...any) finding {
	return finding{Finding: conditions.Found(conditions.Reason(reason), format, args...), until: until}
}

func conflicted() finding {
	f := keep(ReasonConfirming, "Its machine is gone, but something changed just before the deletion")
	f.conflict = true
	return f
}

const overrideHint = "to delete the Node anyway, annotate it with " + Annotation + "=" + Override

// decide is a pure function. It goes through the checks in order, and the first that fails gives the finding.
func decide(config Config, s snapshot, m nodeMemory, now time.Time) plan {
	if !s.isCandidate(config) {
		return decideUntaint(config, s, now)
	}
	if m.deleted { // The cache has yet to show it.
		return plan{memory: m, finding: deleted(config)}
	}
	p := plan{memory: m.with(s.reading), recheckAt: s.reading.at.Add(config.RecheckPeriod)}
	p.finding = checkNode(config, s.node, p.memory, now)
	switch isNotMine := Reason(p.finding.Reason) == ReasonNotMine; {
	case p.finding.Reason == "":
		p.finding, p.needs = checkDeletion(config, s, p.memory, now)
	case isNotMine && s.providerCheck == 0:
		p.needs = needsProviderCheck
	case isNotMine && s.providerCheck == recognizesNoNode:
		p.finding = keep(ReasonNoNodeRecognized, "The provider recognizes neither this Node nor any that is Ready, so "+
			"none is cleaned up; correct their provider IDs, or set matchByName and matchByNameSchemes")
	}
	switch {
	case config.DryRun:
	case p.finding.Reason == "" && p.needs == 0:
		p.action = deleteNode
	case s.reading.state == Stopped && !hasShutdownTaint(s.node):
		p.action = addTaint
	case s.reading.state == Present && hasShutdownTaint(s.node):
		p.action = removeTaint
	}
	return p
}

// decideUntaint is for a Node that is Ready or not selected, and for all Nodes while cleanup is not Managed.
func decideUntaint(config Config, s snapshot, now time.Time) plan {
	recheckAt := now.Add(config.RecheckPeriod)
	switch {
	case s.management == operatorv1.Unmanaged && needsSync(s.node):
		return plan{recheckAt: recheckAt}
	// A Ready Node loses the taint even if it has left the selector since it got it.
	case hasShutdownTaint(s.node) && !config.DryRun && (config.selects(s.node) || kube.IsNodeReady(s.node)):
		return plan{action: removeTaint, recheckAt: recheckAt}
	}
	return plan{}
}

// checkNode has the checks that concern this Node alone. No override lifts them.
func checkNode(config Config, node *corev1.Node, m nodeMemory, now time.Time) finding {
	_, annotated := node.Annotations[Annotation]
	oldEnough := node.CreationTimestamp.Add(config.MinimumNodeAge)
	leaseExpiry := m.lease.expiry(m.period.status)
	confirmed := m.goneSince.Add(config.ConfirmFor)
	if m.lease.renewed && m.lease.unchangedSince.After(m.goneSince) {
		confirmed = m.lease.unchangedSince.Add(config.ConfirmFor)
	}
	switch {
	case node.DeletionTimestamp != nil:
		return keep(ReasonDeleting, "It is deleted, and waits for its finalizers")
	case m.last.state == Present:
		return keep(ReasonMachinePresent, "Its machine exists")
	case m.last.state == Stopped:
		return keep(ReasonMachineStopped, "Its machine is stopped, and may come back")
	case m.last.state == NotMine && node.Spec.ProviderID == "":
		return keep(ReasonNotMine, "It has no provider ID, and is not matched by name; delete it yourself if dead")
	case m.last.state == NotMine:
		return keep(ReasonNotMine, "Its provider ID is not one of this provider's; delete it yourself if dead")
	case m.last.state != Gone:
		return keep(ReasonProviderFailing, "Check the provider, which cannot say if its machine exists: %v", m.last.err)
	case m.last.leaseErr != nil:
		return requestFailed("Its Lease in "+corev1.NamespaceNodeLease+" cannot be read", m.last.leaseErr)
	case m.lease.renewed && now.Before(leaseExpiry):
		return keepUntil(leaseExpiry, ReasonLeaseRenewing,
			"The provider says that its machine is gone, but its kubelet renews its Lease; check its provider ID")
	case annotated && !hasOverride(node):
		return keep(ReasonOptedOut, "Its machine is gone; remove its annotation %s to have it deleted", Annotation)
	case kube.RunsControlPlaneOrEtcd(node) && !config.ControlPlane:
		return keep(ReasonControlPlane,
			"Its machine is gone, but control-plane Nodes are deleted only by opt-in; opt in, or delete it yourself")
	case now.Before(oldEnough):
		return keepUntil(oldEnough, ReasonTooYoung,
			"Its machine seems gone, but the Node is less than %s old", config.MinimumNodeAge)
	case now.Before(confirmed):
		return keepUntil(confirmed, ReasonConfirming, "Its machine is gone, and must stay so for %s", config.ConfirmFor)
	case now.Before(leaseExpiry):
		return keepUntil(leaseExpiry, ReasonConfirming, "Its machine is gone, and its Lease has yet to expire")
	}
	return finding{}
}

// checkDeletion has the remaining checks. Each costs requests, so its input is asked for only when it is reached.
func checkDeletion(config Config, s snapshot, m nodeMemory, now time.Time) (finding, input) {
	if s.budget == nil {
		return finding{}, needsBudget
	}
	const unproven = "The provider says that its machine is gone, but %s. Check the provider's config; " + overrideHint
	budget := checkBudget(config, *s.budget, s.node, now)
	override := hasOverride(s.node)
	switch {
	case budget.Reason != "":
		return budget, 0
	case !override && s.wronglyGone != "" && s.wronglyGone != s.node.Name:
		return keep(ReasonProviderUnproven, unproven, "says the same of "+s.wronglyGone+", which is alive"), 0
	case !override && s.providerCheck == 0:
		return finding{}, needsProviderCheck
	case !override && s.providerCheck != findsMachine:
		return keep(ReasonProviderUnproven, unproven, "finds the machine of no Ready Node either"), 0
	case config.DryRun:
		return keep(ReasonDryRun, "Its machine is gone, and it would be deleted if this were not a dry run"), 0
	case s.live == nil:
		return finding{}, needsLiveReads
	case s.live.err != nil:
		return requestFailed("It cannot be read", s.live.err), 0
	}
	node := s.live.node
	unchanged := node != nil && periodOf(node) == m.period && hasOverride(node) == override && config.selects(node)
	if !unchanged || !s.live.stillManaged || checkNode(config, node, m, now).Reason != "" {
		return conflicted(), 0
	}
	return finding{}, 0
}

// checkBudget does not count the Node's own entry, which an earlier try has left.
func checkBudget(config Config, budget budgetState, node *corev1.Node, now time.Time) finding {
	if budget.failure.Reason != "" {
		return budget.failure
	}
	spent := 0
	var firstExpiry time.Time
	for uid, entry := range budget.deletions {
		expiry := entry.Time.Add(config.BudgetPeriod)
		if uid == node.UID || !now.Before(expiry) {
			continue
		}
		if entry.ControlPlane && kube.RunsControlPlaneOrEtcd(node) {
			return keepUntil(expiry, ReasonControlPlane,
				"Its machine is gone, but it must wait %s after another control-plane Node", config.BudgetPeriod)
		}
		spent++
		if firstExpiry.IsZero() || expiry.Before(firstExpiry) {
			firstExpiry = expiry
		}
	}
	limit, _ := intstr.GetScaledValueFromIntOrPercent(&config.MaxDeletions, budget.total, true) // It was validated.
	if spent >= max(limit, 1) && !hasOverride(node) {
		return keepUntil(firstExpiry, ReasonBudgetSpent, "Its machine is gone, but the budget of %s Nodes in %s is "+
			"spent; "+overrideHint, &config.MaxDeletions, config.BudgetPeriod)
	}
	return finding{}
}
