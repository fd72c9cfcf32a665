package gate

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// renewAfter is half of the two minutes after which kube-controller-manager drops a hold.
	renewAfter = time.Minute
	// backdating keeps the time of a hold apart from that of any later eviction.
	backdating = 5 * time.Second
)

// Holds says what the budget's status may count.
type Holds struct {
	// Pods are the names of those that it is to leave out, sorted.
	Pods []string
	// Healthy is how many Ready guards are left.
	Healthy int
}

// WantedHolds is a pure function.
func WantedHolds(s *view.State, record turn.Record) (h Holds) {
	// With no webhook, only a hold keeps a drain from overtaking the request that has waited longest.
	first := kube.Find(record, func(t turn.Turn) bool { return t.Phase == turn.Waiting && t.Kind() == turn.Lock })
	for _, m := range s.Members {
		switch {
		case !m.InBudget || !m.HasGuard() || m.Evicted:
		case s.StateOf(m, record) != rule.InService, m.Name == first.Node && !s.WebhookEnforced:
			h.Pods = append(h.Pods, m.Guard.Name)
		default:
			h.Healthy++
		}
	}
	if s.Budget != nil && int(s.Budget.Status.CurrentHealthy) != h.Healthy { // Its counts lag behind the pods.
		h.Pods = append(h.Pods, deletedGuards(s)...)
	}
	ofNoMember := slices.Clone(s.Strays)
	for _, former := range s.FormerMembers {
		ofNoMember = append(ofNoMember, former.Pods...)
	}
	for _, pod := range ofNoMember {
		if _, isEvicted := view.Disruption(s.Budget, pod.Name); isCounted(s.Guard, pod) && !isEvicted {
			h.Pods = append(h.Pods, pod.Name)
		}
	}
	h.Pods = slices.Compact(slices.Sorted(slices.Values(append(h.Pods, leftOver(s)...))))
	return h
}

// deletedGuards returns those that have gone without an eviction's entry. Without one, kube-controller-manager would
// count them again from its cache.
func deletedGuards(s *view.State) (pods []string) {
	for _, m := range s.Members {
		name := s.Guard.PodName(m.Name)
		if _, isEvicted := view.Disruption(s.Budget, name); !m.HasGuard() && !isEvicted {
			pods = append(pods, name)
		}
	}
	return pods
}

// leftOver returns the entries of pods that have left the budget. Only kube-controller-manager may drop those, since
// until then its cache may have the pod as Ready. That of an eviction becomes a hold once there is a new guard,
// which it would otherwise keep out of the budget.
func leftOver(s *view.State) (pods []string) {
	if s.Budget == nil {
		return nil
	}
	for name := range s.Budget.Status.DisruptedPods {
		pod := kube.Find(s.Pods, func(pod *corev1.Pod) bool { return pod.Name == name })
		isHeld, _ := view.Disruption(s.Budget, name)
		if pod != nil && !s.Guard.BudgetSelects(pod) || isHeld && (pod == nil || pod.DeletionTimestamp != nil) {
			pods = append(pods, name)
		}
	}
	return pods
}

// Besides returns the Holds with those that the budget has already, for a caller that may only close it further.
func (h Holds) Besides(budget *policyv1.PodDisruptionBudget) Holds {
	isNew := func(pod string) bool { _, isListed := budget.Status.DisruptedPods[pod]; return !isListed }
	h.Pods = slices.Sorted(slices.Values(slices.Concat(kube.Filter(h.Pods, isNew), storedHolds(budget))))
	return h
}

func isCounted(guard config.Guard, pod *corev1.Pod) bool {
	return guard.BudgetSelects(pod) && kube.IsPodReady(pod)
}

func storedHolds(budget *policyv1.PodDisruptionBudget) []string {
	return kube.Filter(slices.Sorted(maps.Keys(budget.Status.DisruptedPods)), func(pod string) bool {
		isHeld, _ := view.Disruption(budget, pod)
		return isHeld
	})
}

// AreStored reports whether the status has these very holds, and allows no more than they and the spec leave.
func (h Holds) AreStored(budget *policyv1.PodDisruptionBudget) bool {
	return slices.Equal(storedHolds(budget), h.Pods) && !h.Overcounted(budget) && !ignoresRaise(budget)
}

// Overcounted reports whether the status counts more healthy guards than there are.
func (h Holds) Overcounted(budget *policyv1.PodDisruptionBudget) bool {
	return int(budget.Status.CurrentHealthy) > h.Healthy
}

// ignoresRaise reports whether the status is that of a lower minimum, and would let an unready guard go. For such a
// pod, the Eviction API believes the status however outdated it is.
func ignoresRaise(budget *policyv1.PodDisruptionBudget) bool {
	status := budget.Status
	return int(status.DesiredHealthy) < view.MinAvailable(budget) &&
		status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
}

// RenewalIn returns how long the stored holds are good for, which is not above zero once they are due.
func (h Holds) RenewalIn(budget *policyv1.PodDisruptionBudget, now time.Time) time.Duration {
	held := meta.FindStatusCondition(budget.Status.Conditions, view.HeldCondition)
	if held == nil {
		return 0
	}
	return held.LastTransitionTime.Add(renewAfter).Sub(now)
}

// NeedWriting reports whether [Writer.Hold] would change the budget, which may be nil.
func (h Holds) NeedWriting(budget *policyv1.PodDisruptionBudget, now time.Time) bool {
	return budget != nil && (!h.AreStored(budget) || len(h.Pods) > 0 && h.RenewalIn(budget, now) <= 0)
}

// writeTo only ever lowers the counts. It is kube-controller-manager that opens the budget again.
func (h Holds) writeTo(budget *policyv1.PodDisruptionBudget, now time.Time) {
	status := &budget.Status
	for _, pod := range storedHolds(budget) {
		delete(status.DisruptedPods, pod)
	}
	meta.RemoveStatusCondition(&status.Conditions, view.HeldCondition)
	if len(h.Pods) > 0 {
		at := metav1.NewTime(now.Add(-backdating).Truncate(time.Second))
		for slices.ContainsFunc(slices.Collect(maps.Values(status.DisruptedPods)), func(t metav1.Time) bool {
			return t.Equal(&at)
		}) {
			at.Time = at.Add(-time.Second)
		}
		if status.DisruptedPods == nil {
			status.DisruptedPods = map[string]metav1.Time{}
		}
		for _, pod := range h.Pods {
			status.DisruptedPods[pod] = at
		}
		status.Conditions = append(status.Conditions, metav1.Condition{
			Type: view.HeldCondition, Status: metav1.ConditionTrue, Reason: "MemberNotInService",
			Message: "The guards that disruptedPods lists with this time are not counted, and are not being evicted",

			LastTransitionTime: at,
		})
	}
	if ignoresRaise(budget) {
		status.DesiredHealthy = budget.Spec.MinAvailable.IntVal
	}
	status.CurrentHealthy = min(status.CurrentHealthy, int32(h.Healthy))
	status.DisruptionsAllowed = max(min(status.DisruptionsAllowed, status.CurrentHealthy-status.DesiredHealthy), 0)
}
