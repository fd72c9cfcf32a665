package operator

import (
	"context"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	operatorv1 "github.com/openshift/api/operator/v1"
	configclient "github.com/openshift/client-go/config/clientset/versioned"
	configinformers "github.com/openshift/client-go/config/informers/externalversions"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/status"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	listers "github.com/planeguard/planeguard/pkg/generated/listers/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// openShift uses whichever of OpenShift's APIs the cluster serves.
type openShift struct {
	client      configclient.Interface
	operator    v1helpers.OperatorClient
	planeGuards listers.PlaneGuardLister
	recorder    events.Recorder
}

// run gives the guards their single-node check, and keeps the ClusterOperator if there is such a kind.
func (o openShift) run(ctx context.Context, setTopology func(conditional.Pair), related []configv1.ObjectReference) {
	var served []string
	err := retry(ctx, "Cannot tell whether this is OpenShift", func(ctx context.Context) (err error) {
		served, err = kube.ServedResources(ctx, o.client.Discovery().RESTClient(), configv1.GroupVersion)
		return err
	})
	if err != nil {
		return // This replica has stopped leading.
	}
	informers := configinformers.NewSharedInformerFactory(o.client, 0)
	var topology conditional.Pair
	if slices.Contains(served, "infrastructures") {
		topology = conditional.UnlessSingleNode(informers.Config().V1().Infrastructures())
	}
	informers.Start(ctx.Done())
	setTopology(topology)
	if !slices.Contains(served, "clusteroperators") {
		return
	}
	clusterOperators := informers.Config().V1().ClusterOperators()
	synced := clusterOperators.Informer().HasSynced
	informers.Start(ctx.Done())
	if !cache.WaitForCacheSync(ctx.Done(), synced, o.operator.Informer().HasSynced) {
		return
	}
	self := configv1.ObjectReference{Group: group, Resource: "planeguards", Name: v1alpha1.PlaneGuardName}
	versions := reportedVersion{VersionGetter: status.NewVersionGetter(), client: o.operator}
	syncer := status.NewClusterOperatorStatusController(name, slices.Insert(related, 0, self), o.client.ConfigV1(),
		clusterOperators, asAddOn{withoutSummary{o.operator}}, versions, o.recorder, clock.RealClock{}).
		WithDegradedInertia(nil) // The controllers already wait before they report a temporary fault.
	syncer.WithRelatedObjectsFunc(o.guardObjects)
	syncer.Run(ctx, 1)
}

func (o openShift) guardObjects() (known bool, related []configv1.ObjectReference) {
	planeGuard, err := o.planeGuards.Get(v1alpha1.PlaneGuardName)
	if err != nil {
		return false, nil
	}
	for _, entry := range planeGuard.Status.Guards {
		for _, object := range (guard.Config{Name: entry.Name, Namespace: entry.Namespace}).RelatedObjects() {
			if !slices.Contains(related, object) {
				related = append(related, object)
			}
		}
	}
	return true, related
}

// asAddOn shapes the conditions for a ClusterOperator that is no part of OpenShift's release. The cluster-version
// operator refuses minor upgrades while any ClusterOperator is not Upgradeable, and raises a critical alert for any
// that is not Available.
type asAddOn struct{ v1helpers.OperatorClient }

func (c asAddOn) GetOperatorState() (*operatorv1.OperatorSpec, *operatorv1.OperatorStatus, string, error) {
	spec, state, resourceVersion, err := c.OperatorClient.GetOperatorState()
	if err != nil {
		return nil, nil, "", err
	}
	spec, state = spec.DeepCopy(), state.DeepCopy()
	if spec.ManagementState == operatorv1.Unmanaged { // library-go would make every condition Unknown.
		const text = "managementState is Unmanaged, so nothing is maintained or watched"
		spec.ManagementState, state.Conditions = operatorv1.Managed, []operatorv1.OperatorCondition{
			conditions.New("UnmanagedAvailable", true, "Unmanaged", text),
			conditions.New("UnmanagedDegraded", false, "Unmanaged", text),
			conditions.New("UnmanagedProgressing", false, "Unmanaged", text),
		}
	}
	state.Conditions = slices.DeleteFunc(state.Conditions, func(condition operatorv1.OperatorCondition) bool {
		return strings.HasSuffix(condition.Type, operatorv1.OperatorStatusTypeUpgradeable)
	})
	state.Conditions = append(state.Conditions, conditions.New("AddOnUpgradeable", true, conditions.AsExpected,
		"planeguard never stops an upgrade of the cluster; the PlaneGuard's own Upgradeable has its verdict"))
	return spec, state, resourceVersion, nil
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
