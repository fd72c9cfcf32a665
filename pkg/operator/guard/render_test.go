package guard

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// A change to these files replaces every guard of every user at their next upgrade.
func TestRenderedPods(t *testing.T) {
	node := testNode("m1", "2001:db8::1")
	node.UID = "node-uid"
	options := testConfig()
	options.Command, options.ImagePullSecrets, options.Labels = []string{"/pause"}, []string{"pull"}, map[string]string{"team": "a"}
	options.UserNamespace, options.OwnedByNode = true, true
	options.Operands[0].Probe = Probe{Scheme: corev1.URISchemeHTTP, Host: Loopback, Port: 80, Path: "readyz", PeriodSeconds: 5, FailureThreshold: 3}

	pods := map[string]*corev1.Pod{"agent": renderAgentGuard(K3s("control-plane", "example.com/planeguard:1").withDefaults(), node)}
	for name, config := range map[string]Config{"default": testConfig(), "options": options, "kubeadm": Kubeadm("control-plane", "example.com/pause:1")} {
		pods[name] = newPlanner(config.withDefaults(), snapshot{nodes: []*corev1.Node{node}}, memory{}, time.Time{}).members[0].desired
	}
	for name, pod := range pods {
		got, err := yaml.Marshal(pod)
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

func TestEveryRenderedSettingIsDrift(t *testing.T) {
	node := testNode("m1", "192.0.2.1")
	render := func(change func(*Config), ip string) *corev1.Pod {
		config := testConfig()
		change(&config)
		state := snapshot{nodes: []*corev1.Node{node}, pods: []*corev1.Pod{testOperand(node.Name, ip)}}
		p := newPlanner(config.withDefaults(), state, memory{}, time.Time{})
		return p.members[0].desired
	}
	unchanged := func(*Config) {}
	guard := render(unchanged, "192.0.2.1")
	require.Equal(t, addressDrift, (&member{guard: guard, desired: render(unchanged, "192.0.2.9")}).drift())

	for name, test := range map[string]struct {
		change func(*Config)
		want   drift
	}{
		"nothing":        {unchanged, noDrift},
		"path's slash":   {func(c *Config) { c.Operands[0].Probe.Path = "healthz" }, noDrift},
		"labels":         {func(c *Config) { c.Labels = map[string]string{"a": "b"} }, noDrift},
		"image":          {func(c *Config) { c.Image = "other" }, imageDrift},
		"command":        {func(c *Config) { c.Command = []string{"x"} }, specDrift},
		"pull secret":    {func(c *Config) { c.ImagePullSecrets = []string{"x"} }, specDrift},
		"host network":   {func(c *Config) { c.HostNetwork = true }, specDrift},
		"user namespace": {func(c *Config) { c.UserNamespace = true }, specDrift},
		"owner":          {func(c *Config) { c.OwnedByNode = true }, specDrift},
		"port":           {func(c *Config) { c.Operands[0].Probe.Port++ }, specDrift},
		"timing":         {func(c *Config) { c.Operands[0].Probe.TimeoutSeconds = 9 }, specDrift},
		"host":           {func(c *Config) { c.Operands[0].Probe.Host = Loopback }, specDrift},
	} {
		require.Equal(t, test.want, (&member{guard: guard, desired: render(test.change, "192.0.2.1")}).drift(), name)
	}
}

func TestImageRewrittenByAdmissionIsNoDrift(t *testing.T) {
	wanted := renderPod(testConfig().withDefaults(), testNode("m1", ""), map[string]target{"server": {}})
	guard := wanted.DeepCopy()
	guard.Spec.Containers[0].Image = "mirror.example.com/pause:1"
	guard.Annotations[admittedAnnotation] = imagesDigest(guard)
	require.Equal(t, noDrift, (&member{guard: guard, desired: wanted}).drift())
	guard.Spec.Containers[0].Image = "edited"
	require.Equal(t, imageDrift, (&member{guard: guard, desired: wanted}).drift())
}
