package gate

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

var (
	budgetTemplate  = bindata.MustDecode[policyv1.PodDisruptionBudget]("guard/budget.yaml")
	accountTemplate = bindata.MustDecode[corev1.ServiceAccount]("guard/serviceaccount.yaml")
)

// Plan is what the budget and the service account should be.
type Plan struct {
	MinAvailable int
	// LoweringAwaits is set while MinAvailable is kept higher than the rule needs.
	LoweringAwaits Wait
	// Budget and Account are to be stored, unless they are nil.
	Budget  *policyv1.PodDisruptionBudget
	Account *corev1.ServiceAccount
	Holds   Holds
}

// Wait is what must happen before the minimum is lowered.
type Wait string

// The waits.
const (
	AwaitsStatus Wait = "Status"
	AwaitsProbes Wait = "Probes"
	// AwaitsReturn means that the budget counts the guard of a member that is out.
	AwaitsReturn Wait = "Return"
)

// Decide is a pure function. keepAll closes the budget for as long as it takes, which no hold can.
func Decide(s *view.State, record turn.Record, keepAll bool) Plan {
	p := Plan{MinAvailable: rule.MinAvailable(s.View(record)), Holds: WantedHolds(s, record)}
	countsTooMany := slices.ContainsFunc(s.Members, func(m *view.Member) bool {
		return m.InBudget && m.HasGuard() && record.IsAway(m.Name)
	}) || slices.ContainsFunc(s.Strays, func(pod *corev1.Pod) bool { return isCounted(s.Guard, pod) })
	switch stored := view.MinAvailable(s.Budget); {
	case keepAll && p.MinAvailable < len(s.Members):
		p.MinAvailable, p.LoweringAwaits = len(s.Members), AwaitsReturn
	case stored <= p.MinAvailable:
	case countsTooMany:
		p.MinAvailable, p.LoweringAwaits = stored, AwaitsReturn
	case s.Budget.Status.ObservedGeneration != s.Budget.Generation || !p.Holds.AreStored(s.Budget):
		p.MinAvailable, p.LoweringAwaits = stored, AwaitsStatus
	case s.Uncertain:
		p.MinAvailable, p.LoweringAwaits = stored, AwaitsProbes
	}

	annotations := memories(s)
	switch {
	case s.RecordErr == nil:
		annotations[turn.Annotation] = record.Copy().Encode()
	// Both get the damaged text, since a new object without it would pass for a good record of no turns.
	case s.Budget != nil:
		annotations[turn.Annotation] = s.Budget.Annotations[turn.Annotation]
	default:
		annotations[turn.Annotation] = s.Account.Annotations[turn.Annotation]
	}
	if account := renderAccount(s, annotations); !s.HasForeignAccount(s.Guard) && !sameAccount(account, s.Account) {
		p.Account = account
	}
	if s.RecordErr == nil {
		annotations[turn.Annotation] = record.Encode()
	}
	if s.Guard.Agent != nil {
		annotations[config.AgentAnnotation] = "true"
	}
	if budget := renderBudget(s, p.MinAvailable, annotations); !sameBudget(s.Guard, budget, s.Budget) {
		p.Budget = budget
	}
	return p
}

// memories returns the annotations that both the budget and the service account carry. "" removes one.
func memories(s *view.State) map[string]string {
	annotations := map[string]string{kube.MembersAnnotation: "", config.BootsAnnotation: ""}
	if s.RememberedMembers > 0 {
		annotations[kube.MembersAnnotation] = strconv.Itoa(s.RememberedMembers)
	}
	if s.WasFaultTolerant() {
		annotations[kube.FaultTolerantAnnotation] = "true"
	}
	if s.Guard.AlwaysCordoned {
		stored, boots := s.GuardedBoots(), map[string]string{}
		for _, m := range s.Members {
			boots[m.Name] = stored[m.Name]
			if m.HasGuard() {
				boots[m.Name] = view.BootOf(m.Node)
			}
		}
		annotations[config.BootsAnnotation] = kube.JSON(boots)
	}
	return annotations
}

func renderBudget(s *view.State, minAvailable int, annotations map[string]string) *policyv1.PodDisruptionBudget {
	budget := cmp.Or(s.Budget, budgetTemplate).DeepCopy()
	renderMeta(s.Guard, &budget.ObjectMeta, s.Guard.BudgetName(), annotations)
	policy := s.Guard.UnhealthyPodEvictionPolicy
	if minAvailable == 0 {
		policy = policyv1.AlwaysAllow // IfHealthyBudget never releases an unready pod from a budget of zero.
	}
	wasUnset := budget.Spec.UnhealthyPodEvictionPolicy == nil
	budget.Spec = policyv1.PodDisruptionBudgetSpec{
		MinAvailable:               new(intstr.FromInt(minAvailable)),
		Selector:                   &metav1.LabelSelector{MatchLabels: s.Guard.BudgetLabels()},
		UnhealthyPodEvictionPolicy: &policy,
	}
	if s.Guard.DropIn && wasUnset && policy == policyv1.IfHealthyBudget { // It means the same.
		budget.Spec.UnhealthyPodEvictionPolicy = nil
	}
	return budget
}

func renderAccount(s *view.State, annotations map[string]string) *corev1.ServiceAccount {
	account := cmp.Or(s.Account, accountTemplate).DeepCopy()
	renderMeta(s.Guard, &account.ObjectMeta, s.Guard.AccountName(), annotations)
	if s.Guard.DropIn {
		account.Labels = labels.Merge(account.Labels, s.Guard.BudgetLabels())
	}
	account.AutomountServiceAccountToken = new(*accountTemplate.AutomountServiceAccountToken)
	return account
}

// renderMeta removes each of the annotations whose value is "".
func renderMeta(guard config.Guard, meta *metav1.ObjectMeta, name string, annotations map[string]string) {
	meta.Name, meta.Namespace, meta.Labels = name, guard.Namespace, labels.Merge(meta.Labels, guard.OwnLabels())
	for key, value := range annotations {
		delete(meta.Annotations, key)
		if value != "" {
			metav1.SetMetaDataAnnotation(meta, key, value)
		}
	}
}

func sameMeta(a, b metav1.Object) bool {
	return maps.Equal(a.GetLabels(), b.GetLabels()) && maps.Equal(a.GetAnnotations(), b.GetAnnotations())
}

func sameAccount(desired, existing *corev1.ServiceAccount) bool {
	return existing != nil && sameMeta(desired, existing) &&
		ptr.Equal(desired.AutomountServiceAccountToken, existing.AutomountServiceAccountToken)
}

func sameBudget(guard config.Guard, desired, existing *policyv1.PodDisruptionBudget) bool {
	return view.MinAvailable(desired) == view.MinAvailable(existing) && view.SelectsGuards(guard, existing) &&
		sameMeta(desired, existing) &&
		ptr.Equal(desired.Spec.UnhealthyPodEvictionPolicy, existing.Spec.UnhealthyPodEvictionPolicy)
}
