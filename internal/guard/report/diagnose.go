package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/gate"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// forbiddenAfter is how long rights or the namespace may be missing before Degraded is set. It outlasts the 403s of an
// API server that has just started.
const forbiddenAfter = 5 * time.Second

const (
	reasonHeld              conditions.Reason = "Held"
	reasonOverlappingBudget conditions.Reason = "OverlappingBudget"
)

// diagnose explains an active guard. What blocks drains is taken from the rule's verdicts, so the two cannot disagree.
func (y Sync) diagnose(seen rule.View) (findings []finding) {
	add := func(found finding) {
		i := slices.IndexFunc(findings, func(f finding) bool { return f.Finding == found.Finding })
		if i < 0 {
			i, findings = len(findings), append(findings, found)
		}
		findings[i].blocksDrains = findings[i].blocksDrains || found.blocksDrains
	}
	for i, m := range y.Planner.Members {
		if seen.Members[i].State != rule.InService {
			found := y.diagnoseMember(m.Member)
			found.unprotected = !y.IsGuarded(m.Member)
			add(found)
		}
		if m.Differs() && !y.Planner.IsKeptByCordon(m) && m.Refusal != nil {
			add(y.diagnoseRefusal(m, fmt.Sprintf("The guard on %s is kept because its replacement is refused", m.Name)))
		}
	}
	for _, m := range y.Members {
		if verdict := rule.MayGo(seen, m.Name); !verdict.Allowed() {
			for _, reason := range verdict.Reasons {
				add(y.findingOf(m.Name, reason))
			}
		}
	}
	findings = slices.Concat(findings, y.diagnoseProbes(), y.diagnoseCordons(), y.diagnoseBudget(), y.diagnoseEtcd())
	if y.Guard.Agent != nil {
		findings = slices.Concat(findings, y.diagnoseAgentRollout(), y.diagnoseWebhook())
	}
	// library-go's guard makes do with any account of that name, so a drop-in guard does too.
	if y.HasForeignAccount(y.Guard) && !y.Guard.DropIn {
		remedy := "rename this guard, or hand the account over with the label " + config.NameLabel + "=" + y.Guard.Name
		findings = append(findings, nameTaken("ServiceAccount", y.Account, remedy))
	}
	return findings
}

// diagnoseInactive explains a guard that is removed, or left exactly as it is.
func (y Sync) diagnoseInactive() (found finding) {
	switch y.Inactive {
	case Unmanaged:
		found = finding{Finding: y.Management.Finding("The guard is left as it is"), degraded: y.Management.Failed}
	case Removing:
		found = newFinding("Removing", "The guard is being removed because %s", y.Management.Why)
	case Removed:
		found.Finding = y.Management.Finding("There is no guard")
	case NoMembers:
		selectors := kube.Map(y.Guard.NodeSelectors, labels.Selector.String)
		members := "members"
		if y.Guard.DropIn { // These are library-go's words.
			members = "masters"
		}
		found = newFinding("NoMembers", "No %s found: no node matches %s", members, strings.Join(selectors, " or "))
		found.degraded, found.remedy = true, "label the members, or correct nodeSelectors"
	case BudgetTaken:
		found = nameTaken("PodDisruptionBudget", y.Budget, "give this guard another name")
	}
	found.unprotected = true
	return found
}

func nameTaken(kind string, object metav1.Object, remedy string) finding {
	found := newFinding("NameTaken", "%s %s/%s is someone else's", kind, object.GetNamespace(), object.GetName())
	found.degraded, found.remedy = true, remedy
	return found
}

func (y Sync) diagnoseProbes() []finding {
	if len(y.Unreachable) == 0 || !slices.ContainsFunc(y.Members, (*view.Member).IsHealthy) {
		return nil
	}
	found := newFinding("OperandsUnreachable", "The operator cannot reach an operand on any member, "+
		"so only the kubelets can report its failure: %s", message.List(y.Unreachable))
	// A drop-in guard is then as good as library-go's, and must not degrade an operator that was well.
	found.degraded, found.remedy = !y.Guard.DropIn, "check network policies and firewalls, or turn activeProbe off"
	return []finding{found}
}

// diagnoseCordons finds cordons that no drain explains, since the budget lets only one healthy member be drained.
func (y Sync) diagnoseCordons() []finding {
	drained := y.Names(func(m *view.Member) bool {
		return m.Drained && !m.Released && !y.Turns.IsLocked(m.Name) && !m.IsDown()
	})
	allCordoned := !slices.ContainsFunc(y.Members, func(m *view.Member) bool { return !m.Cordoned })
	if y.Guard.AlwaysCordoned || y.Guard.DropIn || len(y.Members) == 1 ||
		len(drained) == 0 || len(drained) == 1 && !allCordoned {
		return nil
	}
	wait := y.Guard.DegradedAfter
	if len(drained) < len(y.Members) { // So it also looks after a repair of two, or when all are drained at once.
		wait *= operandDownFactor
	}
	found := newFinding("MembersCordoned", "These members count as drained because they are cordoned: %s",
		message.List(drained))
	found.remedy = "uncordon them, or set alwaysCordoned if they are meant to stay so"
	found.degradeAfter = controller.Waits{fmt.Sprint("cordoned/", wait): wait}
	return []finding{found}
}

// diagnoseBudget finds where the budget, as it is stored, does not say what the rule says.
func (y Sync) diagnoseBudget() (findings []finding) {
	for _, other := range y.OtherBudgets {
		selector, err := metav1.LabelSelectorAsSelector(other.Spec.Selector)
		if err == nil && selector.Matches(y.Guard.CountedLabels()) {
			found := newFinding(reasonOverlappingBudget,
				"PodDisruptionBudget %s also selects the guards on %s, so every eviction fails",
				other.Name, message.List(y.Names(func(*view.Member) bool { return true })))
			found.blocksDrains, found.ofLayout, found.degraded, found.remedy = true, true, true, "narrow its selector"
			findings = append(findings, found)
		}
	}
	var found finding
	switch stored := view.MinAvailable(y.Budget); {
	case y.Budget == nil: // The rule says so.
		return findings
	case stored < y.Gate.MinAvailable || y.Err != nil && y.Gate.Holds.Overcounted(y.Budget):
		found = newFinding("BudgetNotUpdated", "Budget %s/%s could not be updated, so it may grant a drain that it "+
			"should refuse; drain no member until this has cleared", y.Guard.Namespace, y.Guard.BudgetName())
		found.unprotected = true
	case stored > y.Gate.MinAvailable:
		found = newFinding(reasonHeld, "Drains are held because budget %s could not be lowered yet",
			y.Guard.BudgetName())
	case y.Gate.LoweringAwaits == gate.AwaitsStatus:
		found = newFinding(reasonHeld, "Drains are held until kube-controller-manager has updated the budget's status")
	case y.Gate.LoweringAwaits == gate.AwaitsProbes:
		found = newFinding(reasonHeld,
			"Drains are held until the operator's own probes have an answer from each operand")
	default:
		return findings
	}
	found.blocksDrains = true
	return append(findings, found)
}

func (y Sync) diagnoseFailure() finding {
	found := newFinding("RequestFailing", "The controller keeps failing at %v", y.Err)
	found.degradeAfter = controller.Waits{"failing": y.Guard.DegradedAfter}
	found.remedy = "check the API server, its webhooks, and the operator's rights in namespace " + y.Guard.Namespace
	if apierrors.IsForbidden(y.Err) || kube.IsNotFound(y.Err, y.Guard.Namespace) {
		found.degradeAfter["forbidden"] = forbiddenAfter
	}
	return found
}
