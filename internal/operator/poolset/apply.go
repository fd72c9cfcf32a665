package poolset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func (c *Controller) apply(ctx context.Context, planeGuard *v1alpha1.PlaneGuard, p plan) error {
	client := c.deps.Client.PlaneguardV1alpha1()
	pools := client.VirtualIPPools(c.deps.Config.Namespace)
	var errs []error
	for i, pool := range slices.Concat(p.save, p.remove) {
		err := kube.RequireCurrentSpec(ctx, client.PlaneGuards(), planeGuard)
		switch {
		case err != nil:
			err = kube.IgnoreNotFound(err, planeGuard.Name)
		case i >= len(p.save):
			err = pools.Delete(ctx, pool.Name, kube.SameUID(pool))
			if err == nil {
				c.deps.Recorder.Eventf("PoolDeleted", "Deleted pool %s, which has left the PlaneGuard", pool.Name)
			}
		case pool.UID == "":
			_, err = pools.Create(ctx, pool, metav1.CreateOptions{})
		default:
			_, err = pools.Update(ctx, pool, metav1.UpdateOptions{})
		}
		// After either of these two errors the cache is behind, and its catching up brings another sync.
		if err != nil && !kube.IsStale(err) && !kube.IsNotFound(err, pool.Name) {
			errs = append(errs, fmt.Errorf("pool %s: %w", pool.Name, err))
		}
	}
	return errors.Join(errs...)
}
