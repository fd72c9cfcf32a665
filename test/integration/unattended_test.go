package integration

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

// leaveAHold returns a healthy guard whose controller has died while it suspected a member.
func leaveAHold(t *testing.T) *library {
	l := startLibrary(t, withActiveProbe)
	l.members[0].operand.HideFromOperator(true)
	cluster.Eventually(t, func() error { return l.Evictable(l.b, false) })
	l.stop()
	l.members[0].operand.HideFromOperator(false)
	l.AwaitPods(3, cluster.Ready)
	l.RequireEvictable(false, l.b, l.c)
	return l
}

// ageHolds lets the two minutes pass at once after which kube-controller-manager drops an entry of disruptedPods.
func (l *library) ageHolds() {
	cluster.Eventually(l.t, func() error {
		budget, err := l.Budget()
		if err != nil {
			return err
		}
		for pod, since := range budget.Status.DisruptedPods {
			budget.Status.DisruptedPods[pod] = metav1.NewTime(since.Add(-2 * time.Minute))
		}
		_, err = l.Kube.PolicyV1().PodDisruptionBudgets(l.Namespace).UpdateStatus(l.t.Context(), budget, metav1.UpdateOptions{})
		return err
	})
}

func TestHoldOfADeadControllerExpires(t *testing.T) {
	t.Parallel()
	l := leaveAHold(t)
	l.ageHolds()
	cluster.Eventually(t, func() error { return l.Evictable(l.b, true) })
	l.RequireDrain(l.b)
}

func TestTwoDrainsThatEachWonOneGuardsBudgetBothFinish(t *testing.T) {
	s := newPlainTrio(t)
	second := s.sibling("second")
	s.apply(s.entry("server", ""), s.entry("second", ""))
	s.start(oldImage)
	s.awaitHealthy()
	second.AwaitBudget(2, 3)

	// With the operator frozen the race always comes out this way.
	s.operator.Signal(syscall.SIGSTOP)
	for node, won := range map[string]cluster.Guard{s.m1: s.Guard, s.m2: second} {
		s.Cordon(node, true)
		granted, err := s.Evict(t.Context(), s.Namespace, won.PodName(node), false)
		require.True(t, granted, err)
	}
	drains := map[string]job{s.m1: s.startDrain(s.m1), s.m2: s.startDrain(s.m2)}
	for _, drain := range drains {
		drain.await(func() bool { return strings.Contains(drain.output(), "disruption budget") })
	}
	s.operator.Signal(syscall.SIGCONT)

	cluster.Eventually(t, func() error {
		return cluster.Expect(hasExited(drains[s.m1].Process) || hasExited(drains[s.m2].Process), "each drain waits for the other")
	})
	winner, loser := s.m1, s.m2
	if hasExited(drains[s.m2].Process) {
		winner, loser = loser, winner
	}
	drains[winner].requireExit(0)
	// The loser's drain tries every 5 s, so the Eviction API is asked in between too.
	stillWanted := map[string]cluster.Guard{s.m1: second, s.m2: s.Guard}[loser]
	cluster.Consistently(t, 2*time.Second, func() error {
		return errors.Join(drains[loser].isRunning(), stillWanted.Evictable(loser, false), s.Evictable(s.m3, false), second.Evictable(s.m3, false))
	})
	s.Cordon(winner, false)
	drains[loser].requireExit(0)
}

// The guard that is named second comes first.
func TestADrainThatHasGivenAGuardBackWaitsUntilTheOtherMemberIsBackUnderIt(t *testing.T) {
	s := newPlainTrio(t)
	second := s.sibling("second")
	s.apply(s.entry("server", ""), s.entry("second", ""))
	s.start(oldImage)
	s.awaitHealthy()
	second.AwaitBudget(2, 3)
	release := func(guards string) { s.Run("annotate", "--overwrite", "node", s.m3, "planeguard.dev/release="+guards) }

	release("second")
	second.AwaitCondition("SecondGuardProtected", no, s.m3+" is released")
	evicted := s.UIDs()[s.m1]
	drain := s.startDrain(s.m1)
	cluster.Eventually(t, func() error {
		pod, err := s.Pod(s.m1)
		return errors.Join(err, cluster.Expect(err == nil && pod.UID != evicted, "the guard has not been given back"))
	})
	release("second,server")
	s.AwaitCondition("ServerGuardProtected", no, s.m3+" is released")
	release("server")
	cluster.Consistently(t, 12*time.Second, drain.isRunning) // It asks every 5 s.
	release("")
	drain.requireExit(0)
}
