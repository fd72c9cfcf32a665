package guard

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
)

// scene is a converged guard on healthy members, for a test to disturb.
type scene struct {
	config Config
	snapshot
	memory memory
	report report
	now    time.Time
}

// step is the plan of one sync, and what would be reported if its budget were stored.
type step struct {
	plan
	report
}

func newScene(config Config, members int) *scene {
	s := &scene{config: config.withDefaults()}
	s.management.State = operatorv1.Managed
	for i := range members {
		name, ip := fmt.Sprint("m", i), fmt.Sprint("192.0.2.", i+1)
		s.nodes, s.pods = append(s.nodes, testNode(name, ip)), append(s.pods, testOperand(name, ip))
	}
	for _, a := range s.after(0).actions {
		if a.kind == createGuard {
			guard := a.member.desired
			guard.UID, guard.Labels = types.UID(guard.Name), s.config.budgetedPodLabels()
			guard.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: podConditions(true, metav1.Time{})}
			s.pods = append(s.pods, guard)
		}
		if a.budget != nil {
			s.budget = a.budget
			s.budget.Status = policyv1.PodDisruptionBudgetStatus{CurrentHealthy: int32(members), DisruptionsAllowed: 1}
		}
		if a.account != nil {
			s.account = a.account
		}
	}
	return s
}

// after lets time pass and decides again.
func (s *scene) after(d time.Duration) step {
	s.now = s.now.Add(d)
	result := outcome{plan: decide(s.config, s.snapshot, s.memory, s.now), budget: s.budget}
	if len(result.actions) > 0 && result.actions[0].kind == saveBudget {
		result.budget = result.actions[0].budget
	}
	s.memory = result.memory
	// Unlike a controller, a test may change the config, or what was rendered from it.
	s.memory.daemonSet, s.memory.upToDateDaemonSet = nil, nil
	for name, remembered := range s.memory.members {
		remembered.rendered = renderedGuard{}
		s.memory.members[name] = remembered
	}
	s.report = newReport(s.config, s.management, result, s.report, s.now)
	return step{result.plan, s.report}
}

// restart makes a new controller take over, which finds the conditions with other words, as after an upgrade.
func (s *scene) restart() {
	s.management.Reported = slices.Clone(s.report.conditions)
	for i := range s.management.Reported {
		s.management.Reported[i].Message = "As the last release put it"
	}
	s.memory, s.report = memory{}, report{}
}

func (s *scene) guard(i int) *corev1.Pod { return s.pods[len(s.pods)-len(s.nodes)+i] }

func kinds(p step) []actionKind {
	var all []actionKind
	for _, a := range p.actions {
		all = append(all, a.kind)
	}
	return all
}

func degraded(p step) string {
	if condition := p.conditions[0]; condition.Status == "True" {
		return condition.Message
	}
	return ""
}

var (
	passing = probe.Result{StatusCode: 200}
	silent  = probe.Result{Failure: "does not answer", TimedOut: true}
)

func TestMinAvailable(t *testing.T) {
	for _, test := range []struct {
		members, remembered int
		expected, want      int32
	}{
		{members: 1, want: 0}, {members: 2, want: 1}, {members: 3, want: 2}, {members: 4, want: 3},
		{members: 2, expected: 3, want: 2},
		{members: 5, expected: 3, want: 4},
		{members: 2, remembered: 3, want: 2},
		{members: 3, remembered: 4, want: 2}, // A replacement passes through four.
		{members: 3, remembered: 5, want: 3},
		{members: 3, remembered: 5, expected: 3, want: 2},
		{members: 1, remembered: 2, want: 0},
	} {
		config := testConfig()
		config.RememberMembers = true
		s := newScene(config, max(test.members, test.remembered))
		s.nodes, s.pods, s.budget, s.config.ExpectedMembers = s.nodes[:test.members], nil, nil, test.expected
		require.Equal(t, test.want, s.after(0).status.MinAvailable, "%+v", test)
	}
}

func TestBudgetIsLoweredOnlyAfterTheStrayIsUncounted(t *testing.T) {
	s := newScene(testConfig(), 4)
	stray := s.guard(3)
	s.nodes = s.nodes[:3]
	require.Equal(t, []actionKind{deleteGuard}, kinds(s.after(0)))
	stray.DeletionTimestamp = &metav1.Time{}
	require.Empty(t, kinds(s.after(0)))
	s.budget.Status.CurrentHealthy = 3
	require.EqualValues(t, 2, minAvailableOf(s.after(0).actions[0].budget))
}

func TestBudgetIsRaisedBeforeANewMembersGuard(t *testing.T) {
	s := newScene(testConfig(), 3)
	s.nodes = append(s.nodes, testNode("m3", "192.0.2.4"))
	require.Equal(t, []actionKind{saveBudget, createGuard}, kinds(s.after(0)))
}

func TestEitherSignOfACordonStopsANewGuard(t *testing.T) {
	for _, spec := range []corev1.NodeSpec{{Unschedulable: true}, {Taints: []corev1.Taint{{Key: corev1.TaintNodeUnschedulable}}}} {
		s := newScene(testConfig(), 3)
		s.pods, s.nodes[2].Spec, s.budget.Status.CurrentHealthy = s.pods[:5], spec, 2
		require.Empty(t, kinds(s.after(0)))
	}
}

func TestNoLengthOfDrainOrRebootIsDegraded(t *testing.T) {
	s := newScene(testConfig(), 3)
	s.nodes[0].Status.Conditions = nodeConditions(false)
	s.guard(0).Status.Conditions = podConditions(false, metav1.Time{})
	s.nodes[2].Spec.Unschedulable, s.pods, s.budget.Status.CurrentHealthy = true, s.pods[:5], 1
	s.after(0)
	p := s.after(24 * time.Hour)
	require.Empty(t, kinds(p))
	require.Empty(t, degraded(p))
	require.EqualValues(t, 2, p.status.MinAvailable)
}

func TestGracePeriods(t *testing.T) {
	const checkKubelet = "; check that kubelet, and the events of pod ns/server-guard-m0"
	for name, test := range map[string]struct {
		status corev1.PodStatus
		grace  time.Duration
		want   string
	}{
		"a Pending guard": {corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{
			{Name: "server", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}},
		}}, time.Minute, "The guard on m0 is Pending: container server is waiting (ContainerCreating)" + checkKubelet},
		"a rejected guard": {corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfpods", Message: "no\nroom\x1b"},
			time.Minute, "The guard on m0 has ended (OutOfpods) no room" + checkKubelet},
		"a guard that its kubelet has not seen": {corev1.PodStatus{Phase: corev1.PodPending},
			3 * time.Minute, "The guard on m0 is Pending: its kubelet has not started it" + checkKubelet},
		"an operand that is down": {corev1.PodStatus{Phase: corev1.PodRunning},
			10 * time.Minute, "Node m0 is not healthy: waiting for server (https://192.0.2.1:8443/healthz); check that operand's logs on the node"},
	} {
		s := newScene(testConfig(), 3)
		s.guard(0).Status, s.budget.Status.CurrentHealthy = test.status, 2
		s.after(0)
		early := s.after(test.grace - time.Second)
		require.Empty(t, degraded(early), name)
		require.Equal(t, time.Second, controller.Soonest(early.requeueAfter, early.timers.NextExpiry()), name)
		require.Equal(t, test.want, degraded(s.after(time.Second)), name)
	}
}

// The member was drained while its API server was dead, and uncordoned before its kubelet had reconnected.
func TestKubeletThatIsSlowToReconnectIsNotDegraded(t *testing.T) {
	s := newScene(testConfig(), 3)
	guard := s.guard(2)
	guard.DeletionTimestamp, s.budget.Status.CurrentHealthy = &metav1.Time{}, 2
	s.after(0)
	require.Empty(t, degraded(s.after(2*time.Minute)), "terminating")
	s.pods = s.pods[:5]
	require.Empty(t, degraded(s.after(time.Second)), "gone")
	s.pods, guard.DeletionTimestamp, guard.Status = append(s.pods, guard), nil, corev1.PodStatus{Phase: corev1.PodPending}
	require.Empty(t, degraded(s.after(time.Second)), "made again")
	guard.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: "server", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}},
	}
	require.Empty(t, degraded(s.after(time.Second)), "starting")

	guard.DeletionTimestamp = &metav1.Time{}
	require.Contains(t, degraded(s.after(57*time.Second)), "The guard on m2 is terminating", "three minutes in all")
}

// The kubelet reported its guard unready, and lost its API server before it could say the same of the operand.
func TestStaleOperandStatusIsNotBlamedOnTheProbe(t *testing.T) {
	config := testConfig()
	config.ActiveProbe = true
	s := newScene(config, 3)
	s.pods[0].Status.Conditions = podConditions(true, metav1.Time{})
	s.guard(0).Status.Conditions, s.budget.Status.CurrentHealthy = podConditions(false, metav1.Time{}), 2
	urls := s.after(0).probeURLs
	s.probes = map[string]probe.Result{urls[0]: silent, urls[1]: passing, urls[2]: passing}
	s.after(0)
	require.Empty(t, degraded(s.after(2*time.Minute)))

	s.probes[urls[0]] = passing
	s.after(0)
	require.Contains(t, degraded(s.after(time.Minute)), "check the probe")
}

func TestReadyBlipRestartsTheWaitForARollout(t *testing.T) {
	s := newScene(testConfig(), 3)
	s.config.Command = []string{"new"}
	s.after(0)
	require.Empty(t, kinds(s.after(9*time.Second)))
	// The unready spell itself was never seen, only its trace.
	s.guard(2).Status.Conditions = podConditions(true, metav1.NewTime(s.now))
	require.Empty(t, kinds(s.after(9*time.Second)))
	require.Equal(t, []actionKind{evictGuard}, kinds(s.after(10*time.Second)))
}

func TestOptionalOperandOutlivesABriefAbsence(t *testing.T) {
	config := testConfig()
	config.Operands[0].Optional = true
	config.Operands = append(config.Operands, Operand{Name: "other", Probe: Probe{Host: NodeIP, Port: 1}})
	s := newScene(config, 3)
	s.pods = s.pods[3:]
	s.after(0)
	require.Empty(t, kinds(s.after(time.Minute)))
	require.Len(t, s.after(time.Minute).actions[0].member.desired.Spec.Containers, 1)
}

func TestGuardsAreNeverTakenForOperands(t *testing.T) {
	config := testConfig()
	config.Labels = labels.Set{"app": "server"}
	s := newScene(config, 3)
	s.guard(0).Status.PodIP = "192.0.2.200"
	s.after(0)
	require.Empty(t, kinds(s.after(time.Hour)))
}

func TestStatusThatLetsUnreadyGuardsGoIsClosed(t *testing.T) {
	t.Run("after a raise for a new member", func(t *testing.T) {
		s := newScene(testConfig(), 4)
		s.budget.Generation, s.budget.Status.DesiredHealthy = 1, 2
		require.Equal(t, []actionKind{closeBudget}, kinds(s.after(0)))
	})
	t.Run("under a hold, while it still counts a marked guard", func(t *testing.T) {
		s := newScene(testConfig(), 3)
		s.budget.Spec.MinAvailable.IntVal, s.budget.Status.DesiredHealthy = 3, 3
		s.guard(0).Status.Conditions, s.nodes[1].Status.Conditions = podConditions(false, metav1.Time{}), nodeConditions(false)
		result := s.after(0)
		require.Equal(t, []actionKind{saveBudget, markNotReady}, kinds(result))
		require.EqualValues(t, 4, result.minAvailable, "three counted guards would satisfy the next status too")
		require.True(t, statusIgnoresRaise(result.actions[0].budget), "the save does not close the status")
	})
}

func TestRestartingGuardHidesNoOutdatedStatus(t *testing.T) {
	s := newScene(testConfig(), 3)
	at, restarting := metav1.NewTime(s.now), s.guard(0)
	restarting.Annotations[restartAnnotation] = formatRestart(at)
	s.budget.Status.DisruptedPods, s.budget.Status.CurrentHealthy = map[string]metav1.Time{restarting.Name: at}, 2
	s.after(0)
	require.EqualValues(t, 2, s.after(time.Second).minAvailable, "a restart alone needs no hold")

	s.guard(1).Status.Conditions = podConditions(false, metav1.Time{})
	s.after(0)
	require.EqualValues(t, 3, s.after(time.Second).minAvailable, "the status would let the restarting guard go once it is unready")
}

func TestHoldCoversAStrayThatIsGoneButStillCounted(t *testing.T) {
	s := newScene(testConfig(), 3)
	s.budget.Status.CurrentHealthy, s.nodes[0].Status.Conditions = 4, nodeConditions(false)
	require.EqualValues(t, 5, s.after(0).status.MinAvailable)
}

func TestUnreadyGuardIsKeptWhileAnotherMemberIsOutUnlessItsProbeChanges(t *testing.T) {
	s := newScene(testConfig(), 3)
	s.guard(0).Status.Conditions = podConditions(false, metav1.Time{})
	s.nodes[2].Spec.Unschedulable, s.pods, s.budget.Status.CurrentHealthy = true, s.pods[:5], 1
	s.config.Command = []string{"new"}
	s.after(0)
	require.Empty(t, kinds(s.after(time.Hour)))

	s.config.Operands[0].Probe.Port++
	require.Empty(t, kinds(s.after(0)))
	require.Equal(t, []actionKind{repairGuard}, kinds(s.after(10*time.Second)))
}

func TestSomeoneElsesBudgetIsNeitherChangedNorDeleted(t *testing.T) {
	s := newScene(testConfig(), 3)
	s.budget.Labels, s.budget.Spec.Selector.MatchLabels = nil, map[string]string{"app": "guard"}
	require.Equal(t, []actionKind{saveBudget}, kinds(s.after(0)), "our service account shows that it was ours")

	s.pods, s.account = s.pods[:3], nil
	require.Empty(t, kinds(s.after(0)))
	require.Contains(t, degraded(s.after(0)), "ns/server-guard-pdb is someone else's")
	require.Empty(t, decideRemoval(s.config, s.snapshot, ""))
}

func TestKubeletThatKeepsReportingReadyGetsALastingHold(t *testing.T) {
	s := newScene(testConfig(), 3)
	s.nodes[0].Status.Conditions = nodeConditions(false)
	s.memory.members["m0"] = memberMemory{timesMarked: maxTimesMarked}
	require.Equal(t, []actionKind{saveBudget}, kinds(s.after(0)))
	s.nodes[0].Spec.Unschedulable = true
	require.Equal(t, []actionKind{saveBudget, markNotReady}, kinds(s.after(0)))
}

func TestOperandHiddenOnEveryMemberHoldsNothing(t *testing.T) {
	config := testConfig()
	config.ActiveProbe = true
	config.Operands = append(config.Operands, Operand{Name: "hidden", Probe: Probe{Host: NodeIP, Port: 1}})
	s := newScene(config, 3)
	s.probes = map[string]probe.Result{}
	for _, url := range s.after(0).probeURLs {
		s.probes[url] = passing
		if strings.Contains(url, ":1/") {
			s.probes[url] = silent
		}
	}
	require.Empty(t, kinds(s.after(0)))
	require.Contains(t, degraded(s.after(unreachableAfter)), "https://192.0.2.1:1/healthz does not answer")
}

func TestRestartIsSeenThoughARebootResetsTheCount(t *testing.T) {
	guard := newScene(testConfig(), 1).guard(0)
	guard.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "server", ContainerID: "old", Image: "sha256:1"}}
	guard.Annotations[supersededAnnotation] = kube.JSON(containerRuns(guard))
	require.True(t, awaitsRestart(guard))
	guard.Status.ContainerStatuses[0].ContainerID = "new"
	require.False(t, awaitsRestart(guard))
}

func TestRefusedProbeIsShown(t *testing.T) {
	config := testConfig()
	config.ActiveProbe = true
	s := newScene(config, 3)
	s.probes = map[string]probe.Result{}
	for i, url := range s.after(0).probeURLs {
		s.probes[url] = probe.Result{Failure: "answers HTTP 401", StatusCode: 401}
		s.guard(i).Status.Conditions = podConditions(false, metav1.Time{})
	}
	s.after(0)
	require.Contains(t, degraded(s.after(s.config.DegradedAfter)), "refuses anonymous requests: https://192.0.2.1:8443/healthz answers HTTP 401")
}

// The Eviction API lets an unready guard go on a status that still counts it, if that status meets the minimum.
func TestAHoldIsOneAboveTheReadyGuardsIfADownMemberMustStay(t *testing.T) {
	for _, test := range []struct {
		down           int
		expected, want int32
	}{{down: 1, want: 3}, {down: 2, want: 4}, {down: 1, expected: 4, want: 4}} {
		config := testConfig()
		config.ExpectedMembers = test.expected
		s := newScene(config, 3)
		for _, node := range s.nodes[:test.down] {
			node.Status.Conditions = nodeConditions(false)
		}
		require.Equal(t, test.want, s.after(0).minAvailable, "%+v", test)
	}
}

// The first status may come from pods that are outdated, and count a guard that has gone.
func TestANewBudgetIsNotLoweredBeforeItsFirstStatus(t *testing.T) {
	s := newScene(testConfig(), 3)
	s.budget.Spec.MinAvailable.IntVal, s.budget.Generation = 3, 1
	s.budget.Status = policyv1.PodDisruptionBudgetStatus{}
	require.EqualValues(t, 3, s.after(0).minAvailable)
	s.budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, CurrentHealthy: 3, DesiredHealthy: 3}
	require.EqualValues(t, 2, s.after(0).minAvailable)
}
