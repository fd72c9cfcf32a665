package simulation

import (
	"slices"
	"strconv"

	"github.com/planeguard/planeguard/internal/guard/turn"
)

// owner is the script that locks one machine.
type owner struct {
	// waiting is the call that has not returned, and holding the one that was last granted. Either may be nil.
	waiting, holding *turn.Request
	// mustEnd is whether the owner may have a lock. A call whose process has died can still be granted.
	mustEnd bool
	// rebootDue means that the machine has yet to go down, which may be after the lock has been ended. falseAlarm means
	// that a call which has announced a reboot was given up, so that none may come.
	rebootDue, falseAlarm bool
	// seen is the budget as it was after the last answer, and since is when that answer was last known to hold.
	seen  *budget
	since moment
	// called is when the call began.
	called moment
	place  place
	busy   bool
}

// request makes a new call, also if the owner has the lock already.
func (w *world) request(m *machine, reboots bool) {
	w.event("the owner of %s asks for its lock, reboot: %t", m.name, reboots)
	o := &m.owner
	o.since, o.place = w.tick(), place{}
	o.called = o.since
	o.waiting = &turn.Request{Node: m.name, Owner: "owner", ID: strconv.Itoa(int(o.since)), Reboot: reboots}
	w.ask(m)
}

func (w *world) locksOf(m *machine) turn.Client {
	locks := turn.NewClient(&client{w: w, user: "owner of " + m.name}, names)
	locks.Now = w.Now
	return locks
}

func (w *world) ask(m *machine) {
	o := &m.owner
	o.busy = true
	w.wantsTurn(m)
	asked := w.decisionBegan()
	answer, err := w.locksOf(m).Ask(w.ctx, *o.waiting)
	o.busy = false
	w.note("the owner of %s asks: %s %q, %v", m.name, answer.Phase, answer.WaitingFor, err)
	switch {
	case err != nil:
		o.place = place{}
	case answer.Phase == turn.Granted:
		w.lockReturns(m)
		o.waiting, o.holding, o.mustEnd, o.place = nil, o.waiting, true, place{}
		o.rebootDue = o.rebootDue || o.holding.Reboot
	default:
		if o.seen = w.budget(); !w.isGrantedInCopy(m) {
			o.since = max(o.since, asked)
		}
		w.keepPlace(&o.place)
	}
}

// isGrantedInCopy reports whether the request has been decided, and a loss of the budget's entry would make that known.
func (w *world) isGrantedInCopy(m *machine) bool {
	copied, _ := turn.Read(nil, w.accounts.get(names.AccountName()))
	return copied.Find(*m.owner.waiting).Phase == turn.Granted
}

// decisionBegan returns the earliest moment at which a grant that nobody has seen yet can have been decided.
func (w *world) decisionBegan() moment {
	if w.operator.main.syncing {
		return w.operator.began
	}
	return w.tick()
}

// pollLocks has each owner that waits learn of an answer at once. A real one takes up to a second.
func (w *world) pollLocks() {
	for _, m := range w.machines {
		switch o := &m.owner; {
		case o.waiting == nil || o.busy:
		case o.seen != w.budget():
			w.ask(m)
		case !w.isGrantedInCopy(m):
			o.since = w.tick()
		}
	}
}

// endLock reports whether the owner has nothing left to end.
func (w *world) endLock(m *machine) bool {
	o, locks := &m.owner, w.locksOf(m)
	if !o.mustEnd {
		return true
	}
	o.holding, o.busy = nil, true // The work is over before the call, whether or not that succeeds.
	defer func() { o.busy = false }()
	record, err := locks.List(w.ctx)
	switch {
	case err != nil:
	case o.falseAlarm && !o.rebootDue && !m.failed():
		err = locks.Free(w.ctx, m.name)
	default:
		err = locks.End(w.ctx, turn.Request{Node: m.name, Owner: "owner"})
	}
	w.event("the owner of %s ends the lock, false alarm: %t: %v", m.name, o.falseAlarm, err)
	if err == nil && !slices.ContainsFunc(record.Of(m.name, turn.Lock), turn.Turn.Pending) {
		o.falseAlarm = o.falseAlarm && len(record.Of(m.name, turn.Lock)) > 0
		o.mustEnd = o.falseAlarm
	}
	return !o.mustEnd
}

func (w *world) giveUp(m *machine, withdraws bool) {
	o := &m.owner
	request := *o.waiting
	o.waiting, o.place, o.busy = nil, place{}, true
	w.event("the owner of %s gives up, and withdraws: %t", m.name, withdraws)
	if !withdraws || w.locksOf(m).Withdraw(w.ctx, request) != nil {
		o.mustEnd, o.falseAlarm = true, o.falseAlarm || request.Reboot
	}
	o.busy = false
}

// stepOwner is one move by the machine's owner.
func (w *world) stepOwner(m *machine) {
	switch o := &m.owner; {
	case o.busy:
	case o.waiting != nil && w.chance(12):
		w.giveUp(m, w.chance(60))
	case o.waiting != nil:
		w.ask(m)
	case o.rebootDue && w.chance(50):
		w.reboot(m)
	case o.holding != nil && w.chance(30):
		w.request(m, false)
	case o.mustEnd:
		w.endLock(m)
	case !o.rebootDue && m.labelled:
		w.request(m, w.chance(40))
	}
}
