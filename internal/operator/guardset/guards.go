package guardset

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync/atomic"

	operatorv1 "github.com/openshift/api/operator/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"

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
	status     *guard.Status
	conditions []operatorv1.OperatorCondition
}

// runningGuard is one guard's controller.
type runningGuard struct {
	launch launch
	client *guardClient
	status atomic.Pointer[guard.Status]
	// stop returns when the controller has stopped.
	stop func()
}

// namespaceInformers has the budgets and service accounts of one namespace, for all the guards there.
type namespaceInformers struct {
	factory informers.SharedInformerFactory
	stop    func()
}

func (c *Controller) informersOf(namespace string) informers.SharedInformerFactory {
	if _, exists := c.namespaces[namespace]; !exists {
		factory := kube.NewInformers(c.deps.Kube, namespace, labels.Everything())
		factory.Policy().V1().PodDisruptionBudgets().Informer()
		factory.Core().V1().ServiceAccounts().Informer()
		c.namespaces[namespace] = namespaceInformers{factory: factory, stop: c.Go(func(ctx context.Context) {
			factory.Start(ctx.Done())
			<-ctx.Done()
		})}
	}
	return c.namespaces[namespace].factory
}

// start runs a guard's controller in place of any earlier one, with informers that see only what it needs.
func (c *Controller) start(l launch) error {
	c.stop(l.id())
	g := &runningGuard{launch: l, client: &guardClient{
		OperatorClient: c.deps.Operator, planeGuards: c.deps.PlaneGuards, changed: c.reportSoon,
	}}
	var factories []informers.SharedInformerFactory
	watch := func(selector labels.Selector) informers.SharedInformerFactory {
		factory := kube.NewInformers(c.deps.Kube, l.config.Namespace, selector)
		factories = append(factories, factory)
		return factory
	}
	namespace := c.informersOf(l.config.Namespace)
	deps := guard.Dependencies{
		Client: c.deps.Kube, Operator: g.client, Recorder: c.deps.Recorder, OnLock: c.deps.OnLock,
		Budgets:         namespace.Policy().V1().PodDisruptionBudgets(),
		ServiceAccounts: namespace.Core().V1().ServiceAccounts(),
		AgentObjects:    watch(labels.Set{guard.AgentLabel: l.config.Name}.AsSelector()),
		OtherGuards:     func() (earlier, later []guard.Status) { return c.statusesAround(l.id()) },
		OnStatus: func(status guard.Status) {
			previous := g.status.Swap(&status)
			if !reflect.DeepEqual(previous, &status) {
				c.reportSoon()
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
	c.running.Store(l.id(), g)
	return nil
}

func (c *Controller) stop(id guardID) {
	if g := c.running.Get(id); g != nil {
		g.stop()
		c.running.Delete(id)
	}
	for other := range c.running.All {
		if other.Namespace == id.Namespace {
			return
		}
	}
	if shared, exists := c.namespaces[id.Namespace]; exists {
		shared.stop()
		delete(c.namespaces, id.Namespace)
	}
}

// statusesAround goes by the order in which planeguard maintenance locks the guards too.
func (c *Controller) statusesAround(id guardID) (earlier, later []guard.Status) {
	for other, g := range c.running.All {
		order := cmp.Or(cmp.Compare(other.Namespace, id.Namespace), cmp.Compare(other.Name, id.Name))
		if status := g.status.Load(); status != nil && order < 0 {
			earlier = append(earlier, *status)
		} else if status != nil && order > 0 {
			later = append(later, *status)
		}
	}
	return earlier, later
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
