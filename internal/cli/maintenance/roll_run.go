package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/roll"
)

// exitDisconnected is ssh's exit code when it loses its connection, and also when it gets none.
const exitDisconnected = 255

// confirmIfOld has the rule asked again if its yes is no longer fresh, as after a drain. Another member may have failed
// meanwhile.
func (r *roller) confirmIfOld(ctx context.Context) error {
	if time.Since(r.grantedAt) <= turn.GrantLifetime {
		return nil
	}
	locked, err := r.findLocks(ctx, r.timeout)
	if err == nil && len(r.ownLocks(locked)) == 0 {
		err = turn.RefusedError{Why: "someone has freed its lock"}
	}
	for _, g := range locked {
		if err == nil {
			err = g.Confirm(ctx, r.request, r.timeout)
		}
	}
	if err != nil {
		return fmt.Errorf("%s may no longer go: %w", r.request.Node, err)
	}
	r.grantedAt = time.Now()
	return nil
}

// recordStart returns when the command may start. It returns the Node's boot ID if a reboot would show its success.
func (r *roller) recordStart(ctx context.Context, m *roll.Member) (bootID *string, _ error) {
	if err := r.confirmIfOld(ctx); err != nil {
		return nil, err
	}
	var before memberState
	if err := r.retry(ctx, r.timeout, func(ctx context.Context) (err error) {
		before, err = r.readState(ctx, m)
		return err
	}); err != nil {
		return nil, err
	}
	// The reboot of a member that was down may be someone's repair, and shows nothing of the command.
	if r.request.Reboot && !before.Down {
		bootID = &before.bootID
	}
	if m.RebootsFrom = nil; r.request.EndsAtReboot { // This process would not outlast it.
		m.RebootsFrom = bootID
	}
	if err := r.save(ctx, m, roll.Running, ""); err != nil {
		return nil, err
	}
	return bootID, r.confirmIfOld(ctx) // Whatever has held up these requests may have been another member's failure.
}

// runCommand returns nil once the command's success is recorded.
func (r *roller) runCommand(ctx context.Context, m *roll.Member) error {
	bootID, err := r.recordStart(ctx, m)
	if err != nil {
		return err
	}
	words := r.commandFor(m.Node)
	r.say("%s: running %s", m.Node, describeCommand(words))
	program := newProgram(words)
	program.Stderr, program.Env = r.display.out, append(os.Environ(), nodeVariable+"="+m.Node)
	r.display.hide()
	code, failure := runProgram(ctx, program)
	if code == exitDisconnected && bootID != nil && ctx.Err() == nil {
		const note = "the command has lost its connection, which is a success if the node reboots"
		r.say("%s: %s.", m.Node, note)
		m.RebootsFrom, failure = bootID, fmt.Errorf("exit code %d, and no reboot", code)
		if err := r.save(ctx, m, roll.Running, note); err != nil {
			return err
		}
		if hasRebooted, err := r.awaitReboot(ctx, m); err != nil {
			return err
		} else if hasRebooted {
			failure = nil
		}
	} else if code != 0 {
		failure = fmt.Errorf("exit code %d", code)
	}
	switch {
	case failure == nil:
		return r.save(ctx, m, roll.Returning, "")
	case ctx.Err() != nil: // The signal may be why it failed, so its outcome stays unknown.
		return context.Cause(ctx)
	}
	m.RebootsFrom, r.exitCode = nil, cmp.Or(code, exitRefused)
	return errors.Join(fmt.Errorf("the command has failed for %s: %w", m.Node, failure),
		r.save(ctx, m, roll.Failed, failure.Error()))
}

// awaitReboot tells a connection that a reboot has cut from one that has failed. It gives up early on a member that
// does not even go down.
func (r *roller) awaitReboot(ctx context.Context, m *roll.Member) (hasRebooted bool, _ error) {
	limit := min(r.timeout, defaultSettle)
	notYet := turn.RefusedError{Why: m.Node + " has not rebooted yet"}
	err := turn.Poll(ctx, func() time.Duration { return limit }, r.progress, func() error {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		state, err := r.readState(ctx, m)
		if err != nil || state.Down {
			limit = r.timeout
		}
		if err == nil && (state.UID == "" || !m.HasRebooted(state.bootID)) {
			return notYet
		}
		return err
	})
	if errors.Is(err, notYet) {
		return false, nil
	}
	return err == nil, err
}

// commandFor puts the Node's name into the arguments. No shell sees them.
func (r *roller) commandFor(node string) []string {
	return kube.Map(r.command, func(word string) string { return strings.ReplaceAll(word, nodePlaceholder, node) })
}

// describeCommand shows where each argument ends.
func describeCommand(words []string) string {
	return strings.Join(kube.Map(words, func(word string) string {
		if word == "" || strings.ContainsAny(word, " \t\n\"'") {
			return fmt.Sprintf("%q", word)
		}
		return word
	}), " ")
}
