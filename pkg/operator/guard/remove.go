package guard

import (
	"context"
	"fmt"

	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
)

// Remove deletes the pods, service account and budget of a guard whose controller no longer runs.
// It can be called again after a failure. While the controller runs, use its delete conditional instead.
func Remove(ctx context.Context, client kubernetes.Interface, recorder events.Recorder, namespace, name string) error {
	config := Config{Name: name, Namespace: namespace}
	if errs := config.validateIdentity(nil); len(errs) > 0 {
		return errs.ToAggregate()
	}
	state, err := snapshot{}.refreshed(ctx, client, config)
	if err != nil {
		return err
	}
	for _, accountName := range []string{config.accountName(), libraryGoAccount} {
		account, err := kube.Get(ctx, client.CoreV1().ServiceAccounts(namespace).Get, accountName)
		if err != nil {
			return fmt.Errorf("reading the service account: %w", err)
		} else if account != nil && config.owns(account) {
			state.account = account
		}
	}
	w := writer{config: config, client: client, recorder: recorder}
	for _, a := range decideRemoval(config, state, "the guard was removed") {
		if _, err := w.apply(ctx, a); err != nil {
			return err
		}
	}
	return nil
}

// RemoveConditions takes the conditions of a guard whose controller no longer runs off the operator's resource.
func RemoveConditions(ctx context.Context, operator v1helpers.OperatorClient, name string) error {
	return conditions.Apply(ctx, operator, Config{Name: name}.fieldManager(), nil)
}
