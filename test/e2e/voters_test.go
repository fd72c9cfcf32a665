package e2e

import (
	"os/exec"
	"testing"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// unusedPeer is an address of the lab's own network at which nothing runs.
const unusedPeer = "https://" + kubeadm.SwitchIP + ":2380"

// runPlaneguard returns what the command printed, and its exit code.
func runPlaneguard(g cluster.Guard, args ...string) (string, int) {
	command := exec.CommandContext(g.T.Context(), planeguard, append(args, "--kubeconfig", g.Kubeconfig, "--server", g.Config.Host)...)
	out, _ := command.CombinedOutput() // The exit code is returned.
	return string(out), command.ProcessState.ExitCode()
}

// awaitAnswer waits until planeguard status --can-drain prints all the words.
func awaitAnswer(g cluster.Guard, node string, words ...string) {
	g.T.Helper()
	cluster.Eventually(g.T, func() error {
		out, _ := runPlaneguard(g, "status", "--can-drain", node)
		return cluster.Expect(cluster.HasAll(out, words...), "status printed %q, want %q", out, words)
	})
}

func TestVoterThatNeverStarts(t *testing.T) {
	g := setUpInLab(t)
	etcd := lab.Nodes[0].Etcd(t)
	defer etcd.RemoveMember(unusedPeer)
	id := etcd.AddMember(unusedPeer, false)
	awaitAnswer(g, members[0], "no: ", "voter "+id)
	g.RequireEvictable(false, members...)

	etcd.RemoveMember(unusedPeer)
	awaitAnswer(g, members[0], "yes: ")
	cluster.Eventually(t, func() error { return g.Evictable(members[0], true) })
}
