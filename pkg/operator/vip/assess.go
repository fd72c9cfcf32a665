package vip

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// handoverTime is how long an address may be between two reports before it counts as having no holder.
const handoverTime = 2 * time.Second

// assess sets the pool's conditions, and what it adds to the operator's.
func (j *judge) assess() {
	unconfigured := j.assessConfig()
	unheld := j.assessHolders()
	conflicts := j.assessConflicts()
	var unready conditions.Notes
	for _, notes := range []conditions.Notes{unconfigured, conflicts, j.assessAgents(), unheld, j.assessHealth()} {
		unready.Include(notes)
	}

	if j.was(v1alpha1.PoolAvailable) && !unheld.Empty() && !j.clock.Lasted("unheld", handoverTime) {
		unheld = conditions.Notes{}
	}
	for _, condition := range []operatorv1.OperatorCondition{
		unconfigured.Condition(v1alpha1.PoolConfigured, true, "The spec is in force"),
		unheld.Condition(v1alpha1.PoolAvailable, true, "Every address has a holder"),
		conflicts.Condition(v1alpha1.PoolConflict, false, "No address has two holders, and no foreign router has been heard"),
		unready.Condition(v1alpha1.PoolReady, true, "Every address has one healthy holder, and every node in service could take over"),
	} {
		conditions.Set(&j.plan.status.Conditions, condition, j.pool.Generation, j.now)
	}

	// A pool that has never served anything is Degraded, but takes nothing down.
	if len(j.addresses) > 0 && !unheld.Empty() && (j.clock.Lasted("unavailable", j.config.DegradedAfter) || j.named(j.mandate.MessageIfFalse(ControllerName+"Available"))) {
		j.escalate(&j.plan.unavailable, unheld)
	}
	j.escalate(&j.plan.degraded, conflicts)
	// No guest may hold up the host's upgrade, and its GuestCluster reports on its pool.
	if j.pool.Spec.ControlPlaneEndpoint != nil {
		j.plan.unavailable, j.plan.degraded, j.plan.progressing = conditions.Notes{}, conditions.Notes{}, conditions.Notes{}
	}
}

func (j *judge) was(conditionType string) bool {
	return meta.IsStatusConditionTrue(j.pool.Status.Conditions, conditionType)
}

func (j *judge) labelled(line string) string { return fmt.Sprintf("Pool %s: %s", j.pool, line) }

// named reports whether one of the operator's conditions is about this pool.
func (j *judge) named(message string) bool { return strings.Contains(message, j.labelled("")) }

func (j *judge) escalate(to *conditions.Notes, notes conditions.Notes) {
	for _, line := range notes.Lines {
		to.Add(notes.Reason, j.labelled(line))
	}
}

// degradeIfLasting carries on from an earlier leader's report, so that a change of leader clears nothing.
func (j *judge) degradeIfLasting(fact, reason, line string) {
	if line = message.Clip(j.labelled(line)); j.clock.Lasted(fact, j.config.DegradedAfter) || strings.Contains(j.mandate.MessageIfTrue(ControllerName+"Degraded"), line) {
		j.plan.degraded.Add(reason, line)
	}
}

func (j *judge) assessConfig() conditions.Notes {
	notes := conditions.Notes{Reason: j.refusal.Reason, Lines: slices.Clone(j.refusal.Lines)}
	if j.refusal.Reason == reasonNoNodes { // It may be a node that is being replaced.
		j.degradeIfLasting("no nodes", reasonNoNodes, j.refusal.Lines[0])
	} else {
		j.escalate(&j.plan.degraded, j.refusal)
	}
	if j.memory.failure != "" {
		notes.Add("WriteFailing", j.memory.failure)
		j.degradeIfLasting("writes", "WriteFailing", j.memory.failure)
	}
	return notes
}

func (j *judge) assessHolders() (unheld conditions.Notes) {
	if len(j.addresses) == 0 {
		unheld.Add("NothingServed", "No address has been accepted")
	}
	for _, ip := range j.addresses {
		if len(j.claims[ip]) == 0 {
			unheld.Addf("NoHolder", "No agent reports holding %s", ip)
		}
	}
	return unheld
}

func (j *judge) assessConflicts() (conflicts conditions.Notes) {
	for _, ip := range j.addresses {
		if claims := j.claims[ip]; len(claims) > 1 && (j.clock.Lasted("holders of "+ip.String(), conflictAfter) || j.was(v1alpha1.PoolConflict)) {
			conflicts.Addf("MultipleHolders", "%s is held by %s; check that VRRP, which is IP protocol 112, passes between them", ip, message.List(claims))
		}
	}
	for _, m := range j.members {
		for _, router := range m.report.Foreign {
			if m.agent != nil && !j.silent[m.name] {
				conflicts.Addf("ForeignRouter", "Router %s has also advertised with ID %d; exclude that ID", router.Sender, router.RouterID)
			}
		}
	}
	return conflicts
}

// assessAgents minds only nodes in service, so a drain or a reboot is no fault.
func (j *judge) assessAgents() (unready conditions.Notes) {
	for i, m := range j.members {
		reason, trouble := j.troubleOf(m)
		if j.plan.status.Nodes[i].Message = message.Clip(trouble); trouble == "" && m.report.Unhealthy != "" {
			j.plan.status.Nodes[i].Message = message.Clip("its health check fails: " + m.report.Unhealthy)
		}
		if line := fmt.Sprintf("On node %s, %s", m.name, trouble); trouble != "" && m.inService {
			unready.Add(reason, line)
			j.degradeIfLasting("agent on "+m.name, reason, line)
		}
		outdated := m.agent != nil && m.agent.Annotations[templateAnnotation] != j.plan.objects.daemonSet.Spec.Template.Annotations[templateAnnotation]
		// A rollout ends when its last replacement runs. Outside one, an agent that starts is no news.
		if m.up && m.selected && (outdated || !m.running() && j.named(j.mandate.MessageIfTrue(ControllerName+"Progressing"))) {
			j.plan.progressing.Add("RollingOut", j.labelled("replacing the outdated agents"))
		}
	}
	return unready
}

func (j *judge) troubleOf(m member) (reason, trouble string) {
	switch {
	case !m.up:
		return "AgentNotRunning", "the Node is not Ready"
	case m.agent == nil:
		return "AgentNotRunning", fmt.Sprintf("no agent runs; see the events of DaemonSet %s, whose namespace must be at the privileged Pod Security level", j.pool.objectName())
	case !m.running():
		state := m.report.Problem
		for _, container := range m.agent.Status.ContainerStatuses {
			if container.State.Waiting != nil {
				state = cmp.Or(state, container.State.Waiting.Reason)
			}
		}
		return "AgentNotRunning", fmt.Sprintf("agent %s is not running: %s", m.agent.Name, cmp.Or(state, "see its pod"))
	case !m.reported || j.silent[m.name]:
		return "AgentSilent", "the agent does not report; it may have lost the API server, and be serving its last config"
	case m.report.Problem != "":
		return "AgentProblem", m.report.Problem
	case m.report.Digest != j.digest:
		return "Converging", "the agent has yet to apply the current config"
	case !m.admitted():
		return "Converging", "the agent waits for the others to send to it"
	}
	return "", ""
}

// assessHealth is no fault of the operator's, since the service is someone else's.
func (j *judge) assessHealth() (unhealthy conditions.Notes) {
	for _, m := range j.members {
		if m.report.Unhealthy != "" && slices.ContainsFunc(j.plan.status.Addresses, func(a v1alpha1.AddressStatus) bool { return a.Holder == m.name }) {
			unhealthy.Addf("Unhealthy", "Holder %s fails the health check: %s", m.name, m.report.Unhealthy)
		}
	}
	return unhealthy
}
