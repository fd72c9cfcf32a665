package integration

import (
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/process"
)

// maintainer returns the command with the rights of its own ClusterRole.
func (in *installation) maintainer() cluster.Maintenance {
	m := plane.Maintenance(planeguard)
	m.Kubeconfig = in.kubeconfigWith("planeguard-maintenance", "get", "nodes")
	return m
}

func (in *installation) lockOf(node string) cluster.Lock {
	locks, err := plane.Maintenance(planeguard).List(in.t.Context())
	require.NoError(in.t, err)
	return locks[node]
}

func (in *installation) awaitLock(node, phase string, texts ...string) {
	in.t.Helper()
	cluster.Eventually(in.t, func() error {
		l := in.lockOf(node)
		return cluster.Expect(l.Phase == phase && cluster.HasAll(l.WaitingFor, texts...), "the lock is %+v", l)
	})
}

func TestLockLastsUntilTheMemberIsBack(t *testing.T) {
	in := startInstallation(t)
	m, worker := in.maintainer(), addNode(t, in.Namespace+"-worker", nil)
	in.RequireMaintenance(m, 0, "begin "+worker.Name, "needs no lock")
	in.RequireMaintenance(m, 2, "begin typo", "not found")
	for range 2 {
		in.RequireMaintenance(m, 0, "begin "+in.a+" --owner alice --reason firmware --reboot --timeout 1m")
	}
	in.RequireEvictable(false, in.b, in.c)
	in.RequireMaintenance(m, 1, "begin "+in.b, "by alice (firmware)")
	in.RequireMaintenance(m, 1, "begin "+in.a+" --owner bob", "by alice")
	in.RequireMaintenance(m, 1, "end "+in.a+" --owner bob", "--force")
	in.viewer().await(0, `(?s)`+in.b+` +no .*TURN.*`+in.a+` +Lock +server +alice +firmware +Granted +\d+s`)

	// Neither the operator's death nor the loss of the budget frees it.
	in.operator.Kill()
	in.RequireEvictable(false, in.b)
	in.Delete("pdb", "-n", in.Namespace, in.BudgetName())
	in.Delete("leases", "--all", "-n", cluster.OperatorNamespace)
	in.start(oldImage)
	in.AwaitBudget(2, 2)
	in.awaitLock(in.a, "Granted")

	in.RequireMaintenance(m, 1, "end "+in.a+" --owner alice --timeout 3s", "has not rebooted yet", "stays locked")
	in.masters[0].operand.SetHealthy(false)
	require.NoError(t, in.masters[0].Reboot(t.Context()))
	in.awaitLock(in.a, "Ended", in.a+" is not healthy")
	cluster.Consistently(t, 2*time.Second, func() error { return in.Evictable(in.b, false) })
	in.masters[0].operand.SetHealthy(true)
	in.RequireMaintenance(m, 0, "end "+in.a+" --owner alice --timeout 1m")
	in.AwaitBudget(2, 3)
	in.RequireMaintenance(m, 0, "end "+in.a, "has no lock")
}

func TestLockLeavesACordonAndCanBeForced(t *testing.T) {
	in := startInstallation(t)
	m := in.maintainer()
	in.Cordon(in.a, true)
	in.RequireMaintenance(m, 0, "run "+in.a+" --reboot=false -- true", "is freed")
	require.Equal(t, "true", in.Run("get", "node", in.a, "-o", "jsonpath={.spec.unschedulable}"))
	in.RequireMaintenance(m, 1, "begin "+in.b, in.a)
	in.Cordon(in.a, false)

	in.RequireMaintenance(m, 0, "begin "+in.b+" --owner gone --reboot --timeout 1m")
	in.RequireMaintenance(m, 0, "end "+in.b+" --force")
	in.AwaitBudget(2, 3)

	in.operator.Terminate()
	in.RequireMaintenance(m, 2, "begin "+in.b, "check that the operator runs")
	in.RequireMaintenance(m, 0, "list", "No member has a turn")
}

func TestRunPassesOnSignalsAndExitCodes(t *testing.T) {
	in := startInstallation(t)
	m := in.maintainer()
	start := func(node, script string, flags ...string) *process.Process {
		args := slices.Concat([]string{"run", node, "--reboot=false"}, flags, []string{"--", "sh", "-c", script})
		p, err := process.Start(filepath.Join(t.TempDir(), "out"), m.Command(t.Context(), args...))
		require.NoError(t, err)
		t.Cleanup(p.Kill)
		return p
	}
	awaitLog := func(p *process.Process, text string) {
		cluster.Eventually(t, func() error { return cluster.Expect(cluster.HasAll(p.Log(20), text), "%s", p.Log(20)) })
	}
	first := start(in.a, `trap 'echo got TERM; exit 7' TERM; echo started; for i in $(seq 600); do sleep 0.1; done`)
	awaitLog(first, "started")
	second, impatient := start(in.b, "exit 3"), start(in.c, "echo has run")
	awaitLog(second, "Waiting: ")
	awaitLog(impatient, in.a+" is locked for maintenance")
	impatient.Signal(syscall.SIGTERM)
	require.Equal(t, 2, impatient.ExitCode())
	require.NotContains(t, impatient.Log(20), "has run")
	require.Empty(t, in.lockOf(in.c).Phase)

	first.Signal(syscall.SIGTERM)
	require.Equal(t, 7, first.ExitCode(), first.Log(20))
	require.Equal(t, 3, second.ExitCode(), second.Log(20))
	require.Contains(t, second.Log(20), "is freed")

	nohup := m.Command(t.Context(), "run", in.a, "--reboot=false", "--", "sh", "-c", "kill -HUP $PPID $$; sleep 1")
	out, err := exec.CommandContext(t.Context(), "nohup", nohup.Args...).CombinedOutput()
	require.NoError(t, err, "%s", out)

	// A caller that is killed keeps its lock, which its owner can end.
	crashed := start(in.c, "kill -KILL $PPID")
	<-crashed.Exited()
	in.awaitLock(in.c, "Granted")
	in.masters[2].operand.SetHealthy(false)
	in.RequireMaintenance(m, 1, "end "+in.c+" --timeout 3s", "stays locked")
	in.RequireEvictable(false, in.a, in.b)
}

func TestLockIsTakenUnderEveryGuardAndOutlastsARename(t *testing.T) {
	in := startInstallation(t)
	m, second := in.maintainer(), in.sibling("second")
	in.apply(in.entry("server", ""), in.entry("second", ""))
	second.AwaitBudget(2, 3)

	// Only the guard that is locked last refuses, so the first one's lock is given back.
	in.Run("annotate", "node", in.b, guard.ReleaseAnnotation+"=server")
	in.AwaitCondition("ServerGuardProtected", no, in.b+" is released")
	in.RequireMaintenance(m, 1, "begin "+in.a+" --reboot", in.b)
	in.RequireDrain(in.b)
	in.Cordon(in.b, false)
	in.Run("annotate", "node", in.b, guard.ReleaseAnnotation+"-")
	in.AwaitBudget(2, 3)
	second.AwaitBudget(2, 3)

	// A drain has won only the last guard, and gives way to a lock that has the first.
	in.Cordon(in.b, true)
	cluster.Eventually(t, func() error { return in.Evictable(in.b, true) })
	granted, err := in.Evict(t.Context(), in.Namespace, in.PodName(in.b), false)
	require.True(t, granted, err)
	in.RequireMaintenance(m, 0, "begin "+in.a+" --timeout 1m")
	in.RequireEvictable(false, in.b)
	second.RequireEvictable(false, in.b)
	in.Cordon(in.b, false)

	in.apply(in.entry("renamed", ""))
	in.AwaitGone()
	second.AwaitGone()
	in.awaitOutput("[renamed]", "get", "planeguard", "cluster", "-o", "jsonpath=[{.status.guards[*].name}]")
	renamed := in.sibling("renamed")
	renamed.RequireEvictable(false, in.b)
	in.RequireMaintenance(m, 1, "begin "+in.b, in.a)
	in.RequireMaintenance(m, 0, "end "+in.a+" --timeout 1m", "is freed")
	renamed.AwaitBudget(2, 3)
}

func TestRunFollowsItsLockToARenamedGuard(t *testing.T) {
	in := startInstallation(t)
	m := in.maintainer()
	run, err := process.Start(filepath.Join(t.TempDir(), "out"), m.Command(t.Context(), "run", in.a, "--reboot=false", "--", "sleep", "300"))
	require.NoError(t, err)
	t.Cleanup(func() {
		run.Terminate()
		<-run.Exited()
	})
	in.awaitLock(in.a, "Granted")
	in.apply(in.entry("renamed", ""))
	in.AwaitGone()
	renamed := in.sibling("renamed")
	readLocks := func() string {
		return in.Run("get", "pdb", "-n", in.Namespace, renamed.BudgetName(), "-o", `jsonpath={.metadata.annotations.planeguard\.dev/locks}`)
	}
	renewedAt := regexp.MustCompile(`"renewedAt":"[^"]+"`)
	handedOver := renewedAt.FindString(readLocks())
	require.NotEmpty(t, handedOver)
	cluster.Eventually(t, func() error {
		locks := readLocks()
		return cluster.Expect(renewedAt.MatchString(locks) && !strings.Contains(locks, handedOver), "it has not been renewed: %s", locks)
	})
	in.RequireMaintenance(m, 0, "end "+in.a+" --force")
	cluster.Eventually(t, func() error {
		return cluster.Expect(strings.Contains(run.Log(20), "someone has ended or freed the lock"), "%s", run.Log(20))
	})
}

func TestLockDoesNotUndoTheDrainOfAMemberThatIsAlwaysCordoned(t *testing.T) {
	in := newInstallation(t)
	for _, node := range []string{in.a, in.b, in.c} {
		in.Cordon(node, true)
	}
	in.apply(in.entry("server", "alwaysCordoned: true,"))
	in.start(oldImage)
	m := in.maintainer()
	in.AwaitBudget(2, 3)
	in.RequireMaintenance(m, 0, "run "+in.b+" --reboot=false -- true")
	in.AwaitBudget(2, 3)

	in.RequireDrain(in.a)
	in.RequireMaintenance(m, 0, "run "+in.a+" --reboot=false -- true")
	cluster.Consistently(t, 3*time.Second, func() error { return in.Evictable(in.b, false) })
	require.NoError(t, in.masters[0].Reboot(t.Context()))
	in.AwaitBudget(2, 3)
}

func TestOfLocksAndDrainsThatRaceOneWins(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	l.neverDegraded()
	client := kubernetes.NewForConfigOrDie(operatorConfig)
	reservation := func(node string) guard.Reservation { return guard.Reservation{Node: node, Owner: "installer"} }
	winners := map[string]int{}
	for round := range 6 {
		var racing sync.WaitGroup
		var won [3]bool
		var errs [3]error
		for i, node := range []string{l.a, l.b} {
			racing.Go(func() {
				var verdict guard.Verdict
				verdict, errs[i] = guard.Reserve(t.Context(), client, l.config, reservation(node))
				won[i] = verdict.Allowed
			})
		}
		l.Cordon(l.c, true)
		// The drain asks at once, or when there is a request, or when that is being prepared.
		cluster.Eventually(t, func() error {
			budget, err := l.Budget()
			seen := regexp.MustCompile([]string{"", "phase", "Preparing|Granted"}[round%3])
			return errors.Join(err, cluster.Expect(seen.MatchString(budget.Annotations["planeguard.dev/locks"]), "no %s", seen))
		})
		won[2], errs[2] = l.Evict(t.Context(), l.Namespace, l.PodName(l.c), false)
		racing.Wait()
		require.NoError(t, errors.Join(errs[:]...))
		require.Contains(t, [][3]bool{{true, false, false}, {false, true, false}, {false, false, true}}, won)
		winners[map[bool]string{true: "drain", false: "lock"}[won[2]]]++

		l.Cordon(l.c, false)
		for _, node := range []string{l.a, l.b} {
			require.NoError(t, guard.EndReservation(t.Context(), client, l.config, reservation(node)))
		}
		l.AwaitBudget(2, 3)
	}
	t.Log(winners)
	require.NotZero(t, winners["lock"])
}
