//go:build full

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

const (
	controlPlaneRole = "node-role.kubernetes.io/control-plane"
	etcdRole         = "node-role.kubernetes.io/etcd"

	withCertificates = `{name: control-plane, preset: Kubeadm, degradedAfterSeconds: 20, etcd: {hostCertificates: {ca: /etc/kubernetes/pki/etcd/ca.crt,
	  cert: /etc/kubernetes/pki/etcd/healthcheck-client.crt, key: /etc/kubernetes/pki/etcd/%s}}}`
)

// rearrange turns the cluster into another layout, installs afresh on that, and restores kubeadm's when the test ends.
// prepare runs before the install, and each of its undo commands is for kubectl.
func rearrange(t *testing.T, place func(*kubeadm.Node, *corev1.Pod) kubeadm.Placement, prepare func(cluster.Guard), undo ...string) cluster.Guard {
	if lab == nil {
		t.Skip("it breaks machines, which only the tests' own cluster allows")
	}
	g := guardVia(t, servers[0])
	require.NoError(t, uninstall(t.Context()))
	t.Cleanup(func() {
		ctx := context.Background()
		require.NoError(t, uninstall(ctx))
		for _, command := range undo {
			_, err := g.Kubectl(ctx, strings.Fields(command)...)
			require.NoError(t, err)
		}
		require.NoError(t, lab.Rearrange(ctx, nil))
		repairCluster(t)
	})
	logOnFailure(t)
	require.NoError(t, lab.Rearrange(t.Context(), place))
	cluster.Eventually(t, func() error { return g.SetCordon(t.Context(), members[0], false) })
	prepare(g)
	cluster.Eventually(t, func() error { return g.Install(t.Context(), planeguard, "--image", image) })
	return g
}

func apply(g cluster.Guard, entry string) {
	g.T.Helper()
	cluster.Eventually(g.T, func() error {
		return g.Apply(g.T.Context(), cluster.PlaneGuardWith(strings.ReplaceAll(entry, "\t", "")))
	})
}

func awaitProtected(g cluster.Guard) {
	g.T.Helper()
	g.AwaitCalm(3)
	g.AwaitCondition("Protected", yes)
	awaitAnswer(g, members[0], "yes: ")
}

// requireOneDrainAtATime drains without --force, as Rancher does.
func requireOneDrainAtATime(g cluster.Guard, first, second string) {
	g.T.Helper()
	g.Run("drain", first, "--ignore-daemonsets", "--timeout=3m")
	g.RequireEvictable(false, second)
	g.Cordon(first, false)
	cluster.Eventually(g.T, func() error { return g.Evictable(second, true) })
}

// requireDeathIsSeen kills a program on m3, and requires the others' drains to be refused for that reason.
func requireDeathIsSeen(g cluster.Guard, program string) {
	g.T.Helper()
	require.NoError(g.T, lab.Nodes[2].Signal(program, syscall.SIGSTOP))
	g.AwaitCondition("DrainAllowed", no, members[2], program+" at ")
	requireRefused(g, 3*time.Second, members[:2]...)
	require.NoError(g.T, lab.Nodes[2].Signal(program, syscall.SIGCONT))
	g.AwaitCalm(3)
}

func TestEtcdWithCertificates(t *testing.T) {
	g := setUp(t)
	fewest := g.WatchFewestReady(t, g.Namespace, "planeguard.dev/guard="+g.Name)
	// The key of another certificate loses nothing.
	apply(g, fmt.Sprintf(withCertificates, "peer.key"))
	g.AwaitCondition("Degraded", yes, "EtcdEndpointFailing", "private key does not match", "hostCertificates")
	g.AwaitCondition("Protected", yes)
	apply(g, fmt.Sprintf(withCertificates, "healthcheck-client.key"))
	awaitProtected(g)
	require.Equal(t, 3, fewest(), "replacing the agents turned a guard unready")

	etcd := lab.Nodes[0].Etcd(t)
	defer etcd.RemoveMember(unusedPeer)
	id := etcd.AddMember(unusedPeer, true)
	cluster.Eventually(t, func() error {
		out, _ := runPlaneguard(g, "status")
		return cluster.Expect(cluster.HasAll(out, "etcd: 3 voters", id, "learner", "leader"), "status printed:\n%s", out)
	})
	g.RequireEvictable(true, members...)
	etcd.RemoveMember(unusedPeer)
	id = etcd.AddMember(unusedPeer, false)
	awaitAnswer(g, members[0], "no: ", "voter "+id, kubeadm.SwitchIP)
	g.RequireEvictable(false, members...)
}

func TestEtcdOutOfSpace(t *testing.T) {
	g := setUpWith(t)
	if lab == nil {
		t.Skip("it stops every write, which only the tests' own cluster allows")
	}
	etcd := lab.Nodes[0].Etcd(t)
	defer etcd.SetNoSpace(false)
	etcd.SetNoSpace(true)
	cluster.Eventually(t, func() error {
		out, _ := runPlaneguard(g, "status")
		return cluster.Expect(cluster.HasAll(out, "alarm NOSPACE", "planeguard etcd recover-space"), "status printed:\n%s", out)
	})
	etcd.SetNoSpace(false)
	awaitProtected(g)
}

// As kubespray has it: etcd is a service with no metrics port, and each API server lists every member.
func TestLayoutWithEtcdOnTheHost(t *testing.T) {
	var all []string
	for i := range members {
		all = append(all, fmt.Sprintf("https://%s1%d:2379", strings.TrimSuffix(kubeadm.SwitchIP, "1"), i+1))
	}
	g := rearrange(t, func(_ *kubeadm.Node, pod *corev1.Pod) kubeadm.Placement {
		switch pod.Name {
		case "etcd":
			kubeadm.SetFlag(pod, "--listen-metrics-urls", "")
			return kubeadm.OnHost
		case "kube-apiserver":
			kubeadm.SetFlag(pod, "--etcd-servers", strings.Join(all, ","))
		}
		return kubeadm.InStaticPod
	}, func(g cluster.Guard) { awaitNoMirrorPods(g, "component=etcd") })

	apply(g, preset)
	g.AwaitBudget(3, 3)
	g.AwaitCondition("Protected", no, "EtcdNotFound", "etcd.hostCertificates", "etcd.external")
	awaitAnswer(g, members[0], "unknown: ", "etcd.hostCertificates")
	g.RequireEvictable(false, members...)
	apply(g, `{name: control-plane, preset: Kubeadm, etcd: {external: true}}`)
	g.AwaitCondition("Protected", yes)

	apply(g, preset)
	advice, code := runPlaneguard(g, "check")
	require.Zero(t, code, advice)
	require.Contains(t, advice, "etcd as a service of the host")
	require.NoError(t, g.Apply(t.Context(), advice))
	awaitProtected(g)
	out, code := runPlaneguard(g, "check")
	require.Zero(t, code, out)

	victim := lab.Nodes[2]
	require.NoError(t, victim.Signal("etcd", syscall.SIGKILL))
	g.AwaitCondition("DrainAllowed", no, victim.Name, "etcd at ")
	requireRefused(g, 3*time.Second, members[:2]...)
	g.RequireDrain(victim.Name)
	require.NoError(t, victim.StartOnHost(t.Context(), "etcd"))
	g.Cordon(victim.Name, false)
	g.AwaitCalm(3)
}

func awaitNoMirrorPods(g cluster.Guard, selector string, more ...string) {
	cluster.Eventually(g.T, func() error {
		out, err := g.Kubectl(g.T.Context(), append([]string{"get", "pods", "-n", "kube-system", "-l", selector, "-o", "name"}, more...)...)
		return cluster.Expect(err == nil && out == "", "there are still %s", out)
	})
}

// As RKE2 has it, with Rancher's split roles, and with all else that a hardened cluster may have besides.
func TestLayoutOfRKE2(t *testing.T) {
	etcdOnly := members[2]
	g := rearrange(t, func(n *kubeadm.Node, pod *corev1.Pod) kubeadm.Placement {
		container := &pod.Spec.Containers[0]
		container.StartupProbe, container.ReadinessProbe = nil, nil
		switch {
		case pod.Name == "etcd":
			kubeadm.SetFlag(pod, "--listen-metrics-urls", "http://0.0.0.0:2381")
			container.LivenessProbe.HTTPGet.Host, container.LivenessProbe.HTTPGet.Path = "0.0.0.0", "/health?serializable=true"
		case n.Name == etcdOnly:
			return kubeadm.Nowhere
		case pod.Name == "kube-apiserver":
			kubeadm.SetFlag(pod, "--anonymous-auth", "false")
			port := intstr.FromInt32(6443)
			container.LivenessProbe.ProbeHandler = corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: port}}
			shared := &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Host: kubeadm.Endpoint, Port: port, Path: "/readyz"}
			container.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: shared}}
		case pod.Name == "kube-scheduler":
			kubeadm.SetFlag(pod, "--bind-address", n.IP)
			container.LivenessProbe = nil
		}
		return kubeadm.InStaticPod
	}, func(g cluster.Guard) {
		// Its kubelet was given its own API server. Its kube-proxy stays cut off, which the agent must not mind.
		third := lab.Node(etcdOnly)
		require.NoError(t, third.Filter(t.Context(), fmt.Sprintf(
			"table ip layout { chain out { type nat hook output priority -110; ip daddr %s tcp dport 6443 dnat to %s; }; }", third.IP, lab.Nodes[0].IP)))
		// Only the other nodes reach the kubelets, so the operator cannot reach that node at all.
		require.NoError(t, third.Filter(t.Context(),
			"table ip firewall { chain in { type filter hook input priority 0; ip saddr 198.18.0.0/16 drop; }; }"))
		g.Run("label", "node", etcdOnly, controlPlaneRole+"-")
		g.Run("label", "nodes", "--all", etcdRole+"=true")
		g.Run("taint", "nodes", "--all", "CriticalAddonsOnly=true:NoExecute", etcdRole+"=true:NoExecute", "dedicated=servers:NoExecute")
		awaitNoMirrorPods(g, "tier=control-plane,component!=etcd", "--field-selector=spec.nodeName="+etcdOnly)
	}, "label node "+etcdOnly+" "+controlPlaneRole+"=", "label nodes --all "+etcdRole+"-", "taint nodes --all CriticalAddonsOnly- dedicated- "+etcdRole+"-")

	for _, name := range []string{"Kubeadm", "RKE2"} {
		apply(g, `{name: control-plane, preset: `+name+`}`)
		awaitProtected(g)
	}
	cluster.Consistently(t, 12*time.Second, func() error { return g.Evictable(members[0], true) })
	requireOneDrainAtATime(g, members[1], etcdOnly)
	requireOneDrainAtATime(g, etcdOnly, members[1])
	g.AwaitCalm(3)
	requireDeathIsSeen(g, "etcd")

	// An API server that has lost its etcd still answers 401, as a healthy one does.
	require.NoError(t, lab.Nodes[1].Signal("etcd", syscall.SIGSTOP))
	g.AwaitCondition("DrainAllowed", no, members[1], "kube-apiserver at ")
	require.NoError(t, lab.Nodes[1].Signal("etcd", syscall.SIGCONT))
	g.AwaitCalm(3)
}

// As k3s has it: no static pods, no anonymous requests, and each API server at port 6444 of its node's loopback.
func TestLayoutOfK3s(t *testing.T) {
	g := rearrange(t, func(_ *kubeadm.Node, pod *corev1.Pod) kubeadm.Placement {
		if pod.Name == "kube-apiserver" {
			kubeadm.SetFlag(pod, "--anonymous-auth", "false")
		}
		return kubeadm.OnHost
	}, func(g cluster.Guard) {
		for _, node := range lab.Nodes {
			require.NoError(t, node.Filter(t.Context(),
				"table ip layout { chain out { type nat hook output priority -110; ip daddr 127.0.0.1 tcp dport 6444 redirect to 6443; }; }"))
		}
		g.Run("label", "nodes", "--all", etcdRole+"=true")
		awaitNoMirrorPods(g, "tier=control-plane")
	}, "label nodes --all "+etcdRole+"-")

	apply(g, `{name: control-plane, preset: K3s}`)
	awaitProtected(g)
	requireOneDrainAtATime(g, members[1], members[2])
	g.AwaitCalm(3)
	requireDeathIsSeen(g, "kube-apiserver")
	requireDeathIsSeen(g, "etcd")

	// Every API server refuses the static pods' checks, and yet a dead one must lose the address.
	var first *kubeadm.Node
	cluster.Eventually(t, func() (err error) { first, err = lab.NodeServing(kubeadm.Endpoint); return err })
	require.NoError(t, first.Signal("kube-apiserver", syscall.SIGSTOP))
	defer func() { require.NoError(t, first.Signal("kube-apiserver", syscall.SIGCONT)) }()
	cluster.Eventually(t, func() error {
		holder, err := lab.NodeServing(kubeadm.Endpoint)
		return errors.Join(err, cluster.Expect(holder != first, "%s has kept the endpoint", first.Name))
	})
}
