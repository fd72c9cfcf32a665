package nodelifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
)

// ControllerName is the prefix of the conditions Blocked, Degraded and Pending on the operator's resource.
const ControllerName = "NodeCleanup"

type reconciler struct {
	// Loop has a key for each Node. The reporter is a loop of its own, so that a slow provider cannot delay it.
	*controller.Loop
	reporter *controller.Loop

	config        Config
	deps          Dependencies
	nodes         corelisters.NodeLister
	nodeEvents    record.EventRecorder
	management    *controller.ManagementReader
	provider      *providerClient
	providerCheck *providerCheck
	budget        *budget

	// store is by name. Only a Node's own sync changes its entry.
	store     kube.SyncMap[string, storedNode]
	deletions atomic.Int64
	// Only the reporter uses these. All Nodes have been queued since the management state became lastState.
	lastState    operatorv1.ManagementState
	reportMemory reportMemory
}

// New returns the controller, or an error that names every bad field.
func New(config Config, deps Dependencies) (factory.Controller, error) {
	if deps.API == nil && deps.Client != nil {
		deps.API = deps.Client
	}
	if errs := append(config.Validate(nil), deps.validate()...); len(errs) > 0 {
		return nil, fmt.Errorf("node cleanup: %w", errs.ToAggregate())
	}
	config = config.WithDefaults()
	if deps.Recorder == nil {
		deps.Recorder = controller.NewLoggingRecorder(ControllerName)
	}
	c := &reconciler{
		config: config, deps: deps, nodes: deps.Nodes.Lister(),
		management: controller.NewManagementReader(deps.Operator, controller.Conditionals(deps.Conditional)),
		provider:   &providerClient{provider: deps.Provider, timeout: config.Timeout},
	}
	c.providerCheck = &providerCheck{client: c.provider, period: config.RecheckPeriod, selected: c.selected}
	configMaps := c.deps.API.CoreV1().ConfigMaps(config.BudgetNamespace)
	c.budget = &budget{config: config, client: configMaps, selected: c.selected}

	// Both loops wait for the same caches, but a Node's event wakes only that Node's sync.
	triggers := c.management.Triggers(controller.Trigger{
		Informer: deps.Nodes.Informer(),
		Concerns: func(node metav1.Object) bool { return needsSync(node.(*corev1.Node)) },
		Wake:     func(name string) { c.Enqueue(name) },
	})
	c.Loop = controller.NewLoop(controller.Options{
		Name: ControllerName, Recorder: deps.Recorder, Triggers: triggers, Sync: c.syncNode,
		Workers: config.Concurrency,
	})
	c.reporter = c.Beside(controller.Options{Name: "Report", Triggers: triggers, Sync: c.syncReport})
	return c, nil
}

func (c *reconciler) Run(ctx context.Context, workers int) {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	defer broadcaster.Shutdown()
	broadcaster.StartRecordingToSink(eventSink{ctx, c.config.Timeout, c.deps.API.CoreV1().Events("")})
	c.nodeEvents = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: kube.NodeCleanupAccount})
	c.Loop.Run(ctx, workers)
}

func (c *reconciler) selected() []*corev1.Node { return kube.List(c.nodes, c.config.Selector) }

// syncNode reports a failed request as the Node's finding, and repeats it after a RecheckPeriod. It does not return
// it as an error, which would log a server's words and ask the provider far more often.
func (c *reconciler) syncNode(ctx context.Context, name string) (time.Duration, error) {
	management, err := c.management.Read()
	if err != nil {
		return 0, err
	}
	node, err := c.nodes.Get(name)
	if err != nil {
		c.forget(name)
		return 0, kube.IgnoreNotFound(err, name)
	}

	memory := c.memoryOf(node)
	s := c.observe(ctx, node, management.State, memory)
	p := decide(c.config, s, memory, time.Now())
	for p.needs != 0 {
		s = c.observeMore(ctx, s, p)
		p = decide(c.config, s, p.memory, time.Now())
	}
	p = c.apply(ctx, s, p)
	if !s.isCandidate(c.config) {
		c.forget(name)
	} else if ctx.Err() == nil { // A request that the shutdown cut short is no news about the Node.
		c.reportNode(ctx, node, p)
	}

	if p.finding.conflict {
		return 0, apierrors.NewConflict(corev1.Resource("nodes"), name, p.finding)
	}
	if until := p.finding.until; !until.IsZero() && until.Before(p.recheckAt) {
		p.recheckAt = until
	}
	if p.recheckAt.IsZero() {
		return 0, nil
	}
	return max(time.Until(p.recheckAt), time.Millisecond), nil
}

// syncReport also passes a change of management state on to the Nodes. Neither job waits for the other to succeed.
func (c *reconciler) syncReport(ctx context.Context, _ string) (time.Duration, error) {
	management, err := c.management.Read()
	if err != nil {
		return 0, err
	}
	followErr := c.followManagement(ctx, management.State)
	requeueAfter, err := c.report(ctx, management)
	return controller.Soonest(management.Recheck, requeueAfter), errors.Join(followErr, err)
}

func (c *reconciler) followManagement(ctx context.Context, state operatorv1.ManagementState) error {
	if state == c.lastState {
		return nil
	}
	for _, node := range kube.Filter(c.selected(), needsSync) {
		c.Enqueue(node.Name)
	}
	if state == operatorv1.Removed && !c.config.DryRun {
		if err := c.budget.remove(ctx); err != nil {
			return fmt.Errorf("deleting %s: %w", c.budget, err)
		}
	}
	c.lastState = state
	return nil
}
