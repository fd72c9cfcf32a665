package reconcile

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/dump"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/guardtest"
	"github.com/planeguard/planeguard/internal/guard/pods"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

func TestAHealthyGuardHasNoWorkAndNoFault(t *testing.T) {
	for _, guard := range []config.Guard{guardtest.Server(), withActiveProbe(), guardtest.ControlPlane()} {
		s := newScene(guard)
		require.False(t, s.after(0).hasWork)
		later := s.after(time.Hour)
		require.False(t, later.hasWork)
		require.Zero(t, later.requeueAfter)
		require.Empty(t, later.degraded())
		require.EqualValues(t, "True", later.condition("Protected").Status)
		require.EqualValues(t, "True", later.condition("DrainAllowed").Status)
	}
}

func TestALockFromItsRequestToItsEnd(t *testing.T) {
	s := newScene(guardtest.ControlPlane())
	awaits := func(d time.Duration) turn.Wait { return s.after(d).record[0].Awaits }
	s.Record(s.Turn(turn.Lock, "m1", turn.Waiting))
	require.Equal(t, turn.AwaitsBudget, awaits(0))
	require.Zero(t, s.Budget.Status.DisruptionsAllowed)

	require.Equal(t, turn.AwaitsCheck, awaits(0))
	s.Reports["m2"].Check, s.Reports["m3"].Check = s.memory.check, s.memory.check
	require.Equal(t, turn.AwaitsCheck, awaits(checkLifetime), "these answers are too old")
	s.Reports["m2"].Check = s.memory.check
	require.Equal(t, turn.AwaitsCheck, awaits(0), "m3 has not answered")
	s.Reports["m3"].Check = s.memory.check
	require.Equal(t, []string{on("m1", pods.Relabel)}, s.after(0).planned())

	s.GuardOn("m1").Labels = s.Guard.OwnLabels()
	granted := s.after(0).record[0]
	require.Equal(t, turn.Granted, granted.Phase)
	require.Empty(t, s.actionsWithin(3*time.Minute))

	s.Record(granted.In(turn.Ended))
	require.Equal(t, []string{on("m1", pods.Replace)}, s.actionsWithin(time.Minute))
	require.Equal(t, turn.AwaitsHealth, awaits(0), "the old guard's Ready may be from before the work")
	s.GuardOn("m1").Annotations[config.AfterLockAnnotation] = kube.Digest(granted.Key() + "/first")
	require.Equal(t, turn.AwaitsSettling, awaits(0))
	require.Empty(t, s.after(s.Guard.MinReady).record)
}

func TestARequestLapsesUnlessItIsRenewed(t *testing.T) {
	s := newScene(guardtest.ControlPlane())
	s.Fail("m2", protocol.Etcd)
	request := s.Turn(turn.Lock, "m1", turn.Waiting)
	for range 3 { // The owner's clock is a day behind.
		request.RenewedAt = metav1.NewTime(s.Now.Add(-24 * time.Hour))
		s.Record(request)
		s.after(0)
		require.Len(t, s.after(turn.RequestLifetime-time.Second).record, 1)
	}
	require.Empty(t, s.after(time.Second).record)
}

// Such a drain is refused by the budget, which cannot tell one member from another.
func TestWithNoWebhookTheControllerGrantsADrainThatTheRuleAllows(t *testing.T) {
	onlyM2HasAnAPIServer := func(s *scene) {
		delete(s.Node("m1").Labels, kube.ControlPlaneLabel)
		delete(s.Node("m3").Labels, kube.ControlPlaneLabel)
	}
	for name, test := range map[string]struct {
		change func(*scene)
		want   bool
	}{
		"a spare member goes while the others are healthy": {onlyM2HasAnAPIServer, true},
		"but not beside a drained one":                     {func(s *scene) { onlyM2HasAnAPIServer(s); s.Drain("m3") }, false},
		"a member whose etcd is down goes beside a sick one": {func(s *scene) {
			s.Fail("m1", protocol.Etcd)
			s.ChangeEtcd(func(e *protocol.EtcdCluster) { e.Members[0].Connection = protocol.Disconnected })
			s.Fail("m2", "kube-scheduler")
		}, true},
		"one that still votes does not":   {func(s *scene) { s.Fail("m1", "kube-scheduler"); s.Fail("m2", "kube-scheduler") }, false},
		"nor one whose agent has crashed": {func(s *scene) { s.CrashAgent("m1"); s.Drain("m2") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(guardtest.ControlPlane())
			s.WebhookEnforced = false
			s.Cordon("m1")
			test.change(s)
			require.Equal(t, test.want, slices.Contains(s.actionsWithin(time.Minute), on("m1", pods.Delete)))
		})
	}
}

func TestARolloutChangesOneGuardInATurnOfItsOwn(t *testing.T) {
	s := newScene(guardtest.ControlPlane())
	s.Guard.Command = []string{"new"}
	require.Equal(t, []string{on("m1", pods.DryRun), on("m1", pods.Replace)}, s.actionsWithin(time.Minute))
	require.True(t, s.after(0).record.Of("m1", turn.Rollout).In(turn.Granted))
	require.Zero(t, s.Budget.Status.DisruptionsAllowed)

	s.Fail("m3", protocol.Etcd)
	require.Empty(t, s.actionsWithin(time.Minute), "another member has failed")
}

func TestReadyBlipRestartsTheWaitForARollout(t *testing.T) {
	s := newScene(guardtest.Server())
	s.Guard.Command = []string{"new"}
	s.after(0)
	require.Empty(t, s.after(9*time.Second).planned())
	// The unready spell itself was never seen, only its trace.
	s.GuardOn("m3").Status.Conditions[0].LastTransitionTime = metav1.NewTime(s.Now)
	require.Empty(t, s.after(9*time.Second).planned())
	require.Equal(t, []string{on("m1", pods.DryRun)}, s.after(10*time.Second).planned())
}

func TestUnreadyGuardIsKeptWhileAnotherMemberIsOutUnlessItsProbeChanges(t *testing.T) {
	s := newScene(guardtest.Server())
	s.Unready("m1")
	s.Drain("m3")
	s.Guard.Command = []string{"new"}
	require.Empty(t, s.actionsWithin(time.Minute))

	s.Guard.Operands[0].Probe.Port++
	require.Empty(t, s.after(0).planned())
	require.Equal(t, []string{on("m1", pods.Replace)}, s.after(10*time.Second).planned())
}

func TestOptionalOperandOutlivesABriefAbsence(t *testing.T) {
	guard := guardtest.Server()
	guard.Operands[0].Optional = true
	guard.Operands = append(guard.Operands, config.Operand{Name: "other", Probe: config.Probe{Host: config.NodeIP, Port: 1}})
	s := newScene(guard)
	s.Delete("server-m1", "server-m2", "server-m3")
	s.after(0)
	require.Empty(t, s.after(time.Minute).planned())
	require.Len(t, s.after(time.Minute).actions[0].Member.Desired.Spec.Containers, 1)
}

func TestEitherSignOfACordonStopsANewGuard(t *testing.T) {
	for _, spec := range []corev1.NodeSpec{{Unschedulable: true}, {Taints: []corev1.Taint{{Key: corev1.TaintNodeUnschedulable}}}} {
		s := newScene(guardtest.Server())
		s.Drain("m3")
		s.Node("m3").Spec = spec
		require.Empty(t, s.after(0).planned())
		s.Node("m3").Spec = corev1.NodeSpec{}
		require.Equal(t, []string{on("m3", pods.Create)}, s.after(0).planned())
	}
}

func TestSomeoneElsesBudgetIsNeitherChangedNorDeleted(t *testing.T) {
	s := newScene(guardtest.Server())
	foreign := s.Budget
	foreign.Labels, foreign.Spec.Selector.MatchLabels = nil, map[string]string{"app": "guard"}
	require.NotNil(t, s.after(0).gate.Budget, "our service account shows that it was ours")

	s.Budget, s.Pods, s.Account = foreign, s.Pods[:3], nil
	require.False(t, s.after(0).hasWork)
	require.Contains(t, s.after(0).degraded(), "ns/server-guard-pdb is someone else's")
	require.False(t, hasObjects(s.Guard, s.observe()))
}

func TestDecideChangesNoneOfItsInputs(t *testing.T) {
	for _, guard := range []config.Guard{guardtest.Server(), guardtest.ControlPlane()} {
		s := newScene(guard)
		s.LoseNode("m1")
		s.Delete(s.GuardOn("m2").Name)
		s.Record(s.Turn(turn.Lock, "m3", turn.Waiting))
		create := s.after(0).actions[0]
		s.memory.pods = s.memory.pods.After(create, errForbidden)
		before := dump.ForHash(s)
		p := Options{Guard: guard}.decide(s.observe(), s.memory, s.Now.Add(time.Hour))
		p.memory.pods.After(create, nil)
		require.Equal(t, before, dump.ForHash(s))
	}
}

func TestAForgottenReleaseLabelIsTakenOff(t *testing.T) {
	s := newScene(guardtest.ControlPlane())
	s.GuardOn("m1").Labels[config.ReleaseLabel] = "true"
	s.after(0)
	require.Empty(t, s.after(time.Minute).planned(), "its administrator may yet delete it")
	require.Equal(t, []string{on("m1", pods.Relabel)}, s.after(time.Hour).planned())
}
