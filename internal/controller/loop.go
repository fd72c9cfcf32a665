package controller

import (
	"context"
	"sync"
	"time"

	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/kube"
)

// DefaultKey stands for the controller as a whole. It is synced at the start, and then at least once a minute.
const DefaultKey = factory.DefaultQueueKey

// A failing sync is retried after FirstRetry, and then twice as late each time, up to maxRetry.
const (
	FirstRetry = 50 * time.Millisecond
	maxRetry   = 5 * time.Second
)

// Options describe a Loop.
type Options struct {
	Name     string
	Recorder events.Recorder
	Triggers Triggers
	// Sync returns when to sync the key again if no event comes first, or zero. An error is logged and retried.
	Sync func(ctx context.Context, key string) (requeueAfter time.Duration, err error)
	// Timeout, if set, bounds each sync.
	Timeout time.Duration
	// Workers is how many keys are synced at once. The default is one.
	Workers int
	// Background, if set, runs beside the workers until its context ends.
	Background func(context.Context)
}

// Loop is a library-go controller without the factory's traps. It waits for its caches for as long as that takes,
// where the factory ends the process after ten minutes. It retries within seconds, where the factory may wait for
// a quarter of an hour. It leaves no goroutine or event handler behind when it stops.
type Loop struct {
	factory.Controller
	options     Options
	syncContext factory.SyncContext
	backoff     workqueue.TypedRateLimiter[string]
	logger      klog.Logger
}

// NewLoop returns a Loop that has not started.
func NewLoop(options Options) *Loop {
	l := &Loop{
		options:     options,
		syncContext: factory.NewSyncContext(options.Name, options.Recorder),
		backoff:     workqueue.NewTypedItemExponentialFailureRateLimiter[string](FirstRetry, maxRetry),
	}
	l.Controller = factory.New().
		WithSyncContext(l.syncContext).
		ResyncEvery(time.Minute).
		WithSync(l.syncAndRetry).
		ToController(options.Name, options.Recorder)
	return l
}

// Recorder returns the event recorder that bears the controller's name.
func (l *Loop) Recorder() events.Recorder { return l.syncContext.Recorder() }

// Enqueue asks for a sync of the key.
func (l *Loop) Enqueue(key string) { l.syncContext.Queue().Add(key) }

// EnqueueAfter asks for a sync of the key after the delay. Requests made meanwhile are served by the same sync.
func (l *Loop) EnqueueAfter(key string, delay time.Duration) {
	l.syncContext.Queue().AddAfter(key, delay)
}

// Run returns when the context has ended and all work has stopped. It takes the number of workers from the Options.
func (l *Loop) Run(ctx context.Context, _ int) {
	defer l.syncContext.Queue().ShutDown()
	l.logger = klog.FromContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), l.options.Triggers.required()...) {
		return
	}
	defer l.options.Triggers.attach(l)()
	var background sync.WaitGroup
	defer background.Wait()
	if l.options.Background != nil {
		background.Go(func() { l.options.Background(ctx) })
	}
	l.Controller.Run(ctx, max(l.options.Workers, 1))
}

// Sync runs one sync and returns its error, for callers that drive a controller by hand.
func (l *Loop) Sync(ctx context.Context, syncContext factory.SyncContext) error {
	if l.options.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, l.options.Timeout)
		defer cancel()
	}
	requeueAfter, err := l.options.Sync(ctx, syncContext.QueueKey())
	if requeueAfter > 0 {
		syncContext.Queue().AddAfter(syncContext.QueueKey(), requeueAfter)
	}
	return err
}

// syncAndRetry never returns an error, since the factory would then retry at a pace of its own.
func (l *Loop) syncAndRetry(ctx context.Context, syncContext factory.SyncContext) error {
	key := syncContext.QueueKey()
	err := l.Sync(klog.NewContext(ctx, l.logger), syncContext)
	if err == nil {
		l.backoff.Forget(key)
		return nil
	}
	if !kube.IsStale(err) && ctx.Err() == nil {
		l.logger.Error(err, "Sync failed, and will be retried", "controller", l.Name(), "key", key)
	}
	l.EnqueueAfter(key, l.backoff.When(key))
	return nil
}
