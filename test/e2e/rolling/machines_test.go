//go:build full

package rolling

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// firmwareTime is how long a machine is off when it reboots.
const firmwareTime = 8 * time.Second

// standIns returns the folder of the administrator's ssh, and of a script for each node that is on, which enters it.
func standIns() string { return filepath.Join(filepath.Dir(lab.LaterBin()), "stand-ins") }

// ssh hands its words to a shell, and leaves that running if it is killed, as the real one does.
const ssh = `node=$(dirname "$0")/$1; shift
test -x "$node" || { echo "ssh: No route to host" >&2; exit 255; }
exec setsid --wait "$node" env --ignore-environment PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin sh -c "cd /; $*"`

// packages gives a node an apt that installs only the later version of Kubernetes, and only from its own list.
const packages = `cd /usr/local/sbin
printf '#!/bin/sh\nexec "$@"\n' >sudo
printf '#!/bin/sh\n' >apt-mark
cat >apt-get <<END
#!/bin/sh -e
test "\$1" = install || exit 0
for package; do :; done
grep -q /v1.34/ /etc/apt/sources.list.d/kubernetes.list
test "\${package#*=}" = "1.34.3-*"
ln -sf "$0/\${package%=*}" /usr/local/bin/
END
chmod +x sudo apt-mark apt-get
ln -sf "$1" /usr/local/bin/planeguard
mkdir -p /etc/apt/sources.list.d
echo 'deb https://packages.invalid/core:/stable:/v1.33/deb/ /' >/etc/apt/sources.list.d/kubernetes.list`

// idleCoreDNS is there because kubeadm upgrades no cluster without one.
const idleCoreDNS = `export KUBECONFIG=/etc/kubernetes/admin.conf
kubeadm init phase addon coredns --image-repository ` + kubeadm.Registry + ` --kubernetes-version "$(kubeadm version -o short)" --service-cidr 198.19.0.0/24
kubectl -n kube-system scale deployment coredns --replicas 0 --cache-dir=`

func writeScript(name, text string) error {
	return os.WriteFile(filepath.Join(standIns(), name), []byte("#!/bin/sh\n"+text+"\n"), 0o700) //nolint:gosec // It has to run.
}

func allowLogin(node *kubeadm.Node) error {
	words := kube.Map(node.Enter(nil), func(word string) string { return "'" + word + "'" })
	return writeScript(node.Name, "exec "+strings.Join(words, " ")+` "$@"`)
}

func prepareMachines(ctx context.Context) error {
	errs := []error{os.Mkdir(standIns(), 0o750), writeScript("ssh", ssh)}
	for _, node := range lab.Nodes {
		_, err := node.Run(ctx, "sh", "-ec", packages, lab.LaterBin(), planeguard)
		errs = append(errs, err, allowLogin(node))
	}
	_, err := lab.Nodes[0].Run(ctx, "sh", "-ec", idleCoreDNS)
	return errors.Join(append(errs, err)...)
}

// awaitOff returns when the node has shut down.
func awaitOff(ctx context.Context, node *kubeadm.Node) error {
	if err := node.AwaitShutdown(ctx); err != nil {
		return err
	}
	return os.Remove(filepath.Join(standIns(), node.Name))
}

func powerOn(node *kubeadm.Node) error {
	if err := node.PowerOn(context.Background()); err != nil {
		return err
	}
	return allowLogin(node)
}

// expectReboots boots each node again, once, after it has shut down. wait returns when all have.
func expectReboots(t *testing.T, nodes ...*kubeadm.Node) (wait func()) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	var rebooting sync.WaitGroup
	for _, node := range nodes {
		rebooting.Go(func() {
			if assert.NoError(t, awaitOff(ctx, node), "%s has not shut down", node.Name) {
				t.Logf("%s: %s has shut down", time.Now().Format(time.TimeOnly), node.Name)
				time.Sleep(firmwareTime)
				assert.NoError(t, powerOn(node))
			}
		})
	}
	t.Cleanup(func() { cancel(); rebooting.Wait() })
	return rebooting.Wait
}

func matches(pattern, text string) error {
	return cluster.Expect(regexp.MustCompile(pattern).MatchString(text), "want %q in:\n%s", pattern, text)
}

// It comes first, since the other tests reboot the nodes.
func TestANodesSystemdCannotReachTheMachine(t *testing.T) {
	a := newAdmin(t)
	own := func(path string) string {
		link, err := os.Readlink(path)
		require.NoError(t, err)
		return link
	}
	for _, namespace := range []string{"pid", "mnt", "net", "uts", "ipc", "cgroup"} {
		require.NotContains(t, a.run(on("m1", "readlink /proc/1/ns/"+namespace)), own("/proc/self/ns/"+namespace))
	}
	a.run(on("m1", "cat /proc/1/comm; systemctl is-active kubelet containerd; systemd-detect-virt --container"), "systemd\nactive\nactive\n")
	for _, path := range []string{"/run", "/dev", "/etc", "/tmp"} {
		device := "stat -c %d " + path
		require.NotEqual(t, a.run(device), a.run(on("m1", device)), path)
	}
	require.Empty(t, a.run(on("m1", "find /dev -type b")))
	for _, path := range []string{"/", "/var/tmp", "/sys/kernel", "/proc/sys/fs/file-max", "/proc/sys/kernel/core_pattern", "/proc/sys/vm/swappiness"} {
		a.run(on("m1", fmt.Sprintf("findmnt --noheadings --output VFS-OPTIONS --target %s | tail -n 1 | grep -w ro", path)))
	}
}
