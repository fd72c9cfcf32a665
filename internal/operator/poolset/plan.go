package poolset

import (
	"slices"

	operatorv1 "github.com/openshift/api/operator/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

// Listed reports whether the object is a pool that a PlaneGuard keeps.
func Listed(object metav1.Object) bool { return object.GetAnnotations()[kube.ListedByAnnotation] != "" }

// plan is what one sync does, and what it has to report.
type plan struct {
	// save are the pools to create or update. One to create has no UID.
	save, remove []*v1alpha1.VirtualIPPool
	status       []v1alpha1.ManagedPoolStatus
	degraded     conditions.Findings
}

func decide(
	config vip.Config, planeGuard *v1alpha1.PlaneGuard, forStaticPods []v1alpha1.ManagedPool,
	pools []*v1alpha1.VirtualIPPool,
) plan {
	var p plan
	uid := string(planeGuard.UID)
	// A pool that is to be kept names no PlaneGuard, so that an older operator keeps it too after a rollback.
	listedBy, keepsUnlisted := uid, metav1.HasAnnotation(planeGuard.ObjectMeta, kube.KeepPoolsAnnotation)
	if keepsUnlisted {
		listedBy = "any"
	}
	wanted := slices.Concat(planeGuard.Spec.VirtualIPPools, forStaticPods)
	removeAll := planeGuard.Spec.ManagementState == operatorv1.Removed
	if removeAll {
		wanted = nil
	}
	for i, entry := range wanted {
		if i == len(planeGuard.Spec.VirtualIPPools) {
			listedBy = forStaticPod
		}
		pool := kube.Find(pools, func(other *v1alpha1.VirtualIPPool) bool { return other.Name == entry.Name })
		if pool == nil {
			pool = &v1alpha1.VirtualIPPool{ObjectMeta: metav1.ObjectMeta{Name: entry.Name, Labels: config.Labels}}
		} else if !Listed(pool) {
			p.degraded.Add("PoolExists", "spec.virtualIPPools[%d]: pool %s was made by someone else; "+
				"to hand it over, annotate it with %s=any", i, entry.Name, kube.ListedByAnnotation)
			continue
		}
		hasItsSpec := equality.Semantic.DeepEqual(pool.Spec, entry.Spec)
		if !hasItsSpec || pool.Annotations[kube.ListedByAnnotation] != listedBy {
			updated := pool.DeepCopy()
			updated.Spec = *entry.Spec.DeepCopy()
			metav1.SetMetaDataAnnotation(&updated.ObjectMeta, kube.ListedByAnnotation, listedBy)
			p.save = append(p.save, updated)
		}
		served := kube.Map(pool.Status.Addresses, func(a v1alpha1.AddressStatus) string { return a.Address })
		if listedBy != forStaticPod { // The status mirrors the spec's list.
			p.status = append(p.status, v1alpha1.ManagedPoolStatus{Name: entry.Name, Addresses: served})
		}
	}
	for _, pool := range pools {
		ours := pool.Annotations[kube.ListedByAnnotation] == uid && !keepsUnlisted || removeAll && Listed(pool) ||
			isForStaticPod(pool)
		inSpec := slices.ContainsFunc(wanted, func(entry v1alpha1.ManagedPool) bool { return entry.Name == pool.Name })
		if ours && !inSpec && pool.DeletionTimestamp == nil {
			p.remove = append(p.remove, pool)
		}
	}
	return p
}
