package vip

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func (w *simulation) addServicePool(name string, ranges ...string) *pool {
	if w.servesServices = true; w.services == nil {
		w.services = &serviceSnapshot{duplicates: lateDuplicates{}}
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
	require.Greater(t, p.agentServices.Generation, generation)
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

func TestAServiceGetsNoAddressThatAnotherMachineHas(t *testing.T) {
	w := newSimulation("a")
	p := w.addServicePool("p", "198.51.100.0/24")
	w.addService()
	w.sync(0)
	p.answer("a")
	report := p.reports["a"]
	report.Duplicates = []protocol.Duplicate{{IP: netip.MustParseAddr("198.51.100.1"), MAC: "02:00:00:00:00:99"}}
	p.reports["a"] = report
	w.sync(0)
	require.Empty(t, w.services.last[0].Addresses)
	require.Equal(t, []string{"198.51.100.2"}, p.serviceAddresses())
	require.Contains(t, p.says("Conflict"), "False")

	p.answer("a", "198.51.100.2")
	w.addService()
	w.sync(0)
	require.Equal(t, []netip.Addr{netip.MustParseAddr("198.51.100.2")}, w.services.last[0].IPs())
	require.Equal(t, []string{"198.51.100.2", "198.51.100.3"}, p.serviceAddresses(), "the router's is not tried again")
}

func TestTheGenerationRisesEvenIfTheConfigMapIsLost(t *testing.T) {
	w := newSimulation("a")
	p := w.addServicePool("p", "198.51.100.0/24")
	for range 3 {
		w.addService()
		w.sync(time.Second)
	}
	before := p.agentServices.Generation
	p.configMap, p.agentServices = nil, protocol.Services{}
	w.changeLeader()
	w.sync(time.Second)
	require.Greater(t, p.agentServices.Generation, before)
}

func TestAnAddressIsLeftToNoNodeThatLacksItsNetwork(t *testing.T) {
	w := newSimulation("a", "b", "c")
	p := w.addServicePool("p", "198.51.100.1", "203.0.113.1")
	w.addService()
	w.addService()
	w.sync(0)
	lack := func(node string) {
		p.answer(node)
		p.reports[node] = protocol.Report{OutOfReach: []string{"203.0.113.1"}}
		w.sync(0)
	}
	lack("b")
	lack("c")
	require.False(t, p.agentServices.Addresses[0].Local)
	require.Equal(t, []string{"a"}, p.agentServices.NodesOf(p.agentServices.Addresses[1]))
	lack("a")
	require.Contains(t, servableAddresses(p.agentServices), netip.MustParseAddr("203.0.113.1"), "so that its loss is reported")
}

func TestANodeThatPassesNoTrafficOnIsUsedLastAndReported(t *testing.T) {
	w := newSimulation("a", "b", "c")
	p := w.addServicePool("p", "198.51.100.1")
	w.addService()
	w.sync(0)
	p.answer("a", "198.51.100.1")
	p.answer("b")
	p.answer("c")
	status := &w.nodes[0].Status
	status.Conditions = append(status.Conditions, corev1.NodeCondition{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionTrue})
	w.nodes[1].Status.Conditions[0].Status = corev1.ConditionFalse
	w.sync(0)
	require.Equal(t, []bool{true, true, false}, kube.Map(p.agentServices.Nodes, func(n protocol.ServiceNode) bool { return n.NotForwarding }))
	require.Contains(t, p.says("Ready"), "Node a serves the address of a Service, for want of a better node")
}

func TestAGrantThatIsTakenAwayIsNoLongerServed(t *testing.T) {
	w := newSimulation("a")
	tenant := w.addServicePool("tenant", "198.51.100.130")
	tenant.Namespace, tenant.Spec.Addresses, tenant.Spec.SkipDuplicateCheck = "apps", []string{"198.51.100.128", "198.51.100.129"}, true
	w.addService()
	w.policy.Grants = map[string][]netip.Prefix{"apps": {netip.MustParsePrefix("198.51.100.128/30")}}
	w.sync(0)
	require.Len(t, tenant.serviceAddresses(), 1)

	w.policy.Grants["apps"] = []netip.Prefix{netip.MustParsePrefix("198.51.100.128/32")}
	successor := w.addServicePool("successor", "198.51.100.130")
	w.sync(0)
	require.Contains(t, tenant.says("Configured"), "AddressNotGranted")
	require.Equal(t, map[string]v1alpha1.RouterID{"198.51.100.128": 128}, tenant.ids())
	require.Empty(t, tenant.serviceAddresses())
	require.Contains(t, successor.says("Configured"), "True")
}

func TestAnAddressThatAForeignRouterKeepsDownGetsAnotherID(t *testing.T) {
	w := newSimulation("a")
	p := w.addPool("p", "198.51.100.7", "198.51.100.8")
	w.sync(0)
	hear := func(id v1alpha1.RouterID) map[string]v1alpha1.RouterID {
		p.answer("a", "198.51.100.8")
		report := p.reports["a"]
		report.Foreign = []protocol.Foreign{{RouterID: id}}
		p.reports["a"] = report
		w.sync(0)
		return p.ids()
	}
	require.Equal(t, map[string]v1alpha1.RouterID{"198.51.100.7": 7, "198.51.100.8": 8}, hear(8), "one that is served stays")
	for _, ids := range [][2]v1alpha1.RouterID{{7, 255}, {255, 254}, {254, 253}} {
		require.Equal(t, map[string]v1alpha1.RouterID{"198.51.100.7": ids[1], "198.51.100.8": 8}, hear(ids[0]))
	}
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
	p.Spec.SkipDuplicateCheck = true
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

func TestAStaticPodsAddressIsNotCalledDownBeforeEveryAgentHasReported(t *testing.T) {
	w := newSimulation("a", "b")
	w.static = map[string][]protocol.Address{"api": {{IP: netip.MustParseAddr("198.51.100.100"), RouterID: 100}}}
	p := w.addPool("p")
	p.Spec.StaticPod = "api"
	w.sync(0)
	p.answer("a")
	w.sync(time.Hour)
	require.Nil(t, meta.FindStatusCondition(p.Status.Conditions, v1alpha1.PoolAvailable))
	require.Empty(t, w.summary.unavailable)
	require.Contains(t, p.says("Ready"), "On node b, no agent runs")
	p.answer("b")
	w.sync(0)
	require.Contains(t, p.says("Available"), "False NoHolder")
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
