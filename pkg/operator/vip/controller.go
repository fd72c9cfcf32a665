package vip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/loadbalancer"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// ControllerName is the prefix of the conditions Available, Degraded and Progressing on the operator's resource.
// They are there only while there is a pool.
const ControllerName = "VirtualIP"

const parallelPools = 16

type reconciler struct {
	*controller.Loop
	config     Config
	deps       Dependencies
	management *controller.ManagementReader
	// These two are nil without Dependencies.ServiceClient.
	services      *serviceCaches
	serviceWriter *loadbalancer.Writer
	// clusters is nil without Dependencies.ClusterClient.
	clusters *clusterCache

	// The rest is what the last sync left. Losing it only restarts some waits.
	last    snapshot
	pools   map[types.UID]*poolState
	summary summary
	// serviceFailure is why some Service's status cannot be written, or nil.
	serviceFailure error
}

// poolState is the last sync of one pool.
type poolState struct {
	pool       *pool
	allocation allocation
	plan       plan
	// stored is the pool as our last write left it, which the cache may not show yet.
	stored *v1alpha1.VirtualIPPool
	// failure is why the plan could not be written, or nil.
	failure error
	// The config has a back-off of its own, so that no other object's failure delays the move of an address.
	statusWrites, configWrites, otherWrites backoff
	recheckAt                               time.Time
}

// New returns the controller of every pool in the cluster, or an error that names every bad field.
func New(config Config, deps Dependencies) (factory.Controller, error) {
	if errs := append(config.validate(), deps.validate()...); len(errs) > 0 {
		return nil, fmt.Errorf("virtual IP controller: %w", errs.ToAggregate())
	}
	config.DegradedAfter = cmp.Or(config.DegradedAfter, 2*time.Minute)
	c := &reconciler{config: config, deps: deps}
	c.management = controller.NewManagementReader(deps.Operator, controller.Conditionals(deps.Conditional))
	triggers := c.triggers()
	if deps.ServiceClient != nil {
		c.services = newServiceCaches(deps.ServiceClient, func() <-chan struct{} { return c.Lifetime.Done() })
		triggers = append(triggers, c.services.triggers()...)
	}
	if deps.ClusterClient != nil {
		c.clusters = newClusterCache(deps.ClusterClient, func() context.Context { return c.Lifetime })
		pauseChanged := func(a, b metav1.Object) bool { return isPaused(a) != isPaused(b) }
		triggers = append(triggers,
			controller.Trigger{Informer: c.clusters.informer, Changed: pauseChanged, Optional: true})
	}
	c.Loop = controller.NewLoop(controller.Options{
		Name: ControllerName, Recorder: deps.Recorder, Triggers: triggers, Sync: c.sync,
	})
	if deps.ServiceClient != nil {
		c.serviceWriter = loadbalancer.NewWriter(c.Loop, deps.ServiceClient)
	}
	return c, nil
}

func (c *reconciler) sync(ctx context.Context, _ string) (time.Duration, error) {
	s, err := c.observe()
	if err != nil {
		return 0, err
	}
	states := make(map[types.UID]*poolState, len(s.pools))
	var group errgroup.Group
	group.SetLimit(parallelPools)
	allocations := allocate(c.config, s)
	c.assign(s, allocateServices(c.config, s, allocations, time.Now()))
	for i, allocated := range allocations {
		p := s.pools[i]
		state := cmp.Or(c.pools[p.UID], &poolState{})
		states[p.UID] = state
		if p != state.pool || !reflect.DeepEqual(allocated, state.allocation) || !time.Now().Before(state.recheckAt) {
			group.Go(func() error {
				c.syncPool(ctx, s, p, allocated, state)
				return nil // A pool's failure is in its state.
			})
		}
	}
	_ = group.Wait()
	c.last = s
	c.pools = states

	err = c.reportOperator(ctx, s.management, kube.Map(s.pools, func(p *pool) *poolState { return states[p.UID] }))
	if s.management.State != operatorv1.Unmanaged {
		err = errors.Join(err, c.removeAbandoned(ctx, s.abandoned))
	}
	recheck := controller.Soonest(s.management.Recheck, c.summary.outages.NextExpiry(), c.summary.faults.NextExpiry())
	if s.services == nil {
		recheck = controller.Soonest(recheck, c.services.recheck())
	} else if slices.ContainsFunc(c.services.last, (*loadbalancer.Assignment).AwaitsCheck) {
		recheck = controller.Soonest(recheck, loadbalancer.CheckPatience)
	}
	for _, state := range states {
		recheck = controller.Soonest(recheck, max(time.Until(state.recheckAt), time.Millisecond))
		if state.pool.pause.isPending { // No event tells that the list is empty, or has failed.
			recheck = controller.Soonest(recheck, minBackoff/4)
		}
	}
	return recheck, err
}

// assign has the Services told of their addresses while the agents are, since neither needs the other to be first.
func (c *reconciler) assign(s snapshot, assignments []*loadbalancer.Assignment) {
	if s.services == nil {
		return
	} else if s.management.State != operatorv1.Managed {
		assignments = nil
	}
	c.services.last = assignments
	c.serviceFailure = c.serviceWriter.Write(assignments)
}

func (c *reconciler) syncPool(ctx context.Context, s snapshot, p *pool, allocated allocation, state *poolState) {
	now := time.Now()
	state.pool = p
	state.stored = p.VirtualIPPool
	state.allocation = allocated
	state.plan = decide(c.config, s, p, allocated, state.plan.memory, now)

	err := c.apply(ctx, state)
	if !kube.IsStale(err) {
		err = cmp.Or(err, c.writeStatus(ctx, state, state.plan.conditions(err)))
	}
	// After a conflict the cache is behind, and its catching up brings another sync.
	if !kube.IsStale(err) {
		state.failure = err
	}
	recheck := controller.Soonest(state.plan.recheck, time.Minute)
	// An object that is created, and deleted again before the next sync, leaves the snapshot unchanged.
	if err != nil || state.plan.objects.complete() && !p.complete() {
		recheck = min(recheck, minBackoff)
	}
	state.recheckAt = now.Add(recheck)
}

func (c *reconciler) triggers() controller.Triggers {
	nodeChanged := func(a, b metav1.Object) bool { return !sameNode(a.(*corev1.Node), b.(*corev1.Node)) }
	all := c.management.Triggers(
		controller.Trigger{Informer: c.deps.Pools.Informer()},
		controller.Trigger{Informer: c.deps.Nodes.Informer(), Changed: nodeChanged})
	hasLabel := func(object metav1.Object) bool { return object.GetLabels()[Label] != "" }
	core, rbac := c.deps.Objects.Core().V1(), c.deps.Objects.Rbac().V1()
	for _, informer := range []factory.Informer{
		core.Pods().Informer(), core.ConfigMaps().Informer(), core.ServiceAccounts().Informer(),
		rbac.Roles().Informer(), rbac.RoleBindings().Informer(), c.deps.Objects.Apps().V1().DaemonSets().Informer(),
	} {
		all = append(all, controller.Trigger{Informer: informer, Concerns: hasLabel})
	}
	return append(all, controller.On(c.deps.PolicyInformers...)...)
}

// sameNode compares all that the controller reads of a Node, so a heartbeat is no change.
func sameNode(a, b *corev1.Node) bool {
	sameTaint := func(x, y corev1.Taint) bool { return x.MatchTaint(&y) && x.Value == y.Value }
	return a == b || a.Name == b.Name && a.Spec.Unschedulable == b.Spec.Unschedulable &&
		kube.IsNodeReady(a) == kube.IsNodeReady(b) && lacksNetwork(a) == lacksNetwork(b) &&
		maps.Equal(a.Labels, b.Labels) &&
		slices.Equal(a.Status.Addresses, b.Status.Addresses) &&
		slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, sameTaint)
}
