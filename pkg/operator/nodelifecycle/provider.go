package nodelifecycle

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// State is what a provider knows of a Node's machine.
type State string

const (
	// Present means that the machine exists and is not known to be stopped. It may be starting or unreachable.
	Present State = "Present"
	// Stopped means that the machine is not running, and may run again.
	Stopped State = "Stopped"
	// Gone means that the machine will never run again. Only this deletes a Node.
	Gone State = "Gone"
	// NotMine means that the Node is not one of this provider's, or cannot be matched to a machine.
	NotMine State = "NotMine"
)

// Provider knows about machines. It is called concurrently.
type Provider interface {
	// State must answer from the source of truth, not a cache, and return an error whenever it is not sure.
	// It must not change the Node.
	State(ctx context.Context, node *corev1.Node) (State, error)
}

// ProviderFunc makes a function a [Provider].
type ProviderFunc func(context.Context, *corev1.Node) (State, error)

// State calls the function.
func (f ProviderFunc) State(ctx context.Context, node *corev1.Node) (State, error) {
	return f(ctx, node)
}

// Matching is how a Node may be matched to its machine.
type Matching int

const (
	// ByProviderID treats a Node with no provider ID as [NotMine].
	ByProviderID Matching = iota
	// ByProviderIDOrName lets a miss by name count as [Gone], which is weaker evidence.
	ByProviderIDOrName
)

// FromInstancesV2 adapts an existing cloud provider. The error InstanceNotFound, which some return by mistake,
// counts as [Gone] only for a Node that has a provider ID.
func FromInstancesV2(instances cloudprovider.InstancesV2, matching Matching) Provider {
	return ProviderFunc(func(ctx context.Context, node *corev1.Node) (State, error) {
		hasID := node.Spec.ProviderID != ""
		if !hasID && matching != ByProviderIDOrName {
			return NotMine, nil
		}
		exists, err := instances.InstanceExists(ctx, node)
		if err == nil && !exists || hasID && errors.Is(err, cloudprovider.InstanceNotFound) {
			return Gone, nil
		} else if err != nil {
			return "", err
		}
		stopped, err := instances.InstanceShutdown(ctx, node)
		if err != nil && !errors.Is(err, cloudprovider.NotImplemented) {
			return "", err
		} else if err == nil && stopped {
			return Stopped, nil
		}
		return Present, nil
	})
}
