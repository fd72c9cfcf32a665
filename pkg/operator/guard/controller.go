package guard

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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

	// Nodes must together contain every member: one shared informer, or one for each of [Config.MemberSelectors],
	// which makes the cost independent of the number of workers.
	Nodes []coreinformers.NodeInformer
	// Pods must together contain the guards and operands: one informer for the namespace, or one for each of
	// [Config.PodSelectors].
	Pods []coreinformers.PodInformer
	// Budgets must contain every budget of the namespace.
	Budgets policyinformers.PodDisruptionBudgetInformer
	// ServiceAccounts must contain those of the namespace.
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
	d.Budgets = inNamespace.Policy().V1().PodDisruptionBudgets()
	d.ServiceAccounts = inNamespace.Core().V1().ServiceAccounts()
	return d
}

func (d Dependencies) validate(path *field.Path) field.ErrorList {
	return kube.RequireFields(path, map[string]bool{
		"client": d.Client != nil, "operator": d.Operator != nil, "recorder": d.Recorder != nil,
		"budgets": d.Budgets != nil, "serviceAccounts": d.ServiceAccounts != nil,
		"nodes": len(d.Nodes) > 0 && !slices.Contains(d.Nodes, nil),
		"pods":  len(d.Pods) > 0 && !slices.Contains(d.Pods, nil),
	})
}

// New returns the controller of one guard, or an error that names every bad field.
// It picks its own number of workers. Its name is the prefix of its condition types.
func New(config Config, deps Dependencies) (factory.Controller, error) {
	if errs := append(config.Validate(nil), deps.validate(field.NewPath("dependencies"))...); len(errs) > 0 {
		return nil, fmt.Errorf("guard %q: %w", config.Name, errs.ToAggregate())
	}
	config = config.withDefaults()
	prober := newProber()
	observer, triggers := newObserver(config, deps, prober.results), triggersOf(config, deps)

	r := &reconciler{
		observer: observer, clock: clock.RealClock{},
		operator: deps.Operator, onStatus: deps.OnStatus, setProbeURLs: prober.setURLs,
	}
	var loop *controller.Loop
	loop = controller.NewLoop(controller.Options{
		Name: config.controllerName(), Recorder: deps.Recorder, Triggers: triggers, Sync: r.sync,
		Background: func(ctx context.Context) {
			holds := &holdReconciler{observer: observer, writer: r.writer, clock: r.clock}
			holdLoop := controller.NewLoop(controller.Options{
				Name: loop.Name() + "Hold", Recorder: controller.NewLoggingRecorder(loop.Name()),
				Triggers: triggers, Sync: holds.sync,
			})
			var holding sync.WaitGroup
			defer holding.Wait()
			holding.Go(func() { holdLoop.Run(ctx, 1) })
			prober.run(ctx, func() {
				holdLoop.Enqueue(controller.DefaultKey)
				loop.Enqueue(controller.DefaultKey)
			})
		},
	})
	r.writer = writer{config: config, client: deps.Client, recorder: loop.Recorder()}
	return loop, nil
}

func triggersOf(config Config, deps Dependencies) controller.Triggers {
	podSelectors := config.PodSelectors()
	inNamespace := func(object metav1.Object) bool { return object.GetNamespace() == config.Namespace }
	isAccount := func(object metav1.Object) bool {
		return inNamespace(object) && object.GetName() == config.accountName()
	}
	isMember := func(node metav1.Object) bool { return matchesAny(config.NodeSelectors, node) }
	isGuardOrOperand := func(pod metav1.Object) bool { return inNamespace(pod) && matchesAny(podSelectors, pod) }

	triggers := controller.Triggers{
		{Informer: deps.Operator.Informer()},
		{Informer: deps.Budgets.Informer(), Concerns: inNamespace},
		{Informer: deps.ServiceAccounts.Informer(), Concerns: isAccount},
	}
	for _, nodes := range deps.Nodes {
		triggers = append(triggers, controller.Trigger{Informer: nodes.Informer(), Concerns: isMember})
	}
	for _, pods := range deps.Pods {
		triggers = append(triggers, controller.Trigger{Informer: pods.Informer(), Concerns: isGuardOrOperand})
	}
	return append(triggers, controller.Optional(deps.Conditional.Informers...)...)
}

func matchesAny(selectors []labels.Selector, object metav1.Object) bool {
	set := labels.Set(object.GetLabels())
	return slices.ContainsFunc(selectors, func(selector labels.Selector) bool { return selector.Matches(set) })
}
