package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/guestapi"
)

const (
	ourClass = "loadBalancerClass: planeguard.dev/vip"
	// noAgents has a pool give out addresses that no agent has checked, since none runs here.
	noAgents = "skipDuplicateCheck: true"
)

// service returns a LoadBalancer. The other arguments are fields in YAML's flow style.
func service(namespace, name, annotations string, spec ...string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s, annotations: {%s}}, spec: {%s}}\n",
		namespace, name, annotations, strings.Join(append(spec, "type: LoadBalancer, ports: [{port: 80}]"), ", "))
}

func deleteServicesAtEnd(t *testing.T, namespace string) {
	t.Cleanup(func() {
		require.NoError(t, plane.Kube.CoreV1().RESTClient().Delete().Namespace(namespace).Resource("services").Do(context.Background()).Error())
	})
}

func TestServicesGetKeepAndLoseAddresses(t *testing.T) {
	in := newInstallation(t)
	in.start(oldImage)
	deleteServicesAtEnd(t, in.Namespace)
	apply := func(name, annotations string, spec ...string) {
		require.NoError(t, in.Apply(t.Context(), service(in.Namespace, name, annotations, spec...)))
	}
	await := func(name, want string) { t.Helper(); in.AwaitIngress(t, in.Namespace, name, want) }
	p := in.pool("apps")
	p.Set(nil, cluster.ServiceRanges("203.0.113.200-203.0.113.202"), noAgents)
	apply("first", "", ourClass)
	await("first", "203.0.113.200")
	apply("asking", "planeguard.dev/addresses: 203.0.113.202", ourClass)
	await("asking", "203.0.113.202")

	t.Log("A Service of MetalLB's keeps its address, and one of another class is left alone")
	apply("moved", "")
	apply("theirs", "", "loadBalancerClass: example.com/other")
	in.Run("patch", "service", "moved", "-n", in.Namespace, "--subresource=status", "-p", `{"status": {"loadBalancer": {"ingress": [{"ip": "203.0.113.201"}]}}}`)
	apply("late", "", ourClass)
	await("late", "PoolExhausted")
	in.applySpec("defaultLoadBalancer: true")
	in.awaitOutput("203.0.113.201 from pool apps", "get", "service", "moved", "-n", in.Namespace, "-o", "jsonpath={.status.conditions}")
	in.awaitOutput("No IPv4 address is free", "get", "events", "-n", in.Namespace, "--field-selector=type=Warning,involvedObject.name=late")
	in.viewer().await(0, `(?s)planeguard-system/apps +3 +0 .*`+in.Namespace+`/late +PoolExhausted`)

	t.Log("A change of type releases an address, and a pool that shrinks takes none")
	in.Run("patch", "service", "first", "-n", in.Namespace, "-p", `{"spec": {"type": "ClusterIP"}}`)
	await("late", "203.0.113.200")
	in.awaitOutput("<>", "get", "service", "first", "-n", in.Namespace, "-o", "jsonpath=<{.status.conditions}>")
	p.Set(nil, cluster.ServiceRanges("203.0.113.210/32"), noAgents)
	awaitRetained := func(want string) {
		t.Helper()
		p.Await(func(status v1alpha1.VirtualIPPoolStatus) error {
			return cluster.Expect(fmt.Sprint(status.Services.Retained) == want, "%+v", status.Services)
		})
	}
	awaitRetained("[203.0.113.200-203.0.113.202]")
	in.Run("delete", "service", "moved", "-n", in.Namespace)
	awaitRetained("[203.0.113.200 203.0.113.202]")
	await("theirs", "")

	t.Log("A new leader writes nothing")
	versions := func() string {
		return in.Run("get", "services", "-n", in.Namespace, "-o", "jsonpath={.items[*].metadata.resourceVersion}") +
			in.Run("get", "configmap/apps-vip", "-n", p.Namespace, "-o", "jsonpath={.metadata.resourceVersion}")
	}
	before := versions()
	in.operator.Terminate()
	in.start(oldImage)
	cluster.Eventually(t, func() error {
		return cluster.Expect(strings.Contains(in.operator.Log(200), "worker of VirtualIP"), "the controller has not started")
	})
	time.Sleep(2 * time.Second)
	require.Equal(t, before, versions())

	t.Log("A pool that is deleted and made again renumbers nothing")
	in.Run("delete", "vipp", "apps", "-n", p.Namespace)
	await("late", "203.0.113.200 AddressOutsidePools")
	p.Set(nil, cluster.ServiceRanges("203.0.113.190-203.0.113.202"), noAgents)
	await("late", "203.0.113.200")
	await("asking", "203.0.113.202")
	require.NotContains(t, in.operator.Log(10_000), "forbidden")
}

func TestServicesOfAnotherLoadBalancerMoveHereUnedited(t *testing.T) {
	in, neighbour := newInstallation(t), newNamespace(t)
	deleteServicesAtEnd(t, in.Namespace)
	deleteServicesAtEnd(t, neighbour)
	const shared, address = "metallb.io/allow-shared-ip: dns", "203.0.113.201"
	require.NoError(t, in.Apply(t.Context(), service(in.Namespace, "tcp", shared, "loadBalancerIP: "+address)+
		strings.Replace(service(neighbour, "udp", shared, "loadBalancerIP: "+address), "port: 80", "port: 80, protocol: UDP", 1)+
		service(in.Namespace, "private", "metallb.io/address-pool: private")+service(in.Namespace, "outside", "")))
	give := func(namespace, name, ip string) {
		in.Run("patch", "service", name, "-n", namespace, "--subresource=status", "-p", `{"status": {"loadBalancer": {"ingress": [{"ip": "`+ip+`"}]}}}`)
	}
	give(in.Namespace, "tcp", address)
	give(neighbour, "udp", address)
	give(in.Namespace, "outside", "192.0.2.7")
	in.Run("patch", "service", "tcp", "-n", in.Namespace, "-p", `{"metadata": {"finalizers": ["service.kubernetes.io/load-balancer-cleanup"]}}`)
	in.start(oldImage)
	public := in.pool("public")
	public.Set(nil, cluster.ServiceRanges("203.0.113.200-203.0.113.209"), noAgents)
	public.AwaitCondition("Configured", yes)

	t.Log("planeguard check says beforehand what would differ")
	advice, _ := exec.CommandContext(t.Context(), planeguard, "check", "--kubeconfig", plane.Kubeconfig).Output() // The masters have no etcd.
	require.True(t, cluster.HasAll(string(advice), in.Namespace+"/outside", "192.0.2.7", in.Namespace+"/private"), string(advice))
	require.NotRegexp(t, "/tcp|/udp", string(advice))

	in.applySpec("defaultLoadBalancer: true")
	in.awaitOutput("from pool public", "get", "service", "udp", "-n", neighbour, "-o", "jsonpath={.status.conditions}")
	in.AwaitIngress(t, in.Namespace, "tcp", address)
	in.AwaitIngress(t, neighbour, "udp", address)
	in.AwaitIngress(t, in.Namespace, "outside", "192.0.2.7 AddressOutsidePools")
	in.AwaitIngress(t, in.Namespace, "private", "NoPool")
	in.Run("delete", "service", "tcp", "-n", in.Namespace, "--timeout=30s")
}

func TestGrantsEndOnlyByAnEdit(t *testing.T) {
	in := newInstallation(t)
	in.start(oldImage)
	tenant := plane.Pool(t, in.Namespace, "tenant")
	tenant.Set([]string{"198.51.100.130"})
	grant := func(cidr string) {
		in.applySpec(fmt.Sprintf("addressGrants: [{namespace: %s, cidrs: [%s]}]", in.Namespace, cidr))
	}
	isServed := func(want bool) func() error {
		return func() error {
			config := in.Run("get", "configmap", tenant.AgentName()+"-vip", "-n", cluster.OperatorNamespace, "--ignore-not-found", "-o", "jsonpath={.data}")
			return cluster.Expect(strings.Contains(config, "198.51.100.130") == want, "the agents have the config %q", config)
		}
	}
	grant("198.51.100.128/28")
	cluster.Eventually(t, isServed(true))
	in.awaitOutput("198.51.100.128/28", "get", "configmap", "planeguard-address-grants", "-n", cluster.OperatorNamespace, "-o", "jsonpath={.data}")

	grant("198.51.100.128/280")
	in.AwaitCondition("Degraded", yes, "the last valid grants stay in force")
	cluster.Consistently(t, time.Second, isServed(true))
	in.Run("delete", "planeguard", "cluster")
	in.AwaitCondition("Degraded", yes, "a deleted PlaneGuard are still in force")
	cluster.Consistently(t, time.Second, isServed(true))

	grant("198.51.100.144/28")
	tenant.AwaitCondition("Configured", no, "AddressNotGranted")
	cluster.Eventually(t, isServed(false))
}

func TestNoAddressIsGivenTwiceAcrossAKill(t *testing.T) {
	in := newInstallation(t)
	in.start(oldImage)
	deleteServicesAtEnd(t, in.Namespace)
	p := in.pool("many")
	p.Set(nil, cluster.ServiceRanges("203.0.113.0/24"), noAgents)
	p.Status()
	const count = 120
	for i := range count {
		spec := corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: new("planeguard.dev/vip"), Ports: []corev1.ServicePort{{Port: 80}}}
		// Each sorts before those that came in the same second, so a new leader takes them in another order.
		created := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("s", 999-i)}, Spec: spec}
		_, err := in.Kube.CoreV1().Services(in.Namespace).Create(t.Context(), created, metav1.CreateOptions{})
		require.NoError(t, err)
		if i == count/2 {
			in.operator.Kill()
		}
	}
	assigned := func() map[string]string {
		list, err := in.Kube.CoreV1().Services(in.Namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		byAddress := map[string]string{}
		for _, service := range list.Items {
			if address := cluster.Ingress(&service); address != "" {
				require.Empty(t, byAddress[address], "%s is given twice", address)
				byAddress[address] = service.Name
			}
		}
		return byAddress
	}
	before := assigned()
	in.Delete("leases", "--all", "-n", cluster.OperatorNamespace)
	in.start(oldImage)
	cluster.Eventually(t, func() error { return cluster.Expect(len(assigned()) == count, "some are pending") })
	require.Subset(t, assigned(), before)
	require.False(t, sets.KeySet(assigned()).HasAny("203.0.113.0", "203.0.113.255"))
}

func TestAGuestsServiceGetsAnAddressWithinItsGrant(t *testing.T) {
	in, g := newInstallation(t), newGuest(t)
	in.start(oldImage)
	deleteServicesAtEnd(t, g.name)
	g.must(plane.Install(t.Context(), planeguard, "cloud-host", "--namespace", g.name, "--load-balancer"))
	in.applySpec(fmt.Sprintf("addressGrants: [{namespace: %s, cidrs: [203.0.113.128/30]}]", g.name))
	in.pool("hosts").Set(nil, cluster.ServiceRanges("203.0.113.0/24"), noAgents)
	for _, short := range []string{"w1", "w2"} {
		g.addPod(short, "")
		in.Run("label", "pod", g.full(short), "-n", g.name, "app=machine", "own="+short)
		g.addNode(short, corev1.ConditionTrue)
	}

	t.Log("The guest's account can write no other kind of Service")
	const label = "labels: {planeguard.dev/guest-service: x}"
	as := "--as=system:serviceaccount:" + g.name + ":planeguard-hostpod"
	for want, manifest := range map[string]string{
		"named guest-*":       "metadata: {name: guest-a}, spec: {type: LoadBalancer, " + ourClass + ", ports: [{port: 1}]}",
		"of the class":        "metadata: {name: guest-a, " + label + "}, spec: {type: LoadBalancer, ports: [{port: 1}]}",
		"no externalIPs":      "metadata: {name: guest-a, " + label + "}, spec: {type: LoadBalancer, " + ourClass + ", externalIPs: [203.0.113.5], ports: [{port: 1}]}",
		"no port of the host": "metadata: {name: guest-a, " + label + "}, spec: {type: LoadBalancer, " + ourClass + ", ports: [{port: 1, nodePort: 30001}]}",
	} {
		cluster.Eventually(t, func() error {
			out, err := plane.KubectlWithInput(t.Context(), "---\n{apiVersion: v1, kind: Service, "+manifest+"}", "create", "--dry-run=server", "-n", g.name, as, "-f", "-")
			return cluster.Expect(err != nil && strings.Contains(err.Error(), want), "want %q, have %s %v", want, out, err)
		})
	}

	config := filepath.Join(t.TempDir(), "config.yaml")
	g.must(os.WriteFile(config, fmt.Appendf(nil, "namespace: %s\nkubeconfig: %s\nloadBalancer: {}\n", g.name, g.hostKubeconfig), 0o600))
	manager, err := guestPlane.StartCloudControllerManager(t.Context(), cloudControllerManager, "--cloud-config", config, "--node-cleanup-selector", guestapi.Label+"="+g.name)
	g.must(err)
	t.Cleanup(func() {
		manager.Terminate()
		if t.Failed() {
			t.Log(manager.Log(40))
		}
	})
	g.must(guestPlane.Apply(t.Context(), service("default", "web", "", "externalIPs: [203.0.113.5]")+
		service("default", "greedy", "", "loadBalancerIP: 203.0.113.6")+service("default", "local", "", "externalTrafficPolicy: Local")))
	guestPlane.AwaitIngress(t, "default", "web", "203.0.113.128")
	web, err := guestPlane.Kube.CoreV1().Services("default").Get(t.Context(), "web", metav1.GetOptions{})
	g.must(err)
	host, err := plane.Kube.CoreV1().Services(g.name).Get(t.Context(), "guest-"+string(web.UID), metav1.GetOptions{})
	g.must(err)
	require.Equal(t, map[string]string{"app": "machine"}, host.Spec.Selector)
	require.Equal(t, web.Spec.Ports[0].NodePort, host.Spec.Ports[0].TargetPort.IntVal)
	cluster.Eventually(t, func() error {
		events := g.kubectl("get events -n default --field-selector involvedObject.kind=Service")
		return cluster.Expect(cluster.HasAll(events, "203.0.113.6 is in no pool that may give it", "use Cluster"), "%s", events)
	})
	guestPlane.AwaitIngress(t, "default", "greedy", "")

	g.kubectl("delete service -n default web greedy local --timeout=1m")
	cluster.Eventually(t, func() error {
		left, err := plane.Kube.CoreV1().Services(g.name).List(t.Context(), metav1.ListOptions{})
		return errors.Join(err, cluster.Expect(len(left.Items) == 0, "the host still has %v", left.Items))
	})
	require.NotContains(t, manager.Log(10_000), "forbidden")
}
