package integration

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

const poolObjects = "daemonsets,configmaps,serviceaccounts,roles,rolebindings"

// pool names a pool in the operator's namespace. No agent runs here; test/e2e has those.
func (in *installation) pool(name string) cluster.Pool {
	return plane.Pool(in.t, cluster.OperatorNamespace, name)
}

func (in *installation) applySpec(spec string) {
	in.t.Helper()
	require.NoError(in.t, in.Apply(in.t.Context(), "apiVersion: planeguard.dev/v1alpha1\nkind: PlaneGuard\nmetadata: {name: cluster}\nspec: {"+spec+"}"))
}

func (in *installation) awaitObjects(p cluster.Pool, count int) {
	in.t.Helper()
	cluster.Eventually(in.t, func() error {
		names := strings.Fields(in.Run("get", poolObjects, "-n", cluster.OperatorNamespace, "-l", "planeguard.dev/vip="+p.AgentName(), "-o", "name"))
		return cluster.Expect(len(names) == count, "pool %s has %v", p.Name, names)
	})
}

func hostRange(prefix string, count int) (addresses []string) {
	for host := 1; host <= count; host++ {
		addresses = append(addresses, fmt.Sprint(prefix, host))
	}
	return addresses
}

func TestPoolObjectsAreKeptAndCollected(t *testing.T) {
	in := newInstallation(t)
	in.start(oldImage)
	p := in.pool("kept")
	p.Set(hostRange("198.51.100.", 4))
	status := p.AwaitCondition("Configured", yes)
	require.NotEqual(t, status.Addresses[0].PreferredNode, status.Addresses[0].StandbyNode)
	p.AwaitCondition("Ready", no, "On node "+in.a+", no agent runs")
	in.awaitObjects(p, 6)
	kubectl := func(command string) string { return in.Run(append(strings.Fields(command), "-n", p.Namespace)...) }

	agent := "--as=system:serviceaccount:" + p.Namespace + ":kept-vip"
	for right, want := range map[string]string{
		"watch configmap/kept-vip": "yes", "patch configmap/kept-vip-reports": "yes",
		"patch configmap/kept-vip": "no", "watch configmaps": "no", "get nodes": "no", "patch pods": "no",
	} {
		in.awaitOutput(want, append(strings.Fields("auth can-i "+right), agent, "-n", p.Namespace)...)
	}

	content := func() string {
		return kubectl("get " + poolObjects + " -l planeguard.dev/vip -o jsonpath={.items[*]['spec','data','rules','subjects']}")
	}
	wanted := content()
	for _, damage := range []string{
		`patch configmap kept-vip -p {"data":{"config.json":"{"}}`,
		`patch configmap kept-vip-reports -p {"data":{"stranger":"{"}}`,
		`patch daemonset kept-vip -p {"spec":{"template":{"spec":{"nodeSelector":{"a":"b"}}}}}`,
		`set image daemonset/kept-vip agent=other`,
		`set resources daemonset/kept-vip --limits=cpu=1`,
		`patch role kept-vip -p {"rules":[]}`,
		`label daemonset kept-vip planeguard.dev/vip-`,
		"delete " + poolObjects + " -l planeguard.dev/vip",
	} {
		kubectl(damage)
		cluster.Eventually(t, func() error { return cluster.Expect(content() == wanted, "not repaired after: %s", damage) })
	}

	// Nothing is written once converged, by this process or the next.
	versions := func() string {
		return kubectl("get vipp," + poolObjects + " -o jsonpath={.items[*].metadata.resourceVersion}")
	}
	before := versions()
	in.operator.Terminate()
	in.start(oldImage)
	cluster.Eventually(t, func() error {
		return cluster.Expect(strings.Contains(in.operator.Log(200), "worker of VirtualIP"), "the controller has not started")
	})
	time.Sleep(time.Second)
	require.Equal(t, before, versions())

	kubectl("delete vipp kept")
	in.awaitObjects(p, 0)
	cluster.Eventually(t, func() error {
		return cluster.Expect(!strings.Contains(in.Run("get", "planeguard", "cluster", "-o", "jsonpath={.status}"), "VirtualIP"), "a condition is stranded")
	})
}

func TestRouterIDsAreDisjointAndSurviveKills(t *testing.T) {
	in := newInstallation(t)
	in.start(oldImage)
	in.AwaitCondition("Available", yes)
	// Every address of one pool wants the ID of one in each other.
	var pools []cluster.Pool
	var manifests []string
	for i, prefix := range []string{"198.51.100.", "203.0.113.", "192.0.2."} {
		pools = append(pools, in.pool(fmt.Sprint("ids", i)))
		manifests = append(manifests, pools[i].Manifest(hostRange(prefix, 80)))
	}
	require.NoError(t, in.Apply(t.Context(), strings.Join(manifests, "---\n")))
	first := pools[0].Status()
	in.operator.Kill()
	in.Delete("leases", "--all", "-n", cluster.OperatorNamespace)
	in.Delete("configmaps", "-l", "planeguard.dev/vip", "-n", cluster.OperatorNamespace)
	in.start(oldImage)

	ids := map[v1alpha1.RouterID]bool{}
	for _, p := range pools {
		in.awaitObjects(p, 6)
		for _, entry := range p.AwaitCondition("Configured", yes).Addresses {
			ids[entry.VirtualRouterID] = true
		}
	}
	require.Len(t, ids, 240)
	require.Equal(t, first.Addresses, pools[0].Status().Addresses)

	late := in.pool("late")
	late.Set(hostRange("2001:db8::", 16))
	late.AwaitCondition("Configured", no, "RouterIDsExhausted")
	in.AwaitCondition("Degraded", yes, "Pool planeguard-system/late", "No router ID is left")
	pools[1].SetAddresses(hostRange("203.0.113.", 79)...)
	late.AwaitCondition("Configured", yes)
	in.AwaitCondition("Degraded", no)
}

func TestOneBrokenPoolHarmsNoOther(t *testing.T) {
	in := newInstallation(t)
	in.start(oldImage)
	squatted, tenant, good := in.pool("squatted"), plane.Pool(t, in.Namespace, "tenant"), in.pool("good")
	in.Run("create", "configmap", "-n", squatted.Namespace, "squatted-vip", "--from-literal=theirs=1")
	defer in.Delete("configmap", "-n", squatted.Namespace, "squatted-vip", "--ignore-not-found")
	squatted.Set([]string{"198.51.100.1"})
	tenant.Set([]string{"198.51.100.130"})
	good.Set([]string{"198.51.100.2"})

	squatted.AwaitCondition("Configured", no, "ConfigMap squatted-vip", "is not this pool's")
	require.JSONEq(t, `{"theirs":"1"}`, in.Run("get", "configmap", "-n", squatted.Namespace, "squatted-vip", "-o", "jsonpath={.data}"))
	tenant.AwaitCondition("Configured", no, "AddressNotGranted")
	in.awaitObjects(tenant, 0)
	in.awaitObjects(good, 6)

	in.Run("patch", "configmap", "-n", good.Namespace, "good-vip-reports", "-p", fmt.Sprintf(`{"data": {%q: "not JSON"}}`, in.a))
	preferred := good.Status().Addresses[0].PreferredNode
	in.Cordon(preferred, true)
	good.Await(func(status v1alpha1.VirtualIPPoolStatus) error {
		return cluster.Expect(status.Addresses[0].PreferredNode != preferred, "the cordoned node is still preferred")
	})

	in.applySpec(fmt.Sprintf("addressGrants: [{namespace: %s, cidrs: [198.51.100.129/28]}]", in.Namespace))
	in.AwaitCondition("Degraded", yes, "spec.addressGrants[0].cidrs[0]", "the range is 198.51.100.128/28")
	in.applySpec(fmt.Sprintf("excludedVirtualRouterIDs: [130], addressGrants: [{namespace: %s, cidrs: [198.51.100.128/28]}]", in.Namespace))
	require.EqualValues(t, 255, tenant.AwaitCondition("Configured", yes).Addresses[0].VirtualRouterID)
	in.Delete("configmap", "-n", squatted.Namespace, "squatted-vip")
	squatted.AwaitCondition("Configured", yes)
	in.AwaitCondition("Degraded", no)
}

func TestAPoolsAgentsAreBoundToNoOtherRole(t *testing.T) {
	in := newInstallation(t)
	p := in.pool("bound")
	kubectl := func(command string) string { return in.Run(append(strings.Fields(command), "-n", p.Namespace)...) }
	// The operator may grant this role's rights, so RBAC alone would not stop it.
	kubectl("create role theirs --verb=get --resource=configmaps")
	defer kubectl("delete role theirs")
	kubectl("create rolebinding bound-vip --role=theirs --user=someone")
	kubectl("label rolebinding bound-vip planeguard.dev/vip=bound")
	in.start(oldImage)
	p.Set([]string{"198.51.100.1"})
	p.AwaitCondition("Configured", no, "cannot write RoleBinding bound-vip", "roleRef")
	require.Equal(t, "someone", kubectl("get rolebinding bound-vip -o jsonpath={.subjects[*].name}"))
	kubectl("delete rolebinding bound-vip")
	p.AwaitCondition("Configured", yes)
}

func TestPoolsOfThePlaneGuard(t *testing.T) {
	in := newInstallation(t)
	in.start(oldImage)
	ingress, second, byHand := in.pool("ingress"), in.pool("second"), in.pool("by-hand")
	byHand.Set([]string{"198.51.100.9"})
	const entry = "{name: ingress, spec: {addresses: [198.51.100.110, '2001:DB8::110']}}"
	listed := func(want string) {
		t.Helper()
		in.awaitOutput("<"+want+">", "get", "planeguard", "cluster", "-o", "jsonpath=<{.status.virtualIPPools[*].addresses[*]}>")
	}
	in.applySpec("virtualIPPools: [{name: ingress, spec: {addresses: [198.51.100.110]}}, {name: second, spec: {addresses: [198.51.100.111]}}]")
	listed("198.51.100.110 198.51.100.111")
	in.applySpec("virtualIPPools: [" + entry + ", {name: by-hand, spec: {addresses: [198.51.100.10]}}]")
	listed("198.51.100.110 2001:db8::110")
	in.AwaitCondition("Degraded", yes, "pool by-hand was made by someone else")
	in.awaitObjects(second, 0)

	uid := func() string {
		return in.Run("get", "daemonset", "-n", ingress.Namespace, "ingress-vip", "-o", "jsonpath={.metadata.uid}")
	}
	before := uid()
	in.Run("delete", "planeguard", "cluster")
	in.AwaitCondition("PoolsDegraded", no)
	time.Sleep(time.Second)
	in.applySpec("virtualIPPools: [" + entry + "]")
	listed("198.51.100.110 2001:db8::110")
	require.Equal(t, before, uid(), "losing the PlaneGuard has taken a pool down")

	t.Log("With the chart's annotation, a pool that leaves the spec goes on serving")
	in.Run("annotate", "planeguard", "cluster", "planeguard.dev/keep-unlisted-pools=true")
	in.applySpec("virtualIPPools: []")
	listed("")
	time.Sleep(time.Second)
	require.Equal(t, before, uid())

	in.applySpec("managementState: Unmanaged")
	in.AwaitCondition("VirtualIPAvailable", yes, "Unmanaged")
	in.Delete("role", "-n", ingress.Namespace, "ingress-vip")
	time.Sleep(time.Second)
	in.awaitObjects(ingress, 5)

	in.applySpec("managementState: Removed")
	in.awaitObjects(ingress, 0)
	in.awaitObjects(byHand, 0)
	require.Equal(t, "198.51.100.9", byHand.AwaitCondition("Available", no, "Removed").Addresses[0].Address)
	listed("")
}

func TestTheAPIServerRefusesABadPool(t *testing.T) {
	t.Parallel()
	p := cluster.Pool{Cluster: plane.Cluster, T: t, Namespace: metav1.NamespaceDefault, Name: "bad"}
	one := []string{"198.51.100.1"}
	long := p
	long.Name = strings.Repeat("a", 51)
	for want, manifest := range map[string]string{
		"spec.addresses: Too many":        p.Manifest(hostRange("2001:db8::", 256)),
		"or else staticPod":               p.Manifest(one, "staticPod: api"),
		"spec.interface":                  p.Manifest(one, `interface: "eth0\n}"`),
		"spec.transport":                  p.Manifest(one, "transport: unicast"),
		"spec.advertIntervalMilliseconds": p.Manifest(one, "advertIntervalMilliseconds: 10"),
		"set either httpGet or tcpSocket": p.Manifest(one, "healthcheck: {}"),
		"spec.healthcheck.tcpSocket.host": p.Manifest(one, "healthcheck: {tcpSocket: {host: example.com, port: 1}}"),
		"spec.virtualRouterIDs.excluded":  p.Manifest(one, "virtualRouterIDs: {excluded: [256]}"),
		"at most 50 characters":           long.Manifest(one),
	} {
		require.ErrorContains(t, plane.Apply(context.Background(), manifest), want)
	}
}
