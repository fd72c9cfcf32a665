package guard

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clienttesting "k8s.io/client-go/testing"

	"github.com/planeguard/planeguard/internal/member/lock"
)

// This file adds the owners of maintenance locks to the simulation. They use the real client.

// owner is the script that locks one machine.
type owner struct {
	asks, reboots bool
	// working: it has been told yes, and has not ended the lock. rebooting: the machine has yet to go down.
	working, rebooting bool
}

// isOut reports whether the machine may go down at any moment, with the guard's consent.
func (m *machine) isOut() bool { return m.drain == drained || m.owner.working || m.owner.rebooting }

func (s *simulation) lockClient() lock.Client {
	return lock.Client{Budgets: modelBudgets{s}, Budget: s.config.BudgetName()}
}

// lockStep takes the machine's owner one step on.
func (s *simulation) lockStep(m *machine) {
	o, ctx := &m.owner, s.t.Context()
	switch roll := s.random.IntN(20); {
	case o.rebooting && roll < 6:
		s.reboot(m)
	case o.working && roll < 12:
		s.note("the owner of %s ends the lock", m.name)
		o.working = s.lockClient().End(ctx, m.name, "owner", nil) != nil
	case o.asks && roll == 19:
		s.note("the owner of %s crashes, and starts again later", m.name)
		o.asks = false
	case o.asks || !o.working && !o.rebooting && roll < 4:
		if !o.asks {
			o.asks, o.reboots = true, s.random.IntN(2) == 0
		}
		l, err := s.lockClient().Ask(ctx, lock.Request{Node: m.name, Owner: "owner", Reboot: o.reboots})
		s.note("the owner of %s asks, reboot: %t: %s %v", m.name, o.reboots, l.Phase, err)
		if err == nil && l.Phase == lock.Granted {
			*o = owner{working: true, rebooting: l.Reboot && l.BootID == s.api.nodes[m.name].Status.NodeInfo.BootID}
		}
	}
}

func (s *simulation) reboot(m *machine) {
	s.note("%s reboots", m.name)
	s.api.editNode(m.name, func(node *corev1.Node) { node.Status.NodeInfo.BootID = fmt.Sprint(s.api.version) })
	m.owner.rebooting = false
}

// endMaintenance is for when everything is mended. A lock that the controller restores is ended again.
func (s *simulation) endMaintenance(m *machine) {
	m.owner = owner{}
	_ = s.lockClient().End(s.t.Context(), m.name, "owner", new(false))
}

// loseLocks forgets what the budget alone knew of, when that is deleted.
func (s *simulation) loseLocks() {
	copied, _ := snapshot{account: s.api.account}.locks()
	for _, m := range s.machines {
		saved, lost := copied.Of(m.name), s.api.locks().Of(m.name)
		if saved.Phase != lost.Phase || saved.Request != lost.Request || saved.BootID != lost.BootID {
			m.owner = owner{}
		}
	}
}

// checkGrants is called just before the budget is replaced.
func (s *simulation) checkGrants(next *policyv1.PodDisruptionBudget) {
	locks, _ := lock.Read(next)
	for _, l := range locks {
		if l.Phase != lock.Granted || s.api.budget == nil || s.api.locks().Of(l.Node).Phase == lock.Granted {
			continue
		}
		guard := s.api.pods[s.config.PodName(l.Node)]
		if guard == nil {
			guard = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "none"}, Spec: corev1.PodSpec{NodeName: l.Node}}
		}
		s.checkPromise(guard, "locked")
	}
}

func (a *modelAPI) locks() lock.Locks {
	locks, _ := snapshot{budget: a.budget}.locks()
	return locks
}

// modelBudgets is lock.Budgets.
type modelBudgets struct{ *simulation }

func (b modelBudgets) Get(context.Context, string, metav1.GetOptions) (*policyv1.PodDisruptionBudget, error) {
	if b.api.budget == nil {
		return nil, notFound(b.config.BudgetName())
	}
	return b.api.budget, nil
}

func (b modelBudgets) Update(_ context.Context, budget *policyv1.PodDisruptionBudget, _ metav1.UpdateOptions) (*policyv1.PodDisruptionBudget, error) {
	// The client has read the real clock, which would make a seed unrepeatable.
	locks, _ := lock.Read(budget)
	for i, l := range locks {
		if l.RenewedAt.After(b.clock.Now()) {
			locks[i].RenewedAt = metav1.NewTime(b.clock.Now())
		}
	}
	locks.Write(&budget.ObjectMeta)
	_, err := b.api.saveBudget(clienttesting.NewUpdateAction(schema.GroupVersionResource{}, "ns", budget))
	return budget, err
}
