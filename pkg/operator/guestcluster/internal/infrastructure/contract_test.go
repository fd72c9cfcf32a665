package infrastructure

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	var object unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal([]byte(text), &object.Object))
	return &object
}

func TestRead(t *testing.T) {
	for text, want := range map[string]Report{
		"status: {ready: true}": {Provisioned: true},
		"status: {ready: true, initialization: {provisioned: false}}":                      {},
		"status: {ready: 'true', conditions: 3, failureReason: []}":                        {},
		`status: {failureMessage: "a\e[2J\nb"}`:                                            {FailureMessage: "a [2J b"},
		"status: {conditions: [3, {type: Other}, {type: Ready, status: 'False'}]}":         {NotReady: " "},
		"status: {conditions: [{type: Ready, reason: Hot, message: no fan}]}":              {NotReady: "Hot no fan"},
		"status: {conditions: [{type: Ready, status: 'True', reason: Cool}]}":              {},
		"spec: {controlPlaneEndpoint: {host: ' 2001:db8::1', port: 443}}":                  {Endpoint: &v1alpha1.APIEndpoint{Host: "2001:db8::1", Port: 443}},
		"spec: {controlPlaneEndpoint: {host: API.example.com, port: 443}}":                 {Endpoint: &v1alpha1.APIEndpoint{Host: "API.example.com", Port: 443}},
		"spec: {controlPlaneEndpoint: {host: '', port: 443}}":                              {},
		"spec: {controlPlaneEndpoint: {host: 'a; rm', port: 443}}":                         {},
		"spec: {controlPlaneEndpoint: {host: api.example.com, port: 4294967739}}":          {},
		"status: {deprecated: {v1beta1: {failureReason: Quota, failureMessage: no room}}}": {FailureReason: "Quota", FailureMessage: "no room"},
	} {
		require.Equal(t, want, Read(parse(t, text)), text)
	}
}

func TestADefinitionKeepsNoSchema(t *testing.T) {
	const schema = "{openAPIV3Schema: {type: object, properties: {a: {type: array, maxItems: 3, items: {type: number, minimum: 1}, default: [1]}}}}"
	d, err := definitionOf(parse(t, "spec: {versions: [{name: v1, served: true, schema: "+schema+"}, {name: v2, served: true}]}"))
	require.NoError(t, err)
	require.Equal(t, []string{"v2", "v1"}, d.served)
	require.Empty(t, d.Spec.Versions)
}

func TestTheNewestContractAndItsHighestServedVersionWin(t *testing.T) {
	for labels, want := range map[string]string{
		"cluster.x-k8s.io/v1beta1: v1_v1beta1":                            "v1",
		"cluster.x-k8s.io/v1beta1: v1, cluster.x-k8s.io/v1beta2: v1beta1": "v1beta1",
		"cluster.x-k8s.io/v1beta1: v1, cluster.x-k8s.io/v1beta2: v2":      "v1",
		"cluster.x-k8s.io/v1alpha4: v1":                                   "",
	} {
		d, err := definitionOf(parse(t, "{metadata: {labels: {"+labels+"}}, spec: {versions: [{name: v1beta1, served: true}, {name: v1, served: true}, {name: v2}]}}"))
		require.NoError(t, err)
		require.Equal(t, want, d.contractVersion(), labels)
	}
}
