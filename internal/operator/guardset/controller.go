package guardset

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	policyinformers "k8s.io/client-go/informers/policy/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	ourinformers "github.com/planeguard/planeguard/pkg/generated/informers/externalversions/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
)

const (
	controllerName = "Guards"
	syncTimeout    = 30 * time.Second
)

// Dependencies are what the controller needs. The caller starts the informers.
type Dependencies struct {
	Kube         kubernetes.Interface
	Client       versioned.Interface
	PlaneGuards  ourinformers.PlaneGuardInformer
	Operator     v1helpers.OperatorClient
	Recorder     events.Recorder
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

// Controller is a factory.Controller. The guards run for as long as it does.
type Controller struct {
	*controller.Loop
	deps     Dependencies
	reporter *controller.Reporter
	// budgets are those of all the operator's guards, in any namespace.
	budgets  policyinformers.PodDisruptionBudgetInformer
	topology atomic.Pointer[conditional.Pair]
	// running keeps the last valid config of a guard through an invalid edit, and until the guard is removed.
	running map[guardID]*runningGuard
	memory  memory
}

// New returns the controller.
func New(deps Dependencies) *Controller {
	c := &Controller{deps: deps, running: map[guardID]*runningGuard{}}
	c.reporter = controller.NewReporter(controllerName, deps.Recorder)
	c.budgets = informers.NewSharedInformerFactoryWithOptions(deps.Kube, 0,
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = ManagedLabels.String() }),
	).Policy().V1().PodDisruptionBudgets()
	c.Loop = controller.NewLoop(controller.Options{
		Name:     controllerName,
		Recorder: deps.Recorder,
		Triggers: controller.Triggers{
			{Informer: deps.PlaneGuards.Informer()},
			{Informer: deps.Operator.Informer()},
			{Informer: c.budgets.Informer()},
		},
		Sync: c.sync,
	})
	return c
}

// SetTopology gives the guards OpenShift's single-node check, or the zero Pair to make each count its members.
// Until it is called, the guards that exist are maintained, and no other is created.
func (c *Controller) SetTopology(check conditional.Pair) {
	c.topology.Store(&check)
	c.Enqueue(controller.DefaultKey)
}

// Run returns when the context has ended and every guard's controller has stopped.
func (c *Controller) Run(ctx context.Context, _ int) {
	go c.budgets.Informer().RunWithContext(ctx)
	go c.reporter.Run(ctx)
	c.Loop.Run(ctx, 1)
	for id := range c.running {
		c.stop(id)
	}
}

func (c *Controller) sync(ctx context.Context, _ string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	planeGuard, err := c.deps.PlaneGuards.Lister().Get(v1alpha1.PlaneGuardName)
	if err != nil { // A lister fails only for an object that it does not have.
		return 0, c.createPlaneGuard(ctx)
	}
	s := c.observe(planeGuard)
	p := decide(s, c.memory)
	removals, err := c.apply(ctx, s, p)

	s.running = c.observeRunning()
	r, next := summarize(s, p.memory, removals, time.Now())
	c.memory = next
	c.reporter.Submit(func(ctx context.Context) error { return c.writeStatus(ctx, planeGuard, r) })
	return next.timers.NextExpiry(), err
}
