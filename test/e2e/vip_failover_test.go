//go:build full

package e2e

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

func TestVIPFailover(t *testing.T) {
	for _, transport := range []string{"Multicast", "Unicast"} {
		t.Run(transport, func(t *testing.T) {
			f := setUpPoolTest(t)
			neverDegraded(t)
			if transport == "Unicast" {
				dropMulticastVRRP(f)
			}
			addresses := []string{front4(101), front4(102), front6(103), front6(104)}
			f.Set(addresses, anyTaint, healthcheck, "transport: "+transport)
			require.Equal(t, []int{2, 1, 1}, cluster.Shares(f.AwaitSettled(3)))

			for _, address := range []string{front4(101), front6(103)} {
				client, holder := f.probe(address)
				survives := func(event string, fault, repair func()) {
					client.Reset()
					fault()
					standIn := client.Await(failoverPatience, traffic.IsNot(holder.Name))
					t.Logf("%s, %s: %s took over from %s, with an outage of %s", address, event, standIn, holder.Name, client.Outage().Round(time.Millisecond))
					repair()
					f.AwaitSettled(3)
					holder = f.awaitServed(client, address)
				}
				reconnect := func() { f.must(holder.SetFrontLink(t.Context(), true)) }

				// The old holder keeps the address meanwhile, which must not leave the new copy of an IPv6 one unusable.
				survives("partition", func() { f.must(holder.SetFrontLink(t.Context(), false)) }, reconnect)
				survives("lost carrier", func() { f.must(holder.DropFrontCarrier(t.Context())) }, func() {
					f.Await(func(status v1alpha1.VirtualIPPoolStatus) error {
						return cluster.Expect(slices.Equal(cluster.Shares(status), []int{2, 2}), "the survivors share %v", status.Addresses)
					})
					f.AwaitCondition("Ready", no, "AgentProblem", holder.Name)
					reconnect()
				})
				survives("service dies", f.services[holder].Kill, func() { f.must(f.services[holder].Start()) })
				survives("cordon", func() { f.guard.Cordon(holder.Name, true) }, func() {
					require.Equal(t, []int{2, 2}, cluster.Shares(f.AwaitSettled(2)))
					f.guard.Cordon(holder.Name, false)
				})
				old := f.Agents()[holder.Name]
				survives("pod deleted", func() { f.guard.Run("delete", "pod", "-n", f.Namespace, old.Name, "--wait=false") }, func() {
					f.guard.Run("wait", "--for=delete", "pod", "-n", f.Namespace, old.Name)
				})
				require.NotContains(t, f.run(holder, "ip route get "+front4(1)+"; ip route get "+front6(1)), "src "+address+" ", "it is a source of ordinary traffic")
			}

			f.services.Kill()
			f.AwaitCondition("Ready", no, "Unhealthy", "connection refused")
			cluster.Consistently(t, 2*time.Second, func() error {
				responders, err := traffic.Responders(front4(101))
				return errors.Join(err, cluster.Expect(responders > 0, "with every node unhealthy the address is down"))
			})
			f.AwaitCondition("Available", yes)
		})
	}
}

func dropMulticastVRRP(f poolTest) {
	for _, node := range lab.Nodes {
		filter(f, node, "input", "iifname eth1 meta l4proto vrrp meta pkttype multicast drop")
	}
}

// filter adds a firewall rule to a node, until the test ends or the returned function is called.
func filter(f poolTest, node *kubeadm.Node, hook, rule string) (lift func()) {
	f.run(node, "nft 'add table inet "+hook+"_test; add chain inet "+hook+"_test rules { type filter hook "+hook+" priority raw; }; add rule inet "+hook+"_test rules "+rule+"'")
	lift = sync.OnceFunc(func() {
		_, err := node.Run(context.Background(), "nft", "delete table inet "+hook+"_test")
		f.must(err)
	})
	f.t.Cleanup(lift)
	return lift
}

func TestVIPWithoutAPIServers(t *testing.T) {
	f := setUpPoolTest(t)
	f.Set([]string{front4(101), front4(102), front4(103)}, anyTaint, slowAdverts)
	f.AwaitSettled(3)
	client, holder := f.probe(front4(101))
	bystander, _ := f.probe(front4(102))

	// The client, in the lab's own namespace, keeps a stale ARP entry as a router would. Linux corrects one in 8 s.
	const probeDelay = "/proc/sys/net/ipv4/neigh/" + kubeadm.FrontSwitch + "/delay_first_probe_time"
	f.must(os.WriteFile(probeDelay, []byte("60"), 0o600))
	defer func() { f.must(os.WriteFile(probeDelay, []byte("5"), 0o600)) }()
	// A stand-in that forwards would pass such a client's packets on to the right node.
	for _, node := range lab.Nodes {
		f.must(node.SetFrontForwarding(false))
		defer func() { f.must(node.SetFrontForwarding(true)) }()
	}
	// The routine announcement, every 10 s, would also correct the client in the end.
	const healPatience = 3 * time.Second

	thaw := freeze(t, lab.Nodes, "kube-apiserver")
	for end := time.Now().Add(time.Minute); time.Now().Before(end); {
		f.must(holder.SetFrontLink(t.Context(), false))
		client.Await(failoverPatience, traffic.IsNot(holder.Name))
		// Once the stand-in has sent its last announcement, only the healing itself can correct the client.
		time.Sleep(2 * time.Second)
		f.must(holder.SetFrontLink(t.Context(), true))
		client.Await(healPatience, traffic.Is(holder.Name))
	}
	// An agent that restarts needs no API server either.
	f.must(holder.Signal("planeguard", syscall.SIGKILL, f.agentFlag()))
	client.Await(failoverPatience, traffic.IsNot(holder.Name))
	client.Await(cluster.Patience, traffic.Is(holder.Name))
	f.must(holder.DropFrontCarrier(t.Context()))
	client.Await(failoverPatience, traffic.IsNot(holder.Name))
	requireUndisturbed(t, bystander)

	thaw()
	f.Await(func(status v1alpha1.VirtualIPPoolStatus) error {
		standIn, err := lab.NodeServing(front4(101))
		return errors.Join(err, cluster.Expect(err != nil || cluster.Entry(status, front4(101)).Holder == standIn.Name, "the status has not caught up"))
	})
}

// freeze stops programs on the nodes, until the test ends or the returned function is called.
func freeze(t *testing.T, nodes []*kubeadm.Node, programs ...string) (thaw func()) {
	send := func(signal syscall.Signal) (errs []error) {
		for _, node := range nodes {
			for _, program := range programs {
				errs = append(errs, node.Signal(program, signal))
			}
		}
		return errs
	}
	thaw = func() { send(syscall.SIGCONT) } // The kubelet may have replaced one meanwhile.
	t.Cleanup(thaw)
	require.NoError(t, errors.Join(send(syscall.SIGSTOP)...))
	return thaw
}
