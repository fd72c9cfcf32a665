package standin

import (
	"context"
	"net"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/repo"
)

// EtcdQuotaMiB is soon filled.
const EtcdQuotaMiB = 32

// Etcd is a real member of etcd on a stand-in node. It stores nothing of the cluster's.
type Etcd struct {
	node    *Node
	dir     string
	program string
	args    []string
	running *process.Process
}

// RunEtcd starts one etcd on the nodes, with its files in dir, and gives each member kubeadm's mirror pod.
func RunEtcd(ctx context.Context, dir string, nodes ...*Node) error {
	kubeBin, err := repo.KubeBin()
	if err != nil {
		return err
	}
	return RunEtcdProgram(ctx, filepath.Join(kubeBin, "etcd"), dir, nodes...)
}

// RunEtcdProgram is RunEtcd with another etcd than the control plane's.
func RunEtcdProgram(ctx context.Context, program, dir string, nodes ...*Node) error {
	spec := KubeadmEtcd()
	var peers []string
	for _, n := range nodes {
		peers = append(peers, n.Name+"="+n.EtcdPeerURL())
	}
	for _, n := range nodes {
		n.Etcd = &Etcd{node: n, dir: dir, program: program, args: []string{
			"--name", n.Name, "--data-dir", filepath.Join(dir, "etcd-"+n.Name), "--unsafe-no-fsync", "--log-level=error",
			"--listen-client-urls", "http://" + n.EtcdAddress(), "--advertise-client-urls", "http://" + n.EtcdAddress(),
			"--listen-peer-urls", n.EtcdPeerURL(), "--initial-advertise-peer-urls", n.EtcdPeerURL(), "--initial-cluster", strings.Join(peers, ","),
			"--listen-metrics-urls", "http://" + net.JoinHostPort(n.IP, itoa(spec.Port)), "--quota-backend-bytes", itoa(EtcdQuotaMiB << 20),
		}}
		if err := n.Etcd.Start(); err != nil {
			return err
		}
		if err := (&Operand{spec: spec, node: n}).CreateMirrorPod(ctx); err != nil {
			return err
		}
	}
	return nil
}

// EtcdAddress is where the node's etcd serves clients.
func (n *Node) EtcdAddress() string { return net.JoinHostPort(n.IP, "22379") }

// EtcdPeerURL is where it serves the other members.
func (n *Node) EtcdPeerURL() string { return "http://" + net.JoinHostPort(n.IP, "22380") }

// Start starts the member, or starts it again after Kill.
func (e *Etcd) Start() (err error) {
	e.running, err = process.Start(filepath.Join(e.dir, "etcd-"+e.node.Name+".log"), exec.Command(e.program, e.args...))
	return err
}

// Kill ends the member with no warning.
func (e *Etcd) Kill() { e.running.Kill() }
