package operator

import (
	"context"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	configclient "github.com/openshift/client-go/config/clientset/versioned"
	configinformers "github.com/openshift/client-go/config/informers/externalversions"
	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/status"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	listers "github.com/planeguard/planeguard/pkg/generated/listers/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// openShift is whichever of OpenShift's APIs the cluster serves. An informer on an absent one would never
// sync, and library-go ends the process over that.
type openShift struct {
	client              configclient.Interface
	informers           configinformers.SharedInformerFactory
	hasInfrastructure   bool
	hasClusterOperators bool
}

func discoverOpenShift(ctx context.Context, config *rest.Config) (openShift, error) {
	client, err := configclient.NewForConfig(config)
	if err != nil {
		return openShift{}, err
	}
	var served metav1.APIResourceList
	if err := persist(ctx, func() error {
		err := client.Discovery().RESTClient().Get().AbsPath("/apis", configv1.GroupVersion.String()).Timeout(requestTimeout).Do(ctx).Into(&served)
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	}); err != nil {
		return openShift{}, err
	}
	has := func(resource string) bool {
		return slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource })
	}
	return openShift{
		client:              client,
		informers:           configinformers.NewSharedInformerFactory(client, 0),
		hasInfrastructure:   has("infrastructures"),
		hasClusterOperators: has("clusteroperators"),
	}, nil
}

// topology returns the single-node check, or nil if there is no Infrastructure API to ask.
func (o openShift) topology() *conditional.Pair {
	if !o.hasInfrastructure {
		return nil
	}
	return new(conditional.UnlessSingleNode(o.informers.Config().V1().Infrastructures()))
}

func (o openShift) statusController(always []configv1.ObjectReference, client v1helpers.OperatorClient, planeGuards listers.PlaneGuardLister, recorder events.Recorder) factory.Controller {
	fixed := append([]configv1.ObjectReference{{Group: v1alpha1.SchemeGroupVersion.Group, Resource: "planeguards", Name: v1alpha1.PlaneGuardName}}, always...)
	syncer := status.NewClusterOperatorStatusController(name, fixed, o.client.ConfigV1(), o.informers.Config().V1().ClusterOperators(),
		withoutSummary{client}, reportedVersion{VersionGetter: status.NewVersionGetter(), client: client}, recorder, clock.RealClock{}).
		// The controllers already wait out whatever may pass by itself.
		WithDegradedInertia(nil)
	syncer.WithRelatedObjectsFunc(func() (bool, []configv1.ObjectReference) {
		planeGuard, err := planeGuards.Get(v1alpha1.PlaneGuardName)
		if err != nil {
			return false, nil
		}
		var related []configv1.ObjectReference
		for _, entry := range planeGuard.Status.Guards {
			for _, object := range (guard.Config{Name: entry.Name, Namespace: entry.Namespace}).RelatedObjects() {
				if !slices.Contains(related, object) {
					related = append(related, object)
				}
			}
		}
		return true, related
	})
	return syncer
}

// reportedVersion gives the version in the PlaneGuard's status, which stays the old one until a rollout ends.
type reportedVersion struct {
	status.VersionGetter
	client v1helpers.OperatorClient
}

func (v reportedVersion) GetVersions() map[string]string {
	_, state, _, err := v.client.GetOperatorState()
	if err != nil || state.Version == "" {
		return nil
	}
	return map[string]string{"operator": state.Version}
}
