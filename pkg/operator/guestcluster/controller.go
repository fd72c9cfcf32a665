package guestcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster/internal/infrastructure"
)

// ControllerName is the prefix of the conditions CleanupBlocked, CleanupPending, Degraded, Provisioned and Reachable
// on the operator's resource. They are there only while there is a guest, and no guest can set Degraded.
const ControllerName = "GuestCluster"

const (
	// concurrentSyncs is above one because the webhook of some kind of infrastructure may hang.
	concurrentSyncs = 16
	// batchDelay gathers changes into one status write, and so bounds the writes that a guest can cause.
	batchDelay     = 500 * time.Millisecond
	requestTimeout = 10 * time.Second
)

// reconciler has a key for each guest, and the default key for the operator's conditions.
type reconciler struct {
	*controller.Loop
	config     Config
	deps       Dependencies
	management *controller.ManagementReader
	tracker    *infrastructure.Tracker
	// The queue never gives one guest's key to two syncs at once.
	guests kube.SyncMap[string, *guestState]
	// queuedState is the management state that every guest has been queued under.
	queuedState operatorv1.ManagementState
}

// guestState is what the controller keeps for one guest between syncs.
type guestState struct {
	memory memory
	// worker is the latest, which may have ended, or one that never ran.
	worker *worker
}

// New returns the controller of every guest, or an error that names every bad field.
// It picks its own number of workers, and waits for its caches for as long as that takes.
func New(config Config, deps Dependencies) (factory.Controller, error) {
	if errs := validate(config, deps); len(errs) > 0 {
		return nil, fmt.Errorf("guest cluster controller: %w", errs.ToAggregate())
	}
	config.PollPeriod = cmp.Or(config.PollPeriod, 10*time.Second)
	c := &reconciler{config: config, deps: deps}
	c.management = controller.NewManagementReader(deps.Operator, controller.Conditionals(deps.Conditional))
	triggers := c.management.Triggers(controller.Trigger{Informer: deps.Guests.Informer(), Wake: func(key string) {
		c.Enqueue(key)
		c.EnqueueAfter(controller.DefaultKey, batchDelay)
	}})
	c.Loop = controller.NewLoop(controller.Options{
		Name: ControllerName, Recorder: deps.Recorder, Triggers: triggers, Sync: c.sync,
		Workers: concurrentSyncs, Timeout: requestTimeout,
	})
	c.tracker = infrastructure.NewTracker(deps.Dynamic, c.Enqueue)
	return c, nil
}

func (c *reconciler) sync(ctx context.Context, key string) (time.Duration, error) {
	m, err := c.management.Read()
	if err != nil {
		return 0, err
	}
	if key == controller.DefaultKey {
		return m.Recheck, c.syncOperator(ctx, m)
	}
	state := cmp.Or(c.guests.Get(key), &guestState{worker: &worker{}})
	c.guests.Store(key, state)
	// The other half of the time is kept for putting a failure in the status.
	applyCtx, cancel := context.WithTimeout(ctx, requestTimeout/2)
	defer cancel()

	s := c.observe(applyCtx, key, m, state.worker.currentState())
	p := decide(c.config, s, state.memory, time.Now())
	if err := c.apply(applyCtx, key, state, s, p); kube.IsStale(err) {
		return 0, err
	} else if err != nil {
		p.blocked = conditions.Found("RequestFailing", "The operator cannot %s, and will try again: %v", p.action, err)
		return 0, errors.Join(p.blocked, c.report(ctx, s, p))
	}
	state.memory = p.memory
	if s.guest == nil || s.unmanaged() || p.action != actionNone {
		return p.requeueAfter, nil // After a write the snapshot is out of date, so the next sync reports.
	}
	return p.requeueAfter, c.report(ctx, s, p)
}

// syncOperator passes a change of management state on to the guests, and writes the operator's conditions.
func (c *reconciler) syncOperator(ctx context.Context, m controller.Management) error {
	guests := kube.List(c.deps.Guests.Lister(), labels.Everything())
	if c.queuedState != m.State {
		c.queuedState = m.State
		for _, guest := range guests {
			c.Enqueue(keyOf(guest))
		}
	}
	slices.SortFunc(guests, func(a, b *v1alpha1.GuestCluster) int { return cmp.Compare(keyOf(a), keyOf(b)) })
	if c.deps.OnStatus != nil {
		c.deps.OnStatus(Status{Active: m.State == operatorv1.Managed, Guests: slices.Clone(guests)})
	}
	if c.deps.Operator == nil {
		return nil
	}
	return conditions.Apply(ctx, c.deps.Operator, conditions.FieldManager(ControllerName), summarise(m, guests))
}

func keyOf(guest *v1alpha1.GuestCluster) string { return cache.MetaObjectToName(guest).String() }
