package guardset

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"

	operatorapply "github.com/openshift/client-go/operator/applyconfigurations/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// launch is what a guard's controller is started with.
type launch struct {
	config   guard.Config
	topology *conditional.Pair
	// resumed is whether it only takes over from an earlier leader's, and so is not caused by an edit.
	resumed bool
}

func (l launch) id() guardID { return guardID{Namespace: l.config.Namespace, Name: l.config.Name} }

// guardState is a running guard at one moment. The status is nil until the guard's first sync has ended.
type guardState struct {
	launch
	status *guard.Status
}

// runningGuard is one guard's controller. It is also the controller's operator client.
type runningGuard struct {
	v1helpers.OperatorClient
	launch launch
	status atomic.Pointer[guard.Status]
	// moved is set while a guard of the same name in another namespace owns the conditions.
	moved atomic.Bool
	// stop returns when the controller has stopped.
	stop func()
}

func (g *runningGuard) ApplyOperatorStatus(
	ctx context.Context, fieldManager string, status *operatorapply.OperatorStatusApplyConfiguration,
) error {
	if g.moved.Load() {
		return nil
	}
	return g.OperatorClient.ApplyOperatorStatus(ctx, fieldManager, status)
}

// start runs a guard's controller in place of any earlier one, with informers that see only what it needs.
func (c *Controller) start(l launch) error {
	c.stop(l.id())
	g := &runningGuard{OperatorClient: c.deps.Operator, launch: l}
	var factories []informers.SharedInformerFactory
	watch := func(selector labels.Selector) informers.SharedInformerFactory {
		factory := kube.NewInformers(c.deps.Kube, l.config.Namespace, selector)
		factories = append(factories, factory)
		return factory
	}
	namespace := watch(labels.Everything())
	deps := guard.Dependencies{
		Client: c.deps.Kube, Operator: g, Recorder: c.deps.Recorder, OnLock: c.deps.OnLock,
		Budgets:         namespace.Policy().V1().PodDisruptionBudgets(),
		ServiceAccounts: namespace.Core().V1().ServiceAccounts(),
		AgentObjects:    watch(labels.Set{guard.AgentLabel: l.config.Name}.AsSelector()),
		OnStatus: func(status guard.Status) {
			previous := g.status.Swap(&status)
			if !reflect.DeepEqual(previous, &status) {
				c.Enqueue(controller.DefaultKey)
			}
		},
	}
	for _, selector := range l.config.MemberSelectors() {
		deps.Nodes = append(deps.Nodes, watch(selector).Core().V1().Nodes())
	}
	for _, selector := range l.config.PodSelectors() {
		deps.Pods = append(deps.Pods, watch(selector).Core().V1().Pods())
	}
	deps.Conditional = conditionalOf(l, deps)
	guardController, err := guard.New(l.config, deps)
	if err != nil {
		return err
	}
	g.stop = c.Go(func(ctx context.Context) {
		for _, factory := range factories {
			factory.Start(ctx.Done())
		}
		guardController.Run(ctx, 1)
	})
	c.running[l.id()] = g
	return nil
}

func (c *Controller) stop(id guardID) {
	if g := c.running[id]; g != nil {
		g.stop()
		delete(c.running, id)
	}
}

// conditionalOf returns the check that keeps a guard off a single-node cluster.
func conditionalOf(l launch, deps guard.Dependencies) conditional.Pair {
	switch {
	case l.topology == nil:
		return conditional.Pair{Create: func() (bool, error) { return len(ownObjects(l.config, deps)) > 0, nil }}
	case l.topology.Delete == nil:
		return conditional.Pair{Delete: func() (bool, error) { return isSingleNode(l.config, deps) }}
	}
	return *l.topology
}

// isSingleNode counts the members. A cluster that has lost all but one of them is not a single-node cluster.
func isSingleNode(config guard.Config, deps guard.Dependencies) (bool, error) {
	listers := kube.Map(deps.Nodes, func(n coreinformers.NodeInformer) kube.Lister[*corev1.Node] { return n.Lister() })
	if len(kube.ListUnion(listers, labels.Everything())) != 1 {
		return false, nil
	}
	if config.ExpectedMembers > 0 {
		return config.ExpectedMembers == 1, nil
	}
	remembersMore := func(object metav1.Object) bool { return kube.RememberedMembers(object) > 1 }
	return !slices.ContainsFunc(ownObjects(config, deps), remembersMore), nil
}

// ownObjects returns the guard's budget and service account, where they exist.
func ownObjects(config guard.Config, deps guard.Dependencies) (objects []metav1.Object) {
	budgets, accounts := deps.Budgets.Informer().GetStore(), deps.ServiceAccounts.Informer().GetStore()
	for _, item := range append(budgets.List(), accounts.List()...) {
		if object := item.(metav1.Object); object.GetLabels()[guard.NameLabel] == config.Name {
			objects = append(objects, object)
		}
	}
	return objects
}
