package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/planeguard/planeguard/test/internal/process"
)

// kubeletSysctls are machine-wide settings that the kubelet sets unless it finds these values.
// A node is shown them, so that the machine stays as it is.
var kubeletSysctls = map[string]string{
	"kernel/keys/root_maxbytes": "25000000",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
}

// bootNode is a node's init system. It runs inside the node's namespaces, and returns only on failure.
func bootNode(labDir, name string, options Options) error {
	n := newNode(&Lab{dir: labDir, kubeBin: os.Getenv("KUBE_BIN"), options: options}, name)
	if err := errors.Join(n.mountDisk(), syscall.Sethostname([]byte(name))); err != nil {
		return err
	}
	if err := errors.Join(mountCgroups(options.Systemd), shieldMachine(), n.writeSettings()); err != nil {
		return err
	}
	if options.Systemd {
		return n.startSystemd(n.services())
	} else if err := mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED, ""); err != nil {
		return err
	}
	var running sync.WaitGroup
	for _, s := range n.services() {
		running.Go(func() { n.keepRunning(s) })
	}
	running.Wait()
	return nil
}

// service is a program that a node keeps running, once a file exists.
type service struct {
	after string
	words []string
}

func (n *Node) services() []service {
	const kubeletConfig, adminConfig = "/var/lib/kubelet/config.yaml", "/etc/kubernetes/admin.conf"
	// A conntrack size of zero leaves that machine-wide setting alone.
	proxyFlags := []string{"--kubeconfig", adminConfig, "--master", n.server(), "--proxy-mode=nftables", "--conntrack-max-per-core=0", "--oom-score-adj=0"}
	if version, _ := kubernetesVersion(context.Background(), n.lab.kubeBin); strings.HasPrefix(version, "v1.30.") {
		proxyFlags = append(proxyFlags, "--feature-gates=NFTablesProxyMode=true")
	}
	if n.lab.options.DetectLocalPods {
		proxyFlags = append(proxyFlags, "--cluster-cidr="+podNetwork+"0.0/16")
	}
	kubeletFlags := append(strings.Fields(os.Getenv(kubeletVariable)), "--config", kubeletConfig,
		"--kubeconfig=/etc/kubernetes/kubelet.conf", "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf")
	return []service{
		{"/etc/containerd/config.toml", []string{"containerd"}},
		{adminConfig, append([]string{n.program("kube-proxy")}, proxyFlags...)},
		{kubeletConfig, append([]string{"kubelet"}, kubeletFlags...)},
	}
}

// mountDisk gives the node files of its own that outlast a power cut, and leaves no trace among the machine's.
func (n *Node) mountDisk() error {
	errs := []error{mount("proc", "/proc", "proc", 0, ""), mount("tmpfs", "/run", "tmpfs", 0, "mode=755"), mount(n.disk(), n.disk(), "", syscall.MS_BIND, "")}
	for _, path := range []string{"/etc", "/opt", "/usr"} {
		upper, work := n.disk(path), n.disk("work", path)
		errs = append(errs, os.MkdirAll(upper, 0o755), os.MkdirAll(work, 0o750), //nolint:gosec // It becomes the mode of /etc.
			mount("overlay", path, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", path, upper, work)))
	}
	// containerd's own overlays cannot stand on an overlay.
	for _, path := range []string{"/var/lib", "/var/log"} {
		errs = append(errs, os.MkdirAll(n.disk(path), 0o750), mount(n.disk(path), path, "", syscall.MS_BIND, ""))
	}
	return errors.Join(errs...)
}

func shieldMachine() error {
	errs := []error{mount("/dev/null", "/dev/kmsg", "", syscall.MS_BIND, "")}
	shown := maps.Clone(kubeletSysctls)
	// The kernel is the machine's, and does not reboot with the node.
	shown["kernel/random/boot_id"] = string(uuid.NewUUID())
	for key, value := range shown {
		stand := filepath.Join("/run", strings.ReplaceAll(key, "/", "."))
		errs = append(errs, writeFile(stand, value+"\n"), mount(stand, filepath.Join("/proc/sys", key), "", syscall.MS_BIND, ""))
	}
	return errors.Join(errs...)
}

func (n *Node) writeSettings() error {
	errs := []error{
		writeFile("/proc/sys/net/ipv4/ip_forward", "1"), // Of the node's own network namespace.
		os.RemoveAll("/etc/cni"), os.RemoveAll("/etc/resolv.conf"),
		// There is no DNS. Asking loopback makes a pull fail at once.
		writeFile("/etc/resolv.conf", "nameserver 127.0.0.1\n"),
	}
	if n.lab.options.DualStack {
		errs = append(errs, writeFile("/proc/sys/net/ipv6/conf/all/forwarding", "1"))
	}
	for path, asset := range map[string]string{"/etc/containerd/config.toml": "containerd.toml", "/etc/cni/net.d/10-lab.conflist": "cni.json", "/var/log/audit/policy.yaml": "audit.yaml"} {
		errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o750), writeFile(path, n.render(asset)))
	}
	return errors.Join(errs...)
}

// keepRunning starts the service again whenever it ends.
func (n *Node) keepRunning(s service) {
	for ; ; time.Sleep(250 * time.Millisecond) {
		if _, err := os.Stat(s.after); err != nil {
			continue
		}
		p, err := process.Start(n.log(filepath.Base(s.words[0])), exec.Command(s.words[0], s.words[1:]...))
		if err != nil {
			fmt.Println(err)
			continue
		}
		<-p.Exited()
	}
}

func mount(source, target, kind string, flags uintptr, data string) error {
	if err := syscall.Mount(source, target, kind, flags, data); err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}

func writeFile(path, text string) error {
	return os.WriteFile(path, []byte(text), 0o600)
}
