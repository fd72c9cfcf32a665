package integration

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/standin"
)

func TestDeletingAGuardMeetsTheRule(t *testing.T) {
	s := startPresetTrio(t, "")
	s.step("while another member is drained", testDeletionWhileAnotherIsDrained)
	s.step("an operator has died between labelling a guard and deleting it", func(s *trio) {
		s.RequireDrain(s.m2)
		s.operator.Terminate()
		s.Run("label", "pod", "-n", s.Namespace, s.PodName(s.m3), "planeguard.dev/release=by-controller")
		require.NoError(s.t, s.drainIsRefused(s.m3, naming(s.m2), "--disable-eviction"))
	})
	s.step("a drain with no evictions finishes, and takes the turn", func(s *trio) {
		s.runWorkload(s.m2, "web", 0)
		// Such a drain gives up at its first refusal, so it is run again.
		cluster.Eventually(s.t, func() error {
			_, err := s.Drain(s.t.Context(), s.m2, cluster.Patience, "--disable-eviction")
			return err
		})
		s.RequireEvictable(false, s.m1, s.m3)
	})
	s.step("a guard that is deleted with no grace period comes back", func(s *trio) {
		before := s.UIDs()[s.m2]
		s.Delete("pod", "-n", s.Namespace, s.PodName(s.m2), "--force", "--ignore-not-found")
		s.AwaitPods(3, func(pod *corev1.Pod) bool { return cluster.Ready(pod) && pod.UID != before })
	})
	s.step("of simultaneous deletions one is granted", func(s *trio) { requireOneWins(s, s.deleteGuard, s.deleteGuard, s.deleteGuard) })
	s.step("of deletions and an eviction one is granted", func(s *trio) { requireOneWins(s, s.deleteGuard, s.evictGuard, s.deleteGuard) })
	s.step("the garbage collector takes guards whose owners have gone", func(s *trio) {
		s.operator.Terminate()
		for _, owner := range s.Pods()[s.m1].OwnerReferences {
			s.Delete(owner.Kind, "-n", s.Namespace, owner.Name)
		}
		s.AwaitPods(0, cluster.Ready)
	})

	s.step("an API server whose agent is down refuses", testAPIServerWhoseAgentIsDown)
	s.step("a release and the kubelet need no agent", func(s *trio) {
		s.RequireDrain(s.m2)
		crashAgentOfAPIServer(s)
		s.Run("annotate", "node", s.m3, "planeguard.dev/release=true")
		s.awaitNoGuard(s.m3)
		s.RequireDrain(s.m3)
	})
	s.subtest("removing the guard needs no agent", func(s *trio) {
		s.RequireDrain(s.m2)
		crashAgentOfAPIServer(s)
		s.Run("patch", "planeguard", "cluster", "--type=merge", "-p", `{"spec": {"managementState": "Removed"}}`)
		s.AwaitGone()
	})
}

// It is not parallel, since every control plane's API server looks for its agent on the same port.
func TestSlowUninstallNeedsNeitherOperatorNorAgent(t *testing.T) {
	ctx := t.Context()
	own, uninstall := startOwnControlPlane(t)
	require.NoError(t, own.Install(ctx, planeguard, "--image", oldImage))
	ownMachines, err := standin.New(ctx, own.Kube)
	require.NoError(t, err)
	ownMachines.Certificate, err = own.Certificate()
	require.NoError(t, err)
	var nodes []*standin.Node
	for _, name := range []string{"m1", "m2", "m3"} {
		node, err := ownMachines.AddNode(ctx, name, map[string]string{controlPlaneRole: ""})
		require.NoError(t, err)
		t.Cleanup(node.Stop)
		require.NoError(t, node.RunKubeadm(ctx))
		nodes = append(nodes, node)
	}
	ownMachines.RunMemberAgents(ctx, own.AgentStarter(planeguard))
	require.NoError(t, own.Apply(ctx, cluster.PlaneGuardWith(kubeadmEntry("etcd: {external: true},"))))
	operator, err := own.StartOperator(ctx, planeguard, oldImage)
	require.NoError(t, err)
	g := own.Guard(t, "kube-system", "control-plane")
	g.AwaitPods(3, isReadyByAgent)
	g.AwaitCondition(cluster.EvictionsChecked, yes)
	g.RequireDrain("m2")

	operator.Kill()
	for _, node := range nodes {
		node.CrashAgent(true)
	}
	cluster.Eventually(t, func() error {
		return cluster.Expect(!slices.ContainsFunc(nodes, (*standin.Node).AgentListens), "an agent still listens")
	})
	out, err := uninstall("--keep-namespace") // The namespace controller would only add its own wait.
	require.NoError(t, err, out)
	g.AwaitGone()
}

func testDeletionWhileAnotherIsDrained(s *trio) {
	s.RequireDrain(s.m2)
	require.NoError(s.t, s.drainIsRefused(s.m3, naming(s.m2), "--disable-eviction"))
	for _, flag := range []string{"--wait=false", "--force"} {
		_, err := s.Kubectl(s.t.Context(), "delete", "pod", "-n", s.Namespace, s.PodName(s.m1), flag)
		require.ErrorContains(s.t, err, s.m2, flag)
	}
	// Admission is told no name when a collection is deleted.
	guards := metav1.ListOptions{LabelSelector: "planeguard.dev/guard=" + s.Name}
	require.ErrorContains(s.t, s.Kube.CoreV1().Pods(s.Namespace).DeleteCollection(s.t.Context(), metav1.DeleteOptions{}, guards), s.m2)
	require.Equal(s.t, []string{s.m1, s.m3}, s.NodesWhere(cluster.Ready))

	s.Run("annotate", "node", s.m3, "planeguard.dev/release=true")
	s.awaitNoGuard(s.m3)
	s.RequireDrain(s.m3, "--disable-eviction")
	s.RequireEvictable(false, s.m1)
}

// removal asks once for the node's guard to go. A refusal is no error.
type removal func(ctx context.Context, node string) (granted bool, _ error)

func (s *trio) evictGuard(ctx context.Context, node string) (bool, error) {
	return s.Evict(ctx, s.Namespace, s.PodName(node), false)
}

func (s *trio) deleteGuard(ctx context.Context, node string) (bool, error) {
	err := s.Kube.CoreV1().RESTClient().Delete().Namespace(s.Namespace).Resource("pods").Name(s.PodName(node)).MaxRetries(0).Do(ctx).Error()
	if cluster.IsRefusal(err) {
		return false, nil
	}
	if apierrors.IsNotFound(err) { // The agent has evicted it, and the kubelet was quicker than this request.
		return true, nil
	}
	return err == nil, err
}

// requireOneWins starts a removal on each member at once, and again if all are refused.
func requireOneWins(s *trio, removals ...removal) {
	s.Run("cordon", s.m1, s.m2, s.m3)
	granted, errs := make([]bool, 3), make([]error, 3)
	cluster.Eventually(s.t, func() error {
		var racing sync.WaitGroup
		for i, node := range s.names() {
			racing.Go(func() { granted[i], errs[i] = removals[i](s.t.Context(), node) })
		}
		racing.Wait()
		require.NoError(s.t, errors.Join(errs...))
		return cluster.Expect(slices.Contains(granted, true), "all are refused")
	})
	require.ElementsMatch(s.t, []bool{true, false, false}, granted)
}

// crashAgentOfAPIServer leaves every request to m1's API server, which has no agent to ask.
func crashAgentOfAPIServer(s *trio) {
	machines.RunAPIServerOn(s.nodes[s.m1])
	s.t.Cleanup(func() { machines.RunAPIServerOn(nil) })
	s.nodes[s.m1].CrashAgent(true)
	cluster.Eventually(s.t, func() error {
		return cluster.Expect(!s.nodes[s.m1].AgentListens(), "the agent on %s still listens", s.m1)
	})
}

// It is as after a quick reboot of m1: the budget counts three guards, and nobody is there to correct it.
func testAPIServerWhoseAgentIsDown(s *trio) {
	s.runWorkload(s.m2, "evicted", 0)
	s.runWorkload(s.m2, "deleted", 0)
	s.operator.Terminate()
	s.nodes[s.m1].Silence(true)
	crashAgentOfAPIServer(s)
	require.NoError(s.t, s.BudgetIs(2, 3))

	// Other pods never depend on the agent.
	granted, err := s.Evict(s.t.Context(), s.workloads, "evicted", false)
	require.True(s.t, granted, err)
	s.Run("delete", "pod", "-n", s.workloads, "deleted")
	s.Run("delete", "pod", "-n", s.Namespace, "kube-scheduler-"+s.m2, "--dry-run=server")

	require.NoError(s.t, s.drainIsRefused(s.m2, naming("webhook")))
	require.NoError(s.t, s.drainIsRefused(s.m2, naming("webhook"), "--disable-eviction"))
	require.NoError(s.t, s.BudgetIs(2, 3), "the budget knew, so this shows nothing of the webhook")

	// This way out needs nothing of ours.
	s.Run("label", "pod", "-n", s.Namespace, s.PodName(s.m2), "planeguard.dev/release=true")
	s.DeletePod(s.m2)
	s.RequireDrain(s.m2)
}
