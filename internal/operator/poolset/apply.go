package poolset

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func (c *Controller) apply(ctx context.Context, planeGuard *v1alpha1.PlaneGuard, p plan) error {
	var errs []error
	write := func(pool *v1alpha1.VirtualIPPool, request func(context.Context, *v1alpha1.VirtualIPPool) error) {
		err := kube.RequireCurrentSpec(ctx, c.deps.Client.PlaneguardV1alpha1().PlaneGuards(), planeGuard)
		if err == nil {
			err = request(ctx, pool)
		}
		// After any of these errors the cache is behind, and its catching up brings another sync.
		cacheIsBehind := kube.IsStale(err) || kube.IsNotFound(err, pool.Name) || kube.IsNotFound(err, planeGuard.Name)
		if err != nil && !cacheIsBehind {
			errs = append(errs, fmt.Errorf("pool %s: %w", pool.Name, err))
		}
	}
	for _, pool := range p.save {
		write(pool, c.savePool)
	}
	for _, pool := range p.remove {
		write(pool, c.deletePool)
	}
	return errors.Join(errs...)
}

func (c *Controller) savePool(ctx context.Context, pool *v1alpha1.VirtualIPPool) (err error) {
	pools := c.deps.Client.PlaneguardV1alpha1().VirtualIPPools(c.deps.Config.Namespace)
	if pool.UID == "" {
		_, err = pools.Create(ctx, pool, metav1.CreateOptions{})
	} else {
		_, err = pools.Update(ctx, pool, metav1.UpdateOptions{})
	}
	return err
}

func (c *Controller) deletePool(ctx context.Context, pool *v1alpha1.VirtualIPPool) error {
	err := c.deps.Client.PlaneguardV1alpha1().VirtualIPPools(pool.Namespace).Delete(ctx, pool.Name, kube.SameUID(pool))
	if err == nil {
		c.deps.Recorder.Eventf("PoolDeleted", "Deleted pool %s, which the PlaneGuard no longer has", pool.Name)
	}
	return err
}
