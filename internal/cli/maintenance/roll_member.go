package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/roll"
)

var errOtherIsNext = errors.New("another member has to go first")

// take brings one member from whatever step it is at to Done. The request of the roller is that member's meanwhile.
func (r *roller) take(ctx context.Context, m *roll.Member) error {
	r.request.Node, r.request.ID = m.Node, ""
	if err := r.requireNoOtherRun(ctx, m); err != nil {
		return err
	}
	node, err := r.currentNode(ctx, m)
	// note says why the command is left out.
	end, note := turn.Client.Abandon, ""
	switch {
	case err != nil:
		return err
	case slices.Contains(r.skipped, m.Node):
		r.warnIfStillRunning(*m)
		note = "skipped"
	case m.Step == roll.Returning:
		end = turn.Client.End
	case node == nil:
		note = "its Node was deleted"
	default:
		if err := r.workUnlessRebooted(ctx, m); err != nil {
			return err
		} else if r.request.Reboot { // Otherwise only a command that has failed can have announced one.
			end = turn.Client.End
		}
	}
	if m.Step == roll.Pending { // A run that was killed at once may have left it a lock.
		err = r.endOwnLocks(ctx, end)
	} else {
		err = r.awaitBack(ctx, m, end)
	}
	if err == nil && note == "" {
		node, err = r.currentNode(ctx, m)
		m.Rejoins = err == nil && node == nil
	}
	if err != nil {
		return err
	}
	if err := r.save(ctx, m, roll.Done, note); err != nil {
		return err
	}
	r.say("%s: %s (%d of %d).", m.Node, cmp.Or(note, "done"), r.roll.CountDone(), len(r.roll.Members))
	return nil
}

// readNodeOf returns nil if the member's Node has been deleted, also if another has its name now.
func (r *roller) readNodeOf(ctx context.Context, m *roll.Member) (*corev1.Node, error) {
	node, err := kube.Get(ctx, r.Kube.CoreV1().Nodes().Get, m.Node)
	if node == nil || node.UID != m.UID {
		return nil, err
	}
	return node, err
}

// currentNode is readNodeOf, and outlasts an API server that goes down.
func (r *roller) currentNode(ctx context.Context, m *roll.Member) (node *corev1.Node, _ error) {
	err := r.retry(ctx, r.timeout, func(ctx context.Context) (err error) {
		node, err = r.readNodeOf(ctx, m)
		return err
	})
	return node, err
}

// ownLocks returns those that any run of this roll has on the member.
func (r *roller) ownLocks(guards []guard) (locks turn.Record) {
	for _, g := range guards {
		locks = append(locks, g.turns.Of(r.request.Node, turn.Lock)...)
	}
	return kube.Filter(locks.OwnedBy(r.request.Owner), turn.Turn.Held)
}

// requireNoOtherRun waits to see whether the process that has left the member at work still renews its lock.
func (r *roller) requireNoOtherRun(ctx context.Context, m *roll.Member) error {
	var first turn.Turn
	for m.Step != roll.Failed && m.Step != roll.Returning {
		locked, err := r.findLocks(ctx, r.timeout)
		lock := kube.Find(r.ownLocks(locked), func(t turn.Turn) bool { return t.Phase != turn.Ended })
		switch {
		case err != nil || time.Since(lock.RenewedAt.Time).Abs() > turn.RequestLifetime:
			return err
		case first.Phase == "":
			first = lock
		case !lock.RenewedAt.Equal(&first.RenewedAt):
			return roll.ErrChanged
		}
		r.progress("to see whether an earlier run is still at work on " + m.Node)
		if !controller.Sleep(ctx, watchPeriod) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// workUnlessRebooted first waits for a reboot that an earlier run may have begun.
func (r *roller) workUnlessRebooted(ctx context.Context, m *roll.Member) error {
	if m.RebootsFrom != nil {
		if hasRebooted, err := r.awaitReboot(ctx, m); err != nil {
			return err
		} else if hasRebooted {
			r.say("%s: has rebooted, so the command is not run again.", m.Node)
			return nil
		}
	}
	return r.work(ctx, m)
}

// work drains the member and runs the command, in the member's turn. After a failure the lock stays, since the command
// may have left something running there.
func (r *roller) work(ctx context.Context, m *roll.Member) error {
	member, err := r.findMember(ctx)
	if err == nil && r.drains { // A pod that the drain would refuse is named before anything is changed.
		_, err = r.podsToEvict(ctx, m.Node)
	}
	if err != nil {
		return err
	}
	r.request.EndsAtReboot = member.isThisMachine()
	if err := r.awaitTurn(ctx, m, member); err != nil {
		return err
	}
	r.grantedAt = time.Now()
	stopWatching := r.watchLock(ctx, member.guards)
	err = r.drainAndRun(ctx, m, member)
	return cmp.Or(err, stopWatching())
}

// awaitTurn gives way to a member that fails meanwhile, since the turn would never come.
func (r *roller) awaitTurn(ctx context.Context, m *roll.Member, member member) error {
	r.say("%s: asking for its turn.", m.Node)
	waiting, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for controller.Sleep(waiting, watchPeriod) {
			nodes, err := r.readNodes(waiting)
			next := r.roll.Remaining(nodes)[0]
			if err == nil && next.UID != m.UID && next.Among(nodes).Down {
				stop(errOtherIsNext)
			}
		}
	})
	err := r.lockMember(waiting, member, r.stderr)
	stop(nil)
	watching.Wait()
	if err != nil && errors.Is(context.Cause(waiting), errOtherIsNext) {
		return errOtherIsNext
	}
	return err
}

func (r *roller) drainAndRun(ctx context.Context, m *roll.Member, member member) error {
	earlier := m.Step
	step := earlier
	if r.drains && earlier == roll.Pending {
		step = roll.Draining
	}
	// This write shows whether another run has been here while this one waited.
	if err := cmp.Or(r.save(ctx, m, step, m.Message), context.Cause(ctx)); err != nil {
		return errors.Join(err, r.giveBack(ctx, member.guards))
	}
	if r.drains {
		if err := r.drain(ctx, m); err != nil {
			return err
		}
	}
	switch earlier {
	case roll.Running:
		r.say("%s: an earlier run was cut off during the command, whose outcome is not known. It is run again.", m.Node)
	case roll.Failed:
		r.say("%s: the command has failed in an earlier run. It is run again.", m.Node)
	default:
	}
	return r.runCommand(ctx, m)
}

// memberState is zero for a Node that is gone, or no member any more.
type memberState struct {
	roll.Node
	bootID string
}

func (r *roller) readState(ctx context.Context, m *roll.Member) (state memberState, _ error) {
	node, err := r.readNodeOf(ctx, m)
	if node == nil {
		return state, err
	}
	guards, err := r.readReportingGuards(ctx)
	return memberState{Node: describeNode(node, guards), bootID: node.Status.NodeInfo.BootID}, err
}

// endOwnLocks ends those of any run of this roll on the member.
func (r *roller) endOwnLocks(ctx context.Context, end func(turn.Client, context.Context, turn.Request) error) error {
	locked, err := r.findLocks(ctx, r.timeout)
	request := turn.Request{Node: r.request.Node, Owner: r.request.Owner, SettleSeconds: int32(defaultSettle.Seconds())}
	for _, g := range locked {
		if len(r.ownLocks([]guard{g})) > 0 {
			endHere := func(ctx context.Context) error { return end(g.Client, ctx, request) }
			err = cmp.Or(err, r.retry(ctx, r.timeout, endHere))
		}
	}
	return err
}

// awaitBack ends the lock, and returns once it is freed and the member is in service.
func (r *roller) awaitBack(
	ctx context.Context, m *roll.Member, end func(turn.Client, context.Context, turn.Request) error,
) error {
	if m.Step != roll.Returning {
		if err := r.save(ctx, m, roll.Returning, ""); err != nil {
			return err
		}
	}
	r.say("%s: waiting until it is back.", m.Node)
	if err := r.endOwnLocks(ctx, end); err != nil {
		return err
	}
	isOwn := func(t turn.Turn) bool { return t.Held() && t.Owner == r.request.Owner }
	err := r.awaitFreed(ctx, isOwn)
	if err == nil {
		err = r.uncordon(ctx, m)
	}
	if err == nil { // Someone may have freed the lock by force.
		err = r.awaitInService(ctx, m)
	}
	if err != nil {
		return fmt.Errorf("%s is not back: %w", m.Node, err)
	}
	return nil
}

func (r *roller) awaitInService(ctx context.Context, m *roll.Member) error {
	return turn.Poll(ctx, func() time.Duration { return r.timeout }, r.progress, func() error {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		state, err := r.readState(ctx, m)
		if err == nil && (state.Down || state.Out && !state.Cordoned) {
			return turn.RefusedError{Why: m.Node + " is not in service yet"}
		} else if err == nil && state.Cordoned {
			r.say("%s: stays cordoned, since that cordon is not this roll's.", m.Node)
		}
		return err
	})
}
