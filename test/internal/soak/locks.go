package soak

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"time"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

// lockAndReboot is one turn of a script that takes the lock and drains nothing. It ends the lock before the node has
// even gone down, as planeguard maintenance run does after a reboot command.
func (s *soak) lockAndReboot(ctx context.Context, random *rand.Rand) {
	script := s.chooseScript(random)
	m := script.member
	if !pause(ctx, random, 20, 240) {
		return
	}
	m.maintaining.Lock()
	defer m.maintaining.Unlock()
	if !s.awaitLock(ctx, m) {
		return
	}
	granted := time.Now()
	recordTurn := func() { s.record(Locked, m.Name, granted, time.Now(), "") }
	end := func(flags string) {
		s.keepTrying(s.lifetime, "end the lock of "+m.Name, func() error { return s.maintain("end " + m.Name + " " + flags) })
	}
	if !script.confirm(ctx, func() bool { return s.begin(m, 30*time.Second) == nil }) {
		recordTurn()
		end("--force")
		return
	}
	ended := time.Now()
	defer func() { s.record(LockEnding, m.Name, ended, time.Now(), "") }()
	s.outages.Add(1)
	end("")
	s.reboot(m, script.off, recordTurn)
	s.outages.Add(-1)
	end("--timeout 1m")
}

// awaitLock waits for as long as the faults go on, since they may always have another member out. The checker judges the wait.
func (s *soak) awaitLock(ctx context.Context, m *member) bool {
	asked := time.Now()
	defer func() { s.record(LockAwaited, m.Name, asked, time.Now(), "") }()
	begin := func() error { return s.begin(m, time.Minute) }
	return cluster.Poll(ctx, s.Length, begin) == nil || s.keepTrying(s.lifetime, "lock "+m.Name, begin)
}

// begin asks for the lock once, always as the same owner.
func (s *soak) begin(m *member, timeout time.Duration) error {
	asked := time.Now()
	if err := s.maintain("begin " + m.Name + " --reboot --timeout " + timeout.String()); err != nil {
		return err
	}
	returned := time.Now()
	s.actors.Go(func() { // The script does not wait for this.
		// If the command has waited for its turn, its start says nothing of when the others were checked.
		if granted := s.grantedAt(m); granted.After(asked) && granted.Before(returned) {
			asked = granted
		}
		s.record(LockReturned, m.Name, asked, returned, "")
	})
	return nil
}

// grantedAt returns the time of the member's latest lock, or zero if that cannot be read now.
func (s *soak) grantedAt(m *member) (latest time.Time) {
	ctx, cancel := context.WithTimeout(s.lifetime, requestTimeout)
	defer cancel()
	var rows []struct {
		Node, Kind string
		GrantedAt  time.Time
	}
	out, err := s.lab.ViaEndpoint.Maintenance(s.Planeguard).Command(ctx, "list", "-o", "json").Output()
	if err != nil || json.Unmarshal(out, &rows) != nil {
		return latest
	}
	for _, row := range rows {
		if row.Node == m.Name && (row.Kind == "" || row.Kind == "Lock") && row.GrantedAt.After(latest) {
			latest = row.GrantedAt
		}
	}
	return latest
}

// maintain runs a subcommand of planeguard maintenance. With no guard, everything is granted.
func (s *soak) maintain(args string) error {
	if s.GuardOff {
		return nil
	}
	return s.lab.ViaEndpoint.Maintenance(s.Planeguard).Exits(s.lifetime, 0, args)
}
