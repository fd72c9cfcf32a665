//go:build full

package services

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

// failoverPatience is no target for speed. It is less than Kubernetes takes to notice a dead node.
const failoverPatience = 10 * time.Second

func echoPod(app string, node *kubeadm.Node) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: %[1]s-%[2]s, labels: {app: %[1]s}}, spec: {nodeName: %[2]s, terminationGracePeriodSeconds: 1,
 containers: [{name: echo, image: %[3]q, command: [/usr/bin/echo-server], env: [{name: %[4]s, value: %[2]s}]}]}}
`, app, node.Name, echoImage, nodeVariable)
}

func service(app, policy string, addresses ...string) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Service, metadata: {namespace: default, name: %[1]s, annotations: {planeguard.dev/addresses: %[2]q}}, spec: {type: LoadBalancer,
 loadBalancerClass: planeguard.dev/vip, externalTrafficPolicy: %[3]s, ipFamilyPolicy: RequireDualStack, selector: {app: %[1]s}, ports: [{name: udp, protocol: UDP, port: %[4]d}, {name: tcp, port: %[4]d}]}}
`, app, strings.Join(addresses, ","), policy, traffic.Port)
}

// preferring returns the first address from the given one that this node serves while all are well.
func preferring(node *kubeadm.Node, from string) string {
	for ip := netip.MustParseAddr(from); ; ip = ip.Next() {
		names := []string{"m1", "m2", "m3"}
		protocol.SortByAffinity(ip, names)
		if names[0] == node.Name {
			return ip.String()
		}
	}
}

// awaitHolder waits until the pool is Ready, and the node serves that many addresses.
func awaitHolder(p cluster.Pool, node *kubeadm.Node, count int32) {
	p.T.Helper()
	p.Await(func(status v1alpha1.VirtualIPPoolStatus) error {
		if err := cluster.PoolIs(status, v1alpha1.PoolReady, "True"); err != nil {
			return err
		}
		var held int32
		if i := slices.IndexFunc(status.Services.Holders, func(h v1alpha1.ServiceHolder) bool { return h.Node == node.Name }); i >= 0 {
			held = status.Services.Holders[i].Count
		}
		return cluster.Expect(held == count, "%s does not serve %d: %+v", node.Name, count, status.Services)
	})
}

// connectIdly opens a connection to each address, on which nothing is sent. The function requires that all are reset.
func connectIdly(t *testing.T, addresses []string) (requireReset func()) {
	var conns []net.Conn
	for _, address := range addresses {
		conn, err := (&net.Dialer{Timeout: failoverPatience, KeepAlive: -1}).Dial("tcp", net.JoinHostPort(address, fmt.Sprint(traffic.Port)))
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = conn.Read(make([]byte, 1))
		require.NoError(t, err)
		conns = append(conns, conn)
	}
	time.Sleep(100 * time.Millisecond) // The other nodes have been told.
	return func() {
		t.Helper()
		for _, conn := range conns {
			require.NoError(t, conn.SetDeadline(time.Now().Add(failoverPatience)))
			_, err := conn.Read(make([]byte, 1))
			require.ErrorIs(t, err, syscall.ECONNRESET)
		}
	}
}

// Every node is of the control plane, and so has kubeadm's label that excludes it from load balancers.
func TestTrafficReachesPodsThroughAPowerCut(t *testing.T) {
	survivor, victim, other := lab.Nodes[0], lab.Nodes[1], lab.Nodes[2]
	g := install(t, survivor)
	cluster.ForbidCondition(t, survivor.Cluster, v1alpha1.SchemeGroupVersion.WithResource("planeguards"), v1alpha1.PlaneGuardName, "Degraded")
	p := g.Pool(t, cluster.OperatorNamespace, "apps")
	p.Set(nil, anyTaint, slowAdverts, cluster.ServiceRanges(kubeadm.Front4+"128/25", kubeadm.Front6+"100/120"))
	clusterWide := []string{preferring(victim, kubeadm.Front4+"130"), preferring(victim, kubeadm.Front6+"110")}
	local := []string{kubeadm.Front4 + "129", kubeadm.Front6 + "101"}
	// kube-proxy would send a share of the first Service's traffic to a dead pod for most of a minute, so the victim has none.
	require.NoError(t, g.Apply(t.Context(), echoPod("cluster", other)+service("cluster", "Cluster", clusterWide...)+
		echoPod("local", victim)+service("local", "Local", local...)))
	g.AwaitIngress(t, "default", "cluster", strings.Join(clusterWide, " "))
	g.AwaitIngress(t, "default", "local", strings.Join(local, " "))
	awaitHolder(p, victim, 4)
	require.NoError(t, g.Apply(t.Context(), echoPod("local", survivor)))
	p.Await(func(status v1alpha1.VirtualIPPoolStatus) error {
		holders := status.Services.Holders
		return cluster.Expect(len(holders) == 1 && holders[0].Node == victim.Name && holders[0].WithoutStandby == 0, "%+v", holders)
	})

	var clients []*traffic.Client
	for _, address := range slices.Concat(clusterWide, local) {
		clients = append(clients, traffic.Probe(t, address, 20*time.Millisecond))
	}
	// await requires that a Local Service's pod sees the client's own address.
	await := func(event string, patience time.Duration, localNode *kubeadm.Node) (longest time.Duration) {
		t.Helper()
		for i, client := range clients {
			wanted := []string{other.Name + " ", other.Name + " ", localNode.Name + " " + kubeadm.Front4 + "1", localNode.Name + " " + kubeadm.Front6 + "1"}[i]
			client.Await(patience, func(answer string) bool { return answer == wanted || i < 2 && strings.HasPrefix(answer, wanted) })
			longest = max(longest, client.Outage())
			client.Reset()
		}
		t.Logf("%s: the longest outage was %s", event, longest.Round(time.Millisecond))
		return longest
	}
	await("At the start", cluster.Patience, victim)

	requireReset := connectIdly(t, slices.Concat(clusterWide, local))
	g.Cordon(victim.Name, true)
	awaitHolder(p, victim, 0)
	require.Zero(t, await("Cordon", failoverPatience, survivor))
	requireReset()
	g.Cordon(victim.Name, false)
	awaitHolder(p, victim, 4)
	require.Zero(t, await("Uncordon", failoverPatience, victim))

	signalAPIServers := func(signal syscall.Signal) (err error) {
		for _, node := range lab.Nodes {
			err = errors.Join(err, node.Signal("kube-apiserver", signal))
		}
		return err
	}
	requireReset = connectIdly(t, slices.Concat(clusterWide, local))
	require.NoError(t, signalAPIServers(syscall.SIGSTOP))
	t.Cleanup(func() { _ = signalAPIServers(syscall.SIGCONT) }) // A node may be off.
	require.NoError(t, victim.SetFrontLink(t.Context(), false))
	await("Link cut, with every API server stopped", failoverPatience, survivor)
	requireReset()
	require.NoError(t, victim.SetFrontLink(t.Context(), true))
	await("Link back", failoverPatience, victim)
	require.NoError(t, signalAPIServers(syscall.SIGCONT))
	awaitHolder(p, victim, 4)

	requireReset = connectIdly(t, slices.Concat(clusterWide, local))
	require.NoError(t, victim.PowerOff(t.Context()))
	await("Power cut", failoverPatience, survivor)
	requireReset()
	require.NoError(t, victim.Repair(t.Context()))
	g.AwaitCalm(3)
	p.AwaitSettled(3)

	g.Run("delete", "services,pods", "-n", "default", "--field-selector=metadata.name!=kubernetes", "--wait=false")
	cluster.Eventually(t, func() error {
		responders, err := traffic.Responders(clusterWide[0])
		return errors.Join(err, cluster.Expect(responders == 0, "a deleted Service's address is still served"))
	})
}
