package guard

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/guardtest"
	"github.com/planeguard/planeguard/internal/guard/pods"
	"github.com/planeguard/planeguard/internal/guard/view"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func testConfig() Config {
	return Config{
		Name: "server", Namespace: "ns", Image: "example.com/pause:1",
		Operands: []Operand{{Name: "server", Selector: labels.Set{"app": "server"}.AsSelector(), Probe: Probe{Port: 8443}}},
	}
}

var update = flag.Bool("update", false, "rewrite the golden files")

// A change to these files replaces every guard of every user at their next upgrade.
func TestRenderedPods(t *testing.T) {
	node := guardtest.Node("m1", "2001:db8::1")
	node.UID = "node-uid"
	options := testConfig()
	options.Command, options.ImagePullSecrets, options.Labels = []string{"/pause"}, []string{"pull"}, map[string]string{"team": "a"}
	options.UserNamespace, options.OwnedByNode = true, true
	options.Operands[0].Probe = Probe{Scheme: corev1.URISchemeHTTP, Host: Loopback, Port: 80, Path: "readyz", PeriodSeconds: 5, FailureThreshold: 3}

	withoutAgent := Kubeadm("control-plane", "example.com/pause:1")
	withoutAgent.Agent = nil

	for name, config := range map[string]Config{
		"default": testConfig(), "options": options, "kubeadm": withoutAgent, "agent": K3s("control-plane", "example.com/planeguard:1"),
	} {
		state, _ := view.Observe(config.settings(), view.Snapshot{Nodes: []*corev1.Node{node}}, view.Memory{}, time.Time{})
		got, err := yaml.Marshal(pods.Render(state.Guard, node, state.Members[0].Targets))
		require.NoError(t, err)
		path := filepath.Join("testdata", name+".yaml")
		if *update {
			require.NoError(t, os.WriteFile(path, got, 0o600))
		}
		want, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, string(want), string(got))
	}
}

func TestStoppingBeforeTheCachesSyncLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	client := &fake.Clientset{}
	neverStarted := informers.NewSharedInformerFactory(client, 0)
	guard, err := New(testConfig(), Dependencies{
		Client:   client,
		Operator: v1helpers.NewFakeOperatorClient(&operatorv1.OperatorSpec{}, &operatorv1.OperatorStatus{}, nil),
		Recorder: controller.NewLoggingRecorder("test"),
	}.WithInformers(neverStarted, neverStarted))
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	guard.Run(ctx, 1)
}

func TestTheLibrarysDefaultsAreTheSafeOnes(t *testing.T) {
	dropIn := DropInWithPolicy("ns", "server", "image", labels.Set{"app": "server"}.AsSelector(), 8443, "healthz", nil)
	require.True(t, dropIn.ActiveProbe)
	for _, preset := range []func(name, image string) Config{Kubeadm, RKE2, K3s} {
		settings := preset("a", "image").settings()
		require.True(t, settings.ActiveProbe && settings.ReadsEtcd())
	}
}
