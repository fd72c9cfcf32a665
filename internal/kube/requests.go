// Package kube contains small helpers over client-go and the Kubernetes API types. It imports nothing else of ours.
package kube

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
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

// AnyName is for [IsNotFound] where a client does not say what its object is called.
const AnyName = ""

// IsNotFound reports whether an API server, or a lister, says that the object of this name does not exist.
// client-go's own IsNotFound also accepts a 404 from a proxy or for a missing API, which says nothing of the object.
func IsNotFound(err error, name string) bool {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || status.ErrStatus.Reason != metav1.StatusReasonNotFound || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	return status.ErrStatus.Details != nil && (name == AnyName || status.ErrStatus.Details.Name == name)
}

// IgnoreNotFound returns nil if [IsNotFound], and otherwise the error.
func IgnoreNotFound(err error, name string) error {
	if IsNotFound(err, name) {
		return nil
	}
	return err
}

// IsStale reports whether a write failed only because someone else's came first, so that what was read is out of date.
func IsStale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// IgnoreStale returns nil if [IsStale], and otherwise the error. It suits a caller that the other write will wake.
func IgnoreStale(err error) error {
	if IsStale(err) {
		return nil
	}
	return err
}

// ServedResources returns the resources of an API, or none if it is not installed. The 404 for an absent API looks
// just like a proxy's, so it counts only if the API server's own list of groups agrees.
func ServedResources(ctx context.Context, client rest.Interface, api schema.GroupVersion) ([]string, error) {
	var resources metav1.APIResourceList
	var code int
	err := client.Get().AbsPath("/apis", api.String()).Do(ctx).StatusCode(&code).Into(&resources)
	if code == http.StatusNotFound {
		var groups metav1.APIGroupList
		groupsErr := client.Get().AbsPath("/apis").Do(ctx).Into(&groups)
		if !slices.Contains(metav1.ExtractGroupVersions(&groups), api.String()) {
			err = groupsErr
		}
	}
	return Map(resources.APIResources, func(r metav1.APIResource) string { return r.Name }), err
}

// MetadataListPatch returns a merge patch that replaces a list in the object's metadata, such as its finalizers.
// It fails if the object has changed since it was read.
func MetadataListPatch[T any](object metav1.Object, field string, list []T) []byte {
	metadata := map[string]any{"resourceVersion": object.GetResourceVersion(), field: list}
	return []byte(JSON(map[string]any{"metadata": metadata}))
}
