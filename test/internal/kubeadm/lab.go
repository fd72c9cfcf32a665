package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/repo"
)

const (
	nodeCount = 3
	// All the ranges are reserved for documentation and benchmarks, and exist only inside the sandbox.
	nodeNetwork = "198.51.100."
	podNetwork  = "198.18."
	// These are for Options.DualStack.
	nodeNetwork6, podNetwork6 = "2001:db8::", "2001:db8:2:"
	// SwitchIP is where the nodes reach the tests.
	SwitchIP = nodeNetwork + "1"
	// Endpoint is the cluster's controlPlaneEndpoint, which planeguard's static pods serve.
	Endpoint  = nodeNetwork + "100"
	joinToken = "lablab.0000000000000000"
)

// Options vary the cluster.
type Options struct {
	// Images are more to load, each made of files given as SOURCE or SOURCE=DESTINATION.
	Images map[string][]string
	// Entrypoints has the entrypoint of those Images that have one.
	Entrypoints map[string]string
	// Releases are commits whose images are loaded too. Lab.Release finds them.
	Releases []string
	// OpenScheduler makes kube-scheduler listen on every address, not only loopback.
	OpenScheduler bool
	// DualStack gives the nodes, pods and Services IPv6 addresses too.
	DualStack bool
	// DetectLocalPods lets kube-proxy tell the IPv4 traffic that comes from pods, which a Local Service does not drop.
	DetectLocalPods bool
	// EtcdQuotaBytes takes the place of etcd's own 2 GiB.
	EtcdQuotaBytes int
	// Systemd makes that each node's first process, and the driver of its cgroups.
	Systemd bool
	// UpgradeTo is a later minor version of Kubernetes. The images of both then have the names that kubeadm expects.
	UpgradeTo string
}

// Lab is a running cluster.
type Lab struct {
	Nodes []*Node
	// ViaEndpoint talks to whichever API server has the virtual IP.
	ViaEndpoint *cluster.Cluster

	dir, kubeBin, version string
	options               Options
}

func (l *Lab) up(ctx context.Context) (err error) {
	started := time.Now()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	if l.version, err = kubernetesVersion(ctx, l.kubeBin); err != nil {
		return err
	}
	if err := errors.Join(makeSwitches(ctx), makeLabCgroups(l.dir)); err != nil {
		return err
	}
	var booting errgroup.Group
	for i := 1; i <= nodeCount; i++ {
		n := newNode(l, fmt.Sprint("m", i))
		l.Nodes = append(l.Nodes, n)
		booting.Go(func() error { return n.provision(ctx) })
	}
	if err := booting.Wait(); err != nil {
		return err
	}
	for _, n := range l.Nodes {
		if err := l.addMember(ctx, n); err != nil {
			return err
		}
	}
	if l.ViaEndpoint, err = cluster.Connect(l.kubeBin, l.Nodes[0].Kubeconfig, ""); err != nil {
		return err
	}
	if _, err := l.ViaEndpoint.Kubectl(ctx, "wait", "nodes", "--all", "--for=condition=Ready", "--timeout=3m"); err != nil {
		return err
	}
	fmt.Printf("kubeadm %s is up on %d nodes after %s (cgroup v2: %t)\n", l.version, nodeCount, time.Since(started).Round(time.Second), cgroupV2())
	return nil
}

// addMember runs kubeadm init on the first node, and kubeadm join on the others.
func (l *Lab) addMember(ctx context.Context, n *Node) (err error) {
	first := l.Nodes[0]
	// As docs/static-virtual-ip.md has it.
	if _, err := n.Run(ctx, "sh", "-c", `mkdir -p "$1" && "$0" vip-manifest --image "$2" --address "$3" >"$1"planeguard-vip.yaml`,
		repo.Path("_output", runtime.GOARCH, "planeguard"), manifests, Image, Endpoint); err != nil {
		return err
	}
	if n == first {
		if err := writeFile(n.disk("kubeadm.yaml"), n.render("kubeadm.yaml")); err != nil {
			return err
		}
		_, err = n.Run(ctx, n.program("kubeadm"), "init", "--config", n.disk("kubeadm.yaml"))
	} else {
		const pki = "/etc/kubernetes/pki"
		if _, err := n.Run(ctx, "sh", "-c", `mkdir -p "$1" && cd "$0" && cp --parents ca.* sa.* front-proxy-ca.* etcd/ca.* "$1"`, first.disk(pki), pki); err != nil {
			return err
		}
		_, err = n.Run(ctx, n.joinCommand("--control-plane", "--apiserver-advertise-address", n.IP)...)
	}
	if err == nil {
		n.Cluster, err = cluster.Connect(l.kubeBin, first.disk("/etc/kubernetes/admin.conf"), n.server())
	}
	return err
}

func (n *Node) joinCommand(flags ...string) []string {
	return append([]string{n.program("kubeadm"), "join", Endpoint + ":6443", "--token", joinToken, "--discovery-token-unsafe-skip-ca-verification", "--skip-phases=preflight"}, flags...)
}

// AddWorker joins a machine named m4 to m9, with these flags for its kubelet. It has no images, and is not among
// the lab's Nodes: the caller powers it off, even after an error.
func (l *Lab) AddWorker(ctx context.Context, name string, kubeletFlags ...string) (*Node, error) {
	n := newNode(l, name)
	n.kubeletFlags = kubeletFlags
	if err := errors.Join(os.MkdirAll(n.disk(), 0o750), n.PowerOn(ctx)); err != nil {
		return n, err
	}
	_, err := n.Run(ctx, n.joinCommand()...)
	return n, err
}

// Node returns the node of that name.
func (l *Lab) Node(name string) *Node {
	return l.Nodes[slices.IndexFunc(l.Nodes, func(n *Node) bool { return n.Name == name })]
}

// Others returns every node but the given ones.
func (l *Lab) Others(but ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(l.Nodes), func(n *Node) bool { return slices.Contains(but, n) })
}

// Logs returns the last lines of each node's services and pods, the guards' apart.
func (l *Lab) Logs(lines int) string {
	var text strings.Builder
	for _, n := range l.Nodes {
		services, _ := filepath.Glob(n.log("*")) // The patterns are well formed.
		pods, _ := filepath.Glob(n.disk("/var/log/pods/*/*/*.log"))
		for _, log := range append(services, pods...) {
			if info, err := os.Stat(log); err == nil && info.Size() > 0 {
				fmt.Fprintf(&text, "--- %s\n%s\n", strings.TrimPrefix(log, l.dir), process.Tail(log, lines))
			}
		}
	}
	return text.String()
}
