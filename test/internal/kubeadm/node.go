package kubeadm

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"text/template"
	"time"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/process"
)

// Node is one machine of the lab.
type Node struct {
	Name, IP string
	// Cluster talks to this node's own API server.
	*cluster.Cluster
	// BrokeAt is the moment of the last Crash or PowerOff.
	BrokeAt time.Time

	lab          *Lab
	number       string
	boots        int
	kubeletFlags []string
	// onHost has the arguments of the programs that Rearrange has taken out of their static pods.
	onHost map[string][]string
	// init is nil while the power is off.
	init *process.Process
}

func newNode(lab *Lab, name string) *Node {
	number := strings.TrimPrefix(name, "m")
	n := &Node{Name: name, IP: nodeNetwork + "1" + number, lab: lab, number: number}
	n.kubeletFlags = []string{"--node-ip", n.IP}
	if lab != nil && lab.options.DualStack {
		n.kubeletFlags[1] += "," + nodeNetwork6 + "1" + number
	}
	return n
}

func (n *Node) server() string             { return "https://" + n.IP + ":6443" }
func (n *Node) program(name string) string { return filepath.Join(n.lab.kubeBin, name) }
func (n *Node) log(service string) string  { return n.disk(service + ".log") }

// disk returns where the node's own file is kept.
func (n *Node) disk(path ...string) string {
	return filepath.Join(append([]string{n.lab.dir, n.Name}, path...)...)
}

// HasFile reports whether the node has written this file or folder.
func (n *Node) HasFile(path string) bool {
	_, err := os.Stat(n.disk(path))
	return err == nil
}

var (
	//go:embed assets
	assetFiles embed.FS
	assets     = template.Must(template.ParseFS(assetFiles, "assets/*"))
)

func (n *Node) render(asset string) string {
	var text strings.Builder
	if err := assets.ExecuteTemplate(&text, asset, struct {
		IP, PodSubnet, PodSubnet6, Endpoint, Version, Registry, SandboxImage, CNIDir, Token string
		EtcdQuotaBytes                                                                      int
		OpenScheduler, DualStack, Systemd, Upgrades                                         bool
	}{
		IP: n.IP, PodSubnet: podNetwork + n.number + ".0/24", Endpoint: Endpoint + ":6443", Version: n.lab.version,
		Registry: Registry, SandboxImage: sandboxImage, CNIDir: cniDir, Token: joinToken, OpenScheduler: n.lab.options.OpenScheduler,
		DualStack: n.lab.options.DualStack, PodSubnet6: podNetwork6 + n.number + "::/64", EtcdQuotaBytes: n.lab.options.EtcdQuotaBytes,
		Systemd: n.lab.options.Systemd, Upgrades: n.lab.options.UpgradeTo != "",
	}); err != nil {
		panic(err) // The templates are fixed.
	}
	return text.String()
}

// provision boots the node for the first time, and loads the images.
func (n *Node) provision(ctx context.Context) error {
	if err := errors.Join(os.MkdirAll(n.disk(), 0o750), n.PowerOn(ctx)); err != nil {
		return err
	}
	archives, err := filepath.Glob(filepath.Join(n.lab.dir, "images", "*.tar"))
	for _, archive := range archives {
		if _, err := n.Run(ctx, "ctr", "--namespace=k8s.io", "images", "import", archive); err != nil {
			return err
		}
	}
	return err
}

// PowerOn boots the node unless it is on, and waits for its container runtime.
func (n *Node) PowerOn(ctx context.Context) error {
	if n.init != nil {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// The shell waits until it has its cgroups and cable, and then reaps orphans as any first process must.
	script := `read -r go && { unshare --cgroup "$0" "$@" & wait; }`
	if n.lab.options.Systemd {
		script = `read -r go && exec unshare --cgroup "$0" "$@"`
	}
	command := exec.Command("sh", append([]string{"-c", script, self}, os.Args[1:]...)...)
	command.Env = []string{
		"PATH=" + n.lab.kubeBin + ":/usr/sbin:/usr/bin:/sbin:/bin:" + os.Getenv("PATH"), "KUBE_BIN=" + n.lab.kubeBin,
		roleVariable + "=node", dirVariable + "=" + n.lab.dir, nodeVariable + "=" + n.Name, kubeletVariable + "=" + strings.Join(n.kubeletFlags, " "),
	}
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC, Unshareflags: syscall.CLONE_NEWNS,
	}
	start, err := command.StdinPipe()
	if err != nil {
		return err
	}
	if n.init, err = process.Start(n.log("init"), command); err != nil {
		return err
	}
	n.boots++
	if err := errors.Join(moveToCgroup(n.lab.dir, fmt.Sprint(n.Name, "-", n.boots), n.init.PID()), n.plugIn(ctx)); err != nil {
		return err
	}
	if _, err := io.WriteString(start, "go\n"); err != nil {
		return err
	}
	// Until the node has mounted its own /run, ctr would find the machine's containerd, if it has one.
	return cluster.Poll(ctx, time.Minute, func() error {
		_, err := n.Run(ctx, "sh", "-c", "test -e /run/kernel.panic && ctr --connect-timeout=1s version")
		return err
	})
}

// PowerOff cuts the node's power. Its cables go first, so that no connection is closed in an orderly way.
func (n *Node) PowerOff(ctx context.Context) error {
	if n.init == nil {
		return nil
	}
	err := n.unplug(ctx)
	n.BrokeAt = time.Now()
	n.init.Kill()
	n.init = nil
	return err
}

// Run runs a program inside the node.
func (n *Node) Run(ctx context.Context, words ...string) (string, error) {
	return shell(ctx, "", n.Enter(words)...)
}

// Enter returns the command that runs a program inside the node, until its next power cut.
func (n *Node) Enter(words []string) []string {
	if n.lab.options.Systemd { // Such a program may reboot whatever machine it finds itself on.
		words = append([]string{"sh", "-c", insideNode + ` && exec "$@"`, "sh"}, words...)
	}
	return append([]string{"nsenter", "--target", strconv.Itoa(n.init.PID()), "--all", "--"}, words...)
}

const manifests, crashed = "/etc/kubernetes/manifests/", "/etc/kubernetes/crashed/"

// Crash kills a control-plane component, and keeps the kubelet from restarting it until Repair.
func (n *Node) Crash(ctx context.Context, component string) error {
	if err := n.Signal(component, syscall.SIGKILL); err != nil {
		return err
	}
	n.BrokeAt = time.Now()
	_, err := n.Run(ctx, "sh", "-c", `mkdir -p "$1" && mv "$0" "$1"`, manifests+component+".yaml", crashed)
	return err
}

// Repair undoes every fault: it restores power, cable and components.
func (n *Node) Repair(ctx context.Context) error {
	// Before it restarts etcd, the kubelet would wait minutes for the API server that hangs for want of etcd.
	if _, err := os.Stat(n.disk(crashed, "etcd.yaml")); err == nil && n.init != nil {
		if err := n.PowerOff(ctx); err != nil {
			return err
		}
	}
	if err := errors.Join(n.PowerOn(ctx), n.SetLink(ctx, true), n.SetFrontLink(ctx, true)); err != nil {
		return err
	}
	// A new label makes it a new pod, for which the kubelet forgets its growing back-off.
	relabel := fmt.Sprintf(`/^    repaired:/d; s/^  labels:$/&\n    repaired: "%d"/`, time.Now().UnixMilli())
	_, err := n.Run(ctx, "sh", "-c", `test ! -d "$0" || { sed -i "$2" "$0"* && mv "$0"* "$1" && rmdir "$0"; }`, crashed, manifests, relabel)
	return err
}
