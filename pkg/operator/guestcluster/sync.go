package guestcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster/internal/infrastructure"
)

const (
	requestTimeout = 10 * time.Second
	// stepTimeout leaves time to put a step's failure in the status.
	stepTimeout = requestTimeout / 2
	// adoptionBurst has room for conflicts with a busy owner of the kind.
	adoptionBurst = 20
)

// syncGuest never waits for the guest itself. It returns when to look again, or zero.
func (c *reconciler) syncGuest(ctx context.Context, key string, m controller.Management) (time.Duration, error) {
	name, err := cache.ParseObjectName(key)
	if err != nil {
		return 0, err
	}
	guest, err := c.deps.Guests.Lister().GuestClusters(name.Namespace).Get(name.Name)
	if err != nil || m.Decision == conditional.Leave { // A lister's only error is that the object is missing.
		c.crew.dismiss(key)
		c.tracker.Release(key)
		c.adoptions.Delete(key)
		if err == nil {
			return c.crew.period, nil
		}
		return 0, nil
	}

	stepCtx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	s := c.observe(stepCtx, guest, m)
	p := decide(s)
	var failure finding
	switch err := c.take(stepCtx, s, p.step); {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return newsPause, nil // What was read is out of date.
	case err != nil:
		failure = found("RequestFailing", "The operator cannot %s: %v", p.step, err)
	case p.step == stepAddFinalizer || p.step == stepRemoveFinalizer:
		return 0, nil // The change brings another sync.
	case p.step != stepNone:
		return newsPause / 5, nil
	}

	var recheck time.Duration
	if failure.reason != "" || p.waiting.reason != "" {
		recheck = c.crew.period
	}
	return recheck, c.saveStatus(ctx, guest, statusOf(s, p, failure, time.Now()))
}

// observe also starts or stops the guest's worker and watches, which are where it looks.
func (c *reconciler) observe(ctx context.Context, guest *v1alpha1.GuestCluster, m controller.Management) snapshot {
	s, key := snapshot{guest: guest}, keyOf(guest)
	if m.Decision == conditional.Delete {
		s.dismissed = found(m.Reason, "The guest is not looked after because %s", m.Why)
	}
	if s.wantsWorker() {
		s.sight = c.crew.employ(guest)
	} else {
		s.sight = c.crew.dismiss(key)
	}

	ref, record := guest.Spec.InfrastructureRef, guest.Status.Infrastructure
	switch {
	// Without a record nothing was adopted, so a kind that is unknown or forbidden holds nothing up.
	case ref == nil || s.ending() && (record == nil || !slices.Contains(guest.Finalizers, finalizer)):
		c.tracker.Release(key)
	case s.ending():
		_, _ = c.tracker.Follow(key, guest.Namespace, *ref) // Only to be woken.
		s.object, s.objectErr = infrastructure.Fetch(ctx, c.deps.Dynamic, record.CRD, guest.Namespace, ref.Name)
		if apierrors.IsForbidden(s.objectErr) {
			namespace, err := c.deps.Client.CoreV1().Namespaces().Get(ctx, guest.Namespace, metav1.GetOptions{})
			s.swept = err == nil && namespace.DeletionTimestamp != nil
		}
	default:
		s.object, s.objectErr = c.tracker.Follow(key, guest.Namespace, *ref)
	}
	s.reserved = s.object != nil && c.deps.Reserved != nil && c.deps.Reserved(s.object)
	return s
}

// take makes a write that fails if the object is no longer as it was seen.
func (c *reconciler) take(ctx context.Context, s snapshot, next step) (err error) {
	switch next {
	case stepNone:
		return nil
	case stepAddFinalizer:
		return c.setFinalizers(ctx, s.guest, append(slices.Clone(s.guest.Finalizers), finalizer))
	case stepRemoveFinalizer:
		return c.setFinalizers(ctx, s.guest, slices.DeleteFunc(slices.Clone(s.guest.Finalizers), func(f string) bool { return f == finalizer }))
	case stepAdopt:
		limit, _ := c.adoptions.LoadOrStore(keyOf(s.guest), rate.NewLimiter(rate.Every(6*c.crew.period), adoptionBurst))
		if !limit.(*rate.Limiter).Allow() {
			return errors.New("something keeps removing the owner reference")
		}
		err = c.setOwners(ctx, s.object, []metav1.OwnerReference{{
			APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "GuestCluster", Name: s.guest.Name, UID: s.guest.UID, Controller: new(true),
		}})
	case stepOrphan:
		err = c.setOwners(ctx, s.object, slices.DeleteFunc(s.object.GetOwnerReferences(), s.isGuest))
	case stepDelete:
		err = c.deps.Dynamic.Resource(s.object.Resource).Namespace(s.guest.Namespace).Delete(ctx, s.object.GetName(), metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: new(s.object.GetUID()), ResourceVersion: new(s.object.GetResourceVersion())},
		})
	}
	if err == nil {
		reason := map[step]string{stepAdopt: "InfrastructureAdopted", stepOrphan: "InfrastructureOrphaned", stepDelete: "InfrastructureDeleted"}[next]
		c.syncContext.Recorder().Eventf(reason, "Guest %s: %s", keyOf(s.guest), s.objectName())
	}
	return err
}

// listPatch replaces a list of the metadata whole, so the object must be the one that was read.
func listPatch[T any](object metav1.Object, field string, list []T) []byte {
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": object.GetResourceVersion(), field: list}}) // No field can fail to encode.
	return patch
}

func (c *reconciler) setFinalizers(ctx context.Context, guest *v1alpha1.GuestCluster, finalizers []string) error {
	_, err := c.deps.GuestClient.PlaneguardV1alpha1().GuestClusters(guest.Namespace).
		Patch(ctx, guest.Name, types.MergePatchType, listPatch(guest, "finalizers", finalizers), metav1.PatchOptions{})
	return err
}

func (c *reconciler) setOwners(ctx context.Context, object *infrastructure.Object, owners []metav1.OwnerReference) error {
	_, err := c.deps.Dynamic.Resource(object.Resource).Namespace(object.GetNamespace()).
		Patch(ctx, object.GetName(), types.MergePatchType, listPatch(object, "ownerReferences", owners), metav1.PatchOptions{})
	return err
}

func (c *reconciler) saveStatus(ctx context.Context, guest *v1alpha1.GuestCluster, status v1alpha1.GuestClusterStatus) error {
	if equality.Semantic.DeepEqual(status, guest.Status) {
		return nil
	}
	guest = guest.DeepCopy()
	guest.Status = status
	_, err := c.deps.GuestClient.PlaneguardV1alpha1().GuestClusters(guest.Namespace).UpdateStatus(ctx, guest, metav1.UpdateOptions{})
	// With these the cache is behind, and its catching up brings another sync.
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return fmt.Errorf("writing the status of guest %s: %w", keyOf(guest), err)
	}
	return nil
}
