package uninstall

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// keepSpecs clears the status of each object, which would go on saying that all is protected and served.
//
// A guest that has adopted its infrastructure keeps its finalizer. Without that, deleting the guest would make the
// garbage collector delete the infrastructure, whatever the deletion policy. Any other guest loses it, since no
// operator is left to take it off.
func (d deleter) keepSpecs(ctx context.Context, s step) error {
	objects, err := d.list(ctx, s)
	if err != nil || len(objects) == 0 {
		return err
	}
	lasting, err := d.lastingStatuses(ctx, s.resource)
	if err != nil {
		return fmt.Errorf("listing %s: %w", s.resource.Resource, err)
	}
	for _, object := range objects {
		name := cache.MetaObjectToName(&object)
		patchType, patch := types.MergePatchType, `{"status": null}`
		status, hasLastingStatus := lasting[name]
		if hasLastingStatus {
			patchType, patch = types.JSONPatchType, `[{"op": "add", "path": "/status", "value": `+status+`}]`
		}
		client := d.cluster.Metadata.Resource(s.resource).Namespace(object.Namespace)
		cleared, err := client.Patch(ctx, object.Name, patchType, []byte(patch), metav1.PatchOptions{}, "status")
		if err == nil && !hasLastingStatus {
			err = removeFinalizer(ctx, client, cleared)
		}
		if kube.IgnoreNotFound(err, object.Name) != nil {
			return fmt.Errorf("clearing the status of %s %s: %w", s.resource.Resource, name, err)
		}
		fmt.Fprintf(d.out, "Keeping %s %s\n", s.resource.Resource, name)
	}
	return nil
}

// lastingStatuses returns, as JSON, the parts of statuses that a new install could not work out again: which
// infrastructure a guest has adopted, and that a pool has been provisioned.
func (d deleter) lastingStatuses(ctx context.Context, resource schema.GroupVersionResource,
) (map[cache.ObjectName]string, error) {
	statuses := map[cache.ObjectName]string{}
	switch resource {
	case guestClusters:
		guests, err := d.cluster.PlaneGuard.GuestClusters("").List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, guest := range guests.Items {
			if record := guest.Status.Infrastructure; record != nil {
				status := v1alpha1.GuestClusterStatus{Infrastructure: record}
				statuses[cache.MetaObjectToName(&guest)] = kube.JSON(status)
			}
		}
	case virtualIPPools:
		pools, err := d.cluster.PlaneGuard.VirtualIPPools("").List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, pool := range pools.Items {
			if state := pool.Status.Initialization; state != nil && state.Provisioned {
				status := v1alpha1.VirtualIPPoolStatus{Initialization: state}
				statuses[cache.MetaObjectToName(&pool)] = kube.JSON(status)
			}
		}
	}
	return statuses, nil
}
