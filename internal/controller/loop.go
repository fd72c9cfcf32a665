// Package controller contains what all of planeguard's controllers share. Each is a [Loop], woken by [Triggers], whose
// sync observes caches and the [Management] state, decides in a pure function with [Timers] as its memory, applies the
// result, and reports it through package conditions.
package controller

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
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
	// Timeout bounds each sync. The default is an hour.
	Timeout time.Duration
	// Workers is how many keys are synced at once. The default is one.
	Workers int
}

// Loop is a library-go controller without the factory's traps. It waits for its caches for as long as that takes,
// where the factory ends the process after ten minutes. It retries within seconds, where the factory may wait for
// a quarter of an hour. It leaves no goroutine or event handler behind when it stops.
type Loop struct {
	factory.Controller
	options     Options
	syncContext factory.SyncContext
	backoff     workqueue.TypedRateLimiter[string]
	beside      []*Loop
	tasks       sync.WaitGroup
	// Lifetime is Run's context. Before Run it is one that has ended.
	Lifetime context.Context
}

// NewLoop returns a Loop that has not started.
func NewLoop(options Options) *Loop {
	ended, end := context.WithCancel(context.Background())
	end()
	l := &Loop{
		options: options, Lifetime: ended,
		syncContext: factory.NewSyncContext(options.Name, options.Recorder),
		backoff:     workqueue.NewTypedItemExponentialFailureRateLimiter[string](FirstRetry, maxRetry),
	}
	l.Controller = factory.New().WithSyncContext(l.syncContext).ResyncEvery(time.Minute).WithSync(l.syncAndRetry).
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

// Go lets a sync start a task that outlasts it. The task ends with the Loop, or when stop is called. Both wait for it.
func (l *Loop) Go(task func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(l.Lifetime)
	done := make(chan struct{})
	l.tasks.Go(func() {
		defer close(done)
		task(ctx)
	})
	return func() {
		cancel()
		<-done
	}
}

// Beside returns a second Loop that runs whenever this one does, for work that must not queue behind this one's.
func (l *Loop) Beside(options Options) *Loop {
	options.Name, options.Recorder = l.Name()+options.Name, NewLoggingRecorder(l.Name())
	second := NewLoop(options)
	l.beside = append(l.beside, second)
	return second
}

// Report writes a controller's whole status, as one sync has found it.
type Report func(context.Context) error

// NewReporter returns a function that hands a Report to a second Loop, so that a write that fails or hangs delays
// no sync of this one. A Report is retried until it succeeds or a newer one replaces it.
func (l *Loop) NewReporter() func(Report) {
	var latest atomic.Pointer[Report]
	write := func(ctx context.Context, _ string) (_ time.Duration, err error) {
		report := latest.Load()
		if report != nil {
			err = (*report)(ctx)
		}
		if err == nil {
			latest.CompareAndSwap(report, nil)
		}
		return 0, err
	}
	reporter := l.Beside(Options{Name: "Status", Sync: write, Timeout: l.options.Timeout})
	return func(report Report) {
		latest.Store(&report)
		reporter.Enqueue(DefaultKey)
	}
}

// Run returns when the context has ended and all work has stopped. It takes the number of workers from the Options.
func (l *Loop) Run(ctx context.Context, _ int) {
	defer l.syncContext.Queue().ShutDown()
	defer l.tasks.Wait()
	l.Lifetime = ctx
	for _, second := range l.beside {
		l.tasks.Go(func() { second.Run(ctx, 1) })
	}
	for _, trigger := range l.options.Triggers {
		if !trigger.Optional && !cache.WaitForCacheSync(ctx.Done(), trigger.Informer.HasSynced) {
			return
		}
	}
	for _, trigger := range l.options.Triggers {
		defer trigger.attach(l)()
	}
	l.Controller.Run(ctx, max(l.options.Workers, 1))
}

// Sync runs one sync and returns its error, for callers that drive a controller by hand.
func (l *Loop) Sync(ctx context.Context, syncContext factory.SyncContext) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(l.options.Timeout, time.Hour))
	defer cancel()
	requeueAfter, err := l.options.Sync(ctx, syncContext.QueueKey())
	if requeueAfter > 0 {
		syncContext.Queue().AddAfter(syncContext.QueueKey(), requeueAfter)
	}
	return err
}

// syncAndRetry never returns an error, since the factory would then retry at a pace of its own.
func (l *Loop) syncAndRetry(ctx context.Context, syncContext factory.SyncContext) error {
	key := syncContext.QueueKey()
	logger := klog.FromContext(l.Lifetime)
	err := l.Sync(klog.NewContext(ctx, logger), syncContext)
	if err == nil {
		l.backoff.Forget(key)
		return nil
	}
	if !kube.IsStale(err) && ctx.Err() == nil {
		logger.Error(err, "Sync failed, and will be retried", "controller", l.Name(), "key", key)
	}
	l.EnqueueAfter(key, l.backoff.When(key))
	return nil
}
