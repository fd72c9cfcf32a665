package nodelifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// asker puts a time limit on a provider, even on one that ignores its context.
type asker struct {
	provider Provider
	timeout  time.Duration
	// overdue has the Nodes whose last question is still open, so that such calls cannot pile up.
	overdue sync.Map
}

type answer struct {
	// state is empty if err is set.
	state State
	err   error
}

func (a *asker) ask(ctx context.Context, node *corev1.Node) answer {
	late := answer{err: fmt.Errorf("no answer within %s", a.timeout)}
	if open, found := a.overdue.Load(node.UID); found {
		select {
		case <-open.(chan struct{}):
		default:
			return late
		}
	}
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	var got answer
	done := make(chan struct{})
	go func() {
		defer close(done)
		got.state, got.err = a.provider.State(ctx, node.DeepCopy())
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	// A provider may mistake its own cancellation for a missing machine.
	if ctx.Err() != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			a.markOverdue(node.UID, done)
		}
		return late
	}
	if got.err != nil {
		return answer{err: got.err}
	}
	if got.state != Present && got.state != Stopped && got.state != Gone && got.state != NotMine {
		return answer{err: fmt.Errorf("unknown state %q", got.state)}
	}
	return got
}

func (a *asker) markOverdue(uid types.UID, done chan struct{}) {
	a.overdue.Store(uid, done)
	go func() {
		<-done
		a.overdue.CompareAndDelete(uid, done)
	}()
}
