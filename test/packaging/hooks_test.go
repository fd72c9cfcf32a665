package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/controlplane"
	"github.com/planeguard/planeguard/test/internal/repo"
)

// No kubelet runs the Job here, so the test runs its command with its account.
func TestChartsUninstallHookRemovesWhatHasNoNamespace(t *testing.T) {
	const account = "planeguard-helm"
	ctx := t.Context()
	plane, err := controlplane.Start(ctx)
	require.NoError(t, err)
	t.Cleanup(plane.Stop)
	left := func() []string {
		out, err := plane.Kubectl(ctx, "get", "-o", "name", "clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings")
		require.NoError(t, err)
		return strings.Fields(out)
	}
	chart := renderChart(t, withHooks)
	require.NoError(t, plane.Apply(ctx, "{apiVersion: v1, kind: Namespace, metadata: {name: planeguard-system}}"))
	for _, kind := range []string{"ServiceAccount planeguard-system/", "ClusterRole /", "ClusterRoleBinding /"} {
		object, err := chart[kind+account].MarshalJSON()
		require.NoError(t, err)
		require.NoError(t, plane.Apply(ctx, string(object)))
	}
	before := left()

	program := repo.Path("bin", "planeguard")
	require.NoError(t, plane.Install(ctx, program, "--image", "example.com/a:1"))
	const metadata = "metadata: {name: agent, labels: {app.kubernetes.io/managed-by: planeguard, planeguard.dev/member-agent: a}}"
	require.NoError(t, plane.Apply(ctx, `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, `+metadata+`}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: {kind: ClusterRole, name: agent}, `+metadata+`}`))
	require.NoError(t, plane.AwaitRight(ctx, cluster.OperatorNamespace, account, "delete", "clusterroles"))
	kubeconfig, err := plane.KubeconfigFor(ctx, cluster.OperatorNamespace, account)
	require.NoError(t, err)

	containers, _, err := unstructured.NestedSlice(chart["Job planeguard-system/planeguard-uninstall"].Object, "spec", "template", "spec", "containers")
	require.NoError(t, err)
	args, _, err := unstructured.NestedStringSlice(containers[0].(map[string]any), "args")
	require.NoError(t, err)
	out := run(t, t.TempDir(), program, append(args, "--kubeconfig", kubeconfig)...)
	require.ElementsMatch(t, before, left(), out)

	t.Log("A hook that fails gives up its rights")
	badSpec := filepath.Join(t.TempDir(), "object")
	const object = `{"apiVersion": "planeguard.dev/v1alpha1", "kind": "PlaneGuard", "metadata": {"name": "cluster"}, "spec": {"logLevel": "Loud"}}`
	require.NoError(t, os.WriteFile(badSpec, []byte(object), 0o600))
	printed, err := exec.CommandContext(ctx, program, "helm-hook", badSpec, "--kubeconfig", kubeconfig).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(printed), "logLevel")
	require.NotContains(t, left(), "clusterrolebinding.rbac.authorization.k8s.io/"+account)
}
