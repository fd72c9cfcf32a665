package kubeadm

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/repo"
)

// kubeVIP is kube-vip in ARP mode with its default Lease, as its guide for kubeadm has it.
// It runs on the nodes as a plain process, so it is spared the time that a pod takes to start.
type kubeVIP struct {
	b       *testing.B
	address string
	running map[*kubeadm.Node]*process.Process
}

func newKubeVIP(b *testing.B, address string) *kubeVIP {
	k := &kubeVIP{b: b, address: address, running: map[*kubeadm.Node]*process.Process{}}
	for _, node := range lab.Nodes {
		// Its static pod has this host alias, by which it finds the node's own API server.
		_, err := node.Run(b.Context(), "sh", "-c", "echo 127.0.0.1 kubernetes >>/etc/hosts")
		require.NoError(b, err)
	}
	b.Cleanup(k.stopAll)
	return k
}

// startAt starts it on every node, and first on the one that is to have the address.
func (k *kubeVIP) startAt(holder *kubeadm.Node) {
	k.stopAll()
	for _, node := range append([]*kubeadm.Node{holder}, lab.Others(holder)...) {
		var err error
		k.running[node], err = node.Start(repo.Path("_output", "tools", "kube-vip"), "manager",
			"--interface=eth1", "--address="+k.address, "--controlplane", "--arp", "--leaderElection")
		require.NoError(k.b, err)
		awaitHolder(k.b, k.address, holder)
	}
}

func (k *kubeVIP) stopAll() {
	for node, running := range k.running {
		_ = node.Signal("kube-vip", syscall.SIGTERM) // A power cut has ended one of them.
		<-running.Exited()
	}
	clear(k.running)
}
