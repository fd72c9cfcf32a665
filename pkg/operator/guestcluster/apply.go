package guestcluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// apply starts or stops the guest's worker and watches, and then takes the action. The first two cannot fail, so node
// cleanup never waits for a write to the host. A write to an object that has just been deleted is no error.
func (c *reconciler) apply(ctx context.Context, key string, state *guestState, s snapshot, p plan) error {
	switch running := s.worker.guest != nil; {
	case p.runWorker && !running:
		state.worker = c.startWorker(s.guest)
	case !p.runWorker && running:
		go state.worker.stop() // A sync never waits for a guest.
	case !running && s.guest == nil:
		c.guests.Delete(key)
	}
	c.tracker.Watch(c.Lifetime, key, p.watch)

	if p.deletesServices {
		if err := c.deleteServices(ctx, s.guest.Namespace); err != nil {
			return err
		}
	}
	switch p.action {
	case actionNone:
		return nil
	case actionAddFinalizer, actionRemoveFinalizer:
		return c.writeFinalizer(ctx, s.guest, p.action)
	default:
		return c.writeInfrastructure(ctx, s, p.action)
	}
}

// deleteServices frees the addresses that a guest's load balancer has had from the host. A namespace that is being
// deleted has lost its roles, and loses its Services anyway.
func (c *reconciler) deleteServices(ctx context.Context, namespace string) error {
	services := c.deps.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("services")).Namespace(namespace)
	ofGuest := metav1.ListOptions{LabelSelector: kube.GuestServiceLabel}
	if err := services.DeleteCollection(ctx, metav1.DeleteOptions{}, ofGuest); !apierrors.IsForbidden(err) {
		return err
	}
	return nil
}

func (c *reconciler) writeFinalizer(ctx context.Context, guest *v1alpha1.GuestCluster, next action) error {
	finalizers := slices.DeleteFunc(slices.Clone(guest.Finalizers), func(f string) bool { return f == finalizer })
	if next == actionAddFinalizer {
		finalizers = append(finalizers, finalizer)
	}
	client := c.deps.GuestClient.PlaneguardV1alpha1().GuestClusters(guest.Namespace)
	patch := kube.MetadataListPatch(guest, "finalizers", finalizers)
	_, err := client.Patch(ctx, guest.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return kube.IgnoreNotFound(err, guest.Name)
}

// writeInfrastructure fails with a conflict if the object has changed, since someone else may have claimed it.
func (c *reconciler) writeInfrastructure(ctx context.Context, s snapshot, next action) (err error) {
	client, name := c.deps.Dynamic.Resource(s.object.Resource).Namespace(s.guest.Namespace), s.object.GetName()
	reason := "InfrastructureOrphaned"
	owners := slices.DeleteFunc(s.object.GetOwnerReferences(), s.isGuest)
	if next == actionAdopt {
		reason = "InfrastructureAdopted"
		owners = append(owners, metav1.OwnerReference{
			APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "GuestCluster",
			Name: s.guest.Name, UID: s.guest.UID, Controller: new(true),
		})
	}
	if next == actionDelete {
		reason = "InfrastructureDeleted"
		options := kube.SameUID(s.object)
		options.Preconditions.ResourceVersion = new(s.object.GetResourceVersion())
		err = client.Delete(ctx, name, options)
	} else {
		patch := kube.MetadataListPatch(s.object, "ownerReferences", owners)
		_, err = client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err == nil {
		c.Recorder().Eventf(reason, "Guest %s: %s", keyOf(s.guest), s.objectName())
	}
	return kube.IgnoreNotFound(err, name)
}
