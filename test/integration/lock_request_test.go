package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestSlowEveryRequestIsJudgedAndServedInOrder(t *testing.T) {
	s := startPresetTrio(t, "fleetLockPort: 23333,")
	s.step("an owner who asks again", testOwnerWhoAsksAgain)
	s.step("a FleetLock client that asks again", func(s *trio) {
		client := fleetLockClient{baseURL: "http://" + s.nodes[s.m1].IP + ":23333", id: "zincati", group: "default"}
		cluster.Eventually(s.t, client.recursiveLock)
		s.failAndAwait(s.m2)
		require.ErrorContains(s.t, client.recursiveLock(), s.m2)
		s.mend(s.m2)
		cluster.Eventually(s.t, client.recursiveLock)
	})
	s.step("a lock that waits prevents no repair", testWaitingLockPreventsNoRepair)
	s.step("a drain before a later lock", testDrainBeforeALaterLock)
	s.subtest("a lock before a later drain", testLockBeforeALaterDrain)
}

func TestLocksWithNoPreset(t *testing.T) {
	s := startPlainTrio(t)
	s.step("an owner who asks again", testOwnerWhoAsksAgain)
	s.step("two runs by one user", testTwoRunsByOneUser)
	s.step("a script that reboots a moment later", testScriptThatRebootsLater)
	s.step("a command that does not reboot", func(s *trio) {
		s.startMaintenance("run", s.m1, "--settle=1s", "--", "true").requireExit(0)
	})
	s.step("a reason with a no-break space", func(s *trio) {
		const reason = "disque\u00a0: 2\u00a0To"
		s.startMaintenance("begin", s.m1, "--reason", reason, "--timeout=1m").requireExit(0)
		require.Equal(s.t, strings.Fields(reason), strings.Fields(s.lockOf(s.m1).Reason))
	})
	s.step("a pool learns of a lock that the status cannot show", testPoolLearnsOfALock)
	s.subtest("the end of a lock on no Node", func(s *trio) { s.RequireMaintenance(s.cli, 2, "end typo", "typo") })
	s.step("a lock that waits prevents no repair", testWaitingLockPreventsNoRepair)
	s.subtest("a lock before a later drain", testLockBeforeALaterDrain)
}

func TestReservationThatIsRepeatedIsJudgedAgain(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	reserve := func(want bool) error {
		verdict, err := guard.Reserve(t.Context(), kubernetes.NewForConfigOrDie(operatorConfig), l.config, guard.Reservation{Node: l.a, Owner: "installer"})
		return errors.Join(err, cluster.Expect(verdict.Allowed == want, "the verdict is %+v", verdict))
	}
	cluster.Eventually(t, func() error { return reserve(true) })
	l.members[1].operand.SetHealthy(false)
	cluster.Eventually(t, func() error { return cluster.Expect(!cluster.Ready(l.Pods()[l.b]), "the sick member is Ready") })
	require.NoError(t, reserve(false))
	l.members[1].operand.SetHealthy(true)
	cluster.Eventually(t, func() error { return reserve(true) })
}

// flagFile is a file by which a test and a command tell each other of something.
type flagFile string

func (s *trio) newFlagFile() flagFile { return flagFile(filepath.Join(s.t.TempDir(), "flag")) }

func (f flagFile) exists() bool {
	_, err := os.Stat(string(f))
	return err == nil
}

// startRunUntil returns once the command runs. That goes on until the function is called.
func (s *trio) startRunUntil(node string) (run job, finish func()) {
	s.t.Helper()
	started, done := s.newFlagFile(), s.newFlagFile()
	// It also ends if planeguard is killed.
	const script = `touch "$0"; while [ ! -e "$1" ] && kill -0 $PPID; do sleep 0.05; done`
	run = s.startMaintenance("run", node, "--reboot=false", "--", "sh", "-c", script, string(started), string(done))
	run.await(started.exists)
	require.NoError(s.t, run.isRunning())
	return run, func() { require.NoError(s.t, os.WriteFile(string(done), nil, 0o600)) }
}

func testOwnerWhoAsksAgain(s *trio) {
	s.RequireMaintenance(s.cli, 0, "begin "+s.m1+" --owner alice --timeout 1m")
	if s.hasPreset {
		s.fail(s.m2) // The others are checked at the moment of the request.
	} else {
		s.failAndAwait(s.m2)
	}
	ran := s.newFlagFile()
	run := s.startMaintenance("run", s.m1, "--owner=alice", "--reboot=false", "--", "touch", string(ran))
	run.await(func() bool { return ran.exists() || strings.Contains(run.output(), s.m2) })
	require.False(s.t, ran.exists(), "the command ran while %s was down", s.m2)
	run.Terminate()
	s.RequireMaintenance(s.cli, 1, "begin "+s.m1+" --owner alice", s.m2)

	// A refusal does not take away what was granted before.
	s.mend(s.m2)
	s.AwaitBudget(2, 2)
	require.Equal(s.t, "Granted", s.lockOf(s.m1).Phase)
	s.RequireEvictable(false, s.m2, s.m3)
	s.RequireMaintenance(s.cli, 0, "run "+s.m1+" --owner alice --reboot=false --timeout 1m -- touch "+string(ran))
	require.True(s.t, ran.exists())
	s.RequireMaintenance(s.cli, 0, "end "+s.m1+" --owner alice --timeout 1m")
	s.AwaitBudget(2, 3)
}

func testTwoRunsByOneUser(s *trio) {
	longer, finish := s.startRunUntil(s.m1)
	ran := s.newFlagFile()
	shorter := s.startMaintenance("run", s.m1, "--reboot=false", "--", "touch", string(ran))
	shorter.await(func() bool { return shorter.output() != "" })
	cluster.Consistently(s.t, 2*time.Second, func() error {
		return errors.Join(cluster.Expect(!ran.exists(), "the second command ran beside the first"), s.Evictable(s.m2, false))
	})
	finish()
	longer.requireExit(0)
	shorter.requireExit(0)
	require.True(s.t, ran.exists())
}

func testScriptThatRebootsLater(s *trio) {
	const defaultSettle = 90 * time.Second
	ran := s.newFlagFile()
	run := s.startMaintenance("run", s.m1, "--", "touch", string(ran))
	run.await(ran.exists)
	returned := time.Now()
	s.AwaitPods(3, cluster.Ready)
	// This is well past minReadySeconds.
	cluster.Consistently(s.t, 4*time.Second, func() error { return errors.Join(run.isRunning(), s.Evictable(s.m2, false)) })

	s.failAndAwait(s.m1)
	require.NoError(s.t, s.nodes[s.m1].Reboot(s.t.Context()))
	require.NoError(s.t, run.isRunning())
	s.mend(s.m1)
	run.requireExit(0)
	require.Less(s.t, time.Since(returned), defaultSettle, "it went on watching a member that was back")
}

// frozenStatus is an admission policy that refuses every change to the PlaneGuard's status.
const frozenStatus = `---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: frozen-status},
 spec: {validations: [{expression: "false"}], matchConstraints: {resourceRules: [
  {apiGroups: [planeguard.dev], apiVersions: ["*"], operations: [UPDATE], resources: [planeguards/status]}]}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: frozen-status},
 spec: {policyName: frozen-status, validationActions: [Deny]}}
`

func testPoolLearnsOfALock(s *trio) {
	p := s.pool("moved")
	p.Set(hostRange("198.51.100.", 1))
	preferred := p.AwaitCondition("Configured", yes).Addresses[0].PreferredNode

	writeStatus := func() error {
		_, err := s.Kubectl(context.Background(), "patch", "planeguard", "cluster", "--subresource=status", "--dry-run=server",
			"--type=merge", "-p", `{"status": {"version": "other"}}`)
		return err
	}
	s.t.Cleanup(func() {
		cleanUp(s.t, "validatingadmissionpolicybindings,validatingadmissionpolicies frozen-status --ignore-not-found")
		require.NoError(s.t, cluster.Poll(context.Background(), cluster.Patience, writeStatus))
	})
	require.NoError(s.t, s.Apply(s.t.Context(), frozenStatus))
	cluster.Eventually(s.t, func() error {
		return cluster.Expect(strings.Contains(fmt.Sprint(writeStatus()), "frozen-status"), "the policy is not in force")
	})

	begin := s.startMaintenance("begin", preferred, "--timeout=1m")
	p.Await(func(status v1alpha1.VirtualIPPoolStatus) error {
		return cluster.Expect(status.Addresses[0].PreferredNode != preferred, "the pool still prefers %s, which is being locked", preferred)
	})
	begin.requireExit(0)
}

// startLockBehindAFault returns a request for m2's lock, which waits for m1.
func startLockBehindAFault(s *trio) job {
	s.failAndAwait(s.m1)
	begin := s.startMaintenance("begin", s.m2, "--timeout=10m")
	s.awaitLock(s.m2, "Waiting", s.m1)
	return begin
}

func testWaitingLockPreventsNoRepair(s *trio) {
	begin := startLockBehindAFault(s)
	s.RequireDrain(s.m1)
	s.mend(s.m1)
	s.Cordon(s.m1, false)
	begin.requireExit(0)
}

func testLockBeforeALaterDrain(s *trio) {
	begin := startLockBehindAFault(s)
	drainWaits := func() error {
		granted, err := s.evictGuard(s.t.Context(), s.m3)
		return errors.Join(err, cluster.Expect(!granted, "the drain overtook the lock"))
	}
	s.Cordon(s.m3, true)
	require.NoError(s.t, drainWaits())

	// The order must not depend on the operator being quicker than the drain.
	s.operator.Terminate()
	s.mend(s.m1)
	s.AwaitPods(3, cluster.Ready)
	cluster.Consistently(s.t, 2*time.Second, drainWaits)
	s.restartOperator()
	begin.await(func() bool {
		require.NoError(s.t, drainWaits())
		return false
	})
	begin.requireExit(0)
	s.RequireMaintenance(s.cli, 0, "end "+s.m2+" --timeout 1m")
	cluster.Eventually(s.t, func() error { return s.Evictable(s.m3, true) })
}

// Only the webhook learns of a drain that is refused, so this needs a preset.
func testDrainBeforeALaterLock(s *trio) {
	s.failAndAwait(s.m1)
	// It is refused once, and does not ask again until the lock has had its chance.
	require.NoError(s.t, s.drainIsRefused(s.m3, naming(s.m1)))
	begin := s.startMaintenance("begin", s.m2, "--timeout", cluster.Patience.String())
	s.awaitLock(s.m2, "Waiting")
	s.mend(s.m1)
	s.AwaitPods(3, cluster.Ready)
	cluster.Consistently(s.t, 2*time.Second, begin.isRunning)

	s.RequireDrain(s.m3)
	cluster.Eventually(s.t, func() error {
		turns, err := s.cli.Turns(s.t.Context())
		var listed []string
		for _, turn := range turns {
			listed = append(listed, turn.Kind+" "+turn.Node)
		}
		slices.Sort(listed)
		return errors.Join(err, cluster.Expect(slices.Equal(listed, []string{"Drain " + s.m3, "Lock " + s.m2}), "the turns are %+v", turns))
	})
	require.NoError(s.t, begin.isRunning())
	s.Cordon(s.m3, false)
	begin.requireExit(0)
}
