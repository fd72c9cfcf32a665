package guardset

import (
	"context"
	"sync/atomic"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// reportDelayPerGuard gathers changes into one write. The more guards there are, the dearer each write is.
	reportDelayPerGuard = 20 * time.Millisecond
)

// Dependencies are what the controller needs. The caller starts the informers.
type Dependencies struct {
	Kube        kubernetes.Interface
	Client      versioned.Interface
	PlaneGuards ourinformers.PlaneGuardInformer
	// Budgets has those with ManagedLabels, in every namespace.
	Budgets      policyinformers.PodDisruptionBudgetInformer
	Operator     v1helpers.OperatorClient
	Recorder     events.Recorder
	DefaultImage string
	// DefaultPullSecrets are for a guard that names none.
	DefaultPullSecrets []string
	// Version is published once every guard is up to date, and OthersUpToDate says the same of the other operands.
	Version        string
	OthersUpToDate func() bool
	// OnLock is given to every guard.
	OnLock func(node string) (waitingFor string)
}

// Controller is a factory.Controller. The guards run for as long as it does.
type Controller struct {
	*controller.Loop
	deps     Dependencies
	report   func(controller.Report)
	topology atomic.Pointer[conditional.Pair]
	// running keeps the last valid config of a guard through an invalid edit, and until the guard is removed.
	running    kube.SyncMap[guardID, *runningGuard]
	namespaces map[string]namespaceInformers
	// reportDelay is a time.Duration.
	reportDelay atomic.Int64
	memory      memory
}

// New returns the controller.
func New(deps Dependencies) *Controller {
	c := &Controller{deps: deps, namespaces: map[string]namespaceInformers{}}
	soon := func(string) { c.reportSoon() }
	c.Loop = controller.NewLoop(controller.Options{
		Name: controllerName, Recorder: deps.Recorder, Sync: c.sync, Timeout: 30 * time.Second,
		Triggers: controller.Triggers{
			{Informer: deps.PlaneGuards.Informer(), Changed: specChanged},
			{Informer: deps.PlaneGuards.Informer(), Wake: soon}, {Informer: deps.Budgets.Informer(), Wake: soon},
		},
	})
	c.report = c.NewReporter()
	return c
}

// SetTopology gives the guards OpenShift's single-node check, or the zero Pair to make each count its members.
// Until it is called, the guards that exist are maintained, and no other is created.
func (c *Controller) SetTopology(check conditional.Pair) {
	c.topology.Store(&check)
	c.Enqueue(controller.DefaultKey)
}

func (c *Controller) reportSoon() {
	c.EnqueueAfter(controller.DefaultKey, time.Duration(c.reportDelay.Load()))
}

func (c *Controller) sync(ctx context.Context, _ string) (time.Duration, error) {
	planeGuard, err := c.deps.PlaneGuards.Lister().Get(v1alpha1.PlaneGuardName)
	if err != nil { // A lister fails only for an object that it does not have.
		planeGuard = &v1alpha1.PlaneGuard{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.PlaneGuardName}}
		planeGuard.Spec.ManagementState = operatorv1.Managed
		_, err = c.deps.Client.PlaneguardV1alpha1().PlaneGuards().Create(ctx, planeGuard, metav1.CreateOptions{})
		return 0, err
	}
	s := c.observe(planeGuard)
	p := decide(s, c.memory)
	removals, err := c.apply(ctx, s, p)

	s.running = c.observeRunning()
	c.reportDelay.Store(int64(reportDelayPerGuard) * int64(len(s.running)))
	r, next := summarize(s, p.memory, removals, time.Now())
	c.memory = next
	c.report(func(ctx context.Context) error { return c.writeStatus(ctx, planeGuard, r) })
	return next.timers.NextExpiry(), err
}
