package guard

import (
	"context"
	"fmt"

	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/reconcile"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// Remove deletes the pods, agent, service account and budget of a guard whose controller no longer runs.
// It can be called again after a failure. While the controller runs, use its delete conditional instead.
func Remove(ctx context.Context, client kubernetes.Interface, recorder events.Recorder, namespace, name string) error {
	if errs := (Config{Name: name, Namespace: namespace}).validateIdentity(nil); len(errs) > 0 {
		return errs.ToAggregate()
	}
	guard := config.Guard{Name: name, Namespace: namespace}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		snapshot, err := view.Snapshot{}.Refreshed(ctx, client, guard)
		if err != nil {
			return err
		}
		dropIn, err := kube.Get(ctx, client.CoreV1().ServiceAccounts(namespace).Get, config.LibraryGoAccount)
		if err != nil {
			return fmt.Errorf("reading the service account: %w", err)
		} else if dropIn != nil && guard.Owns(dropIn) {
			snapshot.Account = dropIn
		}
		seen := reconcile.Observation{Snapshot: snapshot}
		return reconcile.Remove(ctx, guard, client, recorder, seen, "the guard was removed")
	})
}

// RemoveConditions takes the conditions of a guard whose controller no longer runs off the operator's resource.
func RemoveConditions(ctx context.Context, operator v1helpers.OperatorClient, name string) error {
	return conditions.Apply(ctx, operator, fieldManager(config.Guard{Name: name}), nil)
}
