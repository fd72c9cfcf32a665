//go:build full

package network

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/repo"
	"github.com/planeguard/planeguard/test/internal/traffic"
)

func init() {
	prepare = func() error {
		for _, commit := range repo.Releases {
			if _, err := repo.Release(commit, kubeadm.ReleaseImage(commit)); err != nil {
				return err
			}
		}
		return nil
	}
}

// The files are written again on one machine at a time, as docs/static-virtual-ip.md has it.
func TestAStaticPodIsUpgradedFromEachRelease(t *testing.T) {
	for _, commit := range repo.Releases {
		t.Run(commit, func(t *testing.T) {
			built, err := repo.Release(commit, kubeadm.ReleaseImage(commit))
			require.NoError(t, err)
			l := newLAN(t)
			servers := map[*machine]net.Listener{}
			var before protocol.Config
			for _, m := range l.nodes {
				servers[m] = m.listen()
				before = m.writeStaticPod(filepath.Join(built, "planeguard"))
				m.startAgentWith("--node-ip", m.address())
			}
			client := l.probe(plain4)[0]
			for _, m := range l.nodes {
				l.awaitOneHolder()
				client.Await(patience, traffic.IsNot(""))
				client.Reset()
				m.agent.Terminate()
				require.NoError(t, os.RemoveAll(filepath.Join(m.dir, "run"))) // A new pod has a new folder.
				require.Equal(t, before.Addresses, m.writeStaticPod(repo.Path("bin", "planeguard")).Addresses, "with their router IDs")
				m.startAgent()
				m.await(func() error { return cluster.Expect(m.hasStarted(), "the agent on %s has not started", m.name) })
				first := l.awaitOneHolder()
				client.Await(patience, traffic.Is(first.name))
				require.Less(t, client.Outage(), time.Second, "the address waited for a stopped agent to be missed")

				t.Logf("With %s upgraded, the address finds the only healthy server, whichever that is", m.name)
				for _, healthy := range l.nodes {
					others := slices.DeleteFunc(slices.Clone(l.nodes), func(other *machine) bool { return other == healthy })
					for _, other := range others {
						require.NoError(t, servers[other].Close())
					}
					client.Await(patience, traffic.Is(healthy.name))
					require.Equal(t, healthy.name, l.awaitOneHolder().name)
					for _, other := range others {
						servers[other] = other.listen()
					}
				}
			}
		})
	}
}

// listen starts what the static pod checks.
func (m *machine) listen() (server net.Listener) {
	require.NoError(m.t, m.inNetwork(func() (err error) {
		server, err = net.Listen("tcp", m.address()+":6443")
		return err
	}))
	m.t.Cleanup(func() { _ = server.Close() }) // The test may have closed it.
	return server
}

// writeStaticPod makes the program the machine's, and gives the agent the config that this program's vip-manifest prints.
func (m *machine) writeStaticPod(program string) protocol.Config {
	m.program = program
	manifest, err := exec.Command(program, "vip-manifest", "--image=example.com/planeguard:1", "--address", plain4.String(),
		"--healthcheck=tcp://:6443", fmt.Sprintf("--advert-interval=%dms", slowAdverts)).Output()
	require.NoError(m.t, err)
	var pod corev1.Pod
	require.NoError(m.t, yaml.Unmarshal(manifest, &pod))
	m.write(protocol.ConfigKey, pod.Annotations[protocol.StaticAnnotation])
	config, err := protocol.Decode(pod.Annotations[protocol.StaticAnnotation])
	require.NoError(m.t, err)
	return config
}

// awaitOneHolder waits until one machine alone has had the address for four adverts.
func (l *lan) awaitOneHolder() (holder *machine) {
	since := time.Now()
	l.nodes[0].await(func() error {
		holders := slices.DeleteFunc(slices.Clone(l.nodes), func(m *machine) bool {
			words := append(m.enter(), "ip", "address", "show", "to", plain4.String())
			shown, err := exec.Command(words[0], words[1:]...).Output()
			require.NoError(l.t, err)
			return len(shown) == 0
		})
		if len(holders) != 1 {
			holder = nil
		} else if holders[0] != holder {
			holder, since = holders[0], time.Now()
		}
		return cluster.Expect(holder != nil && time.Since(since) > 4*slowAdverts*time.Millisecond, "%d machines have the address", len(holders))
	})
	return holder
}
