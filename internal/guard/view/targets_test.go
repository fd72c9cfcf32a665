package view_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/guardtest"
	"github.com/planeguard/planeguard/internal/guard/pods"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

func TestResolveTarget(t *testing.T) {
	declaring := func(node, ip, host string) *corev1.Pod {
		pod := guardtest.Operand(node, ip)
		get := func(path string) *corev1.Probe {
			return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Host: host, Port: intstr.FromString("probe-port"), Path: path}}}
		}
		pod.Spec.Containers = []corev1.Container{
			{Name: "sidecar", LivenessProbe: &corev1.Probe{}},
			{Ports: []corev1.ContainerPort{{Name: "probe-port", ContainerPort: 2381}}, LivenessProbe: get("/livez"), ReadinessProbe: get("/readyz")},
		}
		return pod
	}
	leaving, ended := guardtest.Operand("a", "192.0.2.66"), guardtest.Operand("a", "192.0.2.77")
	leaving.Name, leaving.DeletionTimestamp = "zz", &metav1.Time{}
	ended.Name, ended.Status.Phase = "zzz", corev1.PodSucceeded
	copied := config.Probe{FromOperand: true}

	for name, test := range map[string]struct {
		probe    config.Probe
		nodeIP   string
		pods     []*corev1.Pod
		recorded string
		want     string
	}{
		"the operand's address":                    {pods: []*corev1.Pod{guardtest.Operand("a", "192.0.2.9")}, want: "https://192.0.2.9:8443/healthz"},
		"an IPv6 address gets brackets in a URL":   {pods: []*corev1.Pod{guardtest.Operand("a", "2001:db8::9")}, want: "https://[2001:db8::9]:8443/healthz"},
		"the serving one of several pods":          {pods: []*corev1.Pod{leaving, guardtest.Operand("a", "192.0.2.9"), ended}, want: "https://192.0.2.9:8443/healthz"},
		"no pod: the guard keeps its address":      {nodeIP: "192.0.2.1", recorded: "192.0.2.9", want: "https://192.0.2.9:8443/healthz"},
		"no pod and no guard: the node's address":  {nodeIP: "192.0.2.1", want: "https://192.0.2.1:8443/healthz"},
		"no address at all":                        {want: "https://:8443/healthz"},
		"the node's address, when asked for":       {probe: config.Probe{Host: config.NodeIP}, nodeIP: "192.0.2.1", pods: []*corev1.Pod{guardtest.Operand("a", "192.0.2.9")}, want: "https://192.0.2.1:8443/healthz"},
		"loopback":                                 {probe: config.Probe{Host: config.Loopback}, nodeIP: "192.0.2.1", want: "https://127.0.0.1:8443/healthz"},
		"loopback on an IPv6 node":                 {probe: config.Probe{Host: config.Loopback}, nodeIP: "2001:db8::1", want: "https://[::1]:8443/healthz"},
		"a copied probe has its port resolved":     {probe: copied, pods: []*corev1.Pod{declaring("a", "192.0.2.1", "::1")}, want: "http://[::1]:2381/readyz"},
		"a copied empty host is the operand's":     {probe: copied, pods: []*corev1.Pod{declaring("a", "192.0.2.9", "")}, want: "http://192.0.2.9:2381/readyz"},
		"a sibling's loopback probe is borrowed":   {probe: copied, nodeIP: "192.0.2.1", pods: []*corev1.Pod{declaring("b", "", "127.0.0.1")}, want: "http://127.0.0.1:2381/readyz"},
		"but never a sibling's own address":        {probe: copied, nodeIP: "192.0.2.1", pods: []*corev1.Pod{declaring("b", "", "192.0.2.2")}, want: "http://192.0.2.1:2381/readyz"},
		"with nothing to copy, the config is used": {probe: copied, nodeIP: "192.0.2.1", want: "https://192.0.2.1:8443/healthz"},
	} {
		c := &guardtest.Cluster{Guard: guardtest.Server()}
		probe := &c.Guard.Operands[0].Probe
		probe.Host, probe.FromOperand = cmp.Or(test.probe.Host, probe.Host), test.probe.FromOperand
		c.Nodes, c.Pods = []*corev1.Node{guardtest.Node("a", test.nodeIP), guardtest.Node("b", "192.0.2.2")}, test.pods
		if test.recorded != "" {
			c.Pods = append(c.Pods, pods.Render(c.Guard, c.Nodes[0], map[string]view.Target{"server": {Host: test.recorded}}))
		}
		require.Equal(t, test.want, c.State().Member("a").Targets["server"].URL(), name)
	}
}

func TestAgentLooksOnlyOnItsOwnNode(t *testing.T) {
	const everywhere = "%[1]s://127.0.0.1:%[2]s %[1]s://[::1]:%[2]s %[1]s://192.0.2.1:%[2]s"
	httpGet := func(host string, port int32, path string) *corev1.Probe {
		get := &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Host: host, Port: intstr.FromInt32(port), Path: path}
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get}}
	}
	const etcd, api, scheduler = 0, 1, 2
	for name, c := range map[string]struct {
		operand int
		flags   string
		probe   *corev1.Probe
		want    string
	}{
		"no probe at all":             {api, "--secure-port=7443", nil, fmt.Sprintf(everywhere, "https", "7443/readyz")},
		"a probe of a load balancer":  {api, "--secure-port 6443", httpGet("192.0.2.100", 8443, "/lb"), fmt.Sprintf(everywhere, "https", "6443/readyz")},
		"only a liveness probe":       {api, "", httpGet("192.0.2.100", 7443, "/livez"), fmt.Sprintf(everywhere, "https", "7443/readyz")},
		"a proxy may have loopback":   {api, "--bind-address=192.0.2.1", nil, "https://192.0.2.1:6443/readyz"},
		"the last flag counts":        {scheduler, "--bind-address=127.0.0.1 --bind-address=::", httpGet("", 10259, "/readyz"), fmt.Sprintf(everywhere, "https", "10259/readyz")},
		"metrics for Prometheus":      {etcd, "--listen-metrics-urls=http://0.0.0.0:2391", nil, fmt.Sprintf(everywhere, "http", "2391")},
		"metrics at two addresses":    {etcd, "--listen-metrics-urls=http://192.0.2.1:1,http://[::1]:2", nil, "http://192.0.2.1:1 http://[::1]:2"},
		"settings in a file, as RKE2": {etcd, "--config-file=/config", nil, fmt.Sprintf(everywhere, "http", "2381")},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := guardtest.New(guardtest.ControlPlane(), 1)
			operands, pod := cluster.Guard.Operands, guardtest.Operand("m1", "")
			operands[etcd].Probe.Scheme = corev1.URISchemeHTTP
			operands[api].Probe.Host, operands[api].Probe.Port = config.NodeIP, 6443
			operand := &operands[c.operand]
			operand.Selector, operand.Probe.FromOperand = guardtest.Server().Operands[0].Selector, true
			pod.Spec.Containers = []corev1.Container{{Args: strings.Fields(c.flags), LivenessProbe: c.probe}}
			cluster.Pods = append(cluster.Pods, pod)
			find := func() protocol.Operand { return cluster.State().Member("m1").Agent.Config.Find(operand.Name) }
			found := find()
			require.Equal(t, strings.Fields(c.want), found.URLs)

			cluster.OrderAgents(cluster.State(), "")
			cluster.Delete(pod.Name)
			require.Equal(t, found, find(), "it changed when the mirror pod went")
		})
	}
}

func TestOperatorDoesNotProbeAnAddressThatIsNotTheMembers(t *testing.T) {
	for hosts, want := range map[[2]string]bool{
		{"192.0.2.1", "192.0.2.2"}: true, {"198.51.100.1", "198.51.100.2"}: true,
		{"0.0.0.0", "192.0.2.2"}: false, {"::", "192.0.2.2"}: false, {"192.0.2.100", "192.0.2.100"}: false,
	} {
		c := guardtest.New(guardtest.Server(), 2)
		c.Guard.ActiveProbe, c.Guard.Operands[0].Probe.FromOperand = true, true
		for i, host := range hosts {
			get := &corev1.HTTPGetAction{Host: host, Port: intstr.FromInt32(80)}
			c.Pods[i].Spec.Containers = []corev1.Container{{ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get}}}}
		}
		state := c.State()
		require.Equal(t, want, slices.Contains(state.ProbeURLs, state.Member("m1").Targets["server"].URL()), hosts)
	}
}

func TestGuardsAreNeverTakenForOperands(t *testing.T) {
	guard := guardtest.Server()
	guard.Labels = map[string]string{"app": "server"}
	c := guardtest.New(guard, 3)
	c.GuardOn("m1").Status.PodIP = "192.0.2.200"
	require.Equal(t, "192.0.2.1", c.State().Member("m1").Targets["server"].Host)
}
