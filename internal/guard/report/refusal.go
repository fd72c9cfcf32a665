package report

import (
	"fmt"
	"strings"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/admission"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
)

const findOperator = "kubectl get pods -A -l app.kubernetes.io/name=planeguard"

// Refusal says why the webhook refuses the eviction of the node's guard, and what to do next with nothing but kubectl.
func Refusal(state *view.State, node string, d admission.Decision) string {
	switch d.Awaits {
	case admission.AwaitsOtherPods:
		return fmt.Sprintf("the guard leaves %s last, after %s. There is nothing to do: kubectl drain asks again",
			node, message.Clip(message.List(d.AwaitedPods)))
	case admission.AwaitsController:
		pod := state.Guard.PodName(node)
		if m := state.Member(node); !m.HasGuard() && m.Placeholder != nil {
			pod = m.Placeholder.Name
		}
		return fmt.Sprintf("%s may go, and the operator is granting its turn. If this lasts, find the operator with "+
			"%s, or go on without it with %s", node, findOperator, ForcedDeletion(state.Guard, pod))
	}
	s := Subject{State: state, Turns: d.Seen}
	return strings.TrimSuffix(s.Explain(node, d.Verdict), ".") + ". " + s.nextStep(node, d.Verdict.Reasons[0])
}

// ForcedDeletion returns the command line that deletes a guard pod with no question asked.
func ForcedDeletion(guard config.Guard, pod string) string {
	return fmt.Sprintf("kubectl -n %s label pod %s %s=true && kubectl -n %[1]s delete pod %[2]s",
		guard.Namespace, pod, config.ReleaseLabel)
}

func (s Subject) nextStep(node string, reason rule.Reason) string {
	release := fmt.Sprintf("accept the risk with kubectl annotate node %s %s=true", node, config.ReleaseAnnotation)
	switch cause := reason.Cause; {
	case cause == rule.MemberNotInService:
		return s.stepFor(s.Member(reason.Subject))
	case cause == rule.EarlierRequest:
		return fmt.Sprintf("Wait until %s has had its turn; kubectl describe planeguard lists who waits",
			reason.Subject)
	case cause == rule.BudgetMissing:
		return fmt.Sprintf("The operator mends that: find it with %s, or %s", findOperator, release)
	case cause == rule.TurnsUnreadable:
		return fmt.Sprintf("Make sure that no member is being worked on, and run kubectl -n %s annotate pdb %s %s-",
			s.Guard.Namespace, s.Guard.BudgetName(), turn.Annotation)
	case cause == rule.EtcdMembersUnknown:
		return "Wait for that; if it lasts, set etcd.hostCertificates with kubectl edit planeguard cluster"
	case cause == rule.EtcdNotFound && !s.anyAgentRuns():
		return fmt.Sprintf("Wait for that; kubectl get pods -n %s -l %s shows the agents",
			s.Guard.Namespace, s.Guard.AgentLabels())
	case cause == rule.EtcdNotFound, cause == rule.EtcdNotExternal, cause == rule.BelowFloor:
		return "Change that with kubectl edit planeguard cluster, or " + release
	case cause == rule.OnlyCopy, cause == rule.VoteNeeded:
		return "Add a member that runs the same, or " + release
	}
	return "To go on all the same, " + release
}

// stepFor goes by the member's turns, since the webhook reads neither its Node nor the guard's settings.
func (s Subject) stepFor(m *view.Member) string {
	lock := s.Turns.Of(m.Name, turn.Lock).Held()
	switch {
	case s.isReleased(m):
		return fmt.Sprintf("When %s is back, run kubectl annotate node %[1]s %s-", m.Name, config.ReleaseAnnotation)
	case lock.Held():
		return fmt.Sprintf("Wait until %s is done and %s is back; kubectl get planeguard shows who is out",
			lock.Owner, m.Name)
	case s.isDrainedUntilReboot(m):
		return fmt.Sprintf("When %s is back, run kubectl annotate --overwrite node %[1]s %s=\"$(date)\"",
			m.Name, config.ReturnedAnnotation)
	case s.isDrained(m):
		return fmt.Sprintf("When %s is back, run kubectl uncordon %[1]s", m.Name)
	case m.Guard == nil:
		return fmt.Sprintf("Only the operator can give %s a guard; if this lasts, find it with %s",
			m.Name, findOperator)
	case s.StateOf(m, s.Turns) == rule.Down:
		return fmt.Sprintf("Repair %s first; kubectl get pods -n %s --field-selector spec.nodeName=%[1]s "+
			"shows its pods", m.Name, s.Guard.Namespace)
	}
	return fmt.Sprintf("Wait until %s is back; kubectl get planeguard shows who is out", m.Name)
}
