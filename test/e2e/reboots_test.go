//go:build full

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// shutdownTime is how long a node still looks healthy after its reboot command has returned.
const shutdownTime = 15 * time.Second

// absences records who is out, by the tests' own knowledge.
type absences struct {
	t   *testing.T
	mu  sync.Mutex
	out []string
	// overlaps has a line for each time that a second member went out.
	overlaps []string
}

func (a *absences) begin(node, why string) (end func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.t.Logf("%s: %s is out: %s", time.Now().Format(time.TimeOnly), node, why)
	if slices.ContainsFunc(a.out, func(other string) bool { return other != node }) {
		a.overlaps = append(a.overlaps, fmt.Sprintf("%s went out (%s) while %v were", node, why, a.out))
	}
	a.out = append(a.out, node)
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		i := slices.Index(a.out, node)
		a.out = slices.Delete(a.out, i, i+1)
	}
}

func TestThreeRebootsBesideTwoDrains(t *testing.T) {
	t.Run("with the lock", func(t *testing.T) {
		g := setUpInLab(t)
		require.Empty(t, rebootBesideDrains(t, func(node, reboot string) *exec.Cmd {
			return lab.ViaEndpoint.Maintenance(planeguard).Command(t.Context(), "run", node, "--timeout=10m", "--", reboot)
		}))
		g.AwaitCalm(3)
		awaitOperatorSpread(g)
	})
	t.Run("without it", func(t *testing.T) {
		if lab == nil {
			t.Skip("it breaks machines, which only the tests' own cluster allows")
		}
		g := setUpWith(t)
		require.NotEmpty(t, rebootBesideDrains(t, func(_, reboot string) *exec.Cmd { return exec.Command(reboot) }))
		g.AwaitCalm(3)
		awaitOperatorSpread(g)
	})
}

// rebootBesideDrains starts a command for each node at once, which is to run that node's reboot script.
func rebootBesideDrains(t *testing.T, command func(node, reboot string) *exec.Cmd) (overlaps []string) {
	record := &absences{t: t}
	var reboots, drains sync.WaitGroup
	var rebooted atomic.Bool
	for i := range 2 {
		drains.Go(func() {
			deadline := time.Now().Add(15 * time.Minute)
			for turn, completed := i, 0; completed == 0 || !rebooted.Load(); turn += 2 {
				if !assert.True(t, time.Now().Before(deadline), "the drains or the reboots make no progress") {
					return
				}
				if drainAndUncordon(t, record, members[turn%3], i) {
					completed++
				}
			}
		})
	}
	for _, node := range lab.Nodes {
		// Nothing in the command says that it reboots.
		script := filepath.Join(t.TempDir(), "patch-kernel")
		require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\ntouch \"$0.asked\"\n"), 0o700)) //nolint:gosec // It has to run.
		ctx, giveUp := context.WithCancel(t.Context())
		reboots.Go(func() {
			defer giveUp()
			out, err := command(node.Name, script).CombinedOutput()
			t.Logf("%s:\n%s", node.Name, out)
			assert.NoError(t, err)
		})
		reboots.Go(func() {
			asked := cluster.Poll(ctx, 15*time.Minute, func() error { _, err := os.Stat(script + ".asked"); return err })
			if assert.NoError(t, asked) {
				reboot(t, record, node, func() {})
			}
		})
	}
	reboots.Wait()
	rebooted.Store(true)
	drains.Wait()
	return record.overlaps
}

// reboot calls booted as soon as the node runs, which is well before it is back in service.
func reboot(t *testing.T, record *absences, node *kubeadm.Node, booted func()) {
	defer record.begin(node.Name, "it reboots")()
	time.Sleep(shutdownTime)
	assert.NoError(t, node.PowerOff(t.Context()))
	assert.NoError(t, node.PowerOn(t.Context()))
	booted()
	assert.NoError(t, cluster.Poll(t.Context(), cluster.Patience, func() error {
		_, err := node.Kubectl(t.Context(), "get", "--raw=/readyz", "--request-timeout=2s") // On a new connection.
		return err
	}))
}

// draining keeps the two loops off each other's node, whose cordon they would otherwise lift.
var draining sync.Map

// drainAndUncordon reports whether the drain completed.
func drainAndUncordon(t *testing.T, record *absences, node string, loop int) bool {
	defer time.Sleep(time.Duration(8+5*loop) * time.Second)
	if _, isTaken := draining.LoadOrStore(node, true); isTaken {
		return false
	}
	defer draining.Delete(node)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	_, err := lab.ViaEndpoint.Drain(ctx, node, 20*time.Second, "--skip-wait-for-delete-timeout=1")
	if err == nil {
		end := record.begin(node, "it is drained")
		time.Sleep(3 * time.Second)
		end()
	}
	assert.NoError(t, cluster.Poll(t.Context(), cluster.Patience, func() error {
		_, err := lab.ViaEndpoint.Kubectl(t.Context(), "uncordon", node, "--request-timeout=3s")
		return err
	}))
	return err == nil
}
