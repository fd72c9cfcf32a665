package poolset

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"
	coreinformers "k8s.io/client-go/informers/core/v1"
	policyinformers "k8s.io/client-go/informers/policy/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	ourinformers "github.com/planeguard/planeguard/pkg/generated/informers/externalversions/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

const controllerName = "Pools"

// Dependencies are what the controller needs. The caller starts the informers.
type Dependencies struct {
	Kube kubernetes.Interface
	// ServiceKube has a rate limit of its own, so that no number of Services can delay a guard.
	ServiceKube kubernetes.Interface
	Dynamic     dynamic.Interface
	Client      versioned.Interface
	PlaneGuards ourinformers.PlaneGuardInformer
	Pools       ourinformers.VirtualIPPoolInformer
	// Budgets has those of the guards, on which the maintenance locks are recorded.
	Budgets policyinformers.PodDisruptionBudgetInformer
	// Grants has the ConfigMaps with [GrantsLabel] in the namespace of Config.
	Grants coreinformers.ConfigMapInformer
	// StaticPods has the pods with vip.Label in kube-system.
	StaticPods coreinformers.PodInformer
	Operator   v1helpers.OperatorClient
	Recorder   events.Recorder
	// Config is that of the virtual IP controller. The PlaneGuard's pools are created in its namespace.
	Config vip.Config
}

// Controller is a factory.Controller. The virtual IP controller runs for no longer than it does.
type Controller struct {
	*controller.Loop
	deps   Dependencies
	report func(controller.Report)
	// timers belong to the reporter's worker.
	timers   controller.Timers
	startVIP sync.Once
	upToDate atomic.Bool
}

// New returns the controller.
func New(deps Dependencies) *Controller {
	c := &Controller{deps: deps}
	c.Loop = controller.NewLoop(controller.Options{
		Name: controllerName, Recorder: deps.Recorder, Sync: c.sync, Timeout: 30 * time.Second,
		Triggers: controller.On(deps.PlaneGuards.Informer(), deps.Pools.Informer(), deps.Grants.Informer(),
			deps.StaticPods.Informer(), deps.Operator.Informer()),
	})
	c.report = c.NewReporter()
	return c
}

// UpToDate reports whether every agent, but those of guests' pools, is known to run the operator's image.
func (c *Controller) UpToDate() bool {
	return c.upToDate.Load() || c.deps.Pools.Informer().HasSynced() && !c.anyPool()
}

func (c *Controller) anyPool() bool { return len(c.deps.Pools.Informer().GetStore().ListKeys()) > 0 }

func (c *Controller) sync(ctx context.Context, _ string) (time.Duration, error) {
	planeGuard, err := c.deps.PlaneGuards.Lister().Get(v1alpha1.PlaneGuardName)
	if err != nil {
		return 0, kube.IgnoreNotFound(err, v1alpha1.PlaneGuardName)
	}
	// After the last pool has gone, the virtual IP controller still has its conditions to take off.
	available := v1helpers.FindOperatorCondition(planeGuard.Status.Conditions, vip.ControllerName+"Available")
	if available != nil || c.anyPool() {
		c.startVIP.Do(func() { c.Go(c.runVIP) })
	}
	pools, err := c.deps.Pools.Lister().VirtualIPPools(c.deps.Config.Namespace).List(labels.Everything())
	if err != nil || planeGuard.Spec.ManagementState == operatorv1.Unmanaged {
		return 0, err
	}
	forStaticPods, listErr := c.staticPodPools(ctx, planeGuard, pools)
	p := decide(c.deps.Config, planeGuard, forStaticPods, pools)
	findings, err := c.saveGrants(ctx, planeGuard)
	p.degraded = append(findings, p.degraded...)
	err = errors.Join(listErr, err, c.apply(ctx, planeGuard, p))
	c.report(func(ctx context.Context) error { return c.writeStatus(ctx, planeGuard, p, err) })
	return 0, err
}
