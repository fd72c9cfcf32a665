package integration

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestDrainSucceedsOnlyIfTheMemberMayGoWhenItEnds(t *testing.T) {
	s := newPresetTrio(t)
	s.runEtcd()
	s.Cordon(s.m2, true)
	s.apply(kubeadmEntry(""))
	s.start(oldImage)
	s.step("a member that was cordoned before it had a guard", func(s *trio) {
		s.AwaitCondition(cluster.EvictionsChecked, yes)
		s.AwaitPods(2, cluster.Ready)
		s.AwaitBudget(2, 2)
		requireDrainFollowsTheOthers(s)
	})
	s.Cordon(s.m2, false) // -run may have left that step out.
	s.awaitHealthy()

	s.step("a drain that is repeated", testRepeatedDrain)
	s.step("a drain that is repeated after the operator has died", testRepeatedDrainWithNoOperator)
	s.step("a pod that terminates slowly", func(s *trio) {
		s.runWorkload(s.m2, "slow", time.Hour)
		drain := failAnotherMemberDuringTheDrainOf(s, "slow")
		s.mend(s.m3)
		drain.requireExit(0)
	})
	s.step("a pod that its own budget holds back", func(s *trio) {
		s.runWorkload(s.m2, "held", 0)
		s.Run("create", "pdb", "held", "-n", s.workloads, "--selector=app=held", "--min-available=1")
		failAnotherMemberDuringTheDrainOf(s, "held")
	})
	s.step("a tool that waits for an empty node", testToolThatWaitsForAnEmptyNode)
	s.step("a drain with a pod selector", testDrainWithAPodSelector)
}

func TestDrainWithNoPresetIsJudgedEachTime(t *testing.T) {
	s := startPlainTrio(t)
	s.step("a drain that is repeated", testRepeatedDrain)
	s.step("a tool that waits for an empty node", testToolThatWaitsForAnEmptyNode)
	s.step("a drain with a pod selector", testDrainWithAPodSelector)
}

func testRepeatedDrain(s *trio) {
	s.RequireDrain(s.m2)
	requireDrainFollowsTheOthers(s)
}

// The member that fails may have run every replica of the operator.
func testRepeatedDrainWithNoOperator(s *trio) {
	s.RequireDrain(s.m2)
	cluster.Eventually(s.t, func() error {
		unbound := s.Run("get", "pods", "-n", s.Namespace, "--field-selector=spec.nodeName=", "-l", "planeguard.dev/guard", "-o", "name")
		config := s.Run("get", "configmap", "-n", s.Namespace, s.Name+"-member-agent", "-o", "jsonpath={.data}")
		return cluster.Expect(unbound != "" && strings.Contains(config, "draining"), "the agent on %s has no placeholder to bind", s.m2)
	})
	s.operator.Kill()
	s.RequireDrain(s.m2)

	s.fail(s.m3)
	cluster.Eventually(s.t, func() error { return s.drainIsRefused(s.m2, naming(s.m3)) })
	require.NoError(s.t, s.drainIsRefused(s.m2, naming(s.m3)))

	s.mend(s.m3)
	s.RequireDrain(s.m2)
	s.RequireEvictable(false, s.m1, s.m3)
}

// requireDrainFollowsTheOthers starts with m2 cordoned, healthy and without a guard.
func requireDrainFollowsTheOthers(s *trio) {
	s.RequireDrain(s.m2)
	s.fail(s.m3)
	// The operator has to notice first. From then on no drain may get through.
	cluster.Eventually(s.t, func() error { return s.drainIsRefused(s.m2, naming(s.m3)) })
	require.NoError(s.t, s.drainIsRefused(s.m2, naming(s.m3)))

	// Whatever was put on m2 to refuse its drain must not count for it, since it may be switched off at any time.
	s.mend(s.m3)
	cluster.Eventually(s.t, func() error {
		s.RequireEvictable(false, s.m1)
		return errors.Join(cluster.Expect(s.Pods()[s.m2] == nil, "%s has a guard", s.m2), s.BudgetIs(2, 2))
	})
	s.RequireDrain(s.m2)
	s.RequireEvictable(false, s.m1, s.m3)
}

// failAnotherMemberDuringTheDrainOf returns the drain of m2, which has nothing left to wait for but m3.
func failAnotherMemberDuringTheDrainOf(s *trio, workload string) job {
	drain := s.startDrain(s.m2)
	// By its second try a drain that leaves the other pods alone would have been granted.
	drain.await(func() bool { return len(s.refusals(drain, s.m2)) >= 2 || s.Pods()[s.m2] == nil })
	require.NoError(s.t, drain.isRunning())
	s.fail(s.m3)
	s.Delete("pod", "-n", s.workloads, workload, "--force")

	before := len(s.refusals(drain, s.m2))
	drain.await(func() bool { return strings.Contains(strings.Join(s.refusals(drain, s.m2)[before:], "\n"), s.m3) })
	require.NoError(s.t, drain.isRunning(), "the drain ended while %s was down", s.m3)
	return drain
}

// Cluster API drains like this: it evicts whatever it finds, and looks again, until it finds nothing.
func testToolThatWaitsForAnEmptyNode(s *trio) {
	s.runWorkload(s.m2, "web", 2*time.Second)
	s.Cordon(s.m2, true)
	evictAll := func() error {
		pods, err := s.Kube.CoreV1().Pods("").List(s.t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + s.m2})
		require.NoError(s.t, err)
		var left []string
		for _, pod := range pods.Items {
			owner := metav1.GetControllerOf(&pod)
			if pod.Annotations[corev1.MirrorPodAnnotationKey] != "" || owner != nil && owner.Kind == "DaemonSet" {
				continue
			}
			left = append(left, pod.Name)
			if pod.DeletionTimestamp == nil {
				if _, err := s.Evict(s.t.Context(), pod.Namespace, pod.Name, false); !apierrors.IsNotFound(err) {
					require.NoError(s.t, err)
				}
			}
		}
		return cluster.Expect(len(left) == 0, "%s still has %v", s.m2, left)
	}
	cluster.Eventually(s.t, evictAll)
	cluster.Consistently(s.t, time.Second, evictAll)
	s.RequireEvictable(false, s.m1, s.m3)
}

func testDrainWithAPodSelector(s *trio) {
	s.runWorkload(s.m2, "stays", 0)
	drain := s.startDrain(s.m2, "--pod-selector=planeguard.dev/guard")
	drain.requireExit(0)
	require.LessOrEqual(s.t, len(s.refusals(drain, s.m2)), 1, drain.output())
	require.Empty(s.t, s.Run("get", "pod", "-n", s.workloads, "stays", "-o", "jsonpath={.metadata.deletionTimestamp}"))
	s.RequireEvictable(false, s.m1, s.m3)
}
