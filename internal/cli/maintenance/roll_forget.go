package maintenance

import (
	"context"
	"maps"
	"slices"

	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/roll"
)

// giveUp leaves the guard to free the lock once the member is back. It goes by the locks too, since a run that was
// killed at once has recorded nothing.
func (r *roller) giveUp(ctx context.Context) error {
	var guards []guard
	if err := r.retry(ctx, startPatience, func(ctx context.Context) (err error) {
		guards, err = r.readGuards(ctx)
		return err
	}); err != nil {
		return err
	}
	unrecorded := map[string]*roll.Member{}
	for _, g := range guards {
		for _, t := range g.turns.OwnedBy(r.request.Owner) {
			if !t.Held() { // It could still be granted.
				if err := g.Withdraw(ctx, t.Request); err != nil {
					return err
				}
			}
			unrecorded[t.Node] = &roll.Member{Node: t.Node, Step: roll.Pending}
		}
	}
	var members []*roll.Member
	for i, m := range r.roll.Members {
		if m.IsUnderWay() {
			members = append(members, &r.roll.Members[i])
			delete(unrecorded, m.Node)
		}
	}
	for _, m := range slices.AppendSeq(members, maps.Values(unrecorded)) {
		r.request.Node = m.Node
		if err := r.requireNoOtherRun(ctx, m); err != nil {
			return err
		}
		r.warnIfStillRunning(*m)
		if err := r.endOwnLocks(ctx, turn.Client.Abandon); err != nil {
			return err
		} else if err := r.uncordon(ctx, m); err != nil {
			return err
		}
		r.say("The lock of %s will be freed once that member is back.", m.Node)
	}
	if err := r.retry(ctx, r.timeout, r.store.Delete); err != nil {
		return err
	}
	r.say("The cluster has no record of roll %s now.", r.name)
	return nil
}

// warnIfStillRunning is for a member whose lock is to end although nobody has seen its command end.
func (r *roller) warnIfStillRunning(m roll.Member) {
	if m.Step == roll.Running {
		r.say("Warning: the command may still be running on %s. Once that member is skipped or the roll is given up, "+
			"nothing keeps another from going down meanwhile.", m.Node)
	}
}
