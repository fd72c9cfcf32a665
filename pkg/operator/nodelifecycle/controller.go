package nodelifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/openshift/library-go/pkg/controller/factory"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
)

// ControllerName is the prefix of the conditions Blocked, Degraded and Pending on the operator's resource.
const ControllerName = "NodeCleanup"

// reportPause gathers the news of many Nodes into one report.
const reportPause = 100 * time.Millisecond

type reconciler struct {
	// Controller has a key for each Node. The reporter has its own queue, so that slow answers cannot delay it.
	factory.Controller
	reporter factory.Controller
	reports  factory.SyncContext

	config      Config
	deps        Dependencies
	nodes       corelisters.NodeLister
	syncContext factory.SyncContext
	// These are set by Run. The factory does not pass its logger on to a sync.
	logger     klog.Logger
	nodeEvents record.EventRecorder

	asker   *asker
	witness *witness
	budget  *budget
	cases   cases

	mandate controller.ManagementReader
	// applied is the decision that every Node has been looked at under.
	applied conditional.Decision
}

// New returns the controller, or an error that names every bad field.
func New(config Config, deps Dependencies) (factory.Controller, error) {
	if errs := append(config.Validate(nil), deps.validate()...); len(errs) > 0 {
		return nil, fmt.Errorf("node cleanup: %w", errs.ToAggregate())
	}
	config = config.WithDefaults()
	if deps.Recorder == nil {
		deps.Recorder = controller.NewLoggingRecorder(ControllerName)
	}
	c := &reconciler{
		config: config, deps: deps, nodes: deps.Nodes.Lister(), syncContext: factory.NewSyncContext(ControllerName, deps.Recorder),
		reports: factory.NewSyncContext(ControllerName+"Report", deps.Recorder),
		asker:   &asker{provider: deps.Provider, timeout: config.Timeout},
		cases:   cases{byName: map[string]nodeCase{}},
		mandate: controller.ManagementReader{Operator: deps.Operator, Conditional: deps.Conditional},
	}
	c.witness = &witness{asker: c.asker, period: config.RecheckPeriod, ready: func() []*corev1.Node {
		return slices.DeleteFunc(c.selected(), func(node *corev1.Node) bool { return !kube.IsNodeReady(node) })
	}}
	c.budget = &budget{config: config, client: deps.api().CoreV1().ConfigMaps(config.BudgetNamespace), selected: c.selected}

	triggers := append(controller.Optional(deps.Conditional.Informers...), controller.Trigger{
		Informer: deps.Nodes.Informer(),
		Concerns: func(node metav1.Object) bool { return needsLook(node.(*corev1.Node)) },
		Wake:     func(name string) { c.syncContext.Queue().Add(name) },
	})
	if deps.Operator != nil {
		triggers = append(triggers, controller.Trigger{Informer: deps.Operator.Informer()})
	}
	c.Controller = factory.New().
		WithSyncContext(c.syncContext).
		WithBareInformers(triggers.Awaited()...).
		WithPostStartHooks(func(ctx context.Context, _ factory.SyncContext) error { return triggers.Run(ctx, c.reportSoon) }).
		WithSync(c.syncWith(func(ctx context.Context, name string, m controller.Management) (time.Duration, error) {
			return c.syncNode(ctx, name, m.Decision), nil
		})).
		ToController(ControllerName, deps.Recorder)
	c.reporter = factory.New().
		WithSyncContext(c.reports).
		WithBareInformers(triggers.Awaited()...).
		ResyncEvery(time.Minute).
		WithSync(c.syncWith(c.report)).
		ToController(ControllerName+"Report", deps.Recorder)
	return c, nil
}

func (c *reconciler) Run(ctx context.Context, _ int) {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	defer broadcaster.Shutdown()
	// The factory leaves its queue running if it is stopped while it waits for the caches.
	defer c.syncContext.Queue().ShutDown()
	defer c.reports.Queue().ShutDown()
	broadcaster.StartRecordingToSink(eventSink{lifetime: ctx, timeout: c.config.Timeout, events: c.deps.api().CoreV1().Events("")})
	c.logger = klog.FromContext(ctx)
	c.nodeEvents = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: kube.NodeCleanupAccount})
	var reporting sync.WaitGroup
	reporting.Go(func() { c.reporter.Run(ctx, 1) })
	c.Controller.Run(ctx, c.config.Concurrency)
	reporting.Wait()
}

func needsLook(node *corev1.Node) bool { return !kube.IsNodeReady(node) || tainted(node) }

func (c *reconciler) selected() []*corev1.Node {
	nodes, _ := c.nodes.List(c.config.Selector) // A cache cannot fail to list.
	return nodes
}

// syncWith gives a step its key and the mandate, and queues the key again when the step asks for that.
func (c *reconciler) syncWith(step func(context.Context, string, controller.Management) (time.Duration, error)) factory.SyncFunc {
	return func(ctx context.Context, syncContext factory.SyncContext) error {
		m, err := c.mandate.Read()
		if err != nil {
			return err
		}
		recheck, err := step(klog.NewContext(ctx, c.logger), syncContext.QueueKey(), m)
		if recheck > 0 {
			syncContext.Queue().AddAfter(syncContext.QueueKey(), recheck)
		}
		return err
	}
}

func (c *reconciler) reportSoon() {
	c.reports.Queue().AddAfter(factory.DefaultQueueKey, reportPause)
}

// report publishes the summary, and passes a change of mandate on to the Nodes.
func (c *reconciler) report(ctx context.Context, _ string, m controller.Management) (time.Duration, error) {
	var errs []error
	if m.Decision != c.applied {
		for _, node := range c.selected() {
			if needsLook(node) {
				c.syncContext.Queue().Add(node.Name)
			}
		}
		if m.Decision == conditional.Delete && !c.config.DryRun {
			errs = append(errs, c.budget.remove(ctx))
		}
		if errors.Join(errs...) == nil {
			c.applied = m.Decision
		}
	}
	summary := c.cases.summary()
	if c.deps.OnSummary != nil {
		c.deps.OnSummary(summary)
	}
	wanted, recheck := conditionsOf(c.config, m, summary, time.Now())
	if c.deps.Operator != nil {
		ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
		defer cancel()
		errs = append(errs, conditions.Apply(ctx, c.deps.Operator, factory.ControllerFieldManager(ControllerName, "reportStatus"), wanted))
	}
	return cmp.Or(m.Recheck, recheck), errors.Join(errs...)
}
