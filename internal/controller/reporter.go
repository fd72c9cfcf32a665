package controller

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/openshift/library-go/pkg/operator/events"
)

const reportTimeout = 30 * time.Second

// Report writes a controller's whole status, as one sync has found it.
type Report func(context.Context) error

// Reporter writes status on a worker of its own, so that a write that fails or hangs delays no sync.
type Reporter struct {
	loop    *Loop
	pending atomic.Pointer[Report]
}

// NewReporter returns a Reporter that has not started.
func NewReporter(name string, recorder events.Recorder) *Reporter {
	r := &Reporter{}
	r.loop = NewLoop(Options{Name: name + "Status", Recorder: recorder, Sync: r.sync})
	return r
}

// Submit replaces any report that is still waiting. A report is retried until it succeeds or is replaced.
func (r *Reporter) Submit(report Report) {
	r.pending.Store(&report)
	r.loop.Enqueue(DefaultKey)
}

// Run writes the reports, one at a time, until the context ends.
func (r *Reporter) Run(ctx context.Context) { r.loop.Run(ctx, 1) }

func (r *Reporter) sync(ctx context.Context, _ string) (time.Duration, error) {
	report := r.pending.Swap(nil)
	if report == nil {
		return 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	err := (*report)(ctx)
	if err != nil {
		r.pending.CompareAndSwap(nil, report)
	}
	return 0, err
}
