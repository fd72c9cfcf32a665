package kube

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// SetResources lays requests and limits over the container's own. One of its own gives way where the two would clash.
func SetResources(container *corev1.Container, requests, limits corev1.ResourceList) {
	own := &container.Resources
	for name, request := range requests {
		if limit, isLimited := own.Limits[name]; isLimited && limit.Cmp(request) < 0 {
			own.Limits[name] = request
		}
	}
	for name, limit := range limits {
		if request := own.Requests[name]; request.Cmp(limit) > 0 {
			own.Requests[name] = limit
		}
	}
	if own.Limits == nil && len(limits) > 0 {
		own.Limits = corev1.ResourceList{}
	}
	maps.Copy(own.Requests, requests)
	maps.Copy(own.Limits, limits)
}

// ValidateResources finds what the API server would refuse in a pod, and an amount of memory that lacks its unit.
func ValidateResources(path *field.Path, requests, limits corev1.ResourceList) (errs field.ErrorList) {
	known := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceEphemeralStorage, corev1.ResourceMemory}
	for i, list := range []corev1.ResourceList{requests, limits} {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			at, amount := path.Child([]string{"requests", "limits"}[i]).Key(string(name)), list[name]
			switch request := requests[name]; {
			case !slices.Contains(known, name):
				errs = append(errs, field.NotSupported(at, name, known))
			case amount.Sign() < 0:
				errs = append(errs, field.Invalid(at, amount.String(), "must not be negative"))
			case name != corev1.ResourceCPU && amount.CmpInt64(1<<20) < 0:
				errs = append(errs, field.Invalid(at, amount.String(), "is below 1Mi: give the unit as Mi or Gi"))
			case amount.Cmp(request) < 0:
				errs = append(errs, field.Invalid(at, amount.String(), "is below the request of "+request.String()))
			}
		}
	}
	return errs
}
