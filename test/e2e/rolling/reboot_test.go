//go:build full

package rolling

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

const (
	unit       = "planeguard-reboot.service"
	everyUnit  = `(?s)REBOOT-UNIT.*m1 +yes.*m2 +yes.*m3 +yes`
	noTurn     = "No member has a turn"
	wentInTurn = "It is this member's turn"
	// stopContainersAtOnce gives containers the setting that CRI-O gives its own.
	stopContainersAtOnce = `mkdir -p /run/systemd/system/cri-containerd-.scope.d
printf '[Unit]\nDefaultDependencies=yes\n' >/run/systemd/system/cri-containerd-.scope.d/like-cri-o.conf
systemctl daemon-reload`
)

func (a admin) installUnits() {
	a.runOnEach(a.recipe("reboots: Make a bare reboot wait its turn", 0))
	a.awaitStatus(everyUnit)
	a.t.Cleanup(func() {
		for _, member := range members {
			assert.NoError(a.t, cluster.Poll(context.Background(), time.Minute, a.commandRunner(on(member, "systemctl disable --now "+unit))))
		}
	})
}

func (a admin) commandRunner(script string) func() error {
	return func() error {
		out, err := a.command(script).CombinedOutput()
		return cluster.Expect(err == nil, "%s: %v: %s", script, err, out)
	}
}

// atOnce runs one of the commands on each member. A shutdown may cut the login off.
func (a admin) atOnce(commands ...string) {
	var started sync.WaitGroup
	for i, command := range commands {
		started.Go(func() {
			out, err := a.command("ssh " + members[i] + " " + command).CombinedOutput()
			a.t.Logf("%s: %s on %s: %v %s", time.Now().Format(time.TimeOnly), command, members[i], err, out)
		})
	}
	started.Wait()
}

// newConsoleLines returns a function that gives what the node has written there since.
func newConsoleLines(node *kubeadm.Node) func() string {
	const all = 1 << 20
	before := len(node.Console(all))
	return func() string { return node.Console(all)[before:] }
}

func TestThreeBareRebootsAtOnce(t *testing.T) {
	t.Run("with the unit they go one after the other", func(t *testing.T) {
		a := newAdmin(t)
		// Whichever goes first, one of these two has to wait.
		a.run(on("m2", stopContainersAtOnce) + on("m3", stopContainersAtOnce))
		a.installUnits()
		require.Contains(t, a.run(a.recipe("reboots: See which members have it", 0)), "REBOOT-UNIT")
		var consoles []func() string
		for _, node := range lab.Nodes {
			consoles = append(consoles, newConsoleLines(node))
		}
		a.requireOneAtATime(func() {
			wait := expectReboots(t, lab.Nodes...)
			a.atOnce("systemctl reboot", "systemctl reboot", "systemctl reboot")
			t.Log(a.awaitStatus(`m\d +Lock +control-plane +` + unit + ` +reboot +Waiting`))
			wait()
		})
		waited := 0
		for _, console := range consoles {
			require.Contains(t, console(), wentInTurn)
			if strings.Contains(console(), "is locked for maintenance by "+unit) {
				waited++
			}
		}
		require.Equal(t, 2, waited)
		a.awaitStatus(everyUnit)
		a.run("planeguard maintenance list", noTurn)
	})

	t.Run("without it etcd loses its quorum", func(t *testing.T) {
		a := newAdmin(t)
		a.awaitStatus(`(?s)REBOOT-UNIT.*m1 +no.*m2 +no.*m3 +no`)
		stop, wait := watchOutages(t), expectReboots(t, lab.Nodes...)
		a.atOnce("systemctl reboot", "systemctl reboot", "systemctl reboot")
		wait()
		require.GreaterOrEqual(t, stop().mostWithoutEtcd, 2)
		a.AwaitCalm(3)
	})
}

func TestEveryWayToRebootWaitsAndCanBeGotPast(t *testing.T) {
	a := newAdmin(t)
	a.installUnits()
	holder, err := lab.NodeServing(kubeadm.Endpoint)
	require.NoError(t, err)
	other := lab.Others(holder)[0]
	a.run("planeguard maintenance begin --timeout 2m " + other.Name)
	a.run(on(holder.Name, "timeout 10 systemctl restart "+unit+"; timeout 10 systemctl stop "+unit+"; systemctl start "+unit))
	require.NotContains(t, a.run("planeguard maintenance list"), unit)

	console, wait := newConsoleLines(holder), expectReboots(t, holder)
	a.run(on(holder.Name, "systemctl restart "+unit+"; shutdown -r now"))
	cluster.Eventually(t, func() error { return matches("Waiting: Node "+other.Name+" is locked", console()) })
	cluster.Consistently(t, 10*time.Second, a.commandRunner(on(holder.Name,
		"test $(systemctl is-active kubelet containerd | grep -cx active) = 2; planeguard etcd status | grep '3 of 3'")))
	// The lock is granted only once the address has moved, so it is gone while the machine is still up.
	a.run(on(holder.Name, "systemctl kill --signal=STOP "+unit))
	a.run("planeguard maintenance end " + other.Name)
	a.awaitStatus(holder.Name + ` +Lock +control-plane +` + unit + ` +reboot +Granted`)
	serving, err := lab.NodeServing(kubeadm.Endpoint)
	require.NoError(t, err)
	require.NotEqual(t, holder.Name, serving.Name)
	a.run(on(holder.Name, "systemctl kill --signal=CONT "+unit))
	wait()
	require.Contains(t, console(), wentInTurn)
	a.AwaitCalm(3)

	// Nobody has reloaded systemd since this boot, and the agent's pod is newer than the unit's own reload.
	a.awaitStatus(everyUnit)
	a.restartAgent(holder.Name)
	a.AwaitCalm(3)
	a.awaitStatus(everyUnit)
	a.run("planeguard maintenance begin --timeout 2m " + other.Name)
	console, wait = newConsoleLines(holder), expectReboots(t, holder)
	a.run("ssh " + holder.Name + " reboot")
	cluster.Eventually(t, func() error { return matches("Waiting: Node "+other.Name+" is locked", console()) })
	// The kubelet can still start a container.
	a.run(on(holder.Name, "pkill --exact kube-scheduler"))
	cluster.Eventually(t, a.commandRunner(on(holder.Name, "sleep 1; pgrep --exact kube-scheduler")))
	require.NotContains(t, console(), "Stopping cri-containerd")
	a.run("ssh " + holder.Name + " systemctl kill " + unit)
	wait()
	require.Contains(t, console(), "WITHOUT a turn: the wait was ended by a signal")
	cluster.Eventually(t, a.commandRunner("planeguard maintenance end --timeout 2m "+other.Name))
	a.AwaitCalm(3)
}

func TestNeitherPoweringOffNorALostQuorumHangs(t *testing.T) {
	a := newAdmin(t)
	a.installUnits()
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute) // The unit's own limit is three times that.
	defer cancel()
	began := time.Now()
	a.atOnce("systemctl poweroff", "poweroff", "shutdown -h now")
	for _, node := range lab.Nodes {
		require.NoError(t, awaitOff(ctx, node))
	}
	t.Logf("All were off after %s", time.Since(began).Round(time.Second))

	// With no quorum the kubelet cannot start the member agent either.
	alone := lab.Nodes[0]
	require.NoError(t, powerOn(alone))
	cluster.Eventually(t, a.commandRunner(on(alone.Name, "systemctl is-active "+unit+"; ss -Hltn | grep :2379")))
	console, began := newConsoleLines(alone), time.Now()
	a.run("ssh " + alone.Name + " systemctl reboot")
	require.NoError(t, awaitOff(ctx, alone))
	t.Logf("With no quorum it was off after %s", time.Since(began).Round(time.Second))
	require.Contains(t, console(), "part of a quorum")

	for _, node := range lab.Nodes {
		require.NoError(t, powerOn(node))
	}
	a.AwaitCalm(3)
}

func TestAKubeletThatStopsItsPodsFirstIsReported(t *testing.T) {
	a := newAdmin(t)
	a.installUnits()
	setGracePeriod := func(period string) {
		a.run(on("m1", fmt.Sprintf("sed -i 's/^shutdownGracePeriod:.*/shutdownGracePeriod: %s/' /var/lib/kubelet/config.yaml; systemctl restart kubelet", period)))
	}
	setGracePeriod("4s")
	a.awaitStatus(`(?s)Warning: A reboot of m1 cannot wait.*shutdownGracePeriod.*m1 +ineffective`)
	setGracePeriod("0s")
	a.awaitStatus(everyUnit)
}
