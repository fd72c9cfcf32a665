package soak

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

// lockAndReboot is one turn of a script that takes the lock and drains nothing. It ends the lock before the node has
// even gone down, as planeguard maintenance run does after a reboot command.
func (s *soak) lockAndReboot(ctx context.Context, random *rand.Rand) {
	m, off := s.members[random.IntN(len(s.members))], time.Duration(1+random.IntN(8))*time.Second
	if !pause(ctx, random, 20, 240) {
		return
	}
	m.maintaining.Lock()
	defer m.maintaining.Unlock()
	maintenance := s.lab.ViaEndpoint.Maintenance(s.Planeguard)
	run := func(args string) {
		s.keepTrying(s.lifetime, args, func() error { return maintenance.Exits(s.lifetime, 0, args) })
	}
	var lock cluster.Lock
	if !s.GuardOff && !s.awaitLock(ctx, maintenance, m) {
		return
	}
	granted := time.Now()
	if !s.GuardOff {
		s.keepTrying(s.lifetime, "list the locks", func() error {
			locks, err := maintenance.List(s.lifetime)
			lock = locks[m.Name]
			return err
		})
		// The command has waited for its turn, so its start says nothing of when the others were checked.
		s.record(LockGranted, m.Name, lock.GrantedAt, granted, "")
		run("end " + m.Name)
	}
	s.takeDown(s.lifetime, m, fault{"reboot", powerCut.inject}, off, func() { s.record(Locked, m.Name, granted, time.Now(), "") })
	if !s.GuardOff {
		run("end " + m.Name + " --timeout 1m")
	}
}

// awaitLock waits for as long as the faults go on, since they may always have another member out. The checker judges the wait.
func (s *soak) awaitLock(ctx context.Context, maintenance cluster.Maintenance, m *member) bool {
	asked := time.Now()
	defer func() { s.record(LockAwaited, m.Name, asked, time.Now(), "") }()
	begin := func() error { return maintenance.Exits(s.lifetime, 0, "begin "+m.Name+" --reboot --timeout 1m") }
	return cluster.Poll(ctx, s.Length, begin) == nil || s.keepTrying(s.lifetime, "lock "+m.Name, begin)
}
