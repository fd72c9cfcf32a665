package integration

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/etcd"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/standin"
)

// etcdCommand returns planeguard etcd, which finds the layout's etcd by etcdctl's variable.
func (l *layout) etcdCommand(args string) *exec.Cmd {
	command := exec.CommandContext(l.t.Context(), planeguard, append([]string{"etcd"}, strings.Fields(args)...)...)
	command.Env = append(os.Environ(), "ETCDCTL_ENDPOINTS="+l.nodes[0].EtcdAddress(), "KUBECONFIG="+plane.Kubeconfig)
	return command
}

// requireEtcdCommand requires the exit code and all the words, and returns what was printed.
func (l *layout) requireEtcdCommand(code int, args string, words ...string) string {
	l.t.Helper()
	command := l.etcdCommand(args)
	out, _ := command.CombinedOutput() // The exit code says more.
	require.True(l.t, command.ProcessState.ExitCode() == code && cluster.HasAll(string(out), words...),
		"etcd %s: want exit code %d and %q, have %s and:\n%s", args, code, words, command.ProcessState, out)
	return string(out)
}

func (l *layout) etcdOn(node *standin.Node) etcd.Client {
	return etcd.Connect(l.t, node.EtcdAddress(), nil)
}

func (l *layout) etcdLeader() *standin.Node {
	return kube.Find(l.nodes, func(node *standin.Node) bool { return l.etcdOn(node).IsLeader() })
}

func TestAFullEtcdIsWarnedOfAndRecovered(t *testing.T) {
	l := startLayout(t, controlPlanes(3)...)
	l.AwaitCondition("ControlPlaneGuardEtcdHasSpace", yes)
	l.AwaitCondition("ControlPlaneGuardCertificatesLast", yes)
	scraper, err := clientcmd.BuildConfigFromFlags("", l.kubeconfigWith("planeguard-metrics", "get", "/metrics"))
	require.NoError(t, err)
	cluster.Eventually(t, func() error {
		_, scraped, err := l.operator.Get(t.Context(), "/metrics", scraper.BearerToken)
		quota := `planeguard_etcd_database_quota_bytes{guard="kube-system/control-plane",node="` + l.names[0] + `"} 3.3554432e+07`
		return errors.Join(err, cluster.Expect(cluster.HasAll(scraped, append(metricsOfAlerts(t, true), quota)...), "%s", scraped))
	})
	snapshot := filepath.Join(t.TempDir(), "new", "before.db")
	recoverSpace := "recover-space --snapshot " + snapshot
	l.requireEtcdCommand(0, recoverSpace, "nothing to recover")

	l.etcd.Overwrite(standin.EtcdQuotaMiB * 82 / 100)
	l.AwaitCondition("ControlPlaneGuardEtcdHasSpace", no, "NearlyFull", "etcd on "+l.names[1], "planeguard etcd defrag")
	l.status.await(0, `(?s)Warning: The database of etcd on .* fills [89]\d% .*SIZE +IN-USE +QUOTA.* 32 MiB`)
	l.etcd.Overwrite(etcd.UntilFull)
	l.AwaitCondition("Degraded", yes, "NOSPACE", "planeguard etcd recover-space")
	l.requireEtcdCommand(0, "status", "3 of 3 voters healthy", "leader", "32 MiB", "alarm NOSPACE")
	l.requireEtcdCommand(1, "defrag", "recover-space")
	l.requireEtcdCommand(0, recoverSpace+" --dry-run", "Would save", "Would compact", "Would defragment", "Would disarm")
	require.NoDirExists(t, filepath.Dir(snapshot))
	l.requireEtcdCommand(1, "recover-space --snapshot "+t.TempDir(), "nothing was changed")

	l.etcd.SetAlarm(etcdserverpb.AlarmType_CORRUPT, true)
	l.requireEtcdCommand(1, recoverSpace, "CORRUPT")
	l.requireEtcdCommand(0, "status", "alarm NOSPACE", "alarm CORRUPT")
	l.etcd.SetAlarm(etcdserverpb.AlarmType_CORRUPT, false)
	require.ErrorContains(t, l.etcd.Put(), "space exceeded")

	out := l.requireEtcdCommand(0, recoverSpace, "checked its hash", "Compacting", "Disarmed NOSPACE")
	require.Equal(t, 3, strings.Count(out, "Defragmented"), out)
	require.FileExists(t, snapshot)
	require.NoError(t, l.etcd.Put())
	l.AwaitCondition("ControlPlaneGuardEtcdHasSpace", yes)

	l.etcd.Store(etcd.UntilFull)
	l.requireEtcdCommand(1, "recover-space --skip-snapshot", "live data fills", "--quota-backend-bytes", "kinds of key are "+etcd.FillerPrefix)
	require.ErrorContains(t, l.etcd.Put(), "space exceeded")
	require.NotContains(t, l.requireEtcdCommand(1, recoverSpace, "live data fills"), "Saving", "there is no history left to save")
	l.etcd.DeleteFillers()
	l.nodes[2].Etcd.Kill() // A member that is down does not stand in the way of the repair.
	cluster.Eventually(t, func() error { return l.etcdCommand("recover-space --skip-snapshot").Run() })
	require.NoError(t, l.etcd.Put())
}

func TestEtcdIsDefragmentedInTurns(t *testing.T) {
	l := startLayout(t, controlPlanes(3)...)
	maintenance := plane.Maintenance(planeguard)
	l.requireEtcdCommand(0, "defrag", "No member has enough to gain")
	out := l.requireEtcdCommand(0, "defrag --all --dry-run")
	require.Equal(t, 3, strings.Count(out, "Would defragment"), out)

	leader := l.etcdLeader()
	l.RequireMaintenance(maintenance, 0, "begin --timeout 1m "+leader.Name)
	out = l.requireEtcdCommand(1, "defrag --all --timeout 2s", leader.Name+" is locked for maintenance")
	require.NotContains(t, out, "Defragmenting")
	l.RequireMaintenance(maintenance, 0, "end --timeout 1m "+leader.Name)

	out = l.requireEtcdCommand(0, "defrag --all")
	require.Regexp(t, `(?s)^(.*is locked for planeguard-etcd.*Defragmented.*is freed){2}.*Moving the leadership from member \w+ \(`+
		leader.Name+`\).*Defragmented member \w+ \(`+leader.Name+`\).*is freed.\n$`, out)
	require.False(t, l.etcdOn(leader).IsLeader())

	// The election that follows is no loss of quorum.
	leader = l.etcdLeader()
	leader.Etcd.Kill()
	survivor := kube.Find(l.nodes, func(node *standin.Node) bool { return node != leader })
	l.requireEtcdCommand(1, "defrag --all --endpoints "+survivor.EtcdAddress(), "is down or has not caught up")
}

func TestSlowTheTurnOfADefragmentationEndsWhenItsCommandIsKilled(t *testing.T) {
	l := startLayout(t, controlPlanes(3)...)
	maintenance := plane.Maintenance(planeguard)
	leader := l.etcdLeader()
	l.RequireMaintenance(maintenance, 0, "begin --timeout 1m "+leader.Name)
	command, err := process.Start(filepath.Join(t.TempDir(), "log"), l.etcdCommand("defrag --all"))
	require.NoError(t, err)
	defer command.Kill()
	awaitLock := func(phase string) {
		cluster.Eventually(t, func() error {
			turns, err := maintenance.Turns(t.Context())
			lock := kube.Find(turns, func(lock cluster.Lock) bool { return lock.Owner == "planeguard-etcd" })
			return cluster.Expect(err == nil && lock.Phase == phase, "%v %v", turns, err)
		})
	}
	// The request is granted to a command that never hears of it.
	awaitLock("Waiting")
	command.Kill()
	l.RequireMaintenance(maintenance, 0, "end --timeout 1m "+leader.Name)
	awaitLock("Granted")
	awaitLock("")
	l.AwaitCondition("DrainAllowed", yes)
}

func TestSlowAStaleMemberIsRemovedOnCommand(t *testing.T) {
	l := startLayout(t, controlPlanes(3)...)
	gone, snapshot := l.nodes[2], filepath.Join(t.TempDir(), "before.db")
	id := l.etcdOn(gone).ID()
	remove := "remove-member --watch-for 30s --snapshot " + snapshot + " " + strings.ToUpper(id)
	l.requireEtcdCommand(1, "remove-member "+gone.Name, "needs one ID")
	l.requireEtcdCommand(1, "remove-member --watch-for 1s "+id, "--watch-for 1s must be at least 30s")
	l.requireEtcdCommand(1, remove, "is running")

	gone.Etcd.Kill()
	gone.Stop()
	cluster.Eventually(t, func() error {
		out, _ := l.etcdCommand(remove).CombinedOutput() // It is refused in either case.
		return cluster.Expect(strings.Contains(string(out), "kubectl delete node "+gone.Name), "%s", out)
	})
	l.Run("delete", "node", gone.Name)
	l.AwaitCondition("Degraded", yes, "planeguard etcd remove-member "+id)
	l.requireEtcdCommand(0, remove+" --dry-run", "Would watch", "Would save")
	require.NoFileExists(t, snapshot)
	l.requireEtcdCommand(0, "status", "2 of 3 voters healthy")
	l.requireEtcdCommand(0, remove, "Watching it for another 30s", "checked its hash", "Removed member "+id)
	require.FileExists(t, snapshot)
	l.requireEtcdCommand(0, "status", "2 of 2 voters healthy")
	l.requireEtcdCommand(0, remove, "nothing to remove")
}

func TestASnapshotWithNoQuorumReplacesNoOlderOne(t *testing.T) {
	l, dir := newLayout(t, controlPlanes(3)...), t.TempDir()
	l.etcd.Compact()
	file := filepath.Join(dir, "etcd.db")
	l.requireEtcdCommand(0, "snapshot --dry-run "+file, "Would save")
	require.NoFileExists(t, file)
	l.requireEtcdCommand(0, "snapshot "+file, "checked its hash")
	l.requireEtcdCommand(1, "snapshot "+dir, "is a folder")
	l.requireEtcdCommand(1, "snapshot --endpoints 127.0.0.1 "+file, `--endpoints "127.0.0.1" must be a URL with a port`)

	l.nodes[1].Etcd.Kill()
	l.nodes[2].Etcd.Kill()
	l.requireEtcdCommand(1, "snapshot "+file, "is kept", "no quorum")
	l.requireEtcdCommand(0, "snapshot "+file+".new", "may lack writes", "checked its hash")
}
