package guardset

import (
	"context"
	"reflect"
	"sync/atomic"

	operatorapply "github.com/openshift/client-go/operator/applyconfigurations/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// runner is one guard's controller, with informers that see only what it needs.
type runner struct {
	config guard.Config
	cancel context.CancelFunc
	done   chan struct{}
	// resumed is whether it only takes over from an earlier leader's.
	resumed bool
	// muted is set while a guard of the same name in another namespace owns the conditions.
	muted atomic.Bool
	// status is nil until the first sync has ended.
	status atomic.Pointer[guard.Status]
}

// startRunner runs a guard until stop is called. It calls changed whenever the guard's status does.
func startRunner(config guard.Config, deps Dependencies, changed func()) (*runner, error) {
	r := &runner{config: config, done: make(chan struct{})}
	var factories []informers.SharedInformerFactory
	watch := func(selector labels.Selector) informers.SharedInformerFactory {
		factory := informers.NewSharedInformerFactoryWithOptions(deps.Kube, 0,
			informers.WithNamespace(config.Namespace),
			informers.WithTransform(kube.DropUnusedFields),
			informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = selector.String() }))
		factories = append(factories, factory)
		return factory
	}

	namespace := watch(labels.Everything())
	guardDeps := guard.Dependencies{
		Client:          deps.Kube,
		Operator:        mutingClient{OperatorClient: deps.Operator, muted: &r.muted},
		Recorder:        deps.Recorder,
		Budgets:         namespace.Policy().V1().PodDisruptionBudgets(),
		ServiceAccounts: namespace.Core().V1().ServiceAccounts(),
		OnStatus: func(status guard.Status) {
			if !reflect.DeepEqual(r.status.Swap(&status), &status) {
				changed()
			}
		},
	}
	for _, selector := range config.MemberSelectors() {
		guardDeps.Nodes = append(guardDeps.Nodes, watch(selector).Core().V1().Nodes())
	}
	for _, selector := range config.PodSelectors() {
		guardDeps.Pods = append(guardDeps.Pods, watch(selector).Core().V1().Pods())
	}
	if deps.Topology != nil {
		guardDeps.Conditional = *deps.Topology
	} else {
		guardDeps.Conditional = conditional.Pair{Delete: func() (bool, error) { return singleNode(config, guardDeps) }}
	}
	guardController, err := guard.New(config, guardDeps)
	if err != nil {
		return nil, err
	}

	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(r.done)
		controller.Run(ctx, guardController, factories...)
	}()
	return r, nil
}

func (r *runner) stop() {
	r.cancel()
	<-r.done
}

type mutingClient struct {
	v1helpers.OperatorClient
	muted *atomic.Bool
}

func (c mutingClient) ApplyOperatorStatus(ctx context.Context, fieldManager string, status *operatorapply.OperatorStatusApplyConfiguration) error {
	if c.muted.Load() {
		return nil
	}
	return c.OperatorClient.ApplyOperatorStatus(ctx, fieldManager, status)
}
