package poolset

import (
	"context"

	"github.com/openshift/library-go/pkg/controller/factory"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

// runVIP is called only once there is a pool, since that controller watches every Node, which an
// operator that only guards should not pay for.
func (c *Controller) runVIP(ctx context.Context) {
	nodes := kube.NewInformers(c.deps.Kube, "", labels.Everything())
	objects := kube.NewInformers(c.deps.Kube, "", kube.HasLabel(vip.Label))
	// There is no single-node check: a pool on a cluster of one is still an address that clients use.
	poolController, err := vip.New(c.deps.Config, vip.Dependencies{
		Client: c.deps.Kube, PoolClient: c.deps.Client, Operator: c.deps.Operator, Recorder: c.deps.Recorder,
		Pools: c.deps.Pools, Nodes: nodes.Core().V1().Nodes(), Objects: objects, ServiceClient: c.deps.ServiceKube,
		Policy: c.policy, PolicyInformers: []factory.Informer{
			c.deps.PlaneGuards.Informer(), c.deps.Budgets.Informer(), c.deps.Grants.Informer(),
		},
		ClusterClient: c.deps.Dynamic,
		OnStatus:      func(status vip.Status) { c.upToDate.Store(status.UpToDate) },
	})
	if err != nil {
		klog.FromContext(ctx).Error(err, "No pool is served; correct the operator's --image or --namespace")
		return
	}
	nodes.Start(ctx.Done())
	objects.Start(ctx.Done())
	poolController.Run(ctx, 1)
}

func (c *Controller) policy() (vip.Policy, error) {
	planeGuard, err := c.deps.PlaneGuards.Lister().Get(v1alpha1.PlaneGuardName)
	if err != nil {
		return vip.Policy{}, err
	}
	spec := planeGuard.Spec
	inForce, _ := grantsInForce(planeGuard, c.storedGrants()) // sync reports why they are not the spec's.
	inMaintenance, draining := nodesWithTurns(kube.List(c.deps.Budgets.Lister(), labels.Everything()))
	return vip.Policy{
		Grants: inForce, ExcludedRouterIDs: spec.ExcludedVirtualRouterIDs,
		DefaultLoadBalancer: spec.DefaultLoadBalancer, LoadBalancerClasses: spec.LoadBalancerClasses,
		InMaintenance: inMaintenance, Draining: draining,
	}, nil
}
