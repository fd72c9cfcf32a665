// Package guardset runs a guard controller for each entry of the PlaneGuard's spec.guards.
package guardset

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	policylisters "k8s.io/client-go/listers/policy/v1"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	planeguardinformers "github.com/planeguard/planeguard/pkg/generated/informers/externalversions/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

const (
	controllerName = "Guards"
	syncTimeout    = 30 * time.Second
)

// Dependencies are what the controller needs. The caller starts the informers.
type Dependencies struct {
	Kube        kubernetes.Interface
	Client      versioned.Interface
	PlaneGuards planeguardinformers.PlaneGuardInformer
	Operator    v1helpers.OperatorClient
	Recorder    events.Recorder
	// Topology is the single-node check. If it is nil, each guard counts its members.
	Topology     *conditional.Pair
	DefaultImage string
	// Version is published once every guard is up to date, and OthersUpToDate says the same of the other operands.
	Version        string
	OthersUpToDate func() bool
}

// ClusterRules returns the cluster-wide rights that this package needs, besides the guards' own.
func ClusterRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		kube.Rule(v1alpha1.SchemeGroupVersion.Group, "planeguards", "get", "list", "watch", "create"),
		kube.Rule(v1alpha1.SchemeGroupVersion.Group, "planeguards/status", "update"),
		kube.Rule("policy", "poddisruptionbudgets", "list", "watch"),
	}
}

type reconciler struct {
	factory.Controller
	deps      Dependencies
	informers informers.SharedInformerFactory
	// budgets are those of all the operator's guards, in any namespace.
	budgets policylisters.PodDisruptionBudgetLister
	// An invalid edit leaves the last good runner at work, and so does a move until its successor is Ready.
	runners map[identity]*runner
	starts  controller.Starts
}

// New returns the controller. The guards run for as long as it does.
func New(deps Dependencies) factory.Controller {
	c := &reconciler{deps: deps, runners: map[identity]*runner{}}
	c.informers = informers.NewSharedInformerFactoryWithOptions(deps.Kube, 0,
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = ManagedLabels.String() }))
	budgets := c.informers.Policy().V1().PodDisruptionBudgets()
	c.budgets = budgets.Lister()
	c.Controller = factory.New().
		WithInformers(deps.PlaneGuards.Informer(), deps.Operator.Informer(), budgets.Informer()).
		ResyncEvery(time.Minute).
		WithSync(c.sync).
		ToController(controllerName, deps.Recorder)
	return c
}

func (c *reconciler) Run(ctx context.Context, workers int) {
	c.informers.Start(ctx.Done())
	c.Controller.Run(ctx, workers)
	for id := range c.runners {
		c.stop(id)
	}
}

func (c *reconciler) sync(ctx context.Context, syncContext factory.SyncContext) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	planeGuard, err := c.deps.PlaneGuards.Lister().Get(v1alpha1.PlaneGuardName)
	if apierrors.IsNotFound(err) {
		err = c.createPlaneGuard(ctx)
	} else if err == nil {
		err = c.reconcile(ctx, syncContext, planeGuard)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil // The cache is behind, and its catching up brings another sync.
	}
	return err
}

func (c *reconciler) createPlaneGuard(ctx context.Context) error {
	_, err := c.deps.Client.PlaneguardV1alpha1().PlaneGuards().Create(ctx, &v1alpha1.PlaneGuard{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.PlaneGuardName},
		Spec:       v1alpha1.PlaneGuardSpec{OperatorSpec: operatorv1.OperatorSpec{ManagementState: operatorv1.Managed}},
	}, metav1.CreateOptions{})
	return err
}

func (c *reconciler) reconcile(ctx context.Context, syncContext factory.SyncContext, planeGuard *v1alpha1.PlaneGuard) error {
	w, err := c.observe(planeGuard)
	if err != nil {
		return err
	}
	// A guard is on the roster before it has any object, so that its removal is never missed.
	if planeGuard, err = c.saveStatus(ctx, planeGuard, w); err != nil {
		return err
	}
	var errs []error
	for _, config := range w.valid {
		errs = append(errs, c.ensureRunning(config, !w.edited, func() { syncContext.Queue().Add(factory.DefaultQueueKey) }))
	}
	for _, id := range c.dueForRemoval(w) {
		if err := c.remove(ctx, planeGuard, id, w); apierrors.IsConflict(err) {
			return err
		} else if err != nil {
			w.removalErrors[id] = err
			errs = append(errs, fmt.Errorf("removing guard %s: %w", id, err))
			continue
		}
		w.roster = slices.DeleteFunc(w.roster, func(entry v1alpha1.GuardStatus) bool { return identityOf(entry) == id })
	}
	if _, err := c.saveStatus(ctx, planeGuard, w); err != nil {
		return err
	}

	clock := controller.NewPass(c.starts, time.Now())
	wanted := c.conditions(w, clock)
	if c.starts = clock.Starts(); clock.Next() > 0 {
		syncContext.Queue().AddAfter(factory.DefaultQueueKey, clock.Next())
	}
	return errors.Join(append(errs, conditions.Apply(ctx, c.deps.Operator, factory.ControllerFieldManager(controllerName, "reportStatus"), wanted))...)
}

func (c *reconciler) ensureRunning(config guard.Config, resumed bool, changed func()) error {
	id := identity{namespace: config.Namespace, name: config.Name}
	for other, runner := range c.runners {
		if other.name == id.name {
			runner.muted.Store(other != id)
		}
	}
	if running := c.runners[id]; running != nil && reflect.DeepEqual(running.config, config) {
		return nil
	}
	c.stop(id)
	runner, err := startRunner(config, c.deps, changed)
	if err == nil {
		runner.resumed, c.runners[id] = resumed, runner
	}
	return err
}

func (c *reconciler) stop(id identity) {
	if runner := c.runners[id]; runner != nil {
		runner.stop()
		delete(c.runners, id)
	}
}

// statusOf returns nil if no controller has reported on the guard.
func (c *reconciler) statusOf(id identity) *guard.Status {
	if runner := c.runners[id]; runner != nil {
		return runner.status.Load()
	}
	return nil
}
