package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/pods"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// Describe says why the member is not in service.
func (s Subject) Describe(m *view.Member) string { return s.diagnoseMember(m).Message }

func (s Subject) isDrained(m *view.Member) bool {
	return m.Drained || s.Turns.Of(m.Name, turn.Drain).In(turn.Granted)
}

// isDrainedUntilReboot reports whether the member is drained and always cordoned, so that nobody is to uncordon it.
func (s Subject) isDrainedUntilReboot(m *view.Member) bool {
	return s.isDrained(m) && (m.AlwaysCordoned || s.Turns.Of(m.Name, turn.Drain).Held().DrainedIn != "")
}

func (s Subject) isReleased(m *view.Member) bool {
	return m.Released || s.Turns.Of(m.Name, turn.Release).In(turn.Granted)
}

// diagnoseMember explains one that is not in service, by its turn if it has one, and otherwise by its health.
func (s Subject) diagnoseMember(m *view.Member) finding {
	lock := s.Turns.Of(m.Name, turn.Lock).Held()
	next := kube.Find(s.Turns, func(t turn.Turn) bool { return t.Node == m.Name && t.Phase == turn.Preparing })
	isChanging := next.Kind() == turn.Rollout || s.Turns.Of(m.Name, turn.Rollout).In(turn.Granted)
	isAwayLater := slices.ContainsFunc(s.Turns, func(t turn.Turn) bool { return t.Node == m.Name && t.AwayLater })
	switch {
	case s.isReleased(m):
		return newFinding("MemberReleased", "Node %s is released by its %s annotation",
			m.Name, config.ReleaseAnnotation)
	case lock.Held():
		since := lock.GrantedAt.UTC().Format(time.RFC3339)
		return newFinding("MemberLocked", "Node %s since %s", lock.Describe(), since)
	case s.isDrainedUntilReboot(m):
		return newFinding("MemberDrained", "Node %s has been drained, and is back when it has rebooted "+
			"or its annotation %s has a new value", m.Name, config.ReturnedAnnotation)
	case s.isDrained(m):
		return newFinding("MemberDrained", "Node %s is drained", m.Name)
	case m.Evicted || next.Kind() == turn.Drain:
		return newFinding("MemberDrained", "Node %s is being drained", m.Name)
	case isAwayLater && m.IsHealthy():
		return newFinding(reasonHeld, "Node %s is not back under another guard yet", m.Name)
	case isChanging:
		return newFinding("GuardRestarting", "The guard on %s is being changed", m.Name)
	case next.Phase != "":
		return newFinding("MemberLocked", "Node %s is being locked for maintenance by %s", m.Name, next.Owner)
	}
	return s.diagnoseHealth(s.planned(m))
}

func (s Subject) diagnoseHealth(m *pods.Member) finding {
	switch {
	case m.NodeNotReady:
		return newFinding("NodeNotReady", "Node %s is not Ready", m.Name)
	case m.Guard == nil && m.Refusal != nil:
		return s.diagnoseRefusal(m, fmt.Sprintf("Node %s has no guard because the pod is refused", m.Name))
	case !m.GuardRuns():
		return s.diagnoseUnguarded(m)
	case m.IsHealthy() && !m.InBudget:
		return newFinding("GuardPending", "The guard on %s has not joined the budget yet", m.Name)
	case m.IsHealthy():
		return newFinding(reasonHeld, "The operator does not yet count Node %s as healthy", m.Name)
	case kube.IsPodReady(m.Guard) && !m.IsDown():
		return newFinding("GuardRestarting", "The guard on %s is changing image", m.Name)
	}
	return s.diagnoseUnhealthy(m)
}

func (s Subject) diagnoseUnguarded(m *pods.Member) finding {
	var found finding
	var kubeletReported bool
	switch {
	case m.AwaitsOperand:
		found = newFinding("GuardMissing", "Node %s has no guard because it has no operand pod", m.Name)
	case m.Guard == nil && m.Desired == nil && s.Planner != nil:
		found = newFinding("GuardMissing", "Node %s has no guard because there is no address to probe", m.Name)
	case m.Guard == nil:
		found = newFinding("GuardMissing", "Node %s is drained, or has no guard yet", m.Name)
		if s.Planner != nil { // Only the webhook does not see the cordon.
			found = newFinding("GuardMissing", "Node %s has no guard yet", m.Name)
		}
	case m.Guard.DeletionTimestamp != nil:
		found = newFinding("GuardMissing", "The guard on %s is terminating", m.Name)
	case kube.IsPodFinished(m.Guard):
		status := m.Guard.Status
		why := cmp.Or(status.Reason, string(status.Phase))
		found = newFinding("GuardFailed", "The guard on %s has ended (%s) %s", m.Name, why, status.Message)
		kubeletReported = true
	default:
		why, badImage := view.StoppedContainer(m.Guard)
		kubeletReported = why != ""
		found = newFinding("GuardPending", "The guard on %s is Pending: %s", m.Name,
			cmp.Or(why, "its kubelet has not started it"))
		found.degraded = badImage
	}
	found.remedy = s.podRemedy(m.Member, found.degraded)
	// All of these share one timer, so that a guard that keeps failing and being replaced is noticed.
	found.degradeAfter = controller.Waits{"unguarded/" + m.Name: silentKubeletFactor * s.Guard.DegradedAfter}
	// A member that fails our probe may have a kubelet that cannot say what has happened since.
	if kubeletReported && m.Failure == "" {
		found.degradeAfter["stuck/"+m.Name] = s.Guard.DegradedAfter
	}
	return found
}

func (s Subject) podRemedy(m *view.Member, badImage bool) string {
	if badImage {
		return "correct the guard's image or imagePullSecrets"
	}
	if m.AwaitsOperand {
		return "check the operand's installer on that node"
	}
	return fmt.Sprintf("check that kubelet, and the events of pod %s/%s", s.Guard.Namespace, s.Guard.PodName(m.Name))
}

func (s Subject) diagnoseRefusal(m *pods.Member, consequence string) finding {
	found := newFinding("GuardRefused", "%s: %v", consequence, m.Refusal)
	// One refusal may be a 403 from an API server that has just started. An internal error is a webhook that is down.
	found.degraded = m.Refusals > 1 && !apierrors.IsInternalError(m.Refusal)
	found.degradeAfter = controller.Waits{"refused/" + m.Name: max(s.Guard.DegradedAfter, 2*pods.RetryRefusalAfter)}
	found.remedy = "remove that obstacle, and the guard is tried again by itself"
	// Pod Security admission gives no code of its own, only these words.
	if strings.Contains(m.Refusal.Error(), "violates PodSecurity") {
		found.Reason, found.degraded = "PodSecurityRefused", true
		found.remedy = "label namespace " + s.Guard.Namespace + " pod-security.kubernetes.io/enforce=privileged"
	}
	return found
}

func (s Subject) diagnoseUnhealthy(m *pods.Member) finding {
	stopped, badImage := view.StoppedContainer(m.Guard)
	var found finding
	wait := s.Guard.DegradedAfter
	switch {
	case stopped != "":
		found = newFinding("GuardNotRunning", "The guard on %s is not running: %s", m.Name, stopped)
		found.degraded, found.remedy = badImage, s.podRemedy(m.Member, badImage)
	case m.Outdated() && m.AlwaysCordoned && s.Planner.IsKeptByCordon(m) && !m.IsDown():
		found = newFinding("ProbeFailing", "The guard on %s is outdated and not Ready, and its node's cordon keeps it "+
			"from being replaced", m.Name)
		found.remedy = "while no drain is under way, delete that pod and give the Node's annotation " +
			config.ReturnedAnnotation + " a new value"
	case s.Guard.Agent != nil && !m.Agent.Silent:
		found, wait = s.diagnoseByAgent(m.Member)
	case m.ProbeRefused && !view.KubeletSaysReady(m.Guard):
		found = newFinding("ProbeFailing", "The guard on %s is not Ready because an operand refuses anonymous "+
			"requests: %s", m.Name, m.Failure)
		found.remedy = "probe a path that needs no credentials, or have a member agent run there"
	case m.Failure != "" && (view.KubeletSaysReady(m.Guard) || m.Agent.Silent):
		found = newFinding("MemberSuspected", "Node %s does not answer as it should: %s", m.Name, m.Failure)
		found.remedy = "check that node, and the network policies and firewalls between it and the operator"
		wait *= silentNodeFactor
	case m.OperandsReady && m.Failure == "" && !view.KubeletSaysReady(m.Guard):
		found = newFinding("ProbeFailing",
			"The guard on %s is not Ready though the operand pods are; check the probe of %s", m.Name, failingProbes(m))
	default:
		found = newFinding("OperandNotReady", "Node %s is not healthy: waiting for %s", m.Name, failingProbes(m))
		found.remedy = "check that operand's logs on the node"
		wait *= operandDownFactor
	}
	if !m.Cordoned || m.AlwaysCordoned {
		found.degradeAfter = controller.Waits{string(found.Reason) + "/" + m.Name: wait}
	}
	return found
}

func failingProbes(m *pods.Member) string {
	var failing []string
	for name, target := range view.RecordedTargets(m.Guard) {
		passes := func(status corev1.ContainerStatus) bool { return status.Name == name && status.Ready }
		if !slices.ContainsFunc(m.Guard.Status.ContainerStatuses, passes) {
			failing = append(failing, fmt.Sprintf("%s (%s)", name, target.URL()))
		}
	}
	return cmp.Or(message.List(failing), "its kubelet's next report")
}
