package guard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/openshift/library-go/pkg/operator/events"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/lock"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

type actionKind string

const (
	saveBudget    actionKind = "saving the budget"
	closeBudget   actionKind = "closing the budget"
	deleteBudget  actionKind = "deleting the budget"
	saveAccount   actionKind = "saving the service account"
	deleteAccount actionKind = "deleting the service account"
	createGuard   actionKind = "creating a guard"
	addToBudget   actionKind = "adding a guard to the budget"
	deleteGuard   actionKind = "deleting a guard"
	releaseGuard  actionKind = "releasing a member"
	markNotReady  actionKind = "marking a guard not Ready"
	evictGuard    actionKind = "evicting an outdated guard"
	repairGuard   actionKind = "deleting an unready outdated guard"
	repairImage   actionKind = "changing an unready guard's image"
	restartGuard  actionKind = "changing a guard's image"
	endRestart    actionKind = "counting a restarted guard again"
	setOwners     actionKind = "setting a guard's owners"
	grantDrain    actionKind = "granting a drain"
	grantLock     actionKind = "granting a maintenance lock"
	replaceGuard  actionKind = "deleting an outdated guard"
	saveAgent     actionKind = "saving the member agent"
	pruneReports  actionKind = "deleting the reports of former members and agents"
	removeAgent   actionKind = "removing the member agent"
)

// action is one step of a plan. Each kind uses only some of the fields.
type action struct {
	kind    actionKind
	why     string
	member  *member
	pod     *corev1.Pod
	budget  *policyv1.PodDisruptionBudget
	account *corev1.ServiceAccount
	agent   agentObjects
	owners  []metav1.OwnerReference
	keys    []string
	// locks are all that grantLock is to record, and freed are those that saveBudget frees.
	locks, freed lock.Locks
	isNew        bool
	// needsOthers is whether the agents are first asked if every other member is healthy at this moment.
	needsOthers bool
	// independent is whether later actions may go ahead if this one fails.
	independent bool
	// tightens is whether the action only makes the budget stricter, which is safe however stale the snapshot.
	tightens bool
}

// writer carries out actions. It makes the guard's only writes, apart from conditions.
type writer struct {
	config   Config
	client   kubernetes.Interface
	recorder events.Recorder
	clock    clock.PassiveClock
}

// apply returns the budget if it has stored one, which can be so even with an error.
func (w writer) apply(ctx context.Context, a action) (stored *policyv1.PodDisruptionBudget, err error) {
	switch a.kind {
	case saveBudget:
		stored, err = w.saveBudget(ctx, a)
	case closeBudget:
		err = w.closeBudget(ctx, a.budget)
	case deleteBudget:
		err = w.deleteBudget(ctx, a)
	case saveAccount:
		err = w.saveAccount(ctx, a)
	case deleteAccount:
		err = w.client.CoreV1().ServiceAccounts(w.config.Namespace).Delete(ctx, a.account.Name, kube.SameUID(a.account))
		err = kube.IgnoreNotFound(err, a.account.Name)
	case createGuard:
		err = w.createGuard(ctx, a.member)
	case addToBudget:
		err = w.addToBudget(ctx, a.pod, a.member.alwaysCordoned)
	case deleteGuard, releaseGuard:
		err = w.deleteGuard(ctx, a)
	case markNotReady:
		err = w.markNotReady(ctx, a.pod, a.why)
	case evictGuard:
		err = w.evictGuard(ctx, a.member)
	case repairGuard:
		err = w.repairGuard(ctx, a.member)
	case repairImage:
		err = w.repairImage(ctx, a.member)
	case restartGuard:
		err = w.restartGuard(ctx, a)
	case endRestart:
		err = w.endRestart(ctx, a.budget, a.pod.Name)
	case setOwners:
		err = w.setOwners(ctx, a)
	case grantDrain, replaceGuard:
		err = w.deletePastBudget(ctx, a)
	case grantLock:
		stored, err = w.grantLock(ctx, a)
	case saveAgent:
		err = w.saveAgent(ctx, a.agent)
	case pruneReports:
		err = w.pruneReports(ctx, a.keys)
	case removeAgent:
		err = w.removeAgent(ctx)
	}
	// A pod that has gone meanwhile needs nothing more, and its deletion brings another sync.
	if err == nil || a.pod != nil && kube.IsNotFound(err, a.pod.Name) {
		return stored, nil
	}
	return stored, fmt.Errorf("%s: %w", a.kind, err)
}

func (w writer) budgets() policyclient.PodDisruptionBudgetInterface {
	return w.client.PolicyV1().PodDisruptionBudgets(w.config.Namespace)
}

func (w writer) saveBudget(ctx context.Context, a action) (saved *policyv1.PodDisruptionBudget, err error) {
	reason := "BudgetUpdated"
	if a.isNew {
		reason = "BudgetCreated"
		saved, err = w.budgets().Create(ctx, a.budget, metav1.CreateOptions{})
	} else {
		saved, err = w.budgets().Update(ctx, a.budget, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, err
	}
	w.recorder.Eventf(reason, "Budget %s has minAvailable %d: %s", klog.KObj(saved), minAvailableOf(saved), a.why)
	for _, l := range a.freed {
		w.recorder.Eventf("LockFreed", "The maintenance of %s by %s is over", l.Node, l.Owner)
	}
	if statusIgnoresRaise(saved) {
		err = w.closeBudget(ctx, saved)
	}
	return saved, err
}

// grantLock tells the owner why not, if the agents find a fault that their reports do not show yet.
func (w writer) grantLock(ctx context.Context, a action) (*policyv1.PodDisruptionBudget, error) {
	budget, l := a.budget.DeepCopy(), a.locks.Of(a.member.name)
	fault := w.checkOthers(ctx, a, l.Node)
	if fault != nil {
		l = a.member.lock
		l.WaitingFor = message.Clip(fault.Error())
	}
	a.locks.With(l).Write(&budget.ObjectMeta)
	saved, err := w.budgets().Update(ctx, budget, metav1.UpdateOptions{})
	if err != nil {
		return nil, err
	}
	if fault == nil {
		w.recorder.Event("LockGranted", l.Describe())
	}
	return saved, fault
}

// checkOthers does for a member that goes with no eviction what the webhook does for an eviction. As there, it is no
// fault if no agent answers.
func (w writer) checkOthers(ctx context.Context, a action, leaving string) error {
	if !a.needsOthers {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, evictionTimeout)
	defer cancel()
	checked, err := protocol.Check(ctx, w.pods(), w.config.Namespace, w.config.Name, protocol.AllMembers)
	if errors.Is(err, protocol.ErrNotCalled) {
		return nil
	}
	delete(checked.Faults, leaving)
	if faults := slices.Concat(slices.Collect(maps.Values(checked.Faults))...); len(faults) > 0 {
		return errors.New(message.List(faults))
	}
	return err
}

// closeBudget makes an outdated status refuse unready guards too, until the controller manager rewrites it.
func (w writer) closeBudget(ctx context.Context, budget *policyv1.PodDisruptionBudget) error {
	_, err := kube.UpdateStatus(ctx, w.budgets(), budget, func(closed *policyv1.PodDisruptionBudget) {
		closed.Status.DisruptionsAllowed = 0
		closed.Status.DesiredHealthy = closed.Status.CurrentHealthy + 1
	})
	return err
}

func (w writer) deleteBudget(ctx context.Context, a action) error {
	err := w.budgets().Delete(ctx, a.budget.Name, kube.SameUID(a.budget))
	if err != nil {
		return kube.IgnoreNotFound(err, a.budget.Name)
	}
	w.recorder.Warningf("ProtectionRemoved", "Deleted budget %s: %s", klog.KObj(a.budget), a.why)
	return nil
}

func (w writer) saveAccount(ctx context.Context, a action) (err error) {
	accounts := w.client.CoreV1().ServiceAccounts(w.config.Namespace)
	if a.isNew {
		_, err = accounts.Create(ctx, a.account, metav1.CreateOptions{})
	} else {
		_, err = accounts.Update(ctx, a.account, metav1.UpdateOptions{})
	}
	if kube.IsStale(err) {
		return nil // It exists, which is all that the guards need, and its event will bring another sync.
	}
	return err
}
