package conditional

import (
	"fmt"

	configv1 "github.com/openshift/api/config/v1"
	configinformers "github.com/openshift/client-go/config/informers/externalversions/config/v1"
)

// UnlessSingleNode follows the control-plane topology in OpenShift's Infrastructure/cluster:
//
//   - HighlyAvailable, HighlyAvailableArbiter and DualReplica create;
//   - SingleReplica deletes;
//   - External, or a cache that has not synced, leaves things as they are;
//   - a missing object or any other value is an error.
//
// Call it before starting the informer's factory.
func UnlessSingleNode(infrastructures configinformers.InfrastructureInformer) Pair {
	informer, lister := infrastructures.Informer(), infrastructures.Lister()
	return fromDecision(func() (Decision, error) {
		if !informer.HasSynced() {
			return Leave, nil
		}
		infrastructure, err := lister.Get("cluster")
		if err != nil {
			return Leave, err
		}
		switch topology := infrastructure.Status.ControlPlaneTopology; topology {
		case configv1.HighlyAvailableTopologyMode, configv1.HighlyAvailableArbiterMode,
			configv1.DualReplicaTopologyMode:
			return Create, nil
		case configv1.SingleReplicaTopologyMode:
			return Delete, nil
		case configv1.ExternalTopologyMode:
			return Leave, nil
		default:
			return Leave, fmt.Errorf("unknown status.controlPlaneTopology %q in Infrastructure/cluster", topology)
		}
	}, informer)
}
