package scale

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	poolclient "github.com/planeguard/planeguard/pkg/generated/clientset/versioned/typed/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/generated/informers/externalversions"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/standin"
)

var (
	churnTime  = flag.Duration("churn-time", 5*time.Minute, "How long BenchmarkChurn edits, for each number of pools.")
	churnQuiet = flag.Duration("churn-quiet", 70*time.Second,
		"How long the operator must make no request to count as settled. The default outlasts a resync.")
)

const (
	churnGuards = 20
	// Every pool and every guard is edited once in editPeriod, and one Node comes and one goes.
	editPeriod    = 10 * time.Second
	settleLimit   = 10 * time.Minute
	measuredEdits = 20
	churnPort     = 28443
)

var controlPlaneLabel = map[string]string{"node-role.kubernetes.io/control-plane": ""}

// churnFigures are the costs that must grow no faster than the number of pools.
type churnFigures struct{ liveHeap, peakResident, cpuPerEdit, requestsPerEdit float64 }

func BenchmarkChurn(b *testing.B) {
	klog.SetLogger(logr.Discard())
	const few, many = 10, 100
	results := map[int]churnFigures{}
	for _, pools := range []int{few, many} {
		b.Run(fmt.Sprint(pools, "-pools"), func(b *testing.B) { results[pools] = runChurn(b, pools) })
	}
	require.Len(b, results, 2, "a ratio needs both runs")

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\nMEASURE\t%d POOLS\t%d POOLS\tRATIO\n", few, many)
	row := func(measure string, small, large float64) {
		fmt.Fprintf(table, "%s\t%.4g\t%.4g\t%.2f\n", measure, small, large, large/small)
		if small <= 0 || large/small > many/few {
			b.Errorf("%s: %g to %g is faster growth than that of the pools", measure, small, large)
		}
	}
	row("Live heap once settled, MiB", results[few].liveHeap, results[many].liveHeap)
	row("Peak resident memory, MiB", results[few].peakResident, results[many].peakResident)
	row("CPU per edit of one pool, ms", results[few].cpuPerEdit, results[many].cpuPerEdit)
	row("API requests per edit of one pool", results[few].requestsPerEdit, results[many].requestsPerEdit)
	require.NoError(b, table.Flush())
}

// churn is the operator's binary, and the spec that each pool and guard was last given.
type churn struct {
	*contest
	poolClient poolclient.VirtualIPPoolInterface
	// direct are pools made as objects, and spec has the others and the guards. Each has one editor.
	direct []v1alpha1.ManagedPool
	spec   v1alpha1.PlaneGuardSpec
	edits  atomic.Int64
}

func runChurn(b *testing.B, pools int) churnFigures {
	c := startChurn(b, churnGuards, pools)
	objects := c.objects()
	lostAddress := c.watchAddresses()

	ctx, end := b.Context(), time.Now().Add(*churnTime)
	var editors errgroup.Group
	editors.Go(func() error { return c.editPools(ctx, end) })
	editors.Go(func() error { return c.editPlaneGuard(ctx, end) })
	editors.Go(func() error { return c.disturbCluster(ctx, end) })
	require.NoError(b, editors.Wait())
	stopped := time.Now()

	require.NoError(b, cluster.Poll(ctx, settleLimit, c.specsAreInForce))
	inForce := time.Since(stopped)
	lastRequest := c.awaitQuiet(*churnQuiet)
	fmt.Printf("%d pools: %d edits; all in force %.1f s after the churn, last request after %.1f s\n",
		pools, c.edits.Load(), inForce.Seconds(), lastRequest.Sub(stopped).Seconds())

	// Kubernetes takes a minute to collect the pods of a deleted Node.
	_ = cluster.Poll(ctx, cluster.Patience, func() error { // The comparison below shows a failure.
		return cluster.Expect(slices.Equal(objects, c.objects()), "they differ")
	})
	require.Equal(b, objects, c.objects(), "an object was lost, replaced or left over")
	require.NoError(b, c.specsAreInForce())
	figures := c.measure()
	require.NoError(b, lostAddress())
	return figures
}

func startChurn(b *testing.B, guards, pools int) *churn {
	ctx := b.Context()
	base, masters := prepareContest(b, auditPolicy, controlPlaneLabel)
	c := &churn{contest: base, poolClient: base.PlaneGuard.PlaneguardV1alpha1().VirtualIPPools(cluster.OperatorNamespace)}
	for _, master := range masters {
		require.NoError(b, runChurnOperand(ctx, master))
	}
	for i := range guards {
		c.spec.Guards = append(c.spec.Guards, churnGuard(fmt.Sprint("g", i), 0))
	}
	for i := range pools {
		pool := v1alpha1.ManagedPool{Name: fmt.Sprint("p", i), Spec: churnPool(i, 0)}
		if i%10 == 0 {
			c.spec.VirtualIPPools = append(c.spec.VirtualIPPools, pool)
			continue
		}
		c.direct = append(c.direct, pool)
		object := &v1alpha1.VirtualIPPool{ObjectMeta: metav1.ObjectMeta{Name: pool.Name}, Spec: pool.Spec}
		_, err := c.poolClient.Create(ctx, object, metav1.CreateOptions{})
		require.NoError(b, err)
	}
	require.NoError(b, c.Apply(ctx, cluster.PlaneGuardWith()))
	require.NoError(b, c.savePlaneGuard(ctx, c.spec))
	var err error
	c.ours, err = c.StartOperator(ctx, planeguard, image)
	require.NoError(b, err)
	b.Cleanup(func() {
		if b.Failed() {
			fmt.Println(c.ours.Log(40))
		}
	})
	require.NoError(b, cluster.Poll(ctx, settleLimit, c.specsAreInForce))
	return c
}

func runChurnOperand(ctx context.Context, node *standin.Node) error {
	spec := standin.OperandSpec{Namespace: metav1.NamespaceDefault, Name: "server", Port: churnPort, Path: "/healthz"}
	_, err := node.RunOperand(ctx, spec)
	return err
}

// churnGuard has another image in each round, which the operator rolls out.
func churnGuard(name string, round int) v1alpha1.Guard {
	return v1alpha1.Guard{
		Name: name, Namespace: metav1.NamespaceDefault, Image: fmt.Sprint("example.com/guard:", round), MinReadySeconds: 1,
		Operands: []v1alpha1.Operand{{Name: "server", Probe: v1alpha1.Probe{Host: "NodeIP", Port: churnPort}}},
	}
}

// churnPool always has its first address. In each round a second comes or goes, and the advert interval changes.
func churnPool(index, round int) v1alpha1.VirtualIPPoolSpec {
	spec := v1alpha1.VirtualIPPoolSpec{
		Addresses: []string{fmt.Sprint("198.51.100.", 1+index)}, AdvertIntervalMilliseconds: int32(100 + 10*(round%900)),
	}
	if round%2 == 1 {
		spec.Addresses = append(spec.Addresses, fmt.Sprint("203.0.113.", 101+index))
	}
	return spec
}

func nextSpec(pool v1alpha1.ManagedPool, round int) v1alpha1.VirtualIPPoolSpec {
	var index int
	_, _ = fmt.Sscanf(pool.Name, "p%d", &index) // startChurn has given the name.
	return churnPool(index, round)
}

// patchSpec keeps trying while the API server restarts.
func patchSpec[S, T any](
	ctx context.Context, name string, spec S,
	patch func(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error),
) error {
	body, err := json.Marshal(map[string]S{"spec": spec})
	if err != nil {
		return err
	}
	return cluster.Poll(ctx, cluster.Patience, func() error {
		_, err := patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{})
		return err
	})
}

func (c *churn) savePlaneGuard(ctx context.Context, spec v1alpha1.PlaneGuardSpec) error {
	lists := map[string]any{"guards": spec.Guards, "virtualIPPools": spec.VirtualIPPools}
	return patchSpec(ctx, v1alpha1.PlaneGuardName, lists, c.PlaneGuard.PlaneguardV1alpha1().PlaneGuards().Patch)
}

// inTurns calls edit for each of count things once in every editPeriod, until the end.
func inTurns(end time.Time, count int, edit func(index, round int) error) error {
	ticker := time.NewTicker(editPeriod / time.Duration(count))
	defer ticker.Stop()
	for turn := 0; time.Now().Before(end); turn++ {
		if err := edit(turn%count, 1+turn/count); err != nil {
			return err
		}
		<-ticker.C
	}
	return nil
}

func (c *churn) editPools(ctx context.Context, end time.Time) error {
	return inTurns(end, len(c.direct), func(i, round int) error {
		c.edits.Add(1)
		c.direct[i].Spec = nextSpec(c.direct[i], round)
		return patchSpec(ctx, c.direct[i].Name, c.direct[i].Spec, c.poolClient.Patch)
	})
}

// editPlaneGuard also lists one more guard and one more pool, with new names in each round, and none at the end.
func (c *churn) editPlaneGuard(ctx context.Context, end time.Time) error {
	err := inTurns(end, churnGuards, func(i, round int) error {
		c.edits.Add(1)
		c.spec.Guards[i] = churnGuard(c.spec.Guards[i].Name, round)
		if i < len(c.spec.VirtualIPPools) {
			c.edits.Add(1)
			c.spec.VirtualIPPools[i].Spec = nextSpec(c.spec.VirtualIPPools[i], round)
		}
		name, spec := fmt.Sprint("temporary", round), c.spec.DeepCopy()
		addresses := v1alpha1.VirtualIPPoolSpec{Addresses: []string{fmt.Sprint("192.0.2.", 201+round%50)}}
		spec.Guards = append(spec.Guards, churnGuard(name, 0))
		spec.VirtualIPPools = append(spec.VirtualIPPools, v1alpha1.ManagedPool{Name: name, Spec: addresses})
		return c.savePlaneGuard(ctx, *spec)
	})
	return errors.Join(err, c.savePlaneGuard(ctx, c.spec))
}

// disturbCluster adds Nodes that every guard and pool covers, and deletes each when the next has come. It kills the
// API server after a third of the time, and again after two thirds.
func (c *churn) disturbCluster(ctx context.Context, end time.Time) error {
	var last *standin.Node
	removeLast := func() error {
		if last == nil {
			return nil
		}
		last.Stop()
		return c.Kube.CoreV1().Nodes().Delete(ctx, last.Name, metav1.DeleteOptions{})
	}
	restartsLeft := 2
	err := inTurns(end, 1, func(_, round int) error {
		node, err := c.machines.AddNode(ctx, fmt.Sprint("temporary", round), controlPlaneLabel)
		if err != nil {
			return err
		}
		err = errors.Join(runChurnOperand(ctx, node), removeLast())
		last = node
		if err != nil || restartsLeft == 0 || time.Until(end) > *churnTime*time.Duration(restartsLeft)/3 {
			return err
		}
		restartsLeft--
		return c.RestartAPIServer(ctx)
	})
	return errors.Join(err, removeLast(), cluster.Expect(restartsLeft < 2, "-churn-time is too short for a restart"))
}

// specsAreInForce checks the last edit of every pool and guard, and that the status tells of no other.
func (c *churn) specsAreInForce() error {
	time.Sleep(time.Second) // Its lists are large, and must not starve the operator.
	ctx := c.b.Context()
	planeGuard, err := c.PlaneGuard.PlaneguardV1alpha1().PlaneGuards().Get(ctx, v1alpha1.PlaneGuardName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	status := planeGuard.Status
	text, err := json.Marshal(status)
	if err != nil || status.ObservedGeneration != planeGuard.Generation || len(status.Guards) != len(c.spec.Guards) ||
		len(status.VirtualIPPools) != len(c.spec.VirtualIPPools) || bytes.Contains(text, []byte("emporary")) {
		return errors.Join(err, fmt.Errorf("the PlaneGuard's status is behind: %s", text))
	}
	for _, entry := range c.spec.Guards {
		g := c.Guard(c.b, entry.Namespace, entry.Name)
		if err := g.BudgetIs(2, 3); err != nil {
			return fmt.Errorf("guard %s: %w", entry.Name, err)
		}
		if nodes := g.NodesWhere(cluster.Runs(entry.Image)); len(nodes) != 3 {
			return fmt.Errorf("guard %s runs %s only on %v", entry.Name, entry.Image, nodes)
		}
	}
	for _, pool := range slices.Concat(c.direct, c.spec.VirtualIPPools) {
		if err := c.poolIsInForce(pool); err != nil {
			return fmt.Errorf("pool %s: %w", pool.Name, err)
		}
	}
	return nil
}

// poolIsInForce checks the pool's status, and the config that its agents would follow.
func (c *churn) poolIsInForce(want v1alpha1.ManagedPool) error {
	ctx := c.b.Context()
	pool, poolErr := c.poolClient.Get(ctx, want.Name, metav1.GetOptions{})
	config, configErr := c.Kube.CoreV1().ConfigMaps(cluster.OperatorNamespace).Get(ctx, want.Name+"-vip", metav1.GetOptions{})
	if err := errors.Join(poolErr, configErr); err != nil {
		return err
	}
	status, text := pool.Status, config.Data["config.json"]
	serving := status.Serving != nil && status.Serving.AdvertIntervalMilliseconds == want.Spec.AdvertIntervalMilliseconds &&
		equality.Semantic.DeepEqual(status.Serving.Addresses, want.Spec.Addresses)
	configured := cluster.HasAll(text, want.Spec.Addresses...) && strings.Contains(text, "203.0.113.") == (len(want.Spec.Addresses) > 1)
	return errors.Join(
		cluster.PoolIs(status, v1alpha1.PoolConfigured, metav1.ConditionTrue),
		cluster.Expect(serving && len(status.Addresses) == len(want.Spec.Addresses), "want %+v, have %+v", want.Spec, status),
		cluster.Expect(len(status.Nodes) == 3, "the nodes are %v", status.Nodes),
		cluster.Expect(configured, "want %v, but the agents' config is %s", want.Spec.Addresses, text))
}

// objects returns the kind, name and UID of every pool, and of everything that a pool or guard has made.
func (c *churn) objects() []string {
	list := func(args ...string) []string {
		const columns = "-o=custom-columns=:.kind,:.metadata.name,:.metadata.uid"
		out, err := c.Kubectl(c.b.Context(), append([]string{"get", "--all-namespaces", "--no-headers", columns}, args...)...)
		require.NoError(c.b, err)
		var objects []string
		for line := range strings.Lines(out) {
			objects = append(objects, strings.Join(strings.Fields(line), " "))
		}
		return objects
	}
	return slices.Concat(list("virtualippools"),
		list("pods,poddisruptionbudgets,serviceaccounts", "-l", "planeguard.dev/guard"),
		list("daemonsets,configmaps,serviceaccounts,roles,rolebindings", "-l", "planeguard.dev/vip"))
}

// watchAddresses follows every change of the pools. The function it returns fails if a pool has ever been without
// its first address, or has changed that address's router ID.
func (c *churn) watchAddresses() func() error {
	var failure atomic.Pointer[string]
	informer := externalversions.NewSharedInformerFactory(c.PlaneGuard, 0).Planeguard().V1alpha1().VirtualIPPools().Informer()
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
		old, pool := before.(*v1alpha1.VirtualIPPool), after.(*v1alpha1.VirtualIPPool)
		was, is := cluster.Entry(old.Status, pool.Spec.Addresses[0]), cluster.Entry(pool.Status, pool.Spec.Addresses[0])
		if was.Address != "" && is.VirtualRouterID != was.VirtualRouterID {
			failure.CompareAndSwap(nil, new(fmt.Sprintf("pool %s went from %+v to %+v", pool.Name, was, is)))
		}
	}})
	require.NoError(c.b, err)
	go informer.RunWithContext(c.b.Context())
	require.True(c.b, cache.WaitForCacheSync(c.b.Context().Done(), informer.HasSynced))
	return func() error {
		if text := failure.Load(); text != nil {
			return errors.New(*text)
		}
		return nil
	}
}

// awaitQuiet waits until the operator has stopped making requests, and returns the time of the last. The audit log
// has all of them but watches and the renewals of its Lease.
func (c *churn) awaitQuiet(quiet time.Duration) (last time.Time) {
	require.NoError(c.b, cluster.Poll(c.b.Context(), settleLimit, func() error {
		info, err := os.Stat(c.auditLog)
		if err != nil {
			return err
		}
		last = info.ModTime()
		return cluster.Expect(time.Since(last) > quiet, "the operator has not settled")
	}))
	return last
}

func (c *churn) requests() int {
	log, err := os.ReadFile(c.auditLog)
	require.NoError(c.b, err)
	return bytes.Count(log, []byte("\n"))
}

// measure edits one pool at a pace at which no two edits share a sync.
func (c *churn) measure() churnFigures {
	ctx, pool := c.b.Context(), c.direct[0]
	requests, cpu := c.requests(), c.cpuTime(c.ours)
	for i := range measuredEdits {
		// Each edit differs from the one before, and from whichever the churn has left.
		pool.Spec = nextSpec(pool, 800+i)
		require.NoError(c.b, patchSpec(ctx, pool.Name, pool.Spec, c.poolClient.Patch))
		cluster.Eventually(c.b, func() error { return c.poolIsInForce(pool) })
		time.Sleep(500 * time.Millisecond)
	}
	figures := churnFigures{
		cpuPerEdit:      (c.cpuTime(c.ours) - cpu).Seconds() * 1000 / measuredEdits,
		requestsPerEdit: float64(c.requests()-requests) / measuredEdits,
	}
	process, err := procfs.NewProc(c.ours.PID())
	require.NoError(c.b, err)
	status, err := process.NewStatus()
	require.NoError(c.b, err)
	figures.peakResident = float64(status.VmHWM) / (1 << 20)
	figures.liveHeap = c.liveHeap(c.ours)
	return figures
}
