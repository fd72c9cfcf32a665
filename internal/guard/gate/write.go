package gate

import (
	"context"
	"fmt"
	"time"

	"github.com/openshift/library-go/pkg/operator/events"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// Writer makes the controller's writes to the budget and the service account. Each fails if the object has changed
// since it was read, as an eviction does, so that two of them cannot each let a member go.
type Writer struct {
	Guard    config.Guard
	Client   kubernetes.Interface
	Recorder events.Recorder
}

func (w Writer) budgets() policyclient.PodDisruptionBudgetInterface {
	return w.Client.PolicyV1().PodDisruptionBudgets(w.Guard.Namespace)
}

// HasWork reports whether [Writer.Apply] would write anything.
func (p Plan) HasWork(s *view.State, now time.Time) bool {
	return p.Budget != nil || p.Account != nil || p.Holds.NeedWriting(s.Budget, now)
}

// Apply returns the budget as it was last read or written, also with an error.
func (w Writer) Apply(
	ctx context.Context, s *view.State, p Plan, now time.Time,
) (*policyv1.PodDisruptionBudget, error) {
	accounts := w.Client.CoreV1().ServiceAccounts(w.Guard.Namespace)
	// The copy of the record goes first. [turn.Read] says why.
	if p.Account != nil && s.Account != nil {
		if _, err := accounts.Update(ctx, p.Account, metav1.UpdateOptions{}); err != nil {
			return s.Budget, fmt.Errorf("saving the service account: %w", err)
		}
	}
	budget, err := w.save(ctx, s.Budget, p.Budget)
	if err != nil {
		return s.Budget, fmt.Errorf("saving the budget: %w", err)
	}
	if budget, err = w.Hold(ctx, budget, p.Holds, now); err != nil {
		return budget, err
	}
	if p.Account != nil && s.Account == nil {
		if _, err := accounts.Create(ctx, p.Account, metav1.CreateOptions{}); err != nil {
			return budget, fmt.Errorf("saving the service account: %w", err)
		}
	}
	return budget, nil
}

func (w Writer) save(
	ctx context.Context, existing, desired *policyv1.PodDisruptionBudget,
) (saved *policyv1.PodDisruptionBudget, err error) {
	reason := "BudgetUpdated"
	switch {
	case desired == nil:
		return existing, nil
	case existing == nil:
		reason = "BudgetCreated"
		saved, err = w.budgets().Create(ctx, desired, metav1.CreateOptions{})
	default:
		saved, err = w.budgets().Update(ctx, desired, metav1.UpdateOptions{})
	}
	if err == nil && view.MinAvailable(saved) != view.MinAvailable(existing) {
		w.Recorder.Eventf(reason, "Budget %s has minAvailable %d", klog.KObj(saved), view.MinAvailable(saved))
	}
	return saved, err
}

// Hold brings the budget's status into line with the Holds, and returns the budget as it was last read or written.
func (w Writer) Hold(
	ctx context.Context, budget *policyv1.PodDisruptionBudget, h Holds, now time.Time,
) (*policyv1.PodDisruptionBudget, error) {
	if !h.NeedWriting(budget, now) {
		return budget, nil
	}
	write := func(b *policyv1.PodDisruptionBudget) { h.writeTo(b, now) }
	held, err := kube.UpdateStatus(ctx, w.budgets(), budget, write)
	if err != nil {
		return budget, fmt.Errorf("saving the budget's status: %w", err)
	}
	return held, nil
}

// Remove deletes the guard's service account and budget. The budget goes last: an interrupted removal is found by it,
// and without guards it blocks nothing.
func (w Writer) Remove(ctx context.Context, s view.Snapshot, why string) error {
	if account := s.Account; account != nil && w.Guard.Owns(account) {
		err := w.Client.CoreV1().ServiceAccounts(w.Guard.Namespace).Delete(ctx, account.Name, kube.SameUID(account))
		if kube.IgnoreNotFound(err, account.Name) != nil {
			return fmt.Errorf("deleting the service account: %w", err)
		}
	}
	if s.Budget == nil || s.Budget.DeletionTimestamp != nil || s.HasForeignBudget(w.Guard) {
		return nil
	}
	err := w.budgets().Delete(ctx, s.Budget.Name, kube.SameUID(s.Budget))
	if kube.IgnoreNotFound(err, s.Budget.Name) != nil {
		return fmt.Errorf("deleting the budget: %w", err)
	}
	if len(s.Nodes) > 1 {
		why += fmt.Sprintf("; nothing now stops its %d members from being drained at once", len(s.Nodes))
	}
	w.Recorder.Warningf("ProtectionRemoved", "Deleted budget %s: %s", klog.KObj(s.Budget), why)
	return nil
}

// ForgetAgent removes the annotation which says that the agent's objects may exist.
func (w Writer) ForgetAgent(ctx context.Context, budget *policyv1.PodDisruptionBudget) error {
	budget = budget.DeepCopy()
	delete(budget.Annotations, config.AgentAnnotation)
	_, err := w.budgets().Update(ctx, budget, metav1.UpdateOptions{})
	return err
}

// TakeOver adds locks that another guard has granted, which this one replaces. It closes the budget, which the
// controller opens again when it no longer counts those members. A guard that has no budget is not wanted.
func (w Writer) TakeOver(ctx context.Context, locks turn.Record) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		budget, err := kube.Get(ctx, w.budgets().Get, w.Guard.BudgetName())
		if budget == nil {
			return err
		}
		record, err := turn.Read(budget, nil)
		if err != nil {
			return err
		}
		for _, lock := range locks {
			if !record.IsLocked(lock.Node) {
				record = record.With(lock)
			}
		}
		record.Write(&budget.ObjectMeta)
		all := max(budget.Status.ExpectedPods, budget.Status.DesiredHealthy)
		budget.Spec.MinAvailable = new(intstr.FromInt32(all))
		_, err = w.budgets().Update(ctx, budget, metav1.UpdateOptions{})
		return err
	})
}
