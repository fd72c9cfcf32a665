package kube

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Writer keeps or removes one object, of any kind.
type Writer interface {
	// Ensure creates or repairs the object.
	Ensure(context.Context) error
	// Remove deletes the cached object.
	Remove(context.Context) error
	// FindAndRemove deletes the object without a cache. One that the caller may not read is not the caller's.
	FindAndRemove(context.Context) error
}

// InOrder calls write for each object. It stops at the first failure, so that no object is made to refer to one that
// is someone else's.
func InOrder(ctx context.Context, writers []Writer, write func(Writer, context.Context) error) error {
	for _, w := range writers {
		// A conflict means that the cache is behind, and its catching up brings another sync.
		if err := IgnoreStale(write(w, ctx)); err != nil {
			return err
		}
	}
	return nil
}

// Pointer is a pointer to an API type that can be compared with nil.
type Pointer[T any] interface {
	comparable
	Object[T]
}

// ObjectClient is the part of a typed client that [Owned] uses.
type ObjectClient[T any] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// Owner says which objects a controller may write.
type Owner struct {
	Owns func(metav1.Object) bool
	// Noun is what the owner is called in a message, such as "pool".
	Noun string
}

// Owned returns the Writer of the named object. cached is nil if that is missing, and want is nil if it is to be left
// as it is. repair changes in its first argument what differs from the second, other than the metadata.
func Owned[T Pointer[T]](
	owner Owner, client ObjectClient[T], kind, name string, cached, want T, repair func(live, want T),
) Writer {
	return owned[T]{owner, client, kind, name, cached, want, repair}
}

type owned[T Pointer[T]] struct {
	Owner
	client       ObjectClient[T]
	kind, name   string
	cached, want T
	repair       func(live, want T)
}

func (o owned[T]) Ensure(ctx context.Context) error {
	if err := o.createOrRepair(ctx); err != nil {
		return fmt.Errorf("cannot write %s %s: %w", o.kind, o.name, err)
	}
	return nil
}

func (o owned[T]) createOrRepair(ctx context.Context) (err error) {
	var missing T
	live := o.cached
	if o.want == missing {
		return nil
	} else if live == missing {
		if _, err = o.client.Create(ctx, o.want, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		// The cache is behind, or the object has lost its label, or it is someone else's.
		if live, err = o.client.Get(ctx, o.name, metav1.GetOptions{}); err != nil {
			return err
		}
	}
	if !o.Owns(live) {
		return fmt.Errorf("it exists, and is not this %[1]s's; delete it, or give the %[1]s another name", o.Noun)
	}
	repaired := live.DeepCopy()
	repaired.SetLabels(labels.Merge(live.GetLabels(), o.want.GetLabels()))
	if controller := metav1.GetControllerOfNoCopy(o.want); controller != nil &&
		!metav1.IsControlledBy(live, &metav1.ObjectMeta{UID: controller.UID}) {
		repaired.SetOwnerReferences(o.want.GetOwnerReferences())
	}
	o.repair(repaired, o.want)
	if !equality.Semantic.DeepEqual(repaired, live) {
		_, err = o.client.Update(ctx, repaired, metav1.UpdateOptions{})
	}
	return err
}

func (o owned[T]) Remove(ctx context.Context) error {
	var missing T
	if o.cached == missing || o.cached.GetDeletionTimestamp() != nil || !o.Owns(o.cached) {
		return nil
	}
	if err := o.client.Delete(ctx, o.name, SameUID(o.cached)); IgnoreNotFound(err, o.name) != nil {
		return fmt.Errorf("cannot delete %s %s: %w", o.kind, o.name, err)
	}
	return nil
}

func (o owned[T]) FindAndRemove(ctx context.Context) (err error) {
	if o.cached, err = o.client.Get(ctx, o.name, metav1.GetOptions{}); err == nil {
		return o.Remove(ctx)
	} else if apierrors.IsForbidden(err) {
		return nil
	}
	return IgnoreNotFound(err, o.name)
}
