package kube

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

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
