package poolset

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	ourinformers "github.com/planeguard/planeguard/pkg/generated/informers/externalversions/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

const (
	controllerName = "Pools"
	syncTimeout    = 30 * time.Second
)

// Dependencies are what the controller needs. The caller starts the informers.
type Dependencies struct {
	Kube        kubernetes.Interface
	Client      versioned.Interface
	PlaneGuards ourinformers.PlaneGuardInformer
	Pools       ourinformers.VirtualIPPoolInformer
	Operator    v1helpers.OperatorClient
	Recorder    events.Recorder
	// Config is that of the virtual IP controller. The PlaneGuard's pools are created in its namespace.
	Config vip.Config
}

// ClusterRules returns the cluster-wide rights that this package needs, besides those of package vip.
func ClusterRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		kube.Rule(v1alpha1.SchemeGroupVersion.Group, "planeguards", "get", "list", "watch"),
		kube.Rule(v1alpha1.SchemeGroupVersion.Group, "planeguards/status", "update", "patch"),
	}
}

// NamespaceRules returns the rights that this package needs in the operator's namespace.
func NamespaceRules() []rbacv1.PolicyRule {
	group := v1alpha1.SchemeGroupVersion.Group
	return []rbacv1.PolicyRule{kube.Rule(group, "virtualippools", "create", "update", "delete")}
}

// Controller is a factory.Controller.
type Controller struct {
	*controller.Loop
	deps     Dependencies
	reporter *controller.Reporter
	// memory belongs to the reporter's worker.
	memory memory
	// vipNeeded is closed by needVIP, once there is work for the virtual IP controller.
	vipNeeded chan struct{}
	needVIP   func()
	upToDate  atomic.Bool
}

// New returns the controller.
func New(deps Dependencies) *Controller {
	c := &Controller{deps: deps, vipNeeded: make(chan struct{})}
	c.needVIP = sync.OnceFunc(func() { close(c.vipNeeded) })
	c.reporter = controller.NewReporter(controllerName, deps.Recorder)
	c.Loop = controller.NewLoop(controller.Options{
		Name:     controllerName,
		Recorder: deps.Recorder,
		Triggers: controller.Triggers{
			{Informer: deps.PlaneGuards.Informer()},
			{Informer: deps.Pools.Informer()},
			{Informer: deps.Operator.Informer()},
		},
		Sync:       c.sync,
		Background: c.runVIP,
	})
	return c
}

// Run returns when the context has ended and the virtual IP controller has stopped.
func (c *Controller) Run(ctx context.Context, _ int) {
	go c.reporter.Run(ctx)
	c.Loop.Run(ctx, 1)
}

// UpToDate reports whether every agent, but those of guests' pools, is known to run the operator's image.
func (c *Controller) UpToDate() bool {
	return c.upToDate.Load() || c.deps.Pools.Informer().HasSynced() && !c.anyPool()
}

func (c *Controller) anyPool() bool { return len(c.deps.Pools.Informer().GetStore().ListKeys()) > 0 }

func (c *Controller) sync(ctx context.Context, _ string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	planeGuard, err := c.deps.PlaneGuards.Lister().Get(v1alpha1.PlaneGuardName)
	if err != nil {
		return 0, kube.IgnoreNotFound(err, v1alpha1.PlaneGuardName)
	}
	// After the last pool has gone, the virtual IP controller still has its conditions to take off.
	available := v1helpers.FindOperatorCondition(planeGuard.Status.Conditions, vip.ControllerName+"Available")
	if available != nil || c.anyPool() {
		c.needVIP()
	}
	pools, err := c.deps.Pools.Lister().VirtualIPPools(c.deps.Config.Namespace).List(labels.Everything())
	if err != nil || planeGuard.Spec.ManagementState == operatorv1.Unmanaged {
		return 0, err
	}
	p := decide(c.deps.Config, planeGuard, pools)
	err = c.apply(ctx, planeGuard, p)
	c.reporter.Submit(func(ctx context.Context) error { return c.writeStatus(ctx, planeGuard, p, err) })
	return 0, err
}
