package simulation

import (
	"context"
	"maps"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
)

// disruptionLifetime is how long the disruption controller keeps an entry whose pod does not go.
const disruptionLifetime = 2 * time.Minute

var errBudget = apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)

type budget = policyv1.PodDisruptionBudget

func (b budgetClient) Create(ctx context.Context, next *budget, options metav1.CreateOptions) (*budget, error) {
	fresh := *next
	fresh.Status = policyv1.PodDisruptionBudgetStatus{}
	return b.resource.Create(ctx, &fresh, options)
}

func (b budgetClient) Update(ctx context.Context, next *budget, _ metav1.UpdateOptions) (*budget, error) {
	old, err := b.replaced(ctx, next)
	if err != nil {
		return nil, err
	}
	return b.save("updates", withSpecOf(old, next.DeepCopy())), nil
}

func (b budgetClient) UpdateStatus(ctx context.Context, next *budget, _ metav1.UpdateOptions) (*budget, error) {
	old, err := b.replaced(ctx, next)
	if err != nil {
		return nil, err
	}
	updated := *old
	updated.Status = *next.Status.DeepCopy()
	for name, at := range updated.Status.DisruptedPods {
		updated.Status.DisruptedPods[name] = metav1.NewTime(at.Truncate(time.Second))
	}
	return b.save("updates the status of", &updated), nil
}

// withSpecOf returns what an update makes of the budget.
func withSpecOf(old, next *budget) *budget {
	updated := *old
	updated.Labels, updated.Annotations, updated.Spec = next.Labels, next.Annotations, next.Spec
	if !reflect.DeepEqual(&old.Spec, &next.Spec) {
		updated.Generation++
	}
	return &updated
}

// budget may return nil.
func (w *world) budget() *budget { return w.budgets.get(budgetName) }

func selects(b *budget, pod *corev1.Pod) bool {
	if b == nil || pod == nil || pod.Namespace != b.Namespace {
		return false
	}
	for key, value := range b.Spec.Selector.MatchLabels {
		if pod.Labels[key] != value {
			return false
		}
	}
	return true
}

// chargeBudget is the Eviction API's check of the budget.
func (w *world) chargeBudget(pod *corev1.Pod, dryRun bool) error {
	if pod.Namespace != namespace && w.machine(pod.Spec.NodeName).workloadBlocked {
		return errBudget
	}
	b := w.budget()
	if !selects(b, pod) || pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
		return nil
	}
	status := b.Status
	alwaysAllow := ptr.Deref(b.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
	isMet := status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0
	switch {
	case !kube.IsPodReady(pod) && (alwaysAllow || isMet):
		return nil
	case status.ObservedGeneration < b.Generation || status.DisruptionsAllowed == 0:
		return errBudget
	case dryRun:
		return nil
	}
	w.budgets.edit(b, func(b *budget) {
		b.Status.DisruptionsAllowed--
		b.Status.DisruptedPods = map[string]metav1.Time{}
		maps.Copy(b.Status.DisruptedPods, status.DisruptedPods)
		b.Status.DisruptedPods[pod.Name] = now()
	})
	return nil
}

// runDisruptionController computes the budget's status, from a view of the pods that may be old.
func (w *world) runDisruptionController(fresh bool) {
	if !w.isAvailable() {
		return
	}
	// Kubernetes itself relies on a lag that is well below disruptionLifetime.
	if fresh || time.Since(w.controllerViewAt) > disruptionLifetime/2 {
		w.controllerView, w.controllerViewAt = w.pods.items, time.Now()
	}
	b := w.budget()
	if b == nil {
		return
	}
	status := policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: b.Generation, DesiredHealthy: b.Spec.MinAvailable.IntVal, Conditions: b.Status.Conditions,
	}
	for _, pod := range w.controllerView {
		if !selects(b, pod) {
			continue
		}
		status.ExpectedPods++
		switch since, isDisrupted := b.Status.DisruptedPods[pod.Name]; {
		case pod.DeletionTimestamp != nil:
		case isDisrupted && time.Since(since.Time) <= disruptionLifetime:
			if status.DisruptedPods == nil {
				status.DisruptedPods = map[string]metav1.Time{}
			}
			status.DisruptedPods[pod.Name] = since
		case kube.IsPodReady(pod):
			status.CurrentHealthy++
		}
	}
	status.DisruptionsAllowed = max(status.CurrentHealthy-status.DesiredHealthy, 0)
	for name := range b.Status.DisruptedPods {
		// It drops the entry of a pod that its cache does not have yet, and counts that pod once it does.
		pod, cached := w.pods.get(name), named(w.controllerView, name)
		if selects(b, pod) && !selects(b, cached) {
			w.holdDropped = w.tick()
			break
		}
	}
	if !reflect.DeepEqual(&status, &b.Status) {
		w.budgets.edit(b, func(b *budget) { b.Status = status })
		if w.tracing {
			w.note("the disruption controller (fresh: %t) writes %s", fresh, describe(w.budget()))
		}
	}
}

// damageBudget does what a restore from a backup, a bad edit or a slip of the hand would.
func (w *world) damageBudget() {
	b := w.budget()
	if b == nil || !w.isAvailable() {
		return
	}
	switch record := b.Annotations[turn.Annotation]; {
	case w.chance(30):
		w.event("FAULT: the budget is deleted")
		w.budgets.remove(budgetName)
	case record != "" && w.chance(40):
		w.event("FAULT: the budget's record is truncated")
		w.budgets.edit(b, func(b *budget) {
			b.Annotations = merged(b.Annotations, map[string]*string{turn.Annotation: new(record[:len(record)/2])})
		})
	case w.backup != nil:
		w.budgets.put(withSpecOf(b, w.backup))
		w.event("FAULT: an earlier copy replaces the budget")
	default:
		return
	}
	w.budgetDamaged()
}
