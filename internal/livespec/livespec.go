// Package livespec keeps a stale cache from taking away what a newer PlaneGuard asks for.
package livespec

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
)

// Require returns a conflict unless the API server has the very spec that is cached.
func Require(ctx context.Context, client versioned.Interface, cached *v1alpha1.PlaneGuard) error {
	live, err := client.PlaneguardV1alpha1().PlaneGuards().Get(ctx, cached.Name, metav1.GetOptions{})
	if err == nil && (live.UID != cached.UID || live.Generation != cached.Generation) {
		return apierrors.NewConflict(v1alpha1.Resource("planeguards"), cached.Name, errors.New("the spec has changed"))
	}
	return err
}
