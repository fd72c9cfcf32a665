package care

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
)

var seeds = flag.Uint64("seeds", 100, "how many clusters TestOnlyDestroyedMembersAreRemoved simulates")

// fate is the truth about a machine, which the Watch never sees.
type fate string

const (
	up        fate = "up"
	rebooting fate = "rebooting"
	// cutOff machines run, and reach no other. halfCutOff ones reach one voter, which is not the watching one.
	cutOff     fate = "partitioned"
	halfCutOff fate = "partly partitioned"
	// added machines are learners that have yet to start. catchingUp ones have started, and have no Node yet.
	added      fate = "joining"
	catchingUp fate = "catching up"
	destroyed  fate = "destroyed"
)

type machine struct {
	number            int
	fate              fate
	until             time.Time
	hasNode, isLocked bool
	isLearner         bool
}

// world is a cluster in which machines fail, come back and join, and people delete Nodes with and without reason.
type world struct {
	random   *rand.Rand
	now      time.Time
	machines []*machine
	numbers  int
}

func (w *world) add(state fate) *machine {
	w.numbers++
	m := &machine{number: w.numbers, fate: state, hasNode: state == up, isLearner: state != up}
	w.machines = append(w.machines, m)
	return m
}

func (w *world) within(most time.Duration) time.Time {
	return w.now.Add(time.Duration(w.random.Int64N(int64(most))))
}

// strike brings on a fault. A machine that is silent for StaleAfter with neither a Node nor a lock cannot be told from
// one that is gone, so only those outages are bounded.
func (w *world) strike() {
	m := w.machines[w.random.IntN(len(w.machines))]
	isJoining := slices.ContainsFunc(w.machines, func(m *machine) bool { return m.isLearner })
	switch roll := w.random.IntN(9); {
	case roll == 0 && !isJoining && len(w.machines) < 6:
		w.add(added).until = w.within(StaleAfter - WatchPeriod)
	case m.fate == added && roll == 1:
		m.fate = destroyed
	case m.fate != up:
	case roll == 2 && len(kube.Filter(w.machines, func(m *machine) bool { return m.fate != destroyed && !m.isLearner }))-1 > len(w.machines)/2:
		m.fate, m.until = destroyed, w.within(10*time.Minute)
	case roll == 3, roll == 4:
		m.fate, m.until = []fate{rebooting, cutOff}[w.random.IntN(2)], w.within(time.Hour)
	case roll == 5:
		m.fate, m.until, m.hasNode = []fate{rebooting, cutOff}[w.random.IntN(2)], w.within(StaleAfter-WatchPeriod), false
	case roll == 6:
		m.fate, m.until, m.hasNode, m.isLocked = rebooting, w.within(time.Hour), false, true
	case roll == 7:
		m.fate, m.until, m.hasNode = halfCutOff, w.within(time.Hour), false
	}
}

func (w *world) pass() {
	w.now = w.now.Add(WatchPeriod)
	for _, m := range kube.Filter(w.machines, func(m *machine) bool { return !w.now.Before(m.until) }) {
		switch m.fate {
		case destroyed:
			m.hasNode = false
		case added:
			m.fate, m.until = catchingUp, w.within(30*time.Minute)
		default:
			*m = machine{number: m.number, fate: up, hasNode: true}
		}
	}
}

// seen returns what a caller beside a healthy member finds.
func (w *world) seen() Membership {
	seen := Membership{Hears: map[etcd.ID]sets.Set[string]{}}
	healthy := kube.Filter(w.machines, func(m *machine) bool { return m.fate == up })
	voters := kube.Filter(w.machines, func(m *machine) bool { return !m.isLearner })
	if 2*len(healthy) <= len(voters) {
		healthy = nil
	}
	for _, m := range w.machines {
		member := runningMember(m.number)
		member.Running, member.Learner = m.fate == up || m.fate == catchingUp, m.isLearner
		if m.isLearner && !member.Running {
			member.Name = ""
		}
		if !slices.Contains(healthy, m) {
			member.Failure = errDown
		}
		seen.Members = append(seen.Members, member)
		if m.hasNode {
			seen.Nodes = append(seen.Nodes, nodeFor(m.number))
		}
		if m.isLocked {
			seen.addTurn(turn.Lock, nodeFor(m.number).Name, turn.Granted)
		}
	}
	// The voter that hears a half cut off machine is the first that is not destroyed, whether or not that is up.
	witness := kube.Find(voters, func(m *machine) bool { return m.fate != destroyed && m.fate != halfCutOff && m.hasNode })
	for _, voter := range healthy {
		heard := sets.New[string]()
		for _, m := range w.machines {
			if m.fate == up || m.fate == catchingUp || m.fate == halfCutOff && voter == witness {
				heard.Insert(etcd.ID(m.number).String())
			}
		}
		seen.Hears[etcd.ID(voter.number)] = heard
	}
	return seen
}

func TestOnlyDestroyedMembersAreRemoved(t *testing.T) {
	const stepsWithFaults, calmSteps = 1500, 600
	var removals int
	for seed := range *seeds {
		w := &world{random: rand.New(rand.NewPCG(seed, 0)), now: start}
		for range 3 + 2*w.random.IntN(2) {
			w.add(up)
		}
		watch := &Watch{StaleAfter: StaleAfter}
		for step := range stepsWithFaults + calmSteps {
			if step < stepsWithFaults && w.random.IntN(30) == 0 {
				w.strike()
			}
			if step < stepsWithFaults && w.random.IntN(400) == 0 { // The agent restarts.
				watch = &Watch{StaleAfter: StaleAfter}
			}
			seen := w.seen()
			watch.Add(seen, w.now)
			for i, member := range seen.Members {
				if timeLeft, err := watch.MayRemove(member); err != nil || timeLeft > 0 {
					continue
				}
				require.Equal(t, destroyed, w.machines[i].fate, "seed %d, step %d: %s is removed", seed, step, member)
				for _, other := range w.machines {
					require.NotContains(t, []fate{added, catchingUp}, other.fate, "seed %d, step %d: a join is under way", seed, step)
					require.False(t, other.isLocked, "seed %d, step %d: a turn is under way", seed, step)
				}
				w.machines, removals = slices.Delete(w.machines, i, i+1), removals+1
				break
			}
			w.pass()
		}
		for _, m := range w.machines {
			require.Equal(t, up, m.fate, "seed %d: member %d is left", seed, m.number)
		}
	}
	require.Greater(t, removals, int(*seeds), "too few removals were checked")
}
