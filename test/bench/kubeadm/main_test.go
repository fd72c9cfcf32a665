// Package kubeadm measures the operator beside library-go's guard, MetalK8s's keepalived and kube-vip, on the kubeadm cluster. It needs root.
package kubeadm

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/consumer"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/repo"
)

const (
	peerImage        = kubeadm.Registry + "/bash:1"
	peerUpgradeImage = kubeadm.Registry + "/bash:2"
	preset           = `{name: control-plane, preset: Kubeadm}`
)

var (
	runs    = flag.Int("runs", 3, "how many times each fault is measured")
	faults  = flag.Int("faults", 10, "how many faults a row of BenchmarkBlindWindow has")
	release = flag.String("release", "", "a released commit that BenchmarkEvictionTime and BenchmarkMemberAgent measure first")
	lab     *kubeadm.Lab
)

func TestMain(m *testing.M) {
	flag.Parse()
	// A cluster takes minutes, so none is started unless a benchmark here will run.
	pattern, _, _ := strings.Cut(flag.Lookup("test.bench").Value.String(), "/")
	if wanted, _ := regexp.MatchString("(?m)"+pattern, "BenchmarkBlindWindow\nBenchmarkRepeatedDrain\nBenchmarkKubeletOnly\nBenchmarkDropIn\nBenchmarkEvictionTime\nBenchmarkUpkeep\nBenchmarkMemberAgent\nBenchmarkFalseHolds\nBenchmarkVirtualIPs\nBenchmarkKilledHolder\nBenchmarkManyAddresses\nBenchmarkClients"); !wanted || pattern == "" {
		os.Exit(m.Run())
	}
	klog.SetLogger(logr.Discard())
	// library-go's guard runs a bash script, and probes only the pod's own address.
	bash := []string{"/bin/bash=/bin/bash", "/bin/sleep", "/usr/bin/xargs"}
	options := kubeadm.Options{
		OpenScheduler: true, Images: map[string][]string{peerImage: bash, peerUpgradeImage: bash}, Releases: strings.Fields(*release),
	}
	kubeadm.Main(options, func(started *kubeadm.Lab) int {
		lab = started
		return m.Run()
	})
}

func guardVia(b *testing.B, node *kubeadm.Node, name string) cluster.Guard {
	return node.Guard(b, "kube-system", name)
}

// install gives the operator these guards, and waits for calm.
func install(b *testing.B, guards ...string) cluster.Guard {
	return installFrom(b, repo.Path("bin", "planeguard"), kubeadm.Image, guards...)
}

// besideRelease measures the preset as it is now, and before that as the flag's release has it. Figures from two
// machines cannot be compared.
func besideRelease(b *testing.B, measure func(*testing.B, cluster.Guard)) {
	if *release != "" {
		b.Run(*release, func(b *testing.B) {
			uninstall := exec.CommandContext(b.Context(), repo.Path("bin", "planeguard"), "uninstall", "--kubeconfig", lab.ViaEndpoint.Kubeconfig)
			out, err := uninstall.CombinedOutput()
			require.NoError(b, err, string(out))
			program, image := lab.Release(*release)
			measure(b, installFrom(b, program, image, preset))
		})
	}
	b.Run("Current", func(b *testing.B) {
		g := install(b, preset)
		g.AwaitPods(3, cluster.Runs(kubeadm.Image))
		measure(b, g)
	})
}

func installFrom(b *testing.B, program, image string, guards ...string) cluster.Guard {
	g := guardVia(b, lab.Nodes[0], "control-plane")
	require.NoError(b, g.Install(b.Context(), program, "--image", image))
	require.NoError(b, g.Apply(b.Context(), cluster.PlaneGuardWith(guards...)))
	g.DumpOnFailure(b, g.Namespace)
	g.AwaitCalm(3)
	return g
}

// peer is library-go's guard. Its controller runs outside the cluster, so no fault ever hits it.
type peer struct {
	cluster.Guard
	component, port string
	running         *process.Process
}

func startPeer(b *testing.B, component, port string) *peer {
	p := &peer{Guard: guardVia(b, lab.Nodes[0], "peer"), component: component, port: port}
	require.NoError(b, p.InstallOpenShiftCRDs(b.Context(), cluster.KubeSchedulerCRD))
	require.NoError(b, p.Apply(b.Context(), consumer.Manifest("cluster")))
	p.Run("label", "nodes", "--all", "--overwrite", "node-role.kubernetes.io/master=")
	p.start(peerImage)
	b.Cleanup(func() {
		p.running.Kill()
		for _, command := range []string{"delete pods -n kube-system -l app=guard", "delete pdb -n kube-system --ignore-not-found " + p.BudgetName()} {
			_, err := p.Kubectl(context.Background(), strings.Fields(command)...)
			require.NoError(b, err)
		}
	})
	p.AwaitBudget(2, 3)
	return p
}

// start runs the controller with the image, in place of any that runs.
func (p *peer) start(image string) {
	if p.running != nil {
		p.running.Kill()
	}
	p.running = runPeer(p.Guard, "--listen=127.0.0.1:8443", "--component", p.component, "--port", p.port, "--image", image)
}

func runPeer(g cluster.Guard, flags ...string) *process.Process {
	dir := g.T.TempDir()
	command := exec.Command(repo.Path("_output", "tools", "peer"), append(flags, "--kubeconfig", g.Kubeconfig, "--namespace", g.Namespace)...)
	command.Env = append(os.Environ(), "TMPDIR="+dir)
	running, err := process.Start(filepath.Join(dir, "peer.log"), command)
	require.NoError(g.T, err)
	return running
}
