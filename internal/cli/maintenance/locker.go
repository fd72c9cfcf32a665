package maintenance

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// Locker lets another command work on a member in its turn. That command adds the flags of its Connection, and
// connects.
type Locker struct{ options }

// SetUp says where to tell of waits, and how long to wait for a turn, and then for the member to be back.
func (l *Locker) SetUp(progress io.Writer, timeout time.Duration) {
	l.stderr, l.timeout, l.Role = progress, timeout, "planeguard-maintenance"
}

// Guards returns the status of each guard, and the turns of them all. There are none if planeguard is not installed.
func (l *Locker) Guards(ctx context.Context) (reported []v1alpha1.GuardStatus, turns turn.Record, _ error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	guards, err := l.readGuards(ctx)
	if errors.Is(err, errNotInstalled) {
		return nil, nil, nil
	}
	for _, g := range guards {
		reported, turns, err = append(reported, g.reported), slices.Concat(turns, g.turns), cmp.Or(err, g.checkBudget())
	}
	return reported, turns, err
}

// InTurn takes the lock, calls work, and waits until the member is back. The request must end unless it is renewed,
// since that is all that ends it once the context has.
func (l *Locker) InTurn(ctx context.Context, request turn.Request, work func(context.Context) error) error {
	l.request = request
	member, err := l.findMember(ctx)
	if err == nil {
		err = l.lockMember(ctx, member, l.stderr)
	}
	if err != nil {
		return err
	}
	// Its loss is no fault: it ends if the work stalls the API server, and the member then counts as down.
	stopRenewing := l.keepRenewing(ctx, member.guards, func() {})
	err = work(ctx)
	guards := stopRenewing()
	if ctx.Err() != nil { // A request may still be on its way.
		return cmp.Or(err, context.Cause(ctx))
	}
	if err := cmp.Or(err, l.endLocks(ctx, guards, giveBackPatience)); err != nil {
		return err
	}
	return l.awaitReturn(ctx, l.stderr)
}
