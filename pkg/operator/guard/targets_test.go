package guard

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestResolveTarget(t *testing.T) {
	declaring := func(node, ip, host string) *corev1.Pod {
		pod := testOperand(node, ip)
		get := func(path string) *corev1.Probe {
			return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Host: host, Port: intstr.FromString("probe-port"), Path: path}}}
		}
		pod.Spec.Containers = []corev1.Container{
			{Name: "sidecar", LivenessProbe: &corev1.Probe{}},
			{Ports: []corev1.ContainerPort{{Name: "probe-port", ContainerPort: 2381}}, LivenessProbe: get("/livez"), ReadinessProbe: get("/readyz")},
		}
		return pod
	}
	leaving, ended := testOperand("a", "192.0.2.66"), testOperand("a", "192.0.2.77")
	leaving.Name, leaving.DeletionTimestamp = "zz", &metav1.Time{}
	ended.Name, ended.Status.Phase = "zzz", corev1.PodSucceeded
	copied := Probe{FromOperand: true}

	for name, test := range map[string]struct {
		probe    Probe
		nodeIP   string
		pods     []*corev1.Pod
		recorded string
		want     string
	}{
		"the operand's address":                    {pods: []*corev1.Pod{testOperand("a", "192.0.2.9")}, want: "https://192.0.2.9:8443/healthz"},
		"an IPv6 address gets brackets in a URL":   {pods: []*corev1.Pod{testOperand("a", "2001:db8::9")}, want: "https://[2001:db8::9]:8443/healthz"},
		"the serving one of several pods":          {pods: []*corev1.Pod{leaving, testOperand("a", "192.0.2.9"), ended}, want: "https://192.0.2.9:8443/healthz"},
		"no pod: the guard keeps its address":      {nodeIP: "192.0.2.1", recorded: "192.0.2.9", want: "https://192.0.2.9:8443/healthz"},
		"no pod and no guard: the node's address":  {nodeIP: "192.0.2.1", want: "https://192.0.2.1:8443/healthz"},
		"no address at all":                        {want: "https://:8443/healthz"},
		"the node's address, when asked for":       {probe: Probe{Host: NodeIP}, nodeIP: "192.0.2.1", pods: []*corev1.Pod{testOperand("a", "192.0.2.9")}, want: "https://192.0.2.1:8443/healthz"},
		"loopback":                                 {probe: Probe{Host: Loopback}, nodeIP: "192.0.2.1", want: "https://127.0.0.1:8443/healthz"},
		"loopback on an IPv6 node":                 {probe: Probe{Host: Loopback}, nodeIP: "2001:db8::1", want: "https://[::1]:8443/healthz"},
		"a copied probe has its port resolved":     {probe: copied, pods: []*corev1.Pod{declaring("a", "192.0.2.1", "::1")}, want: "http://[::1]:2381/readyz"},
		"a copied empty host is the operand's":     {probe: copied, pods: []*corev1.Pod{declaring("a", "192.0.2.9", "")}, want: "http://192.0.2.9:2381/readyz"},
		"a sibling's loopback probe is borrowed":   {probe: copied, nodeIP: "192.0.2.1", pods: []*corev1.Pod{declaring("b", "", "127.0.0.1")}, want: "http://127.0.0.1:2381/readyz"},
		"but never a sibling's own address":        {probe: copied, nodeIP: "192.0.2.1", pods: []*corev1.Pod{declaring("b", "", "192.0.2.2")}, want: "http://192.0.2.1:2381/readyz"},
		"with nothing to copy, the config is used": {probe: copied, nodeIP: "192.0.2.1", want: "https://192.0.2.1:8443/healthz"},
	} {
		config := testConfig()
		test.probe.Port = 8443
		config.Operands[0].Probe = test.probe
		operand := config.withDefaults().Operands[0]
		members := []*member{{name: "a", node: testNode("a", test.nodeIP)}, {name: "b", node: testNode("b", "192.0.2.2")}}
		if test.recorded != "" {
			members[0].guard = renderPod(config, members[0].node, map[string]target{"server": {Host: test.recorded}})
		}
		require.Equal(t, test.want, resolveTarget(operand, members[0], members, operandPods(operand, test.pods)).url(), name)
	}
}
