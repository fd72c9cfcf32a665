//go:build full

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/manual"
)

// sshStandIn runs Ansible's command inside the node, as ssh would. Its last arguments are the host and the command.
// It runs nothing unless it has arrived where shutdown is the test's script, and never the machine's own.
const sshStandIn = `#!/bin/bash
host=${*: -2:1} command=${*: -1}
enter=$(cat "$(dirname "$0")/$host.enter") || exit 255
$enter sh -c 'test "$(hostname)" = "$0" && test ! -L /usr/sbin/shutdown && grep -q asked /usr/sbin/shutdown' "$host" </dev/null || exit 255
exec $enter sh -c "$command"
`

const ansibleConfig = `[defaults]
inventory = inventory
interpreter_python = /usr/bin/python3
remote_user = root
remote_tmp = /run/ansible
local_tmp = tmp
[ssh_connection]
ssh_executable = %s
ssh_args = -C
control_path_dir = tmp
pipelining = true
`

func TestAnsibleRebootsEveryMemberInTurn(t *testing.T) {
	g, dir := setUpInLab(t), t.TempDir()
	write := func(name, text string) {
		assert.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700)) //nolint:gosec // One has to run.
	}
	recipes, err := manual.Recipes()
	require.NoError(t, err)
	playbook := recipes[slices.IndexFunc(recipes, func(r manual.Recipe) bool { return r.Section == manual.Ansible })].Text
	require.NotContains(t, playbook, "serial")
	write("reboot.yaml", playbook)
	write("ssh", sshStandIn)
	write("ansible.cfg", fmt.Sprintf(ansibleConfig, filepath.Join(dir, "ssh")))
	write("inventory", "[control_plane]\n"+strings.Join(members, "\n")+"\n")
	write("shutdown", fmt.Sprintf("#!/bin/sh\ntouch \"%s/$(hostname).asked\"\n", dir))
	letSSHIn := func(node *kubeadm.Node) { write(node.Name+".enter", strings.Join(node.Enter(nil), " ")) }

	record := &absences{t: t}
	ctx, giveUp := context.WithCancel(t.Context())
	var reboots sync.WaitGroup
	for _, node := range lab.Nodes {
		_, err := node.Run(ctx, "cp", "--remove-destination", filepath.Join(dir, "shutdown"), "/usr/sbin/shutdown") // The node has its own /usr.
		require.NoError(t, err)
		letSSHIn(node)
		reboots.Go(func() {
			asked := cluster.Poll(ctx, 15*time.Minute, func() error { _, err := os.Stat(filepath.Join(dir, node.Name+".asked")); return err })
			if assert.NoError(t, asked, node.Name) {
				reboot(t, record, node, func() { letSSHIn(node) })
			}
		})
	}
	ansible := exec.CommandContext(ctx, "ansible-playbook", "reboot.yaml")
	ansible.Dir = dir
	ansible.Env = append(os.Environ(), "PATH="+filepath.Dir(planeguard)+":"+os.Getenv("PATH"), "KUBECONFIG="+lab.ViaEndpoint.Kubeconfig,
		"ANSIBLE_CONFIG="+filepath.Join(dir, "ansible.cfg"), "HOME="+dir, "LC_ALL=C.UTF-8")
	out, err := ansible.CombinedOutput()
	t.Logf("%s", out)
	giveUp()
	reboots.Wait()
	require.NoError(t, err)
	require.Empty(t, record.overlaps)
	g.AwaitCalm(3)
}
