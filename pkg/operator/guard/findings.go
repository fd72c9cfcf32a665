package guard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/controller/message"
)

// finding is something an administrator should know. The same state always gives the same text.
type finding struct {
	reason  string
	message string
	// unprotected: a member can be drained whatever the state of the others.
	unprotected bool
	// blocksDrains: no healthy member can be drained.
	blocksDrains bool
	// degraded: it will not pass by itself.
	degraded bool
}

// progress is the state of a rollout.
type progress struct {
	active  bool
	stalled bool
	message string
}

// Multiples of DegradedAfter.
const (
	// A dead node stays Ready for 50 s, or longer if the controller manager died with it.
	disagreementPatience = 2
	// A kubelet can be cut off for that long, and then back off for another minute before it watches its pods again.
	kubeletPatience = 3
	// A graceful restart of an API server takes minutes.
	operandPatience = 10
)

func noMembers(config Config) finding {
	var selectors []string
	for _, selector := range config.NodeSelectors {
		selectors = append(selectors, selector.String())
	}
	return finding{
		reason: "NoMembers", unprotected: true, degraded: true,
		message: fmt.Sprintf("No masters found: no node matches %s", strings.Join(selectors, " or ")),
	}
}

func foreignBudget(config Config) finding {
	return finding{
		reason: "NameTaken", unprotected: true, degraded: true,
		message: fmt.Sprintf("PodDisruptionBudget %s/%s is someone else's; give this guard another name", config.Namespace, config.budgetName()),
	}
}

// diagnose explains the state that the plan started from.
func (p *planner) diagnose() {
	p.status.Active = true
	for _, m := range p.members {
		verdict := judge(p.members, m, p.status.MinAvailable, p.config.UnhealthyPodEvictionPolicy)
		status := MemberStatus{Node: m.name, Guarded: m.guarded(), Healthy: m.healthy(), Cordoned: m.cordoned, MayDisrupt: verdict.Allowed}
		if !m.healthy() {
			found := p.diagnoseMember(m)
			found.blocksDrains, found.unprotected = true, !m.guarded()
			p.findings, status.Message = append(p.findings, found), found.message
		}
		if m.drift() != noDrift && !m.cordoned && p.memory.refused(m.name) {
			p.findings = append(p.findings, p.diagnoseRefusal(m, "The guard on %s is kept because its replacement is refused: %s"))
		}
		p.status.Members = append(p.status.Members, status)
	}
	p.diagnoseBudget()
	p.diagnoseRollout()
}

func (p *planner) diagnoseMember(m *member) finding {
	switch {
	case m.released:
		return finding{reason: "MemberReleased", message: fmt.Sprintf("Node %s is released by its %s annotation", m.name, ReleaseAnnotation)}
	case m.cordoned && !m.guarded():
		return finding{reason: "MemberDrained", message: fmt.Sprintf("Node %s is cordoned and has no running guard", m.name)}
	case m.nodeDown:
		return finding{reason: "NodeNotReady", message: fmt.Sprintf("Node %s is not Ready", m.name)}
	case !m.guarded():
		return p.diagnoseUnguarded(m)
	}
	return p.diagnoseUnhealthy(m)
}

func (p *planner) diagnoseUnguarded(m *member) finding {
	found := finding{reason: "GuardMissing", message: fmt.Sprintf("Node %s has no guard yet", m.name)}
	var kubeletReported bool
	switch {
	case m.guard == nil && p.memory.refused(m.name):
		return p.diagnoseRefusal(m, "Node %s has no guard because the pod is refused: %s")
	case m.guard == nil && m.wanted == nil:
		found.message = fmt.Sprintf("Node %s has no guard because there is no address to probe", m.name)
	case m.guard == nil:
	case m.guard.DeletionTimestamp != nil:
		found.message = fmt.Sprintf("The guard on %s is terminating", m.name)
	case finished(m.guard):
		found.reason, kubeletReported = "GuardFailed", true
		found.message = message.Clip(fmt.Sprintf("The guard on %s has ended (%s) %s", m.name,
			cmp.Or(m.guard.Status.Reason, string(m.guard.Status.Phase)), m.guard.Status.Message))
	default:
		why, badImage := stoppedContainer(m.guard)
		found.reason, found.degraded, kubeletReported = "GuardPending", badImage, why != ""
		found.message = fmt.Sprintf("The guard on %s is Pending: %s", m.name, cmp.Or(why, "its kubelet has not started it"))
	}
	// A member that fails our probe may have a kubelet that cannot say what has happened since.
	if kubeletReported && m.suspicion == "" {
		found = p.degradeAfter(found, "stuck/"+m.name, 1)
	}
	// One clock for all of these, so that a guard that keeps failing and being replaced is noticed.
	return p.degradeAfter(found, "unguarded/"+m.name, kubeletPatience)
}

func (p *planner) diagnoseRefusal(m *member, format string) finding {
	refusal := p.memory.refusals[m.name]
	found := finding{reason: "GuardRefused", degraded: !refusal.mayPass, message: fmt.Sprintf(format, m.name, refusal.message)}
	if strings.Contains(refusal.message, "violates PodSecurity") {
		found.reason = "PodSecurityRefused"
		found.message += fmt.Sprintf("; label namespace %s pod-security.kubernetes.io/enforce=privileged", p.config.Namespace)
	}
	return p.degradeAfter(found, "refused/"+m.name, 1)
}

func (p *planner) diagnoseUnhealthy(m *member) finding {
	stopped, badImage := stoppedContainer(m.guard)
	var found finding
	patience := 1
	switch {
	case m.evicted:
		return finding{reason: "MemberDrained", message: fmt.Sprintf("The guard on %s is being evicted", m.name)}
	case stopped != "":
		found = finding{reason: "GuardNotRunning", degraded: badImage, message: fmt.Sprintf("The guard on %s is not running: %s", m.name, stopped)}
	case m.suspicion != "" && kubeletSaysReady(m.guard):
		patience = disagreementPatience
		found = finding{reason: "MemberSuspected", message: fmt.Sprintf(
			"Node %s fails the operator's own probe, though its kubelet has reported no fault: %s", m.name, m.suspicion)}
	case m.operandsReady && m.suspicion == "" && !kubeletSaysReady(m.guard):
		found = finding{reason: "ProbeFailing", message: fmt.Sprintf(
			"The guard on %s is not Ready though the operand pods are; check the probe of %s", m.name, failingProbes(m))}
	default:
		patience = operandPatience
		found = finding{reason: "OperandNotReady", message: fmt.Sprintf("Node %s is not healthy: waiting for %s", m.name, failingProbes(m))}
	}
	if m.cordoned {
		return found
	}
	return p.degradeAfter(found, found.reason+"/"+m.name, patience)
}

func failingProbes(m *member) string {
	var failing []string
	for name, target := range recordedTargets(m.guard) {
		if !slices.ContainsFunc(m.guard.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == name && s.Ready }) {
			failing = append(failing, fmt.Sprintf("%s (%s)", name, target.url()))
		}
	}
	return cmp.Or(message.List(failing), "its kubelet's next report")
}

// degradeAfter sets degraded once the fact has lasted. What was already reported stays so across a restart.
func (p *planner) degradeAfter(found finding, fact string, patience int) finding {
	lasted := p.clock.Lasted(fact, time.Duration(patience)*p.config.DegradedAfter)
	found.degraded = found.degraded || lasted || slices.Contains(strings.Split(p.memory.degraded, "\n"), found.message)
	return found
}

func (p *planner) diagnoseBudget() {
	if p.state.budget == nil {
		p.findings = append(p.findings, finding{reason: "BudgetMissing", unprotected: true, message: "The budget does not exist yet"})
	}
	for _, other := range p.state.otherBudgets {
		if selector, err := metav1.LabelSelectorAsSelector(other.Spec.Selector); err == nil && selector.Matches(p.config.countedLabels()) {
			p.findings = append(p.findings, finding{reason: "OverlappingBudget", blocksDrains: true, degraded: true, message: fmt.Sprintf(
				"PodDisruptionBudget %s also selects the guards on %s, so every eviction fails; narrow its selector",
				other.Name, message.List(namesOf(p.members, func(*member) bool { return true })))})
		}
	}
	if count := int32(len(p.members)); p.baseline >= count {
		source := fmt.Sprintf("expectedMembers is %d", p.config.ExpectedMembers)
		if p.config.ExpectedMembers == 0 {
			source = fmt.Sprintf("there were once %d", p.remembered)
		}
		p.findings = append(p.findings, finding{reason: reasonBelowFloor, blocksDrains: true, message: fmt.Sprintf(
			"There are %d members and %s, so %d must stay; add a member, or set expectedMembers to %d if the cluster has shrunk on purpose",
			count, source, p.baseline, count)})
	}
	if len(p.holds) > 0 {
		p.findings = append(p.findings, finding{reason: "Held", blocksDrains: true, message: "Drains are held because " + message.List(p.holds)})
	}
}

const reasonBelowFloor = "BelowFloor"

func (p *planner) diagnoseRollout() {
	outdated := namesOf(p.members, (*member).outdated)
	starting := slices.ContainsFunc(p.members, func(m *member) bool {
		return !m.cordoned && !m.released && !m.nodeDown && (!m.readsReady() || awaitsRestart(m.guard))
	})
	installing := !slices.ContainsFunc(p.members, func(m *member) bool { return m.guard != nil })
	p.progress.active = len(outdated) > 0 || starting && (p.memory.progressing || installing)
	p.status.UpToDate = !p.progress.active
	if !p.progress.active {
		return
	}
	lines := []string{"Waiting for the new guards to be Ready"}
	if len(outdated) > 0 {
		lines[0] = "Replacing the outdated guards on " + message.List(outdated)
	}
	var obstacles []string
	for _, found := range p.findings {
		if found.blocksDrains || found.degraded {
			obstacles = append(obstacles, found.message)
			p.progress.stalled = p.progress.stalled || found.degraded
		}
	}
	for _, m := range p.members {
		if m.outdated() && m.cordoned {
			obstacles = append(obstacles, fmt.Sprintf("Node %s is cordoned, so its guard is left as it is", m.name))
		}
		if m.readsReady() && awaitsRestart(m.guard) {
			obstacles = append(obstacles, fmt.Sprintf("The kubelet on %s has not started the new image", m.name))
		}
	}
	if len(obstacles) > 0 {
		lines = append(lines, message.Lines(obstacles))
	}
	p.progress.message = strings.Join(lines, "\n")
}
