package gate

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// WouldRefuse reports whether the Eviction API, going by the stored budget, would keep the member's guard.
func WouldRefuse(s *view.State, m *view.Member) bool {
	if s.Budget == nil || !m.InBudget || !m.HasGuard() || m.Guard.Status.Phase == corev1.PodPending ||
		kube.IsPodFinished(m.Guard) {
		return false
	}
	status := s.Budget.Status
	alwaysAllows := ptr.Equal(s.Budget.Spec.UnhealthyPodEvictionPolicy, new(policyv1.AlwaysAllow))
	othersSuffice := status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	if !kube.IsPodReady(m.Guard) && (alwaysAllows || othersSuffice) {
		return false
	}
	return status.ObservedGeneration < s.Budget.Generation || status.DisruptionsAllowed <= 0
}

// KeepsAll reports whether the stored budget refuses every eviction until its spec is changed.
func KeepsAll(s *view.State) bool {
	return s.BudgetIsSound() && view.MinAvailable(s.Budget) >= len(s.Members) && !ignoresRaise(s.Budget)
}

// Uncounts reports whether the stored budget is closed, and no longer counts the member. Its status must count just
// the guards that the pods show: it was read after them, and so knows of an eviction that came in between.
func Uncounts(s *view.State, m *view.Member) bool {
	if !s.BudgetIsSound() || m.InBudget && m.HasGuard() && !m.Held && !m.Evicted {
		return false
	}
	counted := s.Names(func(m *view.Member) bool {
		return m.InBudget && kube.IsPodReady(m.Guard) && !m.Held && !m.Evicted
	})
	status := s.Budget.Status
	return status.DisruptionsAllowed == 0 && int(status.CurrentHealthy) == len(counted) && !ignoresRaise(s.Budget)
}
