package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/etcd"
)

// rollScript is the command of a roll. It notes each run, and ends with the code in a file named after the node, as
// soon as that is there.
type rollScript struct {
	t   *testing.T
	dir string
}

func newRollScript(t *testing.T) rollScript {
	script := rollScript{t, t.TempDir()}
	require.NoError(t, os.WriteFile(script.path("script"), []byte(`cd "$(dirname "$0")"
test "$1" = "on $PLANEGUARD_NODE; \$(false)" || exit 99
echo "$PLANEGUARD_NODE" >>runs
for i in $(seq 3000); do test -s "$PLANEGUARD_NODE" && exit "$(cat "$PLANEGUARD_NODE")"; sleep 0.1; done
exit 98
`), 0o600))
	return script
}

func (r rollScript) path(name string) string { return filepath.Join(r.dir, name) }

func (r rollScript) exitWith(code int, nodes ...string) {
	for _, node := range nodes {
		require.NoError(r.t, os.WriteFile(r.path(node), fmt.Append(nil, code), 0o600))
	}
}

func (r rollScript) runs() []string {
	text, _ := os.ReadFile(r.path("runs")) // Then there are none.
	return strings.Fields(string(text))
}

func (r rollScript) awaitRuns(roll job, count int) []string {
	r.t.Helper()
	roll.await(func() bool { return len(r.runs()) >= count })
	require.Len(r.t, r.runs(), count, roll.output())
	return r.runs()
}

func (r rollScript) args(flags string) []string {
	return slices.Concat(strings.Fields("roll --timeout 2m "+flags), []string{"--", "sh", r.path("script"), "on {node}; $(false)"})
}

// startRoll has only the rights of ClusterRole planeguard-maintenance.
func (s *trio) startRoll(script rollScript, flags string) job {
	s.t.Cleanup(func() { cleanUp(s.t, "configmap planeguard-rolls --ignore-not-found -n "+cluster.OperatorNamespace) })
	return s.startMaintenance(script.args(flags)...)
}

func (s *trio) etcdLeader() string {
	return kube.Find(s.names(), func(node string) bool { return etcd.Connect(s.t, s.nodes[node].EtcdAddress(), nil).IsLeader() })
}

func (s *trio) isCordoned(name string) bool {
	node, err := s.Kube.CoreV1().Nodes().Get(s.t.Context(), name, metav1.GetOptions{})
	require.NoError(s.t, err)
	return node.Spec.Unschedulable
}

func TestARollStopsAtAFailureAndGoesOn(t *testing.T) {
	s, script := startPresetTrio(t, ""), newRollScript(t)
	status, leader := s.status, s.etcdLeader()
	order := append(kube.Filter(s.names(), func(node string) bool { return node != leader }), leader)
	status.await(0, `(?s)REBOOT-UNIT +KUBELET.*`+s.m1+` +no`)

	plan := s.startRoll(script, "--name patch --dry-run")
	plan.requireExit(0)
	require.Regexp(t, "(?s)^"+strings.Join(order, ": .*would run.*")+": runs etcd's leader", plan.output())
	require.Empty(t, script.runs())

	script.exitWith(0, order[0], order[2])
	script.exitWith(7, order[1])
	s.startRoll(script, "--name Patch --reboot=false").requireExit(7, "failed for "+order[1], "1 of 3", "run the same command again", "--forget")
	require.Equal(t, order[:2], script.runs())
	status.await(0, `(?s)Roll patch: 1 of 3 members done.*`+order[1]+` +Failed .*exit code 7`)
	s.RequireMaintenance(s.cli, 1, "begin "+order[2], "roll/patch")

	s.startRoll(script, "--name patch --reboot=false --skip "+order[1]).requireExit(0, order[0]+": already done", order[1]+": skipped", "is finished")
	require.Equal(t, order, script.runs())
	s.startRoll(script, "--name patch --reboot=false").requireExit(0, "is finished")
	require.Equal(t, order, script.runs())
	s.RequireMaintenance(s.cli, 2, "roll --name patch -- true", "another command")
	s.RequireMaintenance(s.cli, 0, "list", "No member has a turn")
	_, err := s.Kubectl(t.Context(), "create", "configmap", "other", "-n", cluster.OperatorNamespace, "--kubeconfig", s.cli.Kubeconfig)
	require.ErrorContains(t, err, "forbidden")
}

func TestSlowRolls(t *testing.T) {
	s := startPresetTrio(t, "")

	s.step("a roll that is killed says so before it runs the command again", func(s *trio) {
		script := newRollScript(s.t)
		first := s.startRoll(script, "--name killed --reboot=false")
		node := script.awaitRuns(first, 1)[0]
		s.startRoll(script, "--name killed --reboot=false").requireExit(1, "another process is running this roll")
		s.RequireMaintenance(s.cli, 1, "roll --name killed --forget", "another process")
		require.NoError(s.t, syscall.Kill(-first.PID(), syscall.SIGKILL))

		script.exitWith(0, s.names()...)
		s.startRoll(script, "--name killed --reboot=false").requireExit(0, node+": an earlier run was cut off", "is finished")
		require.Equal(s.t, []string{node, node}, script.runs()[:2])
		require.Len(s.t, script.runs(), 4)
	})

	s.step("of two that start at once, one runs each command", func(s *trio) {
		script := newRollScript(s.t)
		script.exitWith(0, s.names()...)
		rolls := []job{s.startRoll(script, "--name twice --reboot=false"), s.startRoll(script, "--name twice --reboot=false")}
		var ended sync.WaitGroup
		for _, roll := range rolls {
			ended.Go(func() { <-roll.Exited() })
		}
		ended.Wait()
		require.ElementsMatch(s.t, []int{0, 1}, kube.Map(rolls, job.ExitCode), "%s\n%s", rolls[0].output(), rolls[1].output())
		require.ElementsMatch(s.t, s.names(), script.runs())
	})

	s.step("a lost connection is a success only if the node reboots", func(s *trio) {
		script := newRollScript(s.t)
		script.exitWith(255, s.names()...)
		roll := s.startRoll(script, "--name ssh --reboot")
		node := script.awaitRuns(roll, 1)[0]
		roll.await(func() bool { return strings.Contains(roll.output(), "has not rebooted yet") })
		roll.Kill()
		require.NoError(s.t, s.nodes[node].Reboot(s.t.Context()))

		s.startRoll(script, "--name ssh --reboot --timeout 15s").requireExit(255, node+": has rebooted", "and no reboot", "1 of 3")
		require.Len(s.t, script.runs(), 2)
		s.RequireMaintenance(s.cli, 0, "roll --name ssh --forget", "will be freed")
		require.NoError(s.t, s.nodes[script.runs()[1]].Reboot(s.t.Context()))
		s.awaitNoTurn()
	})

	s.step("a member that fails while another waits goes first", func(s *trio) {
		script, leader := newRollScript(s.t), s.etcdLeader()
		followers := kube.Filter(s.names(), func(node string) bool { return node != leader })
		s.RequireMaintenance(s.cli, 0, "begin --timeout 1m "+followers[0])
		roll := s.startRoll(script, "--name down --reboot=false")
		roll.await(func() bool { return strings.Contains(roll.output(), "is locked for maintenance") })
		s.failAndAwait(followers[1])
		s.RequireMaintenance(s.cli, 0, "end "+followers[0])
		require.Equal(s.t, followers[1:], script.awaitRuns(roll, 1))

		script.exitWith(0, s.names()...)
		cluster.Consistently(s.t, 4*time.Second, func() error { return cluster.Expect(len(script.runs()) == 1, "it went on: %s", roll.output()) })
		s.mend(followers[1])
		roll.requireExit(0)
		require.Equal(s.t, []string{followers[1], followers[0], leader}, script.runs())
	})

	s.step("a roll that has recorded nothing can be given up", func(s *trio) {
		s.RequireMaintenance(s.cli, 0, "begin --owner roll/lost --timeout 1m "+s.m1)
		s.RequireMaintenance(s.cli, 0, "roll --name lost --forget", s.m1)
		s.awaitNoTurn()
	})

	s.step("it does not take a status with no members for the end", func(s *trio) {
		script := newRollScript(s.t)
		script.exitWith(7, s.names()...)
		s.startRoll(script, "--name paused --reboot=false").requireExit(7)
		setState := func(state string) {
			s.Run("patch", "planeguard", "cluster", "--type=merge", "-p", `{"spec": {"managementState": "`+state+`"}}`)
		}
		setState("Unmanaged")
		s.status.await(0, "is not active")
		roll := s.startRoll(script, "--name paused --reboot=false --skip "+script.runs()[0])
		roll.await(func() bool { return strings.Contains(roll.output(), "has yet to report its members") })
		require.NoError(s.t, roll.isRunning())
		script.exitWith(0, s.names()...)
		setState("Managed")
		roll.requireExit(0, "all 3 members")
		require.Len(s.t, script.runs(), 3)
	})

	s.step("a drain lifts only its own cordon, and asks the rule again at its end", func(s *trio) {
		script := newRollScript(s.t)
		script.exitWith(0, s.names()...)
		s.cli = plane.Maintenance(planeguard) // A drain needs kubectl drain's rights.
		first := kube.Find(s.names()[1:], func(node string) bool { return node != s.etcdLeader() })
		s.Cordon(s.m1, true)
		s.runWorkload(first, "slow", 8*time.Second)
		s.startRoll(script, "--name drain --drain --reboot=false").requireExit(1, "cannot be drained", "--force")
		require.False(s.t, s.isCordoned(first))
		s.RequireMaintenance(s.cli, 0, "list", "No member has a turn")

		roll := s.startRoll(script, "--name drain --drain --force --reboot=false")
		roll.await(func() bool { return strings.Contains(roll.output(), "evicting pod") })
		require.True(s.t, s.isCordoned(first))
		s.failAndAwait(s.m1)
		roll.await(func() bool { return strings.Contains(roll.output(), s.m1+" is not healthy") || len(script.runs()) > 0 })
		require.Empty(s.t, script.runs(), roll.output())
		s.mend(s.m1)
		roll.requireExit(0, s.m1+": stays cordoned")
		require.Equal(s.t, []bool{true, false, false}, kube.Map(s.names(), s.isCordoned))
		require.Equal(s.t, s.m1, script.runs()[2])
		s.RequireMaintenance(s.cli, 0, "list", s.m1, "Drain") // That is why it has to be last.
	})
}
