package integration

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestBudgetFollowsScalingFromOneToFiveToThree(t *testing.T) {
	t.Parallel()
	l := guardIn(t, newNamespace(t), "server", operandPort)
	only := l.addMember()
	require.True(t, l.mayDisrupt(only.Name).Allowed, "a single-node cluster has no budget to ask")
	l.start()
	l.AwaitBudget(0, 1)
	only.operand.SetHealthy(false)
	l.AwaitBudget(0, 0)
	l.RequireEvictable(true, only.Name)
	only.operand.SetHealthy(true)

	for _, count := range []int32{3, 5} {
		l.addMember()
		l.addMember()
		l.AwaitBudget(count-1, count)
	}
	// One leaves by losing its label, and one by losing its Node.
	l.Run("label", "node", l.members[3].Name, "member-of-")
	l.Run("delete", "node", l.members[4].Name)
	l.AwaitPods(3, cluster.Ready)
	l.AwaitBudget(2, 3)
}

func TestNodeInTwoSelectorsCountsOnce(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	addMember(t, l.Namespace, l.Namespace+"-arbiter", map[string]string{"arbiter-of": l.Namespace})
	l.Run("label", "node", l.a, "arbiter-of="+l.Namespace)
	l.start(func(config *guard.Config) {
		config.NodeSelectors = append(config.NodeSelectors, labels.Set{"arbiter-of": l.Namespace}.AsSelector())
	})
	l.AwaitBudget(3, 4)
}

func TestDeletingADeadMastersNodeDoesNotOpenTheBudget(t *testing.T) {
	t.Parallel()
	for name, floor := range map[string]func(*guard.Config){
		"expected":   func(config *guard.Config) { config.ExpectedMembers = 3 },
		"remembered": func(config *guard.Config) { config.RememberMembers = true },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := startLibrary(t, floor)
			// With the controller down and the budget gone too, only the cluster can remember.
			l.stop()
			removeNode(t, l.members[2].Node)
			l.Delete("pdb", "-n", l.Namespace, l.BudgetName())
			l.start()
			l.AwaitBudget(2, 2)
			l.RequireDrainRefused(l.a)
			require.False(t, l.mayDisrupt(l.a).Allowed)
			l.AwaitCondition("ServerGuardDrainAllowed", no, "BelowFloor", "set expectedMembers to 2")
			l.AwaitCondition("ServerGuardUpgradeable", no, "BelowFloor")

			l.start(func(config *guard.Config) { config.ExpectedMembers = 2 })
			l.AwaitBudget(1, 2)
		})
	}
}

func TestDeletedOrEditedBudgetIsRepaired(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	original, err := l.Budget()
	require.NoError(t, err)
	repaired := func() {
		cluster.Eventually(t, func() error {
			budget, err := l.Budget()
			if err != nil {
				return err
			}
			return cluster.Expect(equality.Semantic.DeepEqual(budget.Spec, original.Spec) && budget.Labels[guard.NameLabel] == l.Name, "budget is %v", budget)
		})
		l.AwaitBudget(2, 3)
	}
	l.Delete("pdb", "-n", l.Namespace, l.BudgetName())
	repaired()
	for _, edit := range []string{
		`{"spec": {"minAvailable": 0}}`,
		`{"spec": {"minAvailable": 99}}`,
		`{"spec": {"minAvailable": "10%"}}`,
		`{"spec": {"minAvailable": null, "maxUnavailable": 3}}`,
		`{"spec": {"selector": {"matchLabels": {"planeguard.dev/budget": null, "app": "server"}}}}`,
		`{"spec": {"selector": null}}`,
		`{"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}`,
		`{"metadata": {"labels": null}}`,
	} {
		l.Run("patch", "pdb", "-n", l.Namespace, l.BudgetName(), "--type=merge", "-p", edit)
		repaired()
	}
}

func TestTamperedGuardsAreRepaired(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	before := l.UIDs()
	l.Run("label", "pod", "-n", l.Namespace, l.PodName(l.a), "planeguard.dev/budget-")
	l.Run("set", "image", "-n", l.Namespace, "pod/"+l.PodName(l.b), "server="+newImage)
	l.Run("patch", "pod", "-n", l.Namespace, l.PodName(l.c), "--subresource=status", "--type=merge", "-p", `{"status": {"phase": "Failed"}}`)
	l.Run("delete", "serviceaccount", "-n", l.Namespace, "server-guard")
	l.Run("run", "copy", "-n", l.Namespace, "--image", oldImage, "--labels=planeguard.dev/budget=server", "--overrides", fmt.Sprintf(`{"spec": {"nodeName": %q}}`, l.a))

	l.AwaitPods(3, func(pod *corev1.Pod) bool { return cluster.Runs(oldImage)(pod) && pod.UID != before[l.c] })
	l.Run("wait", "--for=delete", "-n", l.Namespace, "pod/copy")
	l.AwaitBudget(2, 3)
	require.Equal(t, before[l.a], l.UIDs()[l.a])
}

func TestOverlappingBudgetIsNamed(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	require.NoError(t, l.Apply(t.Context(), fmt.Sprintf(
		`{"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "everything", "namespace": %q}, "spec": {"minAvailable": 1, "selector": {"matchExpressions": [{"key": "x", "operator": "DoesNotExist"}]}}}`,
		l.Namespace)))
	l.AwaitCondition("ServerGuardDegraded", yes, "OverlappingBudget", "everything", l.a)
	l.awaitEvent("OverlappingBudget", "everything")
	l.Delete("pdb", "-n", l.Namespace, "everything")
	l.AwaitCondition("ServerGuardDegraded", no)
}

func TestFindingNoMastersDeletesNothing(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	l.start(func(config *guard.Config) {
		config.NodeSelectors = []labels.Selector{labels.Set{"typo": "x"}.AsSelector()}
	})
	l.AwaitCondition("ServerGuardDegraded", yes, "No members found", "typo=x")
	require.NoError(t, l.BudgetIs(2, 3))
}

func TestOnlyAClearAnswerRemovesTheGuard(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	answer := func(value bool, err error) conditional.Func { return func() (bool, error) { return value, err } }
	for _, unclear := range []struct {
		create, remove conditional.Func
		degraded       operatorv1.ConditionStatus
		message        string
	}{
		{answer(false, nil), answer(false, nil), no, "its conditionals have not decided"},
		{answer(true, nil), answer(true, nil), yes, "both true"},
		{answer(false, nil), answer(true, errors.New("out of order")), yes, "out of order"},
	} {
		l.conditional = conditional.Pair{Create: unclear.create, Delete: unclear.remove}
		l.start(withImage(newImage))
		l.AwaitCondition("ServerGuardProtected", no, unclear.message)
		require.NoError(t, l.ConditionIs("ServerGuardDegraded", unclear.degraded))
		require.Len(t, l.NodesWhere(cluster.Runs(oldImage)), 3)
		require.NoError(t, l.BudgetIs(2, 3))
	}
	l.conditional = conditional.Pair{Create: answer(false, nil), Delete: answer(true, nil)}
	l.start()
	l.AwaitGone()
	l.awaitEvent("ProtectionRemoved", "its 3 members")
}

func TestConvergedGuardMakesNoRequests(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, withActiveProbe)
	worker := addNode(t, l.Namespace+"-worker", nil)
	l.AwaitCondition("ServerGuardDrainAllowed", yes)
	cluster.Eventually(t, func() error {
		l.takeRequests()
		time.Sleep(time.Second)
		return cluster.Expect(len(l.takeRequests()) == 0, "still converging")
	})

	l.Run("run", "bystander", "-n", l.Namespace, "--image", oldImage)
	for i := range 20 {
		require.NoError(t, worker.SetReady(t.Context(), true))
		require.NoError(t, l.members[i%3].SetReady(t.Context(), true))
	}
	l.Run("annotate", "pods", "-n", l.Namespace, "--all", "touched=yes")
	l.Run("annotate", "nodes", l.a, worker.Name, "touched=yes")
	l.Run("delete", "pod", "-n", l.Namespace, "bystander")
	time.Sleep(2 * time.Second)
	require.Empty(t, l.takeRequests())

	// The counter is alive, and so is the controller.
	l.Delete("pdb", "-n", l.Namespace, l.BudgetName())
	l.AwaitBudget(2, 3)
	require.NotEmpty(t, l.takeRequests())
}

func TestConflictsAndAMissingMirrorPodSetNoDegraded(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	var writes atomic.Int32
	l.intercept = func(request *http.Request) *http.Response {
		if request.Method == http.MethodGet || writes.Add(1)%2 == 0 {
			return nil
		}
		return &http.Response{
			StatusCode: http.StatusConflict, Header: http.Header{"Content-Type": {"application/json"}},
			Body: io.NopCloser(strings.NewReader(`{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Conflict", "code": 409}`)),
		}
	}
	// The member with no mirror pod still gets its guard.
	require.NoError(t, l.members[0].operand.DeleteMirrorPod(t.Context()))
	l.start()
	l.neverDegraded()
	l.AwaitBudget(2, 3)
	require.NoError(t, l.members[1].operand.DeleteMirrorPod(t.Context()))
	l.unchangedFor(3 * time.Second)
}

func TestLongAbsenceOfAnOperandGivesOneStableMessage(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	l.members[0].operand.Stop()
	require.NoError(t, l.members[0].operand.DeleteMirrorPod(t.Context()))
	l.start(func(config *guard.Config) { config.DegradedAfter = 200 * time.Millisecond })
	l.AwaitCondition("ServerGuardDegraded", yes, "OperandNotReady", l.a)

	// Not even a restart, which forgets how long it has been, changes it.
	before := l.Run("get", "kubescheduler", l.Namespace, "-o", "yaml")
	l.start(func(config *guard.Config) { config.DegradedAfter = time.Hour })
	time.Sleep(2 * time.Second)
	require.Equal(t, before, l.Run("get", "kubescheduler", l.Namespace, "-o", "yaml"))
}
