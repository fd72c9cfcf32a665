package vip

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func (w *simulation) addServicePool(name string, ranges ...string) *pool {
	if w.servesServices = true; w.services == nil {
		w.services = &serviceSnapshot{}
	}
	p := w.addPool(name)
	p.Spec.Services = &v1alpha1.PoolServices{Addresses: ranges}
	return p
}

func (w *simulation) addService() *corev1.Service {
	name := fmt.Sprint("s", len(w.services.services))
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: name, UID: types.UID(name)}, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: new(kube.LoadBalancerClass), IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
	}}
	w.services.services = append(w.services.services, service)
	return service
}

func (p *pool) serviceAddresses() []string {
	return kube.Map(p.agentServices.Addresses, func(a protocol.ServiceAddress) string { return a.IP.String() })
}

func TestRangesInAddresses(t *testing.T) {
	w := newSimulation("a")
	p := w.addPool("p", "198.51.100.200-198.51.100.201", "198.51.100.204/31", "198.51.100.100/32")
	w.sync(0)
	require.Len(t, p.ids(), 5)
	for want, addresses := range map[string][]string{
		`spec.addresses[1]: Invalid value: "198.51.100.201": repeats spec.addresses[0]`: {"198.51.100.200/30", "198.51.100.201"},
		`spec.addresses[0]: Invalid value: "2001:db8::/64": makes more than 255`:        {"2001:db8::/64"},
		"spec.addresses[1]: 192.0.2.1 is an address of node a":                          {"198.51.100.200/30", "192.0.2.0/31"},
	} {
		p.Spec.Addresses = addresses
		w.sync(0)
		require.Contains(t, p.says("Configured"), want)
		require.Len(t, p.ids(), 5)
	}
}

func TestANewServiceChangesNoConditionUnlessItStaysUnserved(t *testing.T) {
	w := newSimulation("a")
	p := w.addServicePool("p", "198.51.100.0/30")
	w.sync(0)
	p.answer("a")
	w.sync(0)
	require.Contains(t, p.says("Ready"), "True")
	generation := p.agentServices.Generation

	w.addService()
	w.sync(0)
	w.sync(time.Second)
	require.Contains(t, p.says("Ready"), "True")
	require.Equal(t, generation+1, p.agentServices.Generation)
	w.sync(handoverTime)
	require.Contains(t, p.says("Available"), "False NoHolder No agent reports serving 198.51.100.1")
	p.answer("a", "198.51.100.1")
	w.sync(0)
	require.Contains(t, p.says("Ready"), "True")
	holder := v1alpha1.ServiceHolder{Node: "a", Count: 1, WithoutStandby: 1, Addresses: []string{"198.51.100.1"}}
	require.Equal(t, &v1alpha1.PoolServicesStatus{Assigned: 1, Free: 2, Holders: []v1alpha1.ServiceHolder{holder}}, p.Status.Services)
}

func TestAPoolThatShrinksKeepsServingThroughAChangeOfLeader(t *testing.T) {
	w := newSimulation("a")
	p := w.addServicePool("p", "198.51.100.1-198.51.100.9")
	w.addService().Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "198.51.100.2"}}
	w.sync(0)

	caches := w.services
	caches.last, w.services = nil, nil
	w.changeLeader()
	p.Spec.Services = &v1alpha1.PoolServices{Addresses: []string{"198.51.100.9"}}
	plain := w.addPool("plain", "198.51.100.2")
	for _, w.services = range []*serviceSnapshot{nil, nil, caches, caches} {
		w.sync(0)
		require.Equal(t, []string{"198.51.100.2"}, p.serviceAddresses())
		require.Contains(t, plain.says("Configured"), "belongs to a Service of pool system/p")
	}
	require.Equal(t, []string{"198.51.100.2"}, p.Status.Services.Retained)

	caches.services = nil
	w.sync(0)
	w.sync(0)
	require.Empty(t, p.Status.Services.Retained)
	require.Contains(t, plain.says("Configured"), "True")
}

func TestRangesForServicesAreRefused(t *testing.T) {
	w := newSimulation("a")
	w.addServicePool("first", "198.51.100.0/28")
	overlapping, tenant := w.addServicePool("second", "198.51.100.15-198.51.100.20"), w.addServicePool("tenant", "198.51.100.128/27")
	tenant.Namespace = "blue"
	w.policy.Grants = map[string][]netip.Prefix{"blue": {netip.MustParsePrefix("198.51.100.128/28")}}
	w.sync(0)
	require.Contains(t, overlapping.says("Configured"), "overlaps a range of pool system/first")
	require.Contains(t, tenant.says("Configured"), "AddressNotGranted")
}

func TestALocalServiceStaysOnItsNodeWhileThatHasAnEndpoint(t *testing.T) {
	w := newSimulation("a", "b", "c")
	p := w.addServicePool("p", "198.51.100.1")
	w.addService().Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	rank := func(ready []string, terminating ...string) []string {
		slice := &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4}
		for i, node := range append(ready, terminating...) {
			state := discoveryv1.EndpointConditions{Ready: new(i < len(ready)), Serving: new(true)}
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{NodeName: &node, Conditions: state})
		}
		w.services.endpointsOf = func(*corev1.Service) []*discoveryv1.EndpointSlice { return []*discoveryv1.EndpointSlice{slice} }
		w.sync(0)
		return p.agentServices.NodesOf(p.agentServices.Addresses[0])
	}
	require.Empty(t, rank(nil))
	require.Contains(t, p.says("Available"), "True")
	for _, first := range []string{"a", "b", "c"} {
		require.Equal(t, []string{first}, rank([]string{first}))
		require.Equal(t, first, rank([]string{"a", "b", "c"})[0])
	}
	require.Equal(t, []string{"b"}, rank([]string{"b"}, "c"))
	require.Equal(t, []string{"b"}, rank(nil, "b"))
	require.Empty(t, rank([]string{"elsewhere"}))
	require.Equal(t, "NoEndpointInPool", p.Status.Services.Pending[0].Reason)
}

func TestDuplicatesAreConflicts(t *testing.T) {
	w := newSimulation("a")
	p := w.addPool("p", "198.51.100.1")
	w.sync(0)
	for want, held := range map[string][]string{"198.51.100.1 is not taken": nil, "answers for 198.51.100.1 too": {"198.51.100.1"}} {
		p.answer("a", held...)
		report := p.reports["a"]
		report.Duplicates = []protocol.Duplicate{{IP: netip.MustParseAddr("198.51.100.1"), MAC: "02:00:00:00:00:99"}}
		p.reports["a"] = report
		w.sync(0)
		for _, words := range []string{"False DuplicateAddress", "02:00:00:00:00:99", want} {
			require.Contains(t, p.says("Ready"), words)
		}
	}
}

func TestAPoolThatReportsOnAStaticPod(t *testing.T) {
	w := newSimulation("a", "b")
	p, tenant := w.addPool("p"), w.addPool("tenant")
	p.Spec.StaticPod, tenant.Spec.StaticPod, tenant.Namespace = "api", "api", "blue"
	w.sync(0)
	require.Contains(t, p.says("Configured"), "no node has a static pod named api")

	w.static = map[string][]protocol.Address{"api": {{IP: netip.MustParseAddr("198.51.100.100"), RouterID: 100}}}
	ready := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}}
	p.staticPods = map[string]*corev1.Pod{"a": ready, "b": ready}
	w.sync(0)
	require.Contains(t, tenant.says("Configured"), "AddressNotGranted")
	require.Empty(t, p.daemonSet.Spec.Template.Spec.Containers[0].SecurityContext.Capabilities.Add)
	require.Empty(t, p.agentConfig.Addresses, "an agent of the pool's last spec would serve them")
	p.answer("a", "198.51.100.100")
	p.answer("b")
	w.sync(0)
	require.Contains(t, p.says("Ready"), "True", "static pods of the first release are no fault")
	require.Equal(t, staticPodSilent, p.Status.Nodes[0].Message)
	require.Equal(t, []v1alpha1.AddressStatus{{Address: "198.51.100.100", Holder: "a", VirtualRouterID: 100}}, p.Status.Addresses)

	w.nodes[0].Spec.Unschedulable = true
	delete(p.staticPods, "b")
	w.sync(0)
	require.Equal(t, v1alpha1.RoleLastResort, p.agentConfig.Node("a").Role)
	require.Contains(t, p.says("Ready"), "On node b, there is no static pod api")
}

func TestANodeThatLacksTheNetworkStopsNoRolloutWhileTwoOthersRun(t *testing.T) {
	w := newSimulation("a", "b", "c")
	p := w.addPool("p", "198.51.100.1")
	w.sync(0)
	for _, node := range w.nodes {
		p.answer(node.Name)
	}
	p.oldAgents = map[string]*corev1.Pod{}
	maxSurgeWithout := func(node string, unconnected bool) int32 {
		p.oldAgents[node] = &corev1.Pod{}
		p.agents[node].Status.Conditions, p.reports[node] = nil, protocol.Report{Unconnected: unconnected}
		w.sync(0)
		return p.daemonSet.Spec.UpdateStrategy.RollingUpdate.MaxSurge.IntVal
	}
	require.EqualValues(t, 1, maxSurgeWithout("a", false))
	require.EqualValues(t, 2, maxSurgeWithout("a", true))
	require.EqualValues(t, 1, maxSurgeWithout("b", true))
}
