package guard

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	policyinformers "k8s.io/client-go/informers/policy/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
)

// Dependencies are what the controller needs from its operator. The caller starts the informers, after [New].
type Dependencies struct {
	// Client needs [ClusterRules] and [NamespaceRules].
	Client kubernetes.Interface
	// Operator supplies the management state and receives the conditions.
	Operator v1helpers.OperatorClient
	// Recorder receives the events.
	Recorder events.Recorder

	// Nodes must together hold every member: one shared informer, or one for each of [Config.MemberSelectors],
	// which makes the cost independent of the number of workers.
	Nodes []coreinformers.NodeInformer
	// Pods must together hold the guards and operands: one informer for the namespace, or one for each of
	// [Config.PodSelectors].
	Pods []coreinformers.PodInformer
	// Budgets must hold every budget of the namespace.
	Budgets policyinformers.PodDisruptionBudgetInformer
	// ServiceAccounts must hold those of the namespace.
	ServiceAccounts coreinformers.ServiceAccountInformer

	// Conditional says whether the guard should exist. The zero value says that it should.
	Conditional conditional.Pair
	// OnStatus, if set, is called at the end of each sync. It must not block.
	OnStatus func(Status)
}

// WithInformers returns the Dependencies with all four kinds of informer taken from two shared factories.
func (d Dependencies) WithInformers(clusterWide, inNamespace informers.SharedInformerFactory) Dependencies {
	d.Nodes = []coreinformers.NodeInformer{clusterWide.Core().V1().Nodes()}
	d.Pods = []coreinformers.PodInformer{inNamespace.Core().V1().Pods()}
	d.Budgets, d.ServiceAccounts = inNamespace.Policy().V1().PodDisruptionBudgets(), inNamespace.Core().V1().ServiceAccounts()
	return d
}

func (d Dependencies) validate(path *field.Path) field.ErrorList {
	return kube.RequireFields(path, map[string]bool{
		"client": d.Client != nil, "operator": d.Operator != nil, "recorder": d.Recorder != nil,
		"nodes": len(d.Nodes) > 0 && !slices.Contains(d.Nodes, nil), "pods": len(d.Pods) > 0 && !slices.Contains(d.Pods, nil),
		"budgets": d.Budgets != nil, "serviceAccounts": d.ServiceAccounts != nil,
	})
}

type reconciler struct {
	config   Config
	caches   caches
	writer   writer
	operator v1helpers.OperatorClient
	mandate  controller.ManagementReader
	onStatus func(Status)
	clock    clock.PassiveClock
	// probes and watchURLs are the two ends of the prober.
	probes    func() map[string]probeResult
	watchURLs func([]string)

	// interrupt cancels the slow part of the running sync.
	interrupt atomic.Pointer[context.CancelFunc]

	memory memory
	// announced is the last message of each condition type.
	announced map[string]string
	// failures counts the syncs in a row that have failed, the first of them at failingSince.
	failures     int
	failingSince time.Time
	// cacheOutrun is whether the last sync lost a race, so that the caches are known to be behind.
	cacheOutrun bool
}

// New returns the controller of one guard, or an error that names every bad field.
// One worker is enough; the name of the controller is the prefix of its condition types.
func New(config Config, deps Dependencies) (factory.Controller, error) {
	if errs := append(config.Validate(nil), deps.validate(field.NewPath("dependencies"))...); len(errs) > 0 {
		return nil, fmt.Errorf("guard %q: %w", config.Name, errs.ToAggregate())
	}
	config = config.withDefaults()
	syncContext := factory.NewSyncContext(config.controllerName(), deps.Recorder)
	wake := func() { syncContext.Queue().Add(factory.DefaultQueueKey) }

	c := newController(config, deps.Client, deps.Operator, syncContext.Recorder())
	c.mandate.Conditional, c.onStatus = deps.Conditional, deps.OnStatus
	c.caches = cachesOf(config, deps)

	prober := newProber(func(result probeResult) {
		// The running sync may be stuck on a request to the member that has just died.
		if interrupt := c.interrupt.Load(); interrupt != nil && result.failure != "" {
			(*interrupt)()
		}
		wake()
	})
	c.probes, c.watchURLs = prober.results, prober.watch

	triggers := triggersOf(config, deps)
	return factory.New().
		WithSyncContext(syncContext).
		WithBareInformers(triggers.Awaited()...).
		WithPostStartHooks(
			func(ctx context.Context, _ factory.SyncContext) error { return triggers.Run(ctx, wake) },
			func(ctx context.Context, _ factory.SyncContext) error { prober.run(ctx); return nil },
		).
		ResyncEvery(time.Minute).
		WithSync(c.sync).
		ToController(config.controllerName(), deps.Recorder), nil
}

func newController(config Config, client kubernetes.Interface, operator v1helpers.OperatorClient, recorder events.Recorder) *reconciler {
	return &reconciler{
		config:    config,
		writer:    writer{config: config, client: client, recorder: recorder},
		operator:  operator,
		clock:     clock.RealClock{},
		memory:    memory{refusals: map[string]refusal{}, marks: map[string]int{}},
		mandate:   controller.ManagementReader{Operator: operator},
		announced: map[string]string{},
	}
}

func cachesOf(config Config, deps Dependencies) caches {
	c := caches{
		budgets:  deps.Budgets.Lister().PodDisruptionBudgets(config.Namespace),
		accounts: deps.ServiceAccounts.Lister().ServiceAccounts(config.Namespace),
	}
	for _, nodes := range deps.Nodes {
		c.nodes = append(c.nodes, nodes.Lister())
	}
	for _, pods := range deps.Pods {
		c.pods = append(c.pods, pods.Lister().Pods(config.Namespace))
	}
	return c
}
