package guard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
)

// finding adds to a conditions.Finding which of the guard's conditions it affects. The same state always gives the
// same text.
type finding struct {
	conditions.Finding
	// unprotected means that a member can be drained whatever the state of the others.
	unprotected bool
	// blocksDrains means that no healthy member can be drained.
	blocksDrains bool
	// unverified means that the guard cannot see whether a drain is safe. It implies unprotected.
	unverified bool
	// unchecked means that some evictions are judged by the budget alone, although there is an agent.
	unchecked bool
	// ofLayout means that drains are blocked although the members may all be healthy.
	ofLayout bool
	// degraded means that the fault will not end by itself. It is set for you when any timer of degradeAfter expires.
	degraded     bool
	degradeAfter controller.Waits
	// remedy is added to the message once the fault has lasted. Until then there is nothing to do but wait.
	remedy string
}

func newFinding(reason conditions.Reason, format string, args ...any) finding {
	return finding{Finding: conditions.Found(reason, format, args...)}
}

// These faults may last for a multiple of DegradedAfter.
const (
	// A dead node stays Ready for 50 s, or longer if the controller manager died with it.
	silentNodeFactor = 2
	// A kubelet can be cut off for that long, and then back off for another minute before it watches its pods again.
	silentKubeletFactor = 3
	// A graceful restart of an API server takes minutes.
	operandDownFactor = 10
)

const (
	reasonBelowFloor        conditions.Reason = "BelowFloor"
	reasonHeld              conditions.Reason = "Held"
	reasonOverlappingBudget conditions.Reason = "OverlappingBudget"
)

func noMembers(config Config) finding {
	selectors := kube.Map(config.NodeSelectors, labels.Selector.String)
	found := newFinding("NoMembers", "No masters found: no node matches %s", strings.Join(selectors, " or "))
	found.degraded, found.remedy = true, "label the members, or correct nodeSelectors"
	return found
}

func nameTaken(kind string, object metav1.Object, remedy string) finding {
	found := newFinding("NameTaken", "%s %s/%s is someone else's", kind, object.GetNamespace(), object.GetName())
	found.degraded, found.remedy = true, remedy
	return found
}

// diagnose explains the state that the plan started from.
func (p *planner) diagnose() {
	p.mayFindMore = p.probesUncertain() || len(p.actions) > 0 ||
		slices.ContainsFunc(p.members, func(m *member) bool { return !m.healthy() || m.drift() != noDrift })
	p.diagnoseProbes()
	for _, m := range p.members {
		if !m.healthy() {
			found := p.diagnoseMember(m)
			found.blocksDrains, found.unprotected = true, !m.guarded()
			m.message = found.Message
			p.findings = append(p.findings, found)
		}
		if m.drift() != noDrift && !m.cordoned && m.refusal != nil {
			kept := fmt.Sprintf("The guard on %s is kept because its replacement is refused", m.name)
			p.findings = append(p.findings, p.diagnoseRefusal(m, kept))
		}
	}
	p.diagnoseCordons()
	p.diagnoseLayout()
	p.diagnoseWebhook()
	if p.locksErr != nil {
		found := newFinding("LocksUnreadable", "Drains are held because %v", p.locksErr)
		found.degraded = true
		p.findings = append(p.findings, found)
	}
	// library-go's guard makes do with any account of that name, so a drop-in guard does too.
	if p.state.hasForeignAccount(p.config) && !p.config.DropIn {
		remedy := "rename this guard, or hand the account over with the label " + NameLabel + "=" + p.config.Name
		p.findings = append(p.findings, nameTaken("ServiceAccount", p.state.account, remedy))
	}
}

// diagnoseLayout finds what blocks drains, or hides their effect, even while every member is healthy.
func (p *planner) diagnoseLayout() {
	p.diagnoseAgents()
	p.diagnoseEtcd()
	p.diagnoseBudget()
}

func messagesOf(findings []finding, matches func(finding) bool) []string {
	return kube.Map(kube.Filter(findings, matches), func(f finding) string { return f.Message })
}

func (p *planner) diagnoseProbes() {
	var failures []string
	for operand, ofOperand := range p.unanswered {
		if p.expired("unreachable/" + operand) {
			failures = append(failures, ofOperand...)
		}
	}
	if len(failures) > 0 && slices.ContainsFunc(p.members, (*member).healthy) {
		found := newFinding("OperandsUnreachable", "The operator cannot reach an operand on any member, "+
			"so only the kubelets can report its failure: %s", message.List(failures))
		found.degraded, found.remedy = true, "check network policies and firewalls, or turn activeProbe off"
		p.findings = append(p.findings, found)
	}
}

func (p *planner) diagnoseMember(m *member) finding {
	switch {
	case m.released:
		return newFinding("MemberReleased", "Node %s is released by its %s annotation", m.name, ReleaseAnnotation)
	case m.locked():
		return newFinding("MemberLocked", "Node %s since %s", m.lock.Describe(),
			m.lock.GrantedAt.UTC().Format(time.RFC3339))
	case m.cordoned && m.alwaysCordoned:
		return newFinding("MemberDrained", "Node %s has been drained, and gets a new guard when it has rebooted "+
			"or its annotation %s has a new value", m.name, ReturnedAnnotation)
	case m.cordoned && !m.guarded():
		return newFinding("MemberDrained", "Node %s is cordoned and has no running guard", m.name)
	case m.nodeNotReady:
		return newFinding("NodeNotReady", "Node %s is not Ready", m.name)
	case m.guard == nil && m.refusal != nil:
		return p.diagnoseRefusal(m, fmt.Sprintf("Node %s has no guard because the pod is refused", m.name))
	case !m.guarded():
		return p.diagnoseUnguarded(m)
	case m.evicted:
		return newFinding("MemberDrained", "The guard on %s is being evicted", m.name)
	case m.restarting && m.countsAsReady() && !m.down():
		return newFinding("GuardRestarting", "The guard on %s is changing image", m.name)
	}
	return p.diagnoseUnhealthy(m)
}

func (p *planner) diagnoseUnguarded(m *member) finding {
	var found finding
	var kubeletReported bool
	switch {
	case m.awaitsOperand:
		found = newFinding("GuardMissing", "Node %s has no guard because it has no operand pod", m.name)
	case m.guard == nil && m.desired == nil && p.config.Agent == nil:
		found = newFinding("GuardMissing", "Node %s has no guard because there is no address to probe", m.name)
	case m.guard == nil:
		found = newFinding("GuardMissing", "Node %s has no guard yet", m.name)
	case m.guard.DeletionTimestamp != nil:
		found = newFinding("GuardMissing", "The guard on %s is terminating", m.name)
	case kube.IsPodFinished(m.guard):
		status := m.guard.Status
		why := cmp.Or(status.Reason, string(status.Phase))
		found = newFinding("GuardFailed", "The guard on %s has ended (%s) %s", m.name, why, status.Message)
		kubeletReported = true
	default:
		why, badImage := stoppedContainer(m.guard)
		kubeletReported = why != ""
		found = newFinding("GuardPending", "The guard on %s is Pending: %s", m.name,
			cmp.Or(why, "its kubelet has not started it"))
		found.degraded = badImage
	}
	found.remedy = p.podRemedy(m, found.degraded)
	// All of these share one timer, so that a guard that keeps failing and being replaced is noticed.
	found.degradeAfter = controller.Waits{"unguarded/" + m.name: silentKubeletFactor * p.config.DegradedAfter}
	// A member that fails our probe may have a kubelet that cannot say what has happened since.
	if kubeletReported && m.probeFailure == "" {
		found.degradeAfter["stuck/"+m.name] = p.config.DegradedAfter
	}
	return found
}

func (p *planner) podRemedy(m *member, badImage bool) string {
	if badImage {
		return "correct the guard's image or imagePullSecrets"
	}
	if m.awaitsOperand {
		return "check the operand's installer on that node"
	}
	return fmt.Sprintf("check that kubelet, and the events of pod %s/%s", p.config.Namespace, p.config.PodName(m.name))
}

func (p *planner) diagnoseRefusal(m *member, consequence string) finding {
	found := newFinding("GuardRefused", "%s: %v", consequence, m.refusal)
	// One refusal may be a 403 from an API server that has just started. An internal error is a webhook that is down.
	found.degraded = m.refusals > 1 && !apierrors.IsInternalError(m.refusal)
	found.degradeAfter = controller.Waits{"refused/" + m.name: max(p.config.DegradedAfter, 2*retryRefusalAfter)}
	found.remedy = "remove that obstacle, and the guard is tried again by itself"
	// Pod Security admission gives no code of its own, only these words.
	if strings.Contains(m.refusal.Error(), "violates PodSecurity") {
		found.Reason, found.degraded = "PodSecurityRefused", true
		found.remedy = "label namespace " + p.config.Namespace + " pod-security.kubernetes.io/enforce=privileged"
	}
	return found
}

func (p *planner) diagnoseUnhealthy(m *member) finding {
	stopped, badImage := stoppedContainer(m.guard)
	var found finding
	wait := p.config.DegradedAfter
	switch {
	case stopped != "":
		found = newFinding("GuardNotRunning", "The guard on %s is not running: %s", m.name, stopped)
		found.degraded, found.remedy = badImage, p.podRemedy(m, badImage)
	case m.alwaysCordoned && m.outdated() && !m.down() && !kubeletSaysReady(m.guard):
		found = newFinding("ProbeFailing", "The guard on %s is outdated and not Ready, and its node's cordon keeps it "+
			"from being replaced", m.name)
		found.remedy = "while no drain is under way, delete that pod and give the Node's annotation " +
			ReturnedAnnotation + " a new value"
	case m.usesAgent() && !m.agent.silent:
		found, wait = p.diagnoseByAgent(m)
	case m.probeRefused && !kubeletSaysReady(m.guard):
		found = newFinding("ProbeFailing", "The guard on %s is not Ready because an operand refuses anonymous "+
			"requests: %s", m.name, m.probeFailure)
		found.remedy = "probe a path that needs no credentials, or have a member agent run there"
	case m.probeFailure != "" && kubeletSaysReady(m.guard):
		found = newFinding("MemberSuspected", "Node %s fails the operator's own probe, "+
			"though its kubelet has reported no fault: %s", m.name, m.probeFailure)
		found.remedy = "check that node, and the network policies and firewalls between it and the operator"
		wait *= silentNodeFactor
	case m.operandsReady && m.probeFailure == "" && !kubeletSaysReady(m.guard):
		found = newFinding("ProbeFailing",
			"The guard on %s is not Ready though the operand pods are; check the probe of %s", m.name, failingProbes(m))
	default:
		found = newFinding("OperandNotReady", "Node %s is not healthy: waiting for %s", m.name, failingProbes(m))
		found.remedy = "check that operand's logs on the node"
		wait *= operandDownFactor
	}
	if !m.cordoned {
		found.degradeAfter = controller.Waits{string(found.Reason) + "/" + m.name: wait}
	}
	return found
}

func failingProbes(m *member) string {
	var failing []string
	for name, target := range recordedTargets(m.guard) {
		passes := func(status corev1.ContainerStatus) bool { return status.Name == name && status.Ready }
		if !slices.ContainsFunc(m.guard.Status.ContainerStatuses, passes) {
			failing = append(failing, fmt.Sprintf("%s (%s)", name, target.url()))
		}
	}
	return cmp.Or(message.List(failing), "its kubelet's next report")
}

// diagnoseCordons finds cordons that no drain explains, since the budget lets only one healthy member be drained.
func (p *planner) diagnoseCordons() {
	looksDrained := func(m *member) bool {
		return m.cordoned && !m.hasGuard() && !m.released && !m.locked() && !m.down()
	}
	drained := namesOf(p.members, looksDrained)
	allCordoned := !slices.ContainsFunc(p.members, func(m *member) bool { return !m.cordoned })
	if p.config.AlwaysCordoned || p.config.DropIn || len(p.members) == 1 ||
		len(drained) == 0 || len(drained) == 1 && !allCordoned {
		return
	}
	wait := p.config.DegradedAfter
	if len(drained) < len(p.members) { // So it also looks after a repair of two, or when all are drained at once.
		wait *= operandDownFactor
	}
	found := newFinding("MembersCordoned", "These members get no guard because they are cordoned: %s",
		message.List(drained))
	found.remedy = "uncordon them, or set alwaysCordoned if they are meant to stay so"
	found.degradeAfter = controller.Waits{fmt.Sprint("cordoned/", wait): wait}
	p.findings = append(p.findings, found)
}

func (p *planner) diagnoseBudget() {
	for _, other := range p.state.otherBudgets {
		selector, err := metav1.LabelSelectorAsSelector(other.Spec.Selector)
		if err == nil && selector.Matches(p.config.budgetedPodLabels()) {
			found := newFinding(reasonOverlappingBudget,
				"PodDisruptionBudget %s also selects the guards on %s, so every eviction fails",
				other.Name, message.List(namesOf(p.members, func(*member) bool { return true })))
			found.blocksDrains, found.ofLayout, found.degraded, found.remedy = true, true, true, "narrow its selector"
			p.findings = append(p.findings, found)
		}
	}
	if count := int32(len(p.members)); p.floor >= count {
		source := fmt.Sprintf("expectedMembers is %d", p.config.ExpectedMembers)
		if p.config.ExpectedMembers == 0 {
			source = fmt.Sprintf("there were once %d", p.rememberedMembers)
		}
		found := newFinding(reasonBelowFloor, "There are %d members and %s, so %d must stay; add a member, or set "+
			"expectedMembers to %d if the cluster has shrunk on purpose", count, source, p.floor, count)
		found.blocksDrains, found.ofLayout = true, true
		found.degradeAfter = controller.Waits{"belowFloor": p.config.DegradedAfter}
		p.findings = append(p.findings, found)
	}
}
