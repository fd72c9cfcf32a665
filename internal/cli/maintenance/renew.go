package maintenance

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
)

// watchPeriod is how often the lock is looked at while the work goes on.
const watchPeriod = 2 * time.Second

// watchLock renews the lock, and warns at once if it is lost. stop looks a last time, and returns an error if it was.
func (o *options) watchLock(ctx context.Context, guards []guard) (stop func() error) {
	var lost error
	// The command outlasts a signal.
	stopRenewing := o.keepRenewing(context.WithoutCancel(ctx), guards, sync.OnceFunc(func() {
		lost = fmt.Errorf("the lock of %s was lost while the command ran, so another member may have gone "+
			"down meanwhile; check them with planeguard status", o.request.Node)
		fmt.Fprintf(o.stderr, "Warning: someone has ended or freed the lock of %s.\n", o.request.Node)
	}))
	return func() error {
		stopRenewing()
		return lost
	}
}

// keepRenewing calls onLoss whenever it finds that the lock has been ended or freed. stop renews it a last time, and
// returns the guards that have it then. A lock moves when its guard is replaced.
func (o *options) keepRenewing(ctx context.Context, guards []guard, onLoss func()) (stop func() []guard) {
	renewEach := func() (isGuardGone bool) {
		for _, g := range guards {
			// While a budget cannot be read nothing is known, and a lock that has been granted does not expire.
			lock, err := g.Renew(ctx, o.request)
			if err == nil && (!lock.Held() || lock.Phase == turn.Ended) {
				onLoss()
			}
			isGuardGone = isGuardGone || kube.IsNotFound(err, g.Guard.BudgetName())
		}
		return isGuardGone
	}
	renew := func() {
		if !renewEach() {
			return
		}
		if locked, err := o.findLocks(ctx, 0); err == nil {
			if guards = locked; len(guards) == 0 {
				onLoss()
			}
			renewEach()
		}
	}
	running, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for controller.Sleep(running, watchPeriod) {
			renew()
		}
	})
	return func() []guard {
		cancel()
		renewing.Wait()
		renew()
		return guards
	}
}
