//go:build full

package platforms

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/guestapi"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/manual"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/repo"
)

// reader is an administrator who follows the manual, in a folder that has the chart.
type reader struct {
	cluster.Guard
	t   *testing.T
	dir string
}

func newReader(t *testing.T) reader {
	r := reader{Guard: lab.Nodes[0].Guard(t, "kube-system", "control-plane"), t: t, dir: t.TempDir()}
	r.must(os.Symlink(repo.Path("deploy"), r.file("deploy")))
	r.must(os.Mkdir(r.file(".kube"), 0o750))
	r.must(os.Symlink(r.Kubeconfig, r.file(".kube", "config")))
	t.Cleanup(func() {
		ctx := context.Background()
		for _, node := range lab.Nodes {
			r.must(errors.Join(node.Repair(ctx), r.SetCordon(ctx, node.Name, false)))
		}
		out, err := exec.CommandContext(ctx, planeguard, "uninstall", "--withdraw-addresses", "--kubeconfig", r.Kubeconfig).CombinedOutput()
		require.NoError(t, err, string(out))
		_, err = r.Kubectl(ctx, "delete", "namespace", "blue", "--ignore-not-found")
		r.must(err)
	})
	r.DumpOnFailure(t, cluster.OperatorNamespace)
	return r
}

// newReaderWithInstall has followed the first steps of the install.
func newReaderWithInstall(t *testing.T) reader {
	r := newReader(t)
	r.follow("install: Install the operator")
	r.follow("install: Guard the control plane")
	r.AwaitCalm(3)
	return r
}

func (r reader) must(err error) {
	r.t.Helper()
	require.NoError(r.t, err)
}

func (r reader) file(elements ...string) string {
	return filepath.Join(append([]string{r.dir}, elements...)...)
}

// followed has the recipes that some test has taken.
var followed []manual.Recipe

// recipe returns the text of a section's first recipe, or of the one at the index.
func (r reader) recipe(section string, index ...int) string {
	r.t.Helper()
	i := slices.IndexFunc(recipes, func(recipe manual.Recipe) bool {
		return recipe.Section == section && recipe.Index == append(index, 0)[0]
	})
	require.NotEqual(r.t, -1, i, "the manual has no recipe %q %v", section, index)
	followed = append(followed, recipes[i])
	return recipes[i].Text
}

func (r reader) command(script string) *exec.Cmd {
	command := exec.CommandContext(r.t.Context(), "bash", "-euo", "pipefail", "-c", script)
	command.Dir, command.Env = r.dir, append(os.Environ(), "PATH="+path, "KUBECONFIG="+r.Kubeconfig)
	return command
}

// try runs shell commands, and returns all that they printed.
func (r reader) try(script string) (string, error) {
	out, err := r.command(script).CombinedOutput()
	return string(out), err
}

func (r reader) shell(script string) string {
	r.t.Helper()
	out, err := r.try(script)
	require.NoError(r.t, err, "%s\n%s", script, out)
	return out
}

// follow runs a recipe of shell commands.
func (r reader) follow(section string, index ...int) string {
	r.t.Helper()
	return r.shell(r.recipe(section, index...))
}

// shellOn runs shell commands on a node.
func (r reader) shellOn(node *kubeadm.Node, script string) string {
	r.t.Helper()
	out, err := node.Run(r.t.Context(), "env", "PATH="+path, "KUBECONFIG=/etc/kubernetes/admin.conf", "bash", "-euo", "pipefail", "-c", script)
	r.must(err)
	return out
}

// patchSpec applies a recipe that is part of the PlaneGuard.
func (r reader) patchSpec(section string, flags ...string) {
	r.t.Helper()
	r.Run(append([]string{"patch", "planeguard", "cluster", "--type=merge", "--warnings-as-errors", "-p", r.recipe(section)}, flags...)...)
}

// letBlueHavePools makes the namespace of the manual's tenant.
func (r reader) letBlueHavePools() {
	r.Run("create", "namespace", "blue")
	r.Run("label", "namespace", "blue", "pod-security.kubernetes.io/enforce=restricted")
	r.patchSpec("virtual-ips: Let another namespace have pools")
}

// start runs a program until the test ends, and shows its log if that fails.
func (r reader) start(command *exec.Cmd) *process.Process {
	running, err := process.Start(filepath.Join(r.t.TempDir(), "log"), command)
	r.must(err)
	r.t.Cleanup(func() {
		running.Kill()
		if r.t.Failed() {
			r.t.Log(running.Log(60))
		}
	})
	return running
}

// writeKubeconfig writes one for the lab's cluster with this token, and returns its path.
func (r reader) writeKubeconfig(name, token string) string {
	config := lab.ViaEndpoint.Config
	r.must(os.WriteFile(r.file(name), []byte(guestapi.Kubeconfig(config.Host, config.CAData, strings.TrimSpace(token))), 0o600))
	return r.file(name)
}

// await waits until the shell commands succeed, and print all the words.
func (r reader) await(script string, words ...string) {
	r.t.Helper()
	cluster.Eventually(r.t, func() error {
		out, err := r.try(script)
		return cluster.Expect(err == nil && cluster.HasAll(out, words...), "%s: %v, want %q in:\n%s", script, err, words, out)
	})
}

// checkEveryRecipeWasRun leaves out the Makefile's targets, the pages about them, and what the other cluster tests run.
func checkEveryRecipeWasRun() error {
	var errs []error
	for _, recipe := range recipes {
		page, _, _ := strings.Cut(recipe.Section, ":")
		runsOnlyMake := !slices.ContainsFunc(slices.Collect(strings.Lines(recipe.Text)), func(line string) bool { return !strings.HasPrefix(line, "make ") })
		isRunElsewhere := slices.Contains([]string{"testing", "etcd", "replace-a-member", "restore", "certificates", "rolling", "reboots"}, page) ||
			recipe.Section == manual.Ansible || recipe.Section == manual.ReadmeRoll
		if !slices.Contains(followed, recipe) && !recipe.IsMarked && !runsOnlyMake && !isRunElsewhere {
			errs = append(errs, fmt.Errorf("recipe %d of %q was not run, and its section does not say *Not run", recipe.Index, recipe.Section))
		}
	}
	return errors.Join(errs...)
}
