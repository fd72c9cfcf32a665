package kubeadm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

// metalK8s is keepalived with the settings that MetalK8s gives it: VRRPv2 with an advert a second, priority 150 on
// the preferred node and 100 on the others, and 60 more while a script, run every 5 s, passes.
// It runs on the nodes as a plain process, so it is spared the time that a pod takes to start.
type metalK8s struct {
	b         *testing.B
	dir       string
	addresses []string
	// first is the index of the node that the first address prefers.
	first   int
	running map[*kubeadm.Node]*process.Process
}

// Its IDs are the addresses' last bytes.
func startMetalK8s(b *testing.B, addresses ...string) *metalK8s {
	m := &metalK8s{b: b, dir: b.TempDir(), addresses: addresses, running: map[*kubeadm.Node]*process.Process{}}
	for _, node := range lab.Nodes {
		m.start(node)
	}
	b.Cleanup(m.stopAll)
	return m
}

func (m *metalK8s) file(node *kubeadm.Node, name string) string {
	return filepath.Join(m.dir, node.Name+"-"+name)
}

func (m *metalK8s) start(node *kubeadm.Node) {
	config := fmt.Sprintf("vrrp_script check {\nscript \"/usr/bin/curl -sf --max-time 2 http://127.0.0.1:%d/\"\ninterval 5\nweight 60\n}\n", traffic.Port)
	for i, address := range m.addresses {
		state, priority := "BACKUP", 100
		if lab.Nodes[(m.first+i)%len(lab.Nodes)] == node {
			state, priority = "MASTER", 150
		}
		config += fmt.Sprintf("vrrp_instance vip_%d {\nstate %s\ninterface eth1\nvirtual_router_id %s\npriority %d\nvirtual_ipaddress {\n%s\n}\ntrack_script {\ncheck\n}\n}\n",
			i, state, strings.TrimPrefix(address, kubeadm.Front4), priority, address)
	}
	require.NoError(m.b, errors.Join(os.WriteFile(m.file(node, "conf"), []byte(config), 0o600), os.RemoveAll(m.file(node, "pid")), os.RemoveAll(m.file(node, "vrrp"))))
	var err error
	m.running[node], err = node.Start("keepalived", "--dont-fork", "--dont-respawn", "--log-console", "--no-syslog",
		"--use-file", m.file(node, "conf"), "--pid", m.file(node, "pid"), "--vrrp_pid", m.file(node, "vrrp"))
	require.NoError(m.b, err)
	cluster.Eventually(m.b, func() error {
		_, err := os.Stat(m.file(node, "vrrp"))
		return err
	})
}

func (m *metalK8s) pids(node *kubeadm.Node) []int {
	pids, err := node.Processes("keepalived", m.file(node, "conf"))
	require.NoError(m.b, err)
	return pids
}

func (m *metalK8s) stop(node *kubeadm.Node, signal syscall.Signal) {
	if running := m.running[node]; running != nil {
		if parent := m.pids(node)[0]; signal == syscall.SIGKILL {
			require.NoError(m.b, kubeadm.KillTree(parent))
			running.Kill() // nsenter stops itself when its child is stopped.
		} else {
			require.NoError(m.b, syscall.Kill(parent, signal))
		}
		<-running.Exited()
		delete(m.running, node)
	}
}

func (m *metalK8s) stopAll() {
	for _, node := range lab.Nodes {
		m.stop(node, syscall.SIGTERM)
	}
}
