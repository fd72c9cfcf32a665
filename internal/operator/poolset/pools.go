package poolset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	operatorv1 "github.com/openshift/api/operator/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// listedBy holds the UID of the last PlaneGuard that listed a pool. Only that one's edit deletes the pool, so a
// PlaneGuard that is lost and made anew takes none down. An owner reference would.
const listedBy = "planeguard.dev/listed-by"

// Listed reports whether the object is a pool that a PlaneGuard keeps.
func Listed(object metav1.Object) bool { return object.GetAnnotations()[listedBy] != "" }

// keepPools brings the pools of the operator's namespace in line with the spec, and returns what those serve.
func (c *Controller) keepPools(ctx context.Context, planeGuard *v1alpha1.PlaneGuard, pools []*v1alpha1.VirtualIPPool, degraded *conditions.Notes) ([]v1alpha1.ManagedPoolStatus, error) {
	wanted := planeGuard.Spec.VirtualIPPools
	removed := planeGuard.Spec.ManagementState == operatorv1.Removed
	if removed {
		wanted = nil
	}
	var status []v1alpha1.ManagedPoolStatus
	var errs []error
	note := func(name string, err error) {
		// With these the cache is behind, and its catching up brings another sync.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("pool %s: %w", name, err))
		}
	}
	for i, entry := range wanted {
		pool := &v1alpha1.VirtualIPPool{ObjectMeta: metav1.ObjectMeta{Name: entry.Name, Labels: c.deps.Config.Labels}}
		if at := slices.IndexFunc(pools, func(p *v1alpha1.VirtualIPPool) bool { return p.Name == entry.Name }); at >= 0 {
			if pool = pools[at]; pool.Annotations[listedBy] == "" {
				degraded.Addf("PoolExists", "spec.virtualIPPools[%d]: pool %s was made by someone else; to hand it over, annotate it with %s=any", i, entry.Name, listedBy)
				continue
			}
		}
		note(entry.Name, c.ensure(ctx, planeGuard, pool, entry.Spec))
		served := v1alpha1.ManagedPoolStatus{Name: entry.Name}
		for _, address := range pool.Status.Addresses {
			served.Addresses = append(served.Addresses, address.Address)
		}
		status = append(status, served)
	}
	for _, pool := range pools {
		listerUID := pool.Annotations[listedBy]
		listed := slices.ContainsFunc(wanted, func(entry v1alpha1.ManagedPool) bool { return entry.Name == pool.Name })
		if !listed && pool.DeletionTimestamp == nil && (listerUID == string(planeGuard.UID) || removed && listerUID != "") {
			note(pool.Name, c.remove(ctx, planeGuard, pool))
		}
	}
	return status, errors.Join(errs...)
}

func (c *Controller) ensure(ctx context.Context, planeGuard *v1alpha1.PlaneGuard, pool *v1alpha1.VirtualIPPool, spec v1alpha1.VirtualIPPoolSpec) error {
	if pool.Annotations[listedBy] == string(planeGuard.UID) && equality.Semantic.DeepEqual(pool.Spec, spec) {
		return nil
	}
	err := kube.RequireCurrentSpec(ctx, c.deps.Client.PlaneguardV1alpha1().PlaneGuards(), planeGuard)
	if err != nil {
		return err
	}
	pool = pool.DeepCopy()
	pool.Spec = spec
	metav1.SetMetaDataAnnotation(&pool.ObjectMeta, listedBy, string(planeGuard.UID))
	if client := c.deps.Client.PlaneguardV1alpha1().VirtualIPPools(c.deps.Config.Namespace); pool.UID == "" {
		_, err = client.Create(ctx, pool, metav1.CreateOptions{})
	} else {
		_, err = client.Update(ctx, pool, metav1.UpdateOptions{})
	}
	return err
}

func (c *Controller) remove(ctx context.Context, planeGuard *v1alpha1.PlaneGuard, pool *v1alpha1.VirtualIPPool) error {
	if err := kube.RequireCurrentSpec(ctx, c.deps.Client.PlaneguardV1alpha1().PlaneGuards(), planeGuard); err != nil {
		return err
	}
	c.deps.Recorder.Eventf("PoolDeleted", "Deleting pool %s, which the PlaneGuard no longer wants", pool.Name)
	return c.deps.Client.PlaneguardV1alpha1().VirtualIPPools(pool.Namespace).Delete(ctx, pool.Name, *metav1.NewPreconditionDeleteOptions(string(pool.UID)))
}
