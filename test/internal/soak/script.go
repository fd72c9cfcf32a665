package soak

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"
)

// repeatPatience is how long a script asks again before it gives its turn back. Two that both hold a turn, as after a
// repair, would otherwise wait for each other for good.
const repeatPatience = time.Minute

// habit is what a script does between its first yes and the reboot.
type habit int

const (
	rebootsAtOnce habit = iota
	// asksAgain is a tool that retries, such as kured or Ansible.
	asksAgain
	// asksAfterFault is the same, with another member failing in between.
	asksAfterFault
)

// script is one turn of a careless tool: it asks nobody but planeguard, and reboots as soon as it has its last yes.
type script struct {
	*soak
	member *member
	habit  habit
	// other is the fault of asksAfterFault, and delay how long after it the script asks again.
	other      mishap
	delay, off time.Duration
}

func (s *soak) chooseScript(random *rand.Rand) script {
	m := s.members[random.IntN(len(s.members))]
	others := slices.DeleteFunc(slices.Clone(s.members), func(other *member) bool { return other == m })
	return script{
		soak: s, member: m, habit: []habit{rebootsAtOnce, rebootsAtOnce, asksAgain, asksAfterFault, asksAfterFault}[random.IntN(5)],
		// The delay falls on either side of putBackWindow.
		other: chooseMishap(random, others, faults, 20, 30), delay: seconds(random, 1, 15), off: seconds(random, 1, 8),
	}
}

// confirm follows the habit, and reports whether the script may go on. ask makes one attempt.
func (s script) confirm(ctx context.Context, ask func() bool) bool {
	if s.habit == rebootsAtOnce {
		return true
	}
	if s.habit == asksAfterFault {
		s.actors.Go(func() { s.breakIfAlone(ctx, s.other) })
		sleep(ctx, s.delay)
	}
	ctx, cancel := context.WithTimeout(ctx, repeatPatience)
	defer cancel()
	return s.askUntilGranted(ctx, ask)
}

func (s script) askUntilGranted(ctx context.Context, ask func() bool) bool {
	for ; ctx.Err() == nil; sleep(ctx, 2*time.Second) {
		if ask() {
			return true
		}
		s.countRefusal()
	}
	return false
}

func (s *soak) countRefusal() { s.update(func(h *History) { h.Refusals++ }) }
