package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/repo"
)

func TestOperatorFollowsEditsOfThePlaneGuard(t *testing.T) {
	in := newInstallation(t)
	in.start(oldImage)
	in.AwaitCondition("Available", yes)
	in.AwaitCondition("Protected", no, "NoGuards")

	in.apply(in.entry("server", ""), in.entry("second", ""))
	second := in.sibling("second")
	in.AwaitBudget(2, 3)
	second.AwaitBudget(2, 3)
	in.AwaitCondition("Protected", yes)
	in.AwaitPods(3, cluster.Runs(oldImage))

	in.apply(in.entry("server", "image: "+newImage+","))
	second.AwaitGone()
	in.AwaitPods(3, cluster.Runs(newImage))
	require.NotContains(t, in.Run("get", "planeguard", "cluster", "-o", "jsonpath={.status}"), "econd")
	in.awaitOutput("GuardImageChanged", "get", "events", "-n", cluster.OperatorNamespace)

	// Once converged, nothing writes to the PlaneGuard.
	in.AwaitCondition("Progressing", no)
	in.AwaitCondition("DrainAllowed", yes)
	time.Sleep(time.Second)
	before := in.Run("get", "planeguard", "cluster", "-o", "yaml")
	require.NoError(t, in.masters[0].SetReady(t.Context(), true))
	time.Sleep(time.Second)
	require.Equal(t, before, in.Run("get", "planeguard", "cluster", "-o", "yaml"))

	// An entry removed while the operator is down is removed all the same.
	in.operator.Terminate()
	in.apply()
	in.start(oldImage)
	in.AwaitGone()
}

func TestManagementState(t *testing.T) {
	in := startInstallation(t)
	set := func(state string) {
		in.Run("patch", "planeguard", "cluster", "--type=merge", "-p", fmt.Sprintf(`{"spec": {"managementState": %q}}`, state))
	}
	set("Unmanaged")
	in.AwaitCondition("ServerGuardProtected", no, "Unmanaged")
	in.AwaitCondition("Available", "Unknown")
	in.DeletePod(in.a)
	in.apply()
	cluster.Consistently(t, 2*time.Second, func() error { return cluster.Expect(len(in.Pods()) == 2, "the guards were touched") })

	in.apply(in.entry("server", ""))
	set("Managed")
	in.AwaitBudget(2, 3)
	set("Removed")
	in.AwaitGone()
	in.AwaitCondition("Protected", no, "Removed")
	set("Managed")
	in.AwaitBudget(2, 3)
}

func TestRenamedGuardStaysUntilItsSuccessorIsReady(t *testing.T) {
	in := startInstallation(t)
	in.apply(in.entry("renamed", "image: "+badImage+","))
	in.AwaitCondition("Progressing", yes, "server stays until renamed is Ready")
	in.AwaitCondition("Degraded", yes, badImage)
	require.NoError(t, in.BudgetIs(2, 3))

	in.apply(in.entry("renamed", ""))
	in.AwaitGone()
	require.NoError(t, in.sibling("renamed").BudgetIs(2, 3))
}

func TestGuardMovedToAMistypedNamespaceKeepsWorking(t *testing.T) {
	in := startInstallation(t)
	moveTo := func(namespace string) { in.apply(strings.Replace(in.entry("server", ""), in.Namespace, namespace, 1)) }
	moveTo("no-such-namespace")
	in.AwaitCondition("Degraded", yes, "no-such-namespace")
	in.DeletePod(in.a)
	in.AwaitPods(3, cluster.Ready)

	elsewhere := newNamespace(t)
	moveTo(elsewhere)
	in.AwaitGone()
	require.NoError(t, plane.Guard(t, elsewhere, "server").BudgetIs(2, 3))
	in.AwaitCondition("Degraded", no)
	in.AwaitCondition("ServerGuardProtected", yes)
}

func TestChangeOfLeaderIsNotProgressing(t *testing.T) {
	in := startInstallation(t)
	cluster.ForbidCondition(t, in.Cluster, v1alpha1.SchemeGroupVersion.WithResource("planeguards"), "cluster", "Progressing")
	in.operator.Terminate()
	in.Delete("pdb", "-n", in.Namespace, in.BudgetName())
	in.start(oldImage)
	in.AwaitBudget(2, 3)
}

func TestPlaneGuardDeletedByAccidentTearsNothingDown(t *testing.T) {
	in := startInstallation(t)
	before := in.UIDs()
	in.Run("delete", "planeguard", "cluster")
	in.AwaitCondition("Degraded", yes, "UnclaimedGuard", in.Namespace+"/server")
	in.operator.Terminate()
	in.Run("delete", "planeguard", "cluster")
	in.start(oldImage)
	in.AwaitCondition("Degraded", yes, "UnclaimedGuard")
	require.NoError(t, in.BudgetIs(2, 3))

	in.apply(in.entry("server", ""))
	in.AwaitCondition("Degraded", no)
	in.AwaitCondition("Protected", yes)
	require.Equal(t, before, in.UIDs())

	// Removed reaches even a guard that the PlaneGuard has forgotten.
	in.Run("delete", "planeguard", "cluster")
	in.AwaitCondition("Degraded", yes, "UnclaimedGuard")
	in.Run("patch", "planeguard", "cluster", "--type=merge", "-p", `{"spec": {"managementState": "Removed"}}`)
	in.AwaitGone()
	in.AwaitCondition("Degraded", no)
}

func TestInvalidGuardHarmsNothing(t *testing.T) {
	in := startInstallation(t)
	for guard, want := range map[string]string{
		`{name: Upper, preset: Kubeadm}`:                                                     "spec.guards[0].name",
		`{name: a, preset: kubeadm}`:                                                         `supported values: "Kubeadm"`,
		in.entry("a", "etcd: {external: true},"):                                             "need a preset",
		`{name: a, preset: K3s, etcd: {endpoint: "127.0.0.1:2379"}}`:                         "must be one URL",
		`{name: a, preset: RKE2, etcd: {external: true, endpoint: "http://127.0.0.1:2381"}}`: "external cannot be set with",
		`{name: a, preset: RKE2, etcd: {hostCertificates: {ca: /a/b, cert: /a/c}}}`:          "hostCertificates.key",
		`{name: a}`:                       "set either preset or operands",
		in.entry("a", "preset: Kubeadm,"): "set either preset or operands",
		`{name: a, preset: Kubeadm, expectedMembers: 0}`:                                     "spec.guards[0].expectedMembers",
		`{name: a, operands: [{name: o, probe: {port: 1, host: NodeIP}}]}`:                   "namespace is required",
		`{name: a, namespace: x, operands: [{name: o, probe: {port: 1}}]}`:                   "selector is required",
		`{name: a, namespace: x, operands: [{name: o, probe: {port: 70000, host: NodeIP}}]}`: "probe.port",
		`{name: a, preset: Kubeadm}, {name: a, preset: Kubeadm}`:                             "duplicate",
	} {
		require.ErrorContains(t, in.Apply(t.Context(), cluster.PlaneGuardWith(guard)), want)
	}
	require.ErrorContains(t, in.Apply(t.Context(), strings.Replace(cluster.PlaneGuardWith(), "cluster", "other", 1)), "must be cluster")

	before := in.UIDs()
	longKey := strings.Repeat("a", 254) + "/b" // The schema does not limit the length of a prefix.
	in.apply(in.entry("server", `image: "Not An Image", nodeSelectors: [{matchExpressions: [{key: `+longKey+`, operator: Exists}]}],`), in.entry("second", ""))
	in.AwaitCondition("Degraded", yes, "InvalidGuard", "spec.guards[0].image", "spec.guards[0].nodeSelectors[0].matchExpressions[0].key")
	in.sibling("second").AwaitBudget(2, 3)
	require.Equal(t, before, in.UIDs())

	// The last good config is still at work.
	in.DeletePod(in.a)
	in.AwaitPods(3, cluster.Runs(oldImage))
}

func TestOperatorKilledMidRolloutIsSucceededByTheStandby(t *testing.T) {
	in := startInstallation(t)
	fewest := in.WatchFewestReady(t, in.Namespace, "planeguard.dev/guard")
	leader := in.operator
	in.start(oldImage)
	in.apply(in.entry("server", "image: "+newImage+","))
	cluster.Eventually(t, func() error {
		return cluster.Expect(len(in.NodesWhere(cluster.Asks(newImage))) > 0, "the rollout has not begun")
	})
	leader.Kill()
	require.Less(t, len(in.NodesWhere(cluster.Asks(newImage))), 3)

	in.AwaitPods(3, cluster.Runs(newImage))
	in.AwaitBudget(2, 3)
	require.Equal(t, 2, fewest())
}

// Here nothing makes pods of the member agent's DaemonSet.
func TestPresetWithoutItsAgentRefusesDrains(t *testing.T) {
	in := newInstallation(t)
	in.useKubeSystem()
	for _, master := range in.masters {
		require.NoError(t, master.RunKubeadm(t.Context()))
	}
	in.apply(`{name: control-plane, preset: Kubeadm, minReadySeconds: 1}`)
	in.start(oldImage)
	in.AwaitCondition("Protected", no, "no member agent has reported")
	in.AwaitCondition("DrainAllowed", no, in.a, "its member agent has no pod")
	in.AwaitPods(3, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	in.RequireDrainRefused(in.a)

	// Losing two Nodes makes no single-node cluster.
	in.Run("delete", "nodes", in.b, in.c)
	in.AwaitCondition("DrainAllowed", no, "There are 1 members and there were once 3")
	in.AwaitBudget(2, 0)
	// Nor does a new name, which would remember nothing.
	in.apply(`{name: renamed, preset: Kubeadm}`)
	in.AwaitCondition("RenamedGuardProtected", no, "single-node")
	cluster.Consistently(t, time.Second, func() error { return in.BudgetIs(2, 0) })
	in.apply(`{name: renamed, preset: Kubeadm, expectedMembers: 1}`)
	in.AwaitGone()
}

func TestWithoutOpenShiftTheMastersAreCounted(t *testing.T) {
	in := newInstallation(t)
	in.Run("label", "nodes", in.b, in.c, "node-role.kubernetes.io/master-", "node-role.kubernetes.io/control-plane-")
	in.apply(in.entry("server", ""))
	in.start(oldImage)
	in.AwaitCondition("Protected", no, "single-node")
	require.Empty(t, in.Pods())

	in.Run("label", "nodes", in.b, in.c, "node-role.kubernetes.io/master=", "node-role.kubernetes.io/control-plane=")
	in.AwaitBudget(2, 3)
	in.addMaster("master")
	in.addMaster("master")
	in.AwaitBudget(4, 5)
	in.Run("delete", "nodes", in.masters[3].Name, in.masters[4].Name)
	in.AwaitBudget(2, 3)

	in.apply(in.entry("server", "expectedMembers: 3,"))
	in.awaitOutput("2", "get", "planeguard", "cluster", "-o", "jsonpath={.status.observedGeneration}")
	in.Run("delete", "nodes", in.b, in.c)
	in.AwaitBudget(2, 1)
}

func TestOnOpenShift(t *testing.T) {
	require.NoError(t, plane.InstallOpenShiftCRDs(t.Context(), cluster.ClusterOperatorCRD, cluster.InfrastructureCRD))
	t.Cleanup(func() {
		_, err := plane.Kubectl(context.Background(), "delete", "crd", "clusteroperators.config.openshift.io", "infrastructures.config.openshift.io")
		require.NoError(t, err)
	})
	require.NoError(t, plane.SetTopology(t.Context(), "HighlyAvailable"))
	in := startInstallation(t)
	awaitClusterOperator := func(path, want string) {
		t.Helper()
		in.awaitOutput(want, "get", "clusteroperator", "planeguard", "-o", "jsonpath={.status."+path+"}")
	}
	awaitConditions := func(wanted ...string) {
		t.Helper()
		for _, condition := range wanted {
			conditionType, status, _ := strings.Cut(condition, "=")
			awaitClusterOperator(fmt.Sprintf(`conditions[?(@.type==%q)].status`, conditionType), status)
		}
	}
	healthy := []string{"Available=True", "Progressing=False", "Degraded=False", "Upgradeable=True"}
	awaitConditions(healthy...)
	version, err := exec.CommandContext(t.Context(), planeguard, "version").Output()
	require.NoError(t, err)
	awaitClusterOperator(`versions[?(@.name=="operator")].version`, strings.Fields(string(version))[1])
	awaitClusterOperator("relatedObjects[*].name", in.Namespace+" server-guard-pdb cluster  planeguard-system")

	// An upgrade to a bad image: the old version stands until every guard is replaced.
	in.operator.Terminate()
	t.Setenv("OPERATOR_IMAGE_VERSION", "next")
	in.start(badImage)
	awaitConditions("Degraded=True", "Progressing=True", "Upgradeable=True", "Available=True")
	in.AwaitCondition("Upgradeable", no)
	awaitClusterOperator(`conditions[?(@.type=="Degraded")].message`, "ServerGuardDegraded: The guard on "+in.a)
	require.NotContains(t, in.Run("get", "clusteroperator", "planeguard", "-o", "jsonpath={.status.versions}"), "next")
	in.operator.Terminate()
	in.start(newImage)
	awaitClusterOperator("versions[*].version", "next")
	require.Len(t, in.NodesWhere(cluster.Runs(newImage)), 3)
	awaitConditions(healthy...)

	// OpenShift raises a critical alert for an operator that is not Available.
	in.Run("patch", "planeguard", "cluster", "--type=merge", "-p", `{"spec": {"managementState": "Unmanaged"}}`)
	awaitClusterOperator(`conditions[?(@.type=="Available")].message`, "managementState is Unmanaged")
	awaitConditions(healthy...)
	in.Run("patch", "planeguard", "cluster", "--type=merge", "-p", `{"spec": {"managementState": "Managed"}}`)

	// Not knowing the topology changes nothing, in either direction.
	in.Run("delete", "infrastructure", "cluster")
	awaitConditions("Degraded=True")
	require.NoError(t, in.BudgetIs(2, 3))
	require.NoError(t, plane.SetTopology(t.Context(), "SingleReplica"))
	in.AwaitGone()
	awaitConditions(healthy...)
	in.Run("delete", "infrastructure", "cluster")
	in.AwaitCondition("Degraded", yes, "ConditionalFailed")
	require.Empty(t, in.Pods())
	require.NoError(t, plane.SetTopology(t.Context(), "HighlyAvailableArbiter"))
	in.AwaitBudget(2, 3)
}

func TestInstallConfinedToSomeNamespaces(t *testing.T) {
	in := newInstallation(t)
	in.Run("delete", "clusterrolebinding", "planeguard-guards", "planeguard-pools")
	t.Cleanup(func() { require.NoError(t, plane.Install(context.Background(), planeguard, "--image", oldImage)) })
	require.NoError(t, plane.Install(t.Context(), planeguard, "--image", oldImage, "--guard-namespaces", in.Namespace))

	in.apply(in.entry("server", ""), `{name: elsewhere, preset: Kubeadm}`)
	in.start(oldImage)
	in.AwaitBudget(2, 3)
	in.AwaitCondition("Degraded", yes, "GuardNotStarting", "kube-system/elsewhere", "--guard-namespaces")
	for namespace, want := range map[string]bool{"kube-system": false, in.Namespace: true, cluster.OperatorNamespace: true} {
		_, err := in.Kubectl(t.Context(), "auth", "can-i", "create", "daemonsets", "-n", namespace, "--as=system:serviceaccount:planeguard-system:planeguard")
		require.Equal(t, want, err == nil, namespace)
	}
	in.apply(in.entry("server", ""))
	in.AwaitCondition("Degraded", no)
	in.awaitOutput("[server]", "get", "planeguard", "cluster", "-o", "jsonpath=[{.status.guards[*].name}]")
}

func TestKustomizeBaseIsTheSameInstall(t *testing.T) {
	overlay := t.TempDir()
	base, err := filepath.Rel(overlay, repo.Path("deploy", "base"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"),
		fmt.Appendf(nil, "resources: [%q]\nimages: [{name: planeguard, newName: example.com/guard, newTag: '1'}]\n", base), 0o600))
	_, err = plane.Kubectl(t.Context(), "diff", "--server-side", "-k", overlay)
	require.NoError(t, err)
}
