package kube

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Object is a pointer to an API type.
type Object[T any] interface {
	metav1.Object
	DeepCopy() T
}

// Client is the part of a typed client that the helpers below use.
type Client[T any] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	UpdateStatus(context.Context, T, metav1.UpdateOptions) (T, error)
}

// Get reads an object from the API server. It returns nil, and no error, if [IsNotFound].
func Get[T any](
	ctx context.Context, get func(context.Context, string, metav1.GetOptions) (*T, error), name string,
) (*T, error) {
	object, err := get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, IgnoreNotFound(err, name)
	}
	return object, nil
}

// UpdateStatus applies change to a copy of the object, and writes the status if that made a difference. It returns
// the object as it is now stored. The write fails with a conflict if the object has changed since it was read.
func UpdateStatus[T Object[T]](ctx context.Context, client Client[T], object T, change func(T)) (T, error) {
	updated := object.DeepCopy()
	change(updated)
	if equality.Semantic.DeepEqual(updated, object) {
		return object, nil
	}
	return client.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
}

// RequireCurrentSpec returns a conflict unless the API server has the very spec that is cached. It keeps a stale
// cache from taking away what a newer spec asks for.
func RequireCurrentSpec[T Object[T]](ctx context.Context, client Client[T], cached T) error {
	live, err := client.Get(ctx, cached.GetName(), metav1.GetOptions{})
	if err == nil && (live.GetUID() != cached.GetUID() || live.GetGeneration() != cached.GetGeneration()) {
		return apierrors.NewConflict(schema.GroupResource{}, cached.GetName(), errors.New("the spec has changed"))
	}
	return err
}

// SameUID returns the options that delete this object, and never a later one with its name.
func SameUID(object metav1.Object) metav1.DeleteOptions {
	return *metav1.NewPreconditionDeleteOptions(string(object.GetUID()))
}

// ListedByAnnotation is the UID of the last PlaneGuard whose spec listed a pool or a guard. Only an edit of that
// PlaneGuard removes the object. An owner reference would also remove it when the PlaneGuard is deleted by accident.
const ListedByAnnotation = "planeguard.dev/listed-by"
