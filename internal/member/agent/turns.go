package agent

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/turn"
)

// turnClient reaches the guard's record through any API server that works.
func (s *apiServers) turnClient(guard config.Guard) turn.Client {
	getAccount := func(ctx context.Context, name string, options metav1.GetOptions) (*corev1.ServiceAccount, error) {
		return onAnyServer(ctx, s, func(ctx context.Context, c apiClient) (*corev1.ServiceAccount, error) {
			return c.core.ServiceAccounts(guard.Namespace).Get(ctx, name, options)
		})
	}
	return turn.Client{Guard: guard, Budgets: anyServersBudgets{s}, GetAccount: getAccount, Now: time.Now}
}

// endIfLocked is for a client that ends its lock at every start. Another owner's lock is no error.
func endIfLocked(ctx context.Context, locks turn.Client, request turn.Request) error {
	if err := locks.End(ctx, request); !turn.IsRefused(err) {
		return err
	}
	return nil
}

// anyServersBudgets is turn.Budgets. An update that reaches two API servers succeeds on one of them at most.
type anyServersBudgets struct{ servers *apiServers }

func (b anyServersBudgets) Get(
	ctx context.Context, name string, options metav1.GetOptions,
) (*policyv1.PodDisruptionBudget, error) {
	return onAnyServer(ctx, b.servers, func(ctx context.Context, c apiClient) (*policyv1.PodDisruptionBudget, error) {
		return c.budgets.Get(ctx, name, options)
	})
}

func (b anyServersBudgets) Update(
	ctx context.Context, budget *policyv1.PodDisruptionBudget, options metav1.UpdateOptions,
) (*policyv1.PodDisruptionBudget, error) {
	return onAnyServer(ctx, b.servers, func(ctx context.Context, c apiClient) (*policyv1.PodDisruptionBudget, error) {
		return c.budgets.Update(ctx, budget.DeepCopy(), options)
	})
}
