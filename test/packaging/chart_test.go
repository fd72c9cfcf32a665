package packaging

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/planeguard/planeguard/test/internal/repo"
)

// withHooks renders the chart as helm install does.
const withHooks = "--set hooks=true"

func helmTemplate(t *testing.T, flags string) *exec.Cmd {
	helm, err := repo.Program("helm")
	require.NoError(t, err)
	args := "template planeguard " + repo.Path("deploy", "chart") + " -n planeguard-system --set image=example.com/a:1 "
	return exec.CommandContext(t.Context(), helm, strings.Fields(args+flags)...)
}

// objectsOf returns those of a YAML stream by kind, namespace and name.
func objectsOf(t *testing.T, stream string) map[string]*unstructured.Unstructured {
	objects := map[string]*unstructured.Unstructured{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(stream)); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		if object.Object != nil {
			key := fmt.Sprint(object.GetKind(), " ", object.GetNamespace(), "/", object.GetName())
			require.NotContains(t, objects, key)
			objects[key] = &object
		}
	}
}

func renderChart(t *testing.T, flags string) map[string]*unstructured.Unstructured {
	command := helmTemplate(t, flags)
	return objectsOf(t, run(t, t.TempDir(), command.Path, command.Args[1:]...))
}

func manifests(t *testing.T, args string) string {
	return run(t, t.TempDir(), repo.Path("bin", "planeguard"), strings.Fields("manifests "+args)...)
}

func TestChartHasTheSameObjectsAsManifests(t *testing.T) {
	for values, flags := range map[string]string{ //nolint:gosec // These are names of Secrets.
		"":                                     "",
		"guardNamespaces={a,b,a}":              "--guard-namespaces a,b,a",
		"guardNamespaces={kube-system}":        "--guard-namespaces kube-system",
		"poolNamespaces={a,planeguard-system}": "--pool-namespaces a,planeguard-system",
		"guestNamespaces={a}":                  "--guest-namespaces a",
		"guardNamespaces={a},poolNamespaces={b},guestNamespaces={c}":  "--guard-namespaces a --pool-namespaces b --guest-namespaces c",
		"imagePullSecrets[0].name=a,imagePullSecrets[1].name=b":       "--image-pull-secrets a,b",
		"resources.requests.memory=128Mi,resources.limits.memory=1Gi": "--requests memory=128Mi --limits memory=1Gi",
		"tolerations[0].key=dedicated,tolerations[0].operator=Exists": "--tolerate dedicated",
		"resources.requests.memory=3Gi,resources.requests.cpu=500m":   "--requests memory=3Gi,cpu=500m",
		"resources.requests.cpu=2500m":                                "--requests cpu=2500m",
		"anyNode=true":                                                "--any-node",
	} {
		t.Run(values, func(t *testing.T) {
			got, want := renderChart(t, "--set="+values), objectsOf(t, manifests(t, "--image example.com/a:1 "+flags))
			for key, object := range want {
				if annotations := object.GetAnnotations(); object.GetKind() == "CustomResourceDefinition" || object.GetKind() == "Namespace" {
					annotations["helm.sh/resource-policy"] = "keep"
					object.SetAnnotations(annotations)
				}
				require.Equal(t, object, got[key], key)
				delete(got, key)
			}
			require.Empty(t, got)
		})
	}
}

// kubectl would run every hook at once, and Argo CD compares only what is no hook.
func TestRenderedChartHasNoHookAndAPlainPlaneGuard(t *testing.T) {
	got := renderChart(t, "--set planeGuard.spec.logLevel=Debug")
	for key, object := range got {
		require.NotContains(t, object.GetAnnotations(), "helm.sh/hook", key)
	}
	require.Equal(t, "Debug", got["PlaneGuard /cluster"].Object["spec"].(map[string]any)["logLevel"])
	require.NotContains(t, renderChart(t, withHooks+" --set planeGuard.spec.logLevel=Debug"), "PlaneGuard /cluster")
}

func TestChartsMonitoringObjects(t *testing.T) {
	got := renderChart(t, "--set monitoring.podMonitor=true,monitoring.prometheusRule=true,monitoring.dashboard=true,monitoring.labels.release=a")
	for key, want := range objectsOf(t, manifests(t, "pod-monitor")+"---\n"+manifests(t, "alerts --prometheus-rule")) {
		typed := map[string]runtime.Object{"PodMonitor": &monitoringv1.PodMonitor{}, "PrometheusRule": &monitoringv1.PrometheusRule{}}[want.GetKind()]
		if typed != nil {
			require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(want.Object, typed, true))
			require.NoError(t, unstructured.SetNestedField(want.Object, "a", "metadata", "labels", "release"))
		}
		require.Equal(t, want, got[key], key)
	}
	require.Equal(t, map[string]any{"planeguard.json": manifests(t, "dashboard")}, got["ConfigMap planeguard-system/planeguard-dashboard"].Object["data"])
}

// A key whose lines are commented out is null, and Helm then drops its default too.
func TestChartTakesAnEmptyKeyAsItsDefault(t *testing.T) {
	for _, others := range []string{"", " --set guardNamespaces={a},monitoring.podMonitor=true"} {
		keys := "imagePullSecrets resources tolerations poolNamespaces guestNamespaces planeGuard planeGuard.spec monitoring.labels uninstall uninstall.withdrawAddresses"
		if others == "" {
			keys += " guardNamespaces monitoring"
		}
		want := renderChart(t, withHooks+others)
		for key := range strings.FieldsSeq(keys) {
			require.Equal(t, want, renderChart(t, withHooks+others+" --set "+key+"=null"), key)
		}
	}
}

func TestChartsHooksPreferTheOperatorsNodes(t *testing.T) {
	got := renderChart(t, withHooks)
	var operator appsv1.Deployment
	var hook batchv1.Job
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(got["Deployment planeguard-system/planeguard"].Object, &operator))
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(got["Job planeguard-system/planeguard-uninstall"].Object, &hook, true))
	require.Equal(t, operator.Spec.Template.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0],
		hook.Spec.Template.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].Preference)
}

func TestChartRefusesBadValues(t *testing.T) {
	for flags, cause := range map[string]string{
		"--set image=":                   "image is required",
		"--set image=a;b":                "image",
		"-n default":                     "-n planeguard-system",
		"--set guardNamespace={a}":       "guardNamespace",
		"--set guardNamespaces=a":        "array",
		"--set guardNamespaces={}":       "guardNamespaces",
		"--set planeGuard.guards={a}":    "guards",
		"--set resources.limits.cpu=one": "cpu",
	} {
		out, err := helmTemplate(t, flags).CombinedOutput()
		require.Error(t, err, flags)
		require.Contains(t, string(out), cause)
	}
}
