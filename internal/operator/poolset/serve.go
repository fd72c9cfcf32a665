package poolset

import (
	"context"
	"net/netip"
	"strings"

	"github.com/openshift/library-go/pkg/controller/factory"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/informers"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

// servePools runs the controller of all pools, once there is one. It watches every Node, which an operator that
// only guards should not pay for.
func (c *Controller) servePools(ctx context.Context, _ factory.SyncContext) error {
	select {
	case <-ctx.Done():
		return nil
	case <-c.needed:
	}
	nodes := informers.NewSharedInformerFactoryWithOptions(c.deps.Kube, 0, informers.WithTransform(kube.DropUnusedFields))
	objects := informers.NewSharedInformerFactoryWithOptions(c.deps.Kube, 0, informers.WithTransform(kube.DropUnusedFields),
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = vip.Label }))
	// There is no single-node check: a pool on a cluster of one is still an address that clients use.
	poolController, err := vip.New(c.deps.Config, vip.Dependencies{
		Client:          c.deps.Kube,
		PoolClient:      c.deps.Client,
		Operator:        c.deps.Operator,
		Recorder:        c.deps.Recorder,
		Pools:           c.deps.Pools,
		Nodes:           nodes.Core().V1().Nodes(),
		Objects:         objects,
		Policy:          c.policy,
		PolicyInformers: []factory.Informer{c.deps.PlaneGuards.Informer()},
		OnStatus:        func(status vip.Status) { c.upToDate.Store(status.UpToDate) },
	})
	if err == nil {
		controller.Run(ctx, poolController, nodes, objects)
	}
	return err
}

func (c *Controller) policy() (vip.Policy, error) {
	planeGuard, err := c.deps.PlaneGuards.Lister().Get(v1alpha1.PlaneGuardName)
	if err != nil {
		return vip.Policy{}, err
	}
	policy, _ := policyOf(planeGuard.Spec) // A bad range grants nothing, and sync reports it.
	return policy, nil
}

func policyOf(spec v1alpha1.PlaneGuardSpec) (vip.Policy, field.ErrorList) {
	policy := vip.Policy{Grants: map[string][]netip.Prefix{}, ExcludedRouterIDs: spec.ExcludedVirtualRouterIDs}
	var errs field.ErrorList
	for i, grant := range spec.AddressGrants {
		for j, text := range grant.CIDRs {
			path := field.NewPath("spec", "addressGrants").Index(i).Child("cidrs").Index(j)
			if cidr, err := netip.ParsePrefix(strings.TrimSpace(text)); err != nil {
				errs = append(errs, field.Invalid(path, text, "must be a range such as 198.51.100.128/28"))
			} else if cidr != cidr.Masked() {
				// It might mean the one address or the whole range.
				errs = append(errs, field.Invalid(path, text, "has bits set past its length; the range is "+cidr.Masked().String()))
			} else {
				policy.Grants[grant.Namespace] = append(policy.Grants[grant.Namespace], cidr)
			}
		}
	}
	return policy, errs
}
