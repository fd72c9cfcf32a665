package guard

import (
	"context"
	"errors"
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/utils/dump"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube/probe"
)

var errForbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))

// A drop-in guard publishes no Progressing condition that it could read back.
func TestRolloutLastsUntilTheLastGuardIsReady(t *testing.T) {
	for name, config := range map[string]Config{
		"ours":    testConfig(),
		"drop-in": DropIn("ns", "server", "example.com/pause:1", labels.Set{"app": "server"}.AsSelector(), 8443, "healthz"),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(config, 3)
			upToDate := func() bool { return s.after(0).status.UpToDate }
			last := s.guard(2)
			last.Annotations[imageAnnotation] = "example.com/pause:0"
			require.False(t, upToDate(), "it is outdated")

			last.Annotations[imageAnnotation], last.Status.Conditions = s.config.Image, podConditions(false, metav1.Time{})
			require.False(t, upToDate(), "it is new, and not Ready")
			if !config.DropIn {
				s.restart()
				require.False(t, upToDate(), "a new leader goes on from the condition")
			}
			last.Status.Conditions = podConditions(true, metav1.Time{})
			require.True(t, upToDate())

			last.Status.Conditions = podConditions(false, metav1.Time{})
			require.True(t, upToDate(), "a later fault is no rollout")
		})
	}
}

func TestDegradedOutlivesAChangeOfLeaderAndOfWords(t *testing.T) {
	degradedScene := func() *scene {
		config := testConfig()
		config.ActiveProbe = true
		s := newScene(config, 3)
		urls := s.after(0).probeURLs
		s.probes = map[string]probe.Result{urls[0]: silent, urls[1]: passing, urls[2]: passing}
		s.after(0)
		require.Contains(t, degraded(s.after(time.Hour)), "m0 fails the operator's own probe")
		s.restart()
		return s
	}
	t.Run("a fault that is seen at once is not timed again", func(t *testing.T) {
		s := degradedScene()
		require.Contains(t, degraded(s.after(0)), "m0 fails")
		require.Contains(t, degraded(s.after(time.Minute)), "m0 fails")
	})
	t.Run("nor is one that only the first probes can show", func(t *testing.T) {
		s := degradedScene()
		results := s.probes
		s.probes = nil
		require.Equal(t, "As the last release put it", degraded(s.after(0)))
		s.probes = results
		require.Contains(t, degraded(s.after(2*time.Second)), "m0 fails")
	})
	t.Run("a fault that has ended clears at once", func(t *testing.T) {
		s := degradedScene()
		for url := range s.probes {
			s.probes[url] = passing
		}
		require.Empty(t, degraded(s.after(0)))
	})
	t.Run("and soon if another has begun", func(t *testing.T) {
		s := degradedScene()
		s.probes, s.guard(1).DeletionTimestamp = nil, &metav1.Time{}
		s.after(0)
		require.Empty(t, degraded(s.after(recheckDegradedFor)))
	})
}

func TestStatusIsOfTheStoredBudget(t *testing.T) {
	// Every write fails.
	reportOf := func(s *scene) (Status, *operatorv1.OperatorCondition, *operatorv1.OperatorCondition) {
		result := outcome{plan: decide(s.config, s.snapshot, s.memory, s.now), budget: s.budget, err: errForbidden}
		r := newReport(s.config, s.management, result, s.report, s.now)
		find := v1helpers.FindOperatorCondition
		return r.status, find(r.conditions, "ServerGuardProtected"), find(r.conditions, "ServerGuardDrainAllowed")
	}
	t.Run("a hold that is not written", func(t *testing.T) {
		s := newScene(testConfig(), 3)
		s.nodes[0].Status.Conditions = nodeConditions(false)
		status, protected, drainAllowed := reportOf(s)
		require.EqualValues(t, 2, status.MinAvailable)
		require.Equal(t, "BudgetNotUpdated", protected.Reason)
		require.NotContains(t, drainAllowed.Message, "held")
		require.Empty(t, status.Held)

		s.budget.Spec.MinAvailable.IntVal = 3
		status, _, _ = reportOf(s)
		require.Contains(t, status.Held, "m0", "and once it is")
	})
	t.Run("a hold that is not ended", func(t *testing.T) {
		s := newScene(testConfig(), 3)
		s.budget.Spec.MinAvailable.IntVal = 3
		status, _, drainAllowed := reportOf(s)
		require.EqualValues(t, 3, status.MinAvailable)
		require.Equal(t, "Held", drainAllowed.Reason)
		require.False(t, status.Members[0].MayDisrupt)
	})
}

func TestAnEarlierLeadersHoldIsReportedUntilTheFirstProbesAnswer(t *testing.T) {
	config := testConfig()
	config.ActiveProbe = true
	s := newScene(config, 3)
	s.budget.Spec.MinAvailable.IntVal, s.budget.Status.DesiredHealthy = 3, 3
	drainAllowed := func() *operatorv1.OperatorCondition {
		return v1helpers.FindOperatorCondition(s.after(0).conditions, "ServerGuardDrainAllowed")
	}
	require.Equal(t, "Held", drainAllowed().Reason)

	s.probes = map[string]probe.Result{}
	for _, url := range s.after(0).probeURLs {
		s.probes[url] = passing
	}
	require.Equal(t, operatorv1.ConditionTrue, drainAllowed().Status)
}

func TestMissingRightsAreTimedAndNotCounted(t *testing.T) {
	s := newScene(testConfig(), 3)
	failAfter := func(d time.Duration) string {
		s.now = s.now.Add(d)
		result := outcome{plan: decide(s.config, s.snapshot, s.memory, s.now), budget: s.budget, err: errForbidden}
		s.report = newReport(s.config, s.management, result, s.report, s.now)
		return degraded(step{report: s.report})
	}
	for range 100 {
		require.Empty(t, failAfter(10*time.Millisecond))
	}
	require.Contains(t, failAfter(forbiddenAfter), "the operator's rights in namespace ns")
}

func TestDecideChangesNoneOfItsInputs(t *testing.T) {
	s := newScene(testConfig(), 3)
	s.nodes[0].Status.Conditions, s.config.Command = nodeConditions(false), []string{"new"}
	s.after(0)
	s.memory = s.memory.after(action{member: &member{name: "m1"}}, errForbidden)
	inputs := func() string { return dump.ForHash(s) }
	before := inputs()
	p := decide(s.config, s.snapshot, s.memory, s.now.Add(time.Hour))
	p.memory.after(p.actions[len(p.actions)-1], nil)
	require.Equal(t, before, inputs())
}

func TestStoppingBeforeTheCachesSyncLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	client := &fake.Clientset{}
	neverStarted := informers.NewSharedInformerFactory(client, 0)
	guard, err := New(testConfig(), Dependencies{
		Client:   client,
		Operator: v1helpers.NewFakeOperatorClient(&operatorv1.OperatorSpec{}, &operatorv1.OperatorStatus{}, nil),
		Recorder: controller.NewLoggingRecorder("test"),
	}.WithInformers(neverStarted, neverStarted))
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	guard.Run(ctx, 1)
}
