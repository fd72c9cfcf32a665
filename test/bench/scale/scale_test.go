// Package scale measures what worker Nodes cost the operator and library-go's guard, on the local control plane.
package scale

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/consumer"
	"github.com/planeguard/planeguard/test/internal/controlplane"
	"github.com/planeguard/planeguard/test/internal/figures"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/repo"
	"github.com/planeguard/planeguard/test/internal/standin"
)

const (
	image   = "example.com/guard:1"
	window  = 10 * time.Second
	windows = 3
	// Renewing the leader's Lease has nothing to do with Nodes.
	auditPolicy = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [
  {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
  {"level": "None", "verbs": ["watch"]},
  {"level": "Metadata", "userGroups": ["system:serviceaccounts:planeguard-system"]}]}`
)

var planeguard = repo.Path("bin", "planeguard")

// contest is both operators, each its own process, guarding the same three masters.
type contest struct {
	*controlplane.ControlPlane
	b          *testing.B
	peer, ours *controlplane.Operator
	machines   *standin.Machines
	auditLog   string
	workers    int
}

func BenchmarkWorkers(b *testing.B) {
	klog.SetLogger(logr.Discard())
	c := startContest(b)
	c.growTo(1)
	rows := []figures.Row{c.requestsPerEvent()}
	for _, workers := range []int{500, 5000} {
		c.growTo(workers)
		// An idle kubelet posts its status every five minutes; one whose pods come and go does so more often.
		for _, period := range []time.Duration{5 * time.Minute, 30 * time.Second} {
			rows = append(rows, c.cpu(period))
		}
		rows = append(rows, c.heap())
	}
	figures.Print("library-go", rows...)
}

// prepareContest starts a control plane with three nodes and the install.
func prepareContest(b *testing.B, policy string, labels map[string]string) (*contest, []*standin.Node) {
	ctx, dir := b.Context(), b.TempDir()
	c := &contest{b: b, auditLog: filepath.Join(dir, "audit.log")}
	require.NoError(b, os.WriteFile(filepath.Join(dir, "policy.json"), []byte(policy), 0o600))
	var err error
	c.ControlPlane, err = controlplane.Start(ctx, "--audit-policy-file", filepath.Join(dir, "policy.json"), "--audit-log-path", c.auditLog)
	require.NoError(b, err)
	b.Cleanup(c.Stop)

	c.machines, err = standin.New(ctx, c.Kube)
	require.NoError(b, err)
	var nodes []*standin.Node
	for _, name := range []string{"m1", "m2", "m3"} {
		node, err := c.machines.AddNode(ctx, name, labels)
		require.NoError(b, err)
		b.Cleanup(node.Stop)
		nodes = append(nodes, node)
	}
	require.NoError(b, c.Install(ctx, planeguard, "--image", image))
	return c, nodes
}

func startContest(b *testing.B) *contest {
	ctx := b.Context()
	c, masters := prepareContest(b, auditPolicy, map[string]string{"node-role.kubernetes.io/master": ""})
	for _, master := range masters {
		require.NoError(b, master.RunKubeadm(ctx))
	}
	require.NoError(b, standin.RunEtcd(ctx, c.Dir, masters...))
	c.machines.RunMemberAgents(ctx, c.AgentStarter(planeguard))
	require.NoError(b, c.InstallOpenShiftCRDs(ctx, cluster.KubeSchedulerCRD))
	require.NoError(b, c.Apply(ctx, cluster.PlaneGuardWith(`{name: control-plane, preset: Kubeadm}`)+"---\n"+consumer.Manifest("cluster")))
	g := c.Guard(b, "kube-system", "control-plane")
	g.Run("create", "serviceaccount", "peer", "-n", cluster.OperatorNamespace)
	g.Run("create", "clusterrolebinding", "peer", "--clusterrole=cluster-admin", "--serviceaccount="+cluster.OperatorNamespace+":peer")

	var err error
	c.ours, err = c.StartOperator(ctx, planeguard, image)
	require.NoError(b, err)
	c.peer, err = c.StartAs(ctx, "peer", repo.Path("_output", "tools", "peer"), "--component=kube-apiserver", "--port=26443", "--image", image)
	require.NoError(b, err)
	g.AwaitBudget(2, 3)
	g.AwaitCondition("Protected", "True")
	g.AwaitCondition("Progressing", "False")
	c.Guard(b, "kube-system", "peer").AwaitBudget(2, 3)
	// It would take the workers, which renew no Leases, for dead.
	c.ControllerManager.Signal(syscall.SIGSTOP)
	return c
}

func (c *contest) growTo(workers int) {
	var creating errgroup.Group
	creating.SetLimit(8)
	for ; c.workers < workers; c.workers++ {
		index := c.workers
		creating.Go(func() error { return createWorker(c.b.Context(), c.Kube, index) })
	}
	require.NoError(c.b, creating.Wait())
	time.Sleep(window) // For both to finish with the new Nodes.
}

// requestsPerEvent reads the API server's audit log. The events are far enough apart not to share a sync.
func (c *contest) requestsPerEvent() figures.Row {
	const events = 10
	count := func(account string) float64 {
		log, err := os.ReadFile(c.auditLog)
		require.NoError(c.b, err)
		return float64(bytes.Count(log, fmt.Appendf(nil, `"username":"system:serviceaccount:%s:%s"`, cluster.OperatorNamespace, account)))
	}
	peer, ours := count("peer"), count("planeguard")
	require.Positive(c.b, min(peer, ours), "the audit log does not show them")
	for range events {
		require.NoError(c.b, heartbeat(c.b.Context(), c.Kube, 0))
		time.Sleep(1500 * time.Millisecond)
	}
	return figures.Row{
		Measure: "API requests per unrelated Node event",
		Peer:    []float64{(count("peer") - peer) / events}, Ours: []float64{(count("planeguard") - ours) / events},
	}
}

func (c *contest) cpu(period time.Duration) figures.Row {
	var row figures.Row
	var sent atomic.Int64
	var sending errgroup.Group
	sending.SetLimit(16)
	ticker := time.NewTicker(period / time.Duration(c.workers))
	defer ticker.Stop()
	began := time.Now()
	for range windows {
		peer, ours, start := c.cpuTime(c.peer), c.cpuTime(c.ours), time.Now()
		for ; time.Since(start) < window; <-ticker.C {
			sending.Go(func() error { return heartbeat(c.b.Context(), c.Kube, int(sent.Add(1))%c.workers) })
		}
		row.Peer = append(row.Peer, 100*float64(c.cpuTime(c.peer)-peer)/float64(time.Since(start)))
		row.Ours = append(row.Ours, 100*float64(c.cpuTime(c.ours)-ours)/float64(time.Since(start)))
	}
	require.NoError(c.b, sending.Wait())
	row.Measure = fmt.Sprintf("CPU, %% of a core: %d workers, each posting every %s (%.0f/s sent)", c.workers, period, float64(sent.Load())/time.Since(began).Seconds())
	return row
}

func (c *contest) cpuTime(operator *controlplane.Operator) time.Duration {
	used, err := process.CPUTime(operator.PID())
	require.NoError(c.b, err, operator.Log(20))
	return used
}

var heapAlloc = regexp.MustCompile(`# HeapAlloc = (\d+)`)

func (c *contest) liveHeap(operator *controlplane.Operator) float64 {
	_, profile, err := operator.Get(c.b.Context(), "/debug/pprof/heap?gc=1&debug=1", c.Config.BearerToken)
	require.NoError(c.b, err)
	size, err := strconv.ParseFloat(heapAlloc.FindStringSubmatch(profile)[1], 64)
	require.NoError(c.b, err)
	return size / (1 << 20)
}

func (c *contest) heap() figures.Row {
	return figures.Row{Measure: fmt.Sprintf("Live heap, MiB: %d workers", c.workers), Peer: []float64{c.liveHeap(c.peer)}, Ours: []float64{c.liveHeap(c.ours)}}
}
