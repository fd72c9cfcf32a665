package integration

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/guestapi"
	"github.com/planeguard/planeguard/test/internal/repo"
)

const uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

var cloudControllerManager = repo.Path("bin", "planeguard-cloud-controller-manager")

func uninitialized(node *corev1.Node) {
	node.Spec.Taints = []corev1.Taint{{Key: uninitializedTaint, Value: "true", Effect: corev1.TaintEffectNoSchedule}}
}

func TestHostPodStates(t *testing.T) {
	t.Parallel()
	g := newGuest(t)
	provider, err := hostpod.New(hostpod.Config{Namespace: g.name}, g.hostClient)
	g.must(err)
	// The pod garbage collector would fail a terminating pod that has no node.
	hostNode := addNode(t, g.full("host"), nil)
	hostNode.Silence(true)
	g.addPod("leaving", hostNode.Name)
	for _, short := range []string{"pending", "running", "unknown", "succeeded", "failed", "successor", "set-3"} {
		g.addPod(short, "")
	}
	for short, phase := range map[string]string{"running": "Running", "unknown": "Unknown", "succeeded": "Succeeded", "failed": "Failed", "set-3": "Failed"} {
		g.setPodStatus(short, `{"phase": "`+phase+`"}`)
	}
	g.removePod("successor")
	g.addPod("successor", "")
	g.setStatefulSet("set", 2, 2)
	g.setStatefulSet("ending", 0, 1)
	for _, object := range []string{"pod/" + g.full("leaving"), "statefulset/" + g.full("ending")} {
		for _, command := range []string{`patch -p {"metadata":{"finalizers":["example.com/hold"]}}`, "delete --wait=false"} {
			_, err := plane.Kubectl(t.Context(), append(strings.Fields(command), object, "-n", g.name)...)
			g.must(err)
		}
	}

	for want, shorts := range map[nodelifecycle.State]string{
		nodelifecycle.Present: "pending running unknown leaving successor",
		nodelifecycle.Stopped: "set-2 set-3",
		nodelifecycle.Gone:    "missing succeeded failed set-1 set-4 set-02 ending-0 other-0",
	} {
		for short := range strings.FieldsSeq(shorts) {
			for _, p := range []nodelifecycle.Provider{provider, nodelifecycle.FromInstancesV2(provider, nodelifecycle.ByProviderID)} {
				state, err := p.State(t.Context(), g.nodeFor(short))
				g.must(err)
				require.Equal(t, want, state, short)
			}
		}
	}
	for _, id := range []string{"", "aws:///zone/i-1", "hostpod://other/pod", "hostpod://" + g.name + "/", "hostpod://" + g.name + "/../x", "hostpod://" + g.name + "x/pod"} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "missing"}, Spec: corev1.NodeSpec{ProviderID: id}}
		state, err := provider.State(t.Context(), node)
		g.must(err)
		require.Equal(t, nodelifecycle.NotMine, state, id)
		exists, _ := provider.InstanceExists(t.Context(), node)
		require.True(t, exists, "upstream's controller would delete it")
		metadata, err := provider.InstanceMetadata(t.Context(), node)
		g.must(err)
		require.Equal(t, &cloudprovider.InstanceMetadata{}, metadata)
		uninitialized(node)
		_, err = provider.InstanceMetadata(t.Context(), node)
		require.Error(t, err, "the taint would be lifted")
	}

	// A host that lets it read pods but not StatefulSets.
	_, err = plane.Kubectl(t.Context(), "patch", "role", "planeguard-hostpod", "-n", g.name, "--type=json", "-p", `[{"op": "remove", "path": "/rules/1"}]`)
	g.must(err)
	cluster.Eventually(t, func() error {
		state, err := provider.State(t.Context(), g.nodeFor("set-2"))
		require.NotEqual(t, nodelifecycle.Gone, state)
		return cluster.Expect(err != nil, "it can still read them")
	})
}

func TestCloudControllerManager(t *testing.T) {
	g := newGuest(t)
	hostNode := addNode(t, g.full("host"), map[string]string{corev1.LabelTopologyZone: "zone-a", corev1.LabelTopologyRegion: "north"})
	hostNode.Silence(true)
	config := filepath.Join(t.TempDir(), "config.yaml")
	g.must(os.WriteFile(config, fmt.Appendf(nil, "namespace: %s\nkubeconfig: %s\nmatchByName: true\n", g.name, g.hostKubeconfig), 0o600))
	for i, short := range []string{"w1", "w2"} {
		g.addPod(short, hostNode.Name)
		g.setPodStatus(short, fmt.Sprintf(`{"phase": "Running", "podIPs": [{"ip": "198.18.0.%[1]d"}, {"ip": "2001:db8::%[1]d"}]}`, i+1))
		g.addNode(short, corev1.ConditionTrue, withoutID, uninitialized)
	}
	g.addNode("foreign", corev1.ConditionTrue, func(node *corev1.Node) { node.Spec.ProviderID = "aws:///zone/i-1" })

	manager, err := guestPlane.StartCloudControllerManager(t.Context(), cloudControllerManager, "--cloud-config", config, "--node-status-update-frequency=200ms",
		"--node-cleanup-selector", guestapi.Label+"="+g.name, "--node-cleanup-confirm-for=500ms", "--node-cleanup-minimum-node-age=10ms", "--node-cleanup-recheck-period=200ms")
	g.must(err)
	t.Cleanup(func() {
		manager.Terminate()
		if t.Failed() {
			t.Log(manager.Log(40))
		}
	})
	g.awaitTaints("w1", "")
	g.awaitTaints("w2", "")
	cluster.Eventually(t, func() error {
		got := g.kubectl("get node " + g.full("w1") + ` -o jsonpath={.spec.providerID},{.status.addresses[*].address},{.metadata.labels['topology\.kubernetes\.io/zone','topology\.kubernetes\.io/region']}`)
		return cluster.Expect(got == "hostpod://"+g.name+"/"+g.full("w1")+",198.18.0.1 2001:db8::1,zone-a north", "%s", got)
	})

	g.removePod("w1")
	g.setReady("w1", corev1.ConditionUnknown)
	g.setReady("foreign", corev1.ConditionUnknown)
	g.awaitNodes("foreign w2")
	g.awaitEvent("w1", "NodeDeleted")
	for path, words := range map[string][]string{
		"/healthz?verbose": {"[+]cloud-node-lifecycle-controller ok", "[+]cloud-node-controller ok"},
		"/metrics": {
			"planeguard_node_cleanup_deleted_nodes_total 1\n", `planeguard_node_cleanup_nodes{held_back="false",reason="NotThisProviders"} 1`,
			`planeguard_node_cleanup_provider_call_duration_seconds_count{answer="Gone"}`,
		},
	} {
		cluster.Eventually(t, func() error {
			code, body, err := manager.Get(t.Context(), path, guestPlane.Config.BearerToken)
			lacks := slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(body, word) })
			return errors.Join(err, cluster.Expect(code == http.StatusOK && !lacks, "%s: %d, without %q", path, code, words))
		})
	}
	viewer{t, guestPlane.Kubeconfig}.await(0, `(?s)there is no PlaneGuard.*\n`+g.full("foreign")+` +- +NotThisProviders `)
	code, _, err := manager.Get(t.Context(), "/metrics", "")
	g.must(err)
	require.NotEqual(t, http.StatusOK, code)
	require.NotContains(t, manager.Log(10_000), "forbidden")

	for account := range strings.FieldsSeq(g.kubectl("get serviceaccounts -n kube-system -l app.kubernetes.io/name=planeguard -o jsonpath={.items[*].metadata.name}")) {
		_, err := guestPlane.Kubectl(t.Context(), "auth", "can-i", "delete", "nodes", "--as=system:serviceaccount:kube-system:"+account)
		require.Equal(t, account == "planeguard-node-cleanup", err == nil, account)
	}
}

func TestCloudControllerManagerRefusesBadInput(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(config, []byte("namespace: Blue_1\n"), 0o600))
	for args, want := range map[string]string{
		"":                                  "--cloud-config is required",
		"--cloud-config=" + config:          `namespace: Invalid value: "Blue_1"`,
		"--cloud-provider=aws":              "has only hostpod",
		"--node-cleanup-max-deletions=0":    "--node-cleanup-max-deletions: must not be zero",
		"--node-cleanup-max-deletions=200%": "--node-cleanup-max-deletions: Invalid",
		"--node-cleanup-confirm-for=0":      "--node-cleanup-confirm-for: must not be zero",
		"--node-cleanup-selector=a=(":       "--node-cleanup-selector",
	} {
		out, err := exec.CommandContext(t.Context(), cloudControllerManager, strings.Fields(args)...).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), want)
		require.Equal(t, 1, strings.Count(string(out), "\n"), "something has started: %s", out)
	}
}
