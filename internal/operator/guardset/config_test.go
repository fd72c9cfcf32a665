package guardset

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

func translate(t *testing.T, text string) (guard.Config, field.ErrorList) {
	t.Helper()
	var entry v1alpha1.Guard
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &entry))
	return ConfigOf(entry, "example.com/default:1", field.NewPath("guard"))
}

func TestEveryFieldReachesTheGuard(t *testing.T) {
	config, errs := translate(t, `
name: a
namespace: b
image: example.com/own:1
command: [c]
imagePullSecrets: [{name: d}]
nodeSelectors: [{matchLabels: {e: f}}]
expectedMembers: 5
unhealthyPodEvictionPolicy: AlwaysAllow
activeProbe: true
hostNetwork: true
ownedByNode: true
minReadySeconds: 6
degradedAfterSeconds: 7
operands:
- name: g
  selector: {matchLabels: {h: i}}
  probe: {scheme: HTTP, host: NodeIP, port: 8, path: /j, periodSeconds: 9, timeoutSeconds: 10, failureThreshold: 11, successThreshold: 12}`)
	require.Empty(t, errs)
	selector := func(text string) labels.Selector {
		parsed, err := labels.Parse(text)
		require.NoError(t, err)
		return parsed
	}
	require.Equal(t, guard.Config{
		Name: "a", Namespace: "b", Image: "example.com/own:1", Command: []string{"c"}, ImagePullSecrets: []string{"d"}, Labels: ManagedLabels,
		NodeSelectors: []labels.Selector{selector("e=f")}, ExpectedMembers: 5, UnhealthyPodEvictionPolicy: "AlwaysAllow",
		ActiveProbe: true, HostNetwork: true, OwnedByNode: true, MinReady: 6 * time.Second, DegradedAfter: 7 * time.Second,
		Operands: []guard.Operand{{Name: "g", Selector: selector("h=i"), Probe: guard.Probe{
			Scheme: "HTTP", Host: guard.NodeIP, Port: 8, Path: "/j", PeriodSeconds: 9, TimeoutSeconds: 10, FailureThreshold: 11, SuccessThreshold: 12,
		}}},
	}, config)
}

func TestPresetCanBeOverridden(t *testing.T) {
	config, errs := translate(t, `{name: a, preset: Kubeadm, activeProbe: false, userNamespace: true}`)
	require.Empty(t, errs)
	require.Equal(t, "kube-system", config.Namespace)
	require.Equal(t, "example.com/default:1", config.Image)
	require.False(t, config.ActiveProbe || config.HostNetwork)
	require.True(t, config.UserNamespace && config.RememberMembers)
}

func TestEveryPresetHasTheOperatorsOwnAgent(t *testing.T) {
	for preset := range presets {
		config, errs := translate(t, `{name: a, preset: `+string(preset)+`, image: example.com/pause:1, memberAgentPort: 2000,
  alwaysCordoned: true, etcd: {endpoint: "https://b:1", hostCertificates: {ca: /c/d, cert: /c/e, key: /c/f}}}`)
		require.Empty(t, errs)
		etcd := guard.Etcd{Endpoint: "https://b:1", HostCertificates: guard.HostCertificates{CA: "/c/d", Cert: "/c/e", Key: "/c/f"}}
		require.Equal(t, &guard.Agent{Image: "example.com/default:1", Port: 2000, Etcd: etcd}, config.Agent)
		require.True(t, config.AlwaysCordoned && config.OwnedByBudget)
	}
}

func TestCareTakesThePresetsOwnCertificateUnlessItIsGivenOne(t *testing.T) {
	for text, key := range map[string]string{
		`preset: Kubeadm`: "",
		`preset: Kubeadm, etcd: {care: [RecoverSpace]}`:                                            "/etc/kubernetes/pki/etcd/healthcheck-client.key",
		`preset: RKE2, etcd: {care: [RecoverSpace]}`:                                               "/var/lib/rancher/rke2/server/tls/etcd/client.key",
		`preset: K3s, etcd: {care: [RecoverSpace], hostCertificates: {ca: /a, cert: /b, key: /c}}`: "/c",
	} {
		config, errs := translate(t, `{name: a, `+text+`}`)
		require.Empty(t, errs)
		require.Equal(t, key, config.Agent.Etcd.HostCertificates.Key)
		require.Equal(t, guard.Care{RecoverSpace: key != ""}, config.Agent.Etcd.Care)
	}
}

// The schema refuses such an entry, but an earlier release may have stored one.
func TestAPresetWithAlwaysAllowKeepsItsGuardAndItsOwnPolicy(t *testing.T) {
	config, errs := translate(t, `{name: a, preset: Kubeadm, unhealthyPodEvictionPolicy: AlwaysAllow}`)
	require.Empty(t, errs)
	require.Empty(t, config.UnhealthyPodEvictionPolicy)
}

// A running guard is restarted whenever its config differs, so the same entry must always give an equal one.
func TestTranslationIsRepeatable(t *testing.T) {
	const text = `{name: a, preset: Kubeadm, nodeSelectors: [{matchLabels: {a: a, b: b, c: c}, matchExpressions: [{key: a, operator: In, values: [z, a]}]}]}`
	first, _ := translate(t, text)
	for range 100 {
		again, _ := translate(t, text)
		require.True(t, reflect.DeepEqual(first, again))
	}
}

func TestFaultsAreNamedOnce(t *testing.T) {
	for text, want := range map[string]string{
		`{name: a, preset: Kubeadm, image: "Upper/Case"}`:                                  "guard.image",
		`{name: a, preset: K3s, etcd: {hostCertificates: {ca: /a/b, cert: /a/c, key: d}}}`: "guard.etcd.hostCertificates.key",
		`{name: a, preset: K3s, etcd: {endpoint: "http://b:1", care: [Defragment]}}`:       "guard.etcd.hostCertificates",
		`{name: a, preset: Kubeadm, nodeSelectors: [{}]}`:                                  "guard.nodeSelectors[0]",
		`{name: a, preset: Kubeadm, nodeSelectors: [{matchLabels: {"a b": c}}]}`:           "guard.nodeSelectors[0].matchLabels",
		`{name: a, preset: Kubeadm, hostNetwork: true, userNamespace: true}`:               "guard.userNamespace",
		`{name: a, namespace: b, operands: [{name: c, selector: {}, probe: {port: 1}}]}`:   "guard.operands[0].selector",
	} {
		_, errs := translate(t, text)
		require.Len(t, errs, 1, text)
		require.Equal(t, want, errs[0].Field)
	}
}
