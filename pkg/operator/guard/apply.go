package guard

import (
	"context"
	"errors"
	"fmt"

	"github.com/openshift/library-go/pkg/operator/events"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

type actionKind string

const (
	saveBudget    actionKind = "saving the budget"
	closeBudget   actionKind = "closing the budget"
	deleteBudget  actionKind = "deleting the budget"
	saveAccount   actionKind = "saving the service account"
	deleteAccount actionKind = "deleting the service account"
	createGuard   actionKind = "creating a guard"
	enrolGuard    actionKind = "adding a guard to the budget"
	deleteGuard   actionKind = "deleting a guard"
	releaseGuard  actionKind = "releasing a member"
	markGuard     actionKind = "marking a guard not Ready"
	evictGuard    actionKind = "evicting an outdated guard"
	repairGuard   actionKind = "deleting an unready outdated guard"
	rehearseImage actionKind = "trying a new image"
	changeImage   actionKind = "changing a guard's image"
)

// action is one step of a plan. Each kind uses only some of the fields.
type action struct {
	kind    actionKind
	why     string
	member  *member
	pod     *corev1.Pod
	budget  *policyv1.PodDisruptionBudget
	account *corev1.ServiceAccount
	isNew   bool
}

// writer carries out actions. It makes the guard's only writes, apart from conditions.
type writer struct {
	config   Config
	client   kubernetes.Interface
	recorder events.Recorder
}

func (w writer) apply(ctx context.Context, a action) error {
	if err := w.dispatch(ctx, a); err != nil {
		return fmt.Errorf("%s: %w", a.kind, err)
	}
	return nil
}

func (w writer) dispatch(ctx context.Context, a action) error {
	switch a.kind {
	case saveBudget:
		return w.saveBudget(ctx, a)
	case closeBudget:
		return w.closeBudget(ctx, a.budget)
	case deleteBudget:
		return w.deleteBudget(ctx, a)
	case saveAccount:
		return w.saveAccount(ctx, a)
	case deleteAccount:
		return ignoreAbsent(w.client.CoreV1().ServiceAccounts(w.config.Namespace).Delete(ctx, a.account.Name, exactly(a.account)))
	case createGuard:
		return w.createGuard(ctx, a.member)
	case enrolGuard:
		return w.enrolGuard(ctx, a.pod)
	case deleteGuard:
		return w.deleteGuard(ctx, a.pod, a.why)
	case releaseGuard:
		return w.releaseGuard(ctx, a.member)
	case markGuard:
		return w.markGuard(ctx, a.pod, a.why)
	case evictGuard:
		return w.evictGuard(ctx, a.member)
	case repairGuard:
		return w.repairGuard(ctx, a.member)
	case rehearseImage:
		_, err := w.rehearseImage(ctx, a.member)
		return err
	case changeImage:
		return w.changeImage(ctx, a.member)
	}
	return errors.New("no such action")
}

func (w writer) saveBudget(ctx context.Context, a action) error {
	budgets := w.client.PolicyV1().PodDisruptionBudgets(w.config.Namespace)
	var saved *policyv1.PodDisruptionBudget
	var err error
	reason := "BudgetUpdated"
	if a.isNew {
		reason = "BudgetCreated"
		saved, err = budgets.Create(ctx, a.budget, metav1.CreateOptions{})
	} else {
		saved, err = budgets.Update(ctx, a.budget, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	w.recorder.Eventf(reason, "Budget %s/%s has minAvailable %d: %s", saved.Namespace, saved.Name, minAvailableOf(saved), a.why)
	if lagsBehindRaise(saved) {
		return w.closeBudget(ctx, saved)
	}
	return nil
}

// closeBudget makes an outdated status refuse unready guards too, until the controller manager rewrites it.
func (w writer) closeBudget(ctx context.Context, budget *policyv1.PodDisruptionBudget) error {
	budget = budget.DeepCopy()
	budget.Status.DisruptionsAllowed, budget.Status.DesiredHealthy = 0, budget.Status.CurrentHealthy+1
	_, err := w.client.PolicyV1().PodDisruptionBudgets(budget.Namespace).UpdateStatus(ctx, budget, metav1.UpdateOptions{})
	return err
}

func (w writer) deleteBudget(ctx context.Context, a action) error {
	if err := w.client.PolicyV1().PodDisruptionBudgets(w.config.Namespace).Delete(ctx, a.budget.Name, exactly(a.budget)); err != nil {
		return ignoreAbsent(err)
	}
	w.recorder.Warningf("ProtectionRemoved", "Deleted budget %s/%s: %s", a.budget.Namespace, a.budget.Name, a.why)
	return nil
}

func (w writer) saveAccount(ctx context.Context, a action) error {
	accounts := w.client.CoreV1().ServiceAccounts(w.config.Namespace)
	var err error
	if a.isNew {
		_, err = accounts.Create(ctx, a.account, metav1.CreateOptions{})
	} else {
		_, err = accounts.Update(ctx, a.account, metav1.UpdateOptions{})
	}
	if apierrors.IsAlreadyExists(err) || !a.isNew && apierrors.IsConflict(err) {
		return nil // It exists, which is all that the guards need, and its event will bring another sync.
	}
	return err
}

// exactly deletes this object and never a successor with its name.
func exactly(object metav1.Object) metav1.DeleteOptions {
	return *metav1.NewPreconditionDeleteOptions(string(object.GetUID()))
}

func ignoreAbsent(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// outrun reports whether a write failed only because someone else's came first.
func outrun(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}
