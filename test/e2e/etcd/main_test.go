//go:build full

// Package etcd tests the care of etcd and the warnings of certificates, by the manual's text, on a kubeadm cluster of
// its own. It needs root. ETCD_VERSION picks etcd's minor version.
package etcd

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/manual"
	"github.com/planeguard/planeguard/test/internal/repo"
)

const (
	yes, no = "True", "False"
	// quotaMiB leaves room for three databases of 500 MiB, and is soon filled.
	quotaMiB = 768
)

var (
	lab        *kubeadm.Lab
	planeguard = repo.Path("bin", "planeguard")
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	kubeadm.Main(kubeadm.Options{EtcdQuotaBytes: quotaMiB << 20}, func(started *kubeadm.Lab) int {
		lab = started
		return m.Run()
	})
}

// admin is an administrator who is logged in to the first member, and has no kubeconfig.
type admin struct {
	cluster.Guard
	t testing.TB
}

// newAdmin installs planeguard with no care, and waits for calm.
func newAdmin(t testing.TB) admin {
	a := admin{lab.Nodes[0].Guard(t, "kube-system", "control-plane"), t}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(lab.Logs(8))
		}
		for _, node := range lab.Nodes {
			require.NoError(t, node.Repair(context.Background()))
		}
	})
	cluster.Eventually(t, func() error { return a.Install(t.Context(), planeguard, "--image", kubeadm.Image) })
	a.apply(cluster.PlaneGuardWith(`{name: control-plane, preset: Kubeadm}`), false)
	return a
}

// apply waits until every agent has care, or none has.
func (a admin) apply(planeGuard string, hasCare bool) {
	cluster.Eventually(a.t, func() error { return a.Apply(a.t.Context(), planeGuard) })
	a.await(lab.Nodes[0], "kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-system get pods -l planeguard.dev/member-agent -o yaml | "+
		"{ grep -c etcd-care=RecoverSpace || true; } | sed 's/$/ agents/'", map[bool]string{true: "3 agents", false: "0 agents"}[hasCare])
	a.AwaitCalm(3)
}

func (a admin) turnCareOn() {
	a.apply("apiVersion: planeguard.dev/v1alpha1\nkind: PlaneGuard\nmetadata: {name: cluster}\n"+a.recipe("etcd: Let the agents do it", 0), true)
}

func (a admin) recipe(section string, index int) string {
	a.t.Helper()
	text, err := manual.Find(section, index)
	require.NoError(a.t, err)
	return text
}

// shellWords returns the command that runs a script in root's shell.
func shellWords(script string) []string {
	path := fmt.Sprintf("PATH=%s:%s:%s:%s", filepath.Dir(planeguard), repo.Path("_output", "tools"), filepath.Dir(lab.ViaEndpoint.KubectlPath()), os.Getenv("PATH"))
	return []string{"env", "--ignore-environment", "HOME=/var/lib/nobody", path, "bash", "-euo", "pipefail", "-c", script}
}

func (a admin) try(on *kubeadm.Node, script string) (string, error) {
	return on.Run(a.t.Context(), shellWords(script)...)
}

// run requires the script to succeed on the node, and to print all the words.
func (a admin) run(on *kubeadm.Node, script string, words ...string) string {
	a.t.Helper()
	out, err := a.try(on, script)
	require.NoError(a.t, err)
	require.True(a.t, cluster.HasAll(out, words...), "%s: want %q in:\n%s", script, words, out)
	return out
}

// await waits until the script prints all the words, whatever its exit code.
func (a admin) await(on *kubeadm.Node, script string, words ...string) {
	a.t.Helper()
	cluster.Eventually(a.t, func() error {
		out, _ := a.try(on, script)
		return cluster.Expect(cluster.HasAll(out, words...), "%s: want %q in:\n%s", script, words, out)
	})
}

// asAdmin is for what a reader types on a machine that has kubectl set up.
const asAdmin = "export KUBECONFIG=/etc/kubernetes/admin.conf\n"

func servers() (all []*cluster.Cluster) {
	for _, node := range lab.Nodes {
		all = append(all, node.Cluster)
	}
	return all
}

func (a admin) startWriter() *cluster.Writer { return cluster.StartWriter(a.t, servers()...) }
