// Package poolset keeps the pools of the PlaneGuard's spec.virtualIPPools, and runs the controller of all pools.
package poolset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	planeguardinformers "github.com/planeguard/planeguard/pkg/generated/informers/externalversions/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

const (
	controllerName = "Pools"
	syncTimeout    = 30 * time.Second
	// failureGrace outlasts a change of API server.
	failureGrace = 20 * time.Second
)

// Dependencies are what the controller needs. The caller starts the informers.
type Dependencies struct {
	Kube        kubernetes.Interface
	Client      versioned.Interface
	PlaneGuards planeguardinformers.PlaneGuardInformer
	Pools       planeguardinformers.VirtualIPPoolInformer
	Operator    v1helpers.OperatorClient
	Recorder    events.Recorder
	// Config is that of the controller of all pools. Its namespace gets the PlaneGuard's.
	Config vip.Config
}

// ClusterRules returns the cluster-wide rights that this package needs, besides those of package vip.
func ClusterRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		kube.Rule(v1alpha1.SchemeGroupVersion.Group, "planeguards", "get", "list", "watch"),
		kube.Rule(v1alpha1.SchemeGroupVersion.Group, "planeguards/status", "patch"),
	}
}

// NamespaceRules returns the rights that this package needs in the operator's namespace.
func NamespaceRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule(v1alpha1.SchemeGroupVersion.Group, "virtualippools", "create", "update", "delete")}
}

// Controller is a factory.Controller.
type Controller struct {
	factory.Controller
	deps   Dependencies
	starts controller.Starts
	// needed is closed once there is work for the controller of all pools.
	needed     chan struct{}
	markNeeded func()
	upToDate   atomic.Bool
}

// New returns the controller.
func New(deps Dependencies) *Controller {
	c := &Controller{deps: deps, needed: make(chan struct{})}
	c.markNeeded = sync.OnceFunc(func() { close(c.needed) })
	c.Controller = factory.New().
		WithInformers(deps.PlaneGuards.Informer(), deps.Pools.Informer(), deps.Operator.Informer()).
		WithPostStartHooks(c.servePools).
		ResyncEvery(time.Minute).
		WithSync(c.sync).
		ToController(controllerName, deps.Recorder)
	return c
}

// Run waits for the pools itself, because library-go would end the process, guards and all, if their CRD were missing.
func (c *Controller) Run(ctx context.Context, workers int) {
	if cache.WaitForCacheSync(ctx.Done(), c.deps.Pools.Informer().HasSynced) {
		c.Controller.Run(ctx, workers)
	}
}

// UpToDate reports whether every agent, but those of guests' pools, is known to run the operator's image.
func (c *Controller) UpToDate() bool {
	pools := c.deps.Pools.Informer()
	return c.upToDate.Load() || pools.HasSynced() && len(pools.GetStore().ListKeys()) == 0
}

func (c *Controller) sync(ctx context.Context, syncContext factory.SyncContext) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	planeGuard, err := c.deps.PlaneGuards.Lister().Get(v1alpha1.PlaneGuardName)
	if apierrors.IsNotFound(err) {
		return nil
	}
	pools, listErr := c.deps.Pools.Lister().List(labels.Everything())
	if err := errors.Join(err, listErr); err != nil {
		return err
	}
	if len(pools) > 0 || v1helpers.FindOperatorCondition(planeGuard.Status.Conditions, vip.ControllerName+"Available") != nil {
		c.markNeeded()
	}
	if planeGuard.Spec.ManagementState == operatorv1.Unmanaged {
		return nil
	}

	var degraded conditions.Notes
	_, faults := policyOf(planeGuard.Spec)
	for _, fault := range faults {
		degraded.Add("InvalidGrant", fault.Error())
	}
	pools = slices.DeleteFunc(pools, func(pool *v1alpha1.VirtualIPPool) bool { return pool.Namespace != c.deps.Config.Namespace })
	status, err := c.keepPools(ctx, planeGuard, pools, &degraded)
	err = errors.Join(err, c.saveStatus(ctx, planeGuard, status))

	clock := controller.NewPass(c.starts, time.Now())
	if err != nil && clock.Lasted("failing", failureGrace) {
		degraded.Add("WriteFailing", err.Error())
	}
	if c.starts = clock.Starts(); clock.Next() > 0 {
		syncContext.Queue().AddAfter(factory.DefaultQueueKey, clock.Next())
	}
	return errors.Join(err, conditions.Apply(ctx, c.deps.Operator, factory.ControllerFieldManager(controllerName, "reportStatus"),
		[]operatorv1.OperatorCondition{degraded.Condition(controllerName+"Degraded", false, "spec.virtualIPPools and spec.addressGrants are in force")}))
}

func (c *Controller) saveStatus(ctx context.Context, planeGuard *v1alpha1.PlaneGuard, pools []v1alpha1.ManagedPoolStatus) error {
	if equality.Semantic.DeepEqual(pools, planeGuard.Status.VirtualIPPools) {
		return nil
	}
	patch, err := json.Marshal(map[string]map[string][]v1alpha1.ManagedPoolStatus{"status": {"virtualIPPools": pools}})
	if err == nil {
		_, err = c.deps.Client.PlaneguardV1alpha1().PlaneGuards().Patch(ctx, planeGuard.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	if err != nil {
		return fmt.Errorf("listing the pools' addresses: %w", err)
	}
	return nil
}
