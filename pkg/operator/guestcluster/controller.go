package guestcluster

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/openshift/library-go/pkg/controller/factory"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster/internal/infrastructure"
)

// ControllerName is the prefix of the conditions CleanupBlocked, CleanupPending, Degraded, Provisioned and Reachable
// on the operator's resource. They are there only while there is a guest, and no guest can set Degraded.
const ControllerName = "GuestCluster"

const (
	// syncWorkers talk only to the host. There are several because a kind's webhook may hang.
	syncWorkers = 16
	// newsPause gathers news into one write, and bounds the writes that a restless guest can cause.
	newsPause = 500 * time.Millisecond
)

type reconciler struct {
	// Controller has a key for each guest, and the default key for the operator's conditions.
	factory.Controller
	deps        Dependencies
	syncContext factory.SyncContext
	triggers    controller.Triggers
	crew        *crew
	// adoptions has a rate limiter for each guest.
	adoptions sync.Map
	// tracker is set by Run.
	tracker *infrastructure.Tracker

	mandate controller.ManagementReader
	// applied is the decision that every guest has been queued under.
	applied conditional.Decision
}

// New returns the controller of every guest, or an error that names every bad field.
// It picks its own number of workers, and waits for its caches for as long as that takes.
func New(config Config, deps Dependencies) (factory.Controller, error) {
	if errs := append(config.validate(), deps.validate()...); len(errs) > 0 {
		return nil, fmt.Errorf("guest cluster controller: %w", errs.ToAggregate())
	}
	c := &reconciler{
		deps: deps, syncContext: factory.NewSyncContext(ControllerName, deps.Recorder),
		mandate: controller.ManagementReader{Operator: deps.Operator, Conditional: deps.Conditional},
	}
	queue := c.syncContext.Queue()
	c.crew = &crew{
		deps: deps, period: cmp.Or(config.PollPeriod, 10*time.Second), workers: map[string]*worker{},
		wake: func(key string) { queue.AddAfter(key, newsPause) },
	}
	c.triggers = append(controller.Optional(deps.Conditional.Informers...), controller.Trigger{Informer: deps.Guests.Informer(), Wake: func(key string) {
		queue.Add(key)
		queue.AddAfter(factory.DefaultQueueKey, newsPause)
	}})
	if deps.Operator != nil {
		c.triggers = append(c.triggers, controller.Trigger{Informer: deps.Operator.Informer()})
	}
	c.Controller = factory.New().
		WithSyncContext(c.syncContext).
		WithPostStartHooks(func(ctx context.Context, _ factory.SyncContext) error {
			return c.triggers.Run(ctx, func() { queue.Add(factory.DefaultQueueKey) })
		}).
		ResyncEvery(time.Minute).
		WithSync(c.sync).
		ToController(ControllerName, deps.Recorder)
	return c, nil
}

func (c *reconciler) Run(ctx context.Context, _ int) {
	defer c.syncContext.Queue().ShutDown()
	// Not through the factory, which would end the process if an upgrade had left out the CRD.
	for _, informer := range c.triggers.Awaited() {
		if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			return
		}
	}
	c.tracker = infrastructure.NewTracker(ctx, c.deps.Dynamic, func(key string) { c.syncContext.Queue().Add(key) })
	c.crew.lifetime = ctx
	c.Controller.Run(ctx, syncWorkers)
	c.crew.running.Wait()
}

func (c *reconciler) sync(ctx context.Context, syncContext factory.SyncContext) error {
	m, err := c.mandate.Read()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	key, recheck := syncContext.QueueKey(), m.Recheck
	if key == factory.DefaultQueueKey {
		err = c.report(ctx, m)
	} else {
		recheck, err = c.syncGuest(ctx, key, m)
	}
	if recheck > 0 {
		syncContext.Queue().AddAfter(key, recheck)
	}
	return err
}

// report writes the operator's conditions, and passes a change of mandate on to the guests.
func (c *reconciler) report(ctx context.Context, m controller.Management) error {
	guests, err := c.deps.Guests.Lister().List(labels.Everything())
	if err != nil {
		return err
	}
	changed := c.applied != m.Decision
	c.applied = m.Decision
	if changed {
		for _, guest := range guests {
			c.syncContext.Queue().Add(keyOf(guest))
		}
	}
	if c.deps.Operator == nil {
		return nil
	}
	return conditions.Apply(ctx, c.deps.Operator, factory.ControllerFieldManager(ControllerName, "reportStatus"), summarise(m, guests))
}

func keyOf(guest *v1alpha1.GuestCluster) string {
	return cache.MetaObjectToName(guest).String()
}
