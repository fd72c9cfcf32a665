package reconcile

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/guardtest"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

var creating = []corev1.ContainerStatus{
	{Name: "server", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}},
}

func TestNoLengthOfDrainLockOrRebootIsDegraded(t *testing.T) {
	for _, takeOut := range []func(*scene){func(s *scene) { s.Drain("m3") }, func(s *scene) { s.Lock("m3", turn.Granted) }} {
		s := newScene(guardtest.Server())
		s.LoseNode("m1")
		s.Unready("m1")
		takeOut(s)
		s.after(0)
		require.Empty(t, s.after(24*time.Hour).degraded())
	}
}

func TestAPlannedLockIsNoLackOfProtection(t *testing.T) {
	s := newScene(guardtest.ControlPlane())
	s.Lock("m1", turn.Granted)
	result := s.after(0)
	require.EqualValues(t, "True", result.condition("Protected").Status)
	require.Equal(t, "MemberLocked", result.condition("DrainAllowed").Reason)
}

func TestGracePeriods(t *testing.T) {
	const checkKubelet = "; check that kubelet, and the events of pod ns/server-guard-m1"
	for name, test := range map[string]struct {
		status corev1.PodStatus
		grace  time.Duration
		want   string
	}{
		"a Pending guard": {corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: creating},
			time.Minute, "The guard on m1 is Pending: container server is waiting (ContainerCreating)" + checkKubelet},
		"a rejected guard": {corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfpods", Message: "no\nroom\x1b"},
			time.Minute, "The guard on m1 has ended (OutOfpods) no room" + checkKubelet},
		"a guard that its kubelet has not seen": {corev1.PodStatus{Phase: corev1.PodPending},
			3 * time.Minute, "The guard on m1 is Pending: its kubelet has not started it" + checkKubelet},
		"an operand that is down": {corev1.PodStatus{Phase: corev1.PodRunning},
			10 * time.Minute, "Node m1 is not healthy: waiting for server (https://192.0.2.1:8443/healthz); check that operand's logs on the node"},
	} {
		s := newScene(guardtest.Server())
		s.GuardOn("m1").Status = test.status
		s.after(0)
		early := s.after(test.grace - time.Second)
		require.Empty(t, early.degraded(), name)
		require.Equal(t, time.Second, controller.Soonest(early.requeueAfter, early.NextExpiry()), name)
		require.Equal(t, test.want, s.after(time.Second).degraded(), name)
	}
}

// The member was drained while its API server was dead, and uncordoned before its kubelet had reconnected.
func TestKubeletThatIsSlowToReconnectIsNotDegraded(t *testing.T) {
	s := newScene(guardtest.Server())
	guard := s.GuardOn("m3")
	guard.DeletionTimestamp = &metav1.Time{}
	s.after(0)
	require.Empty(t, s.after(2*time.Minute).degraded(), "terminating")
	s.Delete(guard.Name)
	require.Empty(t, s.after(time.Second).degraded(), "gone")
	s.Pods, guard.DeletionTimestamp, guard.Status = append(s.Pods, guard), nil, corev1.PodStatus{Phase: corev1.PodPending}
	require.Empty(t, s.after(time.Second).degraded(), "made again")
	guard.Status.ContainerStatuses = creating
	require.Empty(t, s.after(time.Second).degraded(), "starting")

	guard.DeletionTimestamp = &metav1.Time{}
	require.Contains(t, s.after(57*time.Second).degraded(), "The guard on m3 is terminating", "three minutes in all")
}

// The kubelet reported its guard unready, and lost its API server before it could say the same of the operand.
func TestStaleOperandStatusIsNotBlamedOnTheProbe(t *testing.T) {
	s := newScene(withActiveProbe())
	guardtest.SetReady(s.Pod("server-m1"), true)
	s.Unready("m1")
	s.Probes[urlOn(1)] = silent
	s.after(0)
	require.Empty(t, s.after(2*time.Minute).degraded())

	s.Probes[urlOn(1)] = passing
	s.after(0)
	require.Contains(t, s.after(time.Minute).degraded(), "check the probe")
}

func TestOperandHiddenOnEveryMemberHoldsNothing(t *testing.T) {
	guard := withActiveProbe()
	guard.Operands = append(guard.Operands, config.Operand{Name: "hidden", Probe: config.Probe{Scheme: "HTTPS", Host: config.NodeIP, Port: 1}})
	s := newScene(guard)
	for _, m := range s.State().Members {
		s.Probes[m.Targets["hidden"].URL()] = silent
	}
	require.False(t, s.after(0).hasWork)
	result := s.after(10 * time.Second)
	require.False(t, result.hasWork)
	require.Contains(t, result.degraded(), "https://192.0.2.1:1/ does not answer")
}

func TestRefusedProbeIsShown(t *testing.T) {
	s := newScene(withActiveProbe())
	for i, node := range s.Nodes {
		s.Probes[urlOn(i+1)] = probe.Result{Failure: "answers HTTP 401", StatusCode: 401}
		s.Unready(node.Name)
	}
	s.after(0)
	require.Contains(t, s.after(s.Guard.DegradedAfter).degraded(), "refuses anonymous requests: "+urlOn(1)+" answers HTTP 401")
}

func TestWhatCannotBeSeenIsSaid(t *testing.T) {
	for want, change := range map[string]func(*protocol.Report){
		"etcd.external":        func(r *protocol.Report) { r.Etcd, r.Failures[protocol.Etcd] = nil, "refused" },
		"all of etcd's voters": func(r *protocol.Report) { r.Etcd.Complete = false },
		"add its node to nodeSelectors": func(r *protocol.Report) {
			r.Etcd.Members = append(r.Etcd.Members, protocol.EtcdMember{ID: "elsewhere", Connection: protocol.Connected})
		},
	} {
		s := newScene(guardtest.ControlPlane())
		s.AgentConfigs = nil
		for _, report := range s.Reports {
			change(report)
		}
		result := s.after(0)
		require.Contains(t, result.Unverified, want)
		require.EqualValues(t, "False", result.condition("Protected").Status)
		require.Equal(t, 3, result.gate.MinAvailable)
	}
}

// A drop-in guard publishes no Progressing condition that it could read back.
func TestRolloutLastsUntilTheLastGuardIsReady(t *testing.T) {
	for name, isDropIn := range map[string]bool{"ours": false, "drop-in": true} {
		t.Run(name, func(t *testing.T) {
			guard := guardtest.Server()
			guard.DropIn = isDropIn
			s := newScene(guard)
			last := s.GuardOn("m3")
			last.Annotations[config.ImageAnnotation] = "example.com/pause:0"
			require.True(t, s.after(0).RollingOut, "it is outdated")

			last.Annotations[config.ImageAnnotation] = guard.Image
			s.Unready("m3")
			require.True(t, s.after(0).RollingOut, "it is new, and not Ready")
			if !isDropIn {
				s.restart()
				require.True(t, s.after(0).RollingOut, "a new leader goes on from the condition")
			}
			guardtest.SetReady(last, true)
			require.False(t, s.after(0).RollingOut)

			s.Unready("m3")
			require.False(t, s.after(0).RollingOut, "a later fault is no rollout")
		})
	}
}

func TestDegradedOutlivesAChangeOfLeaderAndOfWords(t *testing.T) {
	const fault = "m1 does not answer as it should"
	degradedScene := func() *scene {
		s := newScene(withActiveProbe())
		s.Probes[urlOn(1)] = silent
		s.after(0)
		require.Contains(t, s.after(time.Hour).degraded(), fault)
		s.restart()
		return s
	}
	t.Run("a fault that is seen at once is not timed again", func(t *testing.T) {
		s := degradedScene()
		require.Contains(t, s.after(0).degraded(), fault)
		require.Contains(t, s.after(time.Minute).degraded(), fault)
	})
	t.Run("nor is one that only the first probes can show", func(t *testing.T) {
		s := degradedScene()
		results := s.Probes
		s.Probes = nil
		require.Equal(t, "As the last release put it", s.after(0).degraded())
		s.Probes = results
		require.Contains(t, s.after(2*time.Second).degraded(), fault)
	})
	t.Run("a fault that has ended clears as soon as its hold has", func(t *testing.T) {
		s := degradedScene()
		s.Probes[urlOn(1)] = passing
		s.after(0)
		require.Empty(t, s.after(0).degraded())
	})
	t.Run("and soon if another has begun", func(t *testing.T) {
		s := degradedScene()
		s.Probes, s.GuardOn("m2").DeletionTimestamp = nil, &metav1.Time{}
		s.after(0)
		require.Empty(t, s.after(20*time.Second).degraded())
	})
}

func TestConditionsAreOfTheStoredBudget(t *testing.T) {
	t.Run("a hold that is not written", func(t *testing.T) {
		s := newScene(guardtest.Server())
		s.LoseNode("m1")
		s.err = errForbidden
		require.Equal(t, "BudgetNotUpdated", s.after(0).condition("Protected").Reason)
		s.err = nil
		require.EqualValues(t, "True", s.after(0).condition("Protected").Status, "and once it is")
	})
	t.Run("a minimum that is not lowered", func(t *testing.T) {
		s := newScene(guardtest.Server())
		s.Budget.Spec.MinAvailable.IntVal, s.err = 3, errForbidden
		s.Recount()
		require.Equal(t, "Held", s.after(0).condition("DrainAllowed").Reason)
	})
}

func TestAnEarlierLeadersHoldIsKeptAndReportedUntilTheFirstProbesAnswer(t *testing.T) {
	s := newScene(withActiveProbe())
	results := s.Probes
	s.Hold("m1")
	s.Probes = nil
	require.Equal(t, "Held", s.after(0).condition("DrainAllowed").Reason)
	require.Zero(t, s.Budget.Status.DisruptionsAllowed)

	s.Probes = results
	require.EqualValues(t, "True", s.after(0).condition("DrainAllowed").Status)
	require.EqualValues(t, 1, s.Budget.Status.DisruptionsAllowed)
}

func TestMissingRightsAreTimedAndNotCounted(t *testing.T) {
	s := newScene(guardtest.Server())
	s.err = errForbidden
	for range 100 {
		require.Empty(t, s.after(10*time.Millisecond).degraded())
	}
	require.Contains(t, s.after(5*time.Second).degraded(), "the operator's rights in namespace ns")
}
