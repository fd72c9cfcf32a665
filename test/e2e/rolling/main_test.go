//go:build full

// Package rolling tests rolls and bare reboots, by the manual's text, on a kubeadm cluster of its own whose nodes run
// systemd. It starts on Kubernetes 1.33, and one test upgrades it. It needs root.
package rolling

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/manual"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/repo"
)

const yes, no = "True", "False"

var (
	lab        *kubeadm.Lab
	planeguard = repo.Path("bin", "planeguard")
	members    = []string{"m1", "m2", "m3"}
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	if err := os.Setenv("KUBE_VERSION", "1.33"); err != nil {
		panic(err)
	}
	kubeadm.Main(kubeadm.Options{Systemd: true, UpgradeTo: "1.34"}, func(started *kubeadm.Lab) int {
		lab = started
		if err := prepareMachines(context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return m.Run()
	})
}

// admin is an administrator on a machine outside the cluster, who has a kubeconfig and can log in to the members.
type admin struct {
	cluster.Guard
	t   *testing.T
	dir string
}

func newAdmin(t *testing.T) admin {
	a := admin{lab.ViaEndpoint.Guard(t, "kube-system", "control-plane"), t, t.TempDir()}
	t.Cleanup(func() {
		if t.Failed() {
			status, _ := a.command("planeguard status").CombinedOutput() // It is only to be read.
			t.Log(lab.Logs(12), string(status))
			_ = a.command("for m in m1 m2 m3; do planeguard maintenance end --force $m; kubectl uncordon $m; done").Run() // It is only for the next test.
		}
	})
	cluster.Eventually(t, func() error { return a.Install(t.Context(), planeguard, "--image", kubeadm.Image) })
	cluster.Eventually(t, func() error {
		return a.Apply(t.Context(), cluster.PlaneGuardWith(`{name: control-plane, preset: Kubeadm}`))
	})
	a.AwaitCalm(3)
	return a
}

func (a admin) recipe(section string, index int) string {
	a.t.Helper()
	text, err := manual.Find(section, index)
	require.NoError(a.t, err)
	return text
}

// command returns a script for the administrator's shell.
func (a admin) command(script string) *exec.Cmd {
	command := exec.Command("bash", "-euo", "pipefail", "-c", script)
	path := fmt.Sprintf("PATH=%s:%s:%s:/usr/bin:/bin", standIns(), filepath.Dir(planeguard), filepath.Dir(a.KubectlPath()))
	command.Dir, command.Env = a.dir, []string{path, "HOME=" + a.dir, "KUBECONFIG=" + a.Kubeconfig}
	return command
}

// run requires the script to succeed, and to print all the words.
func (a admin) run(script string, words ...string) string {
	a.t.Helper()
	out, err := a.command(script).CombinedOutput()
	require.NoError(a.t, err, "%s\n%s", script, out)
	require.True(a.t, cluster.HasAll(string(out), words...), "%s: want %q in:\n%s", script, words, out)
	return string(out)
}

// on returns the script that runs another in root's shell on the member.
func on(member, script string) string {
	return fmt.Sprintf("ssh %s bash -eu <<'ON_MEMBER'\n%s\nON_MEMBER\n", member, script)
}

func (a admin) runOnEach(script string, words ...string) {
	a.t.Helper()
	for _, member := range members {
		a.run(on(member, script), words...)
	}
}

// awaitStatus waits until planeguard status matches the pattern.
func (a admin) awaitStatus(pattern string) (out string) {
	a.t.Helper()
	cluster.Eventually(a.t, func() error {
		printed, _ := a.command("planeguard status").CombinedOutput() // The pattern says more.
		out = string(printed)
		return matches(pattern, out)
	})
	return out
}

// start runs the script until kill is called, which ends all that it has started on the administrator's machine.
func (a admin) start(script string) (running *process.Process, kill func()) {
	running, err := process.Start(filepath.Join(a.t.TempDir(), "log"), a.command(script))
	require.NoError(a.t, err)
	return running, func() {
		require.NoError(a.t, syscall.Kill(-running.PID(), syscall.SIGKILL))
		<-running.Exited()
	}
}

func (a admin) restartAgent(member string) {
	a.Run("delete", "pods", "-n", a.Namespace, "-l", "planeguard.dev/member-agent", "--field-selector", "spec.nodeName="+member)
}

func servers() []*cluster.Cluster {
	return kube.Map(lab.Nodes, func(node *kubeadm.Node) *cluster.Cluster { return node.Cluster })
}
