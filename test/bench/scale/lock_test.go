package scale

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/figures"
)

var measuredLocks = flag.Int("locks", 3, "How many locks BenchmarkLockCost measures, for each number of guards.")

// lockQuiet is how long the operator must make no request for its work on a lock to be over.
const lockQuiet = 3 * time.Second

// BenchmarkLockCost measures the operator's CPU time for one lock, from its request until it has been freed, above
// what it uses for its probes at any time. It fails if that grows faster than the number of guards.
func BenchmarkLockCost(b *testing.B) {
	klog.SetLogger(logr.Discard())
	const few, many = 3, 30
	var rows []figures.Row
	costs := map[int][]float64{}
	for _, guards := range []int{few, 10, many} {
		b.Run(fmt.Sprint(guards, "-guards"), func(b *testing.B) {
			c := startChurn(b, guards, 0)
			c.awaitQuiet(lockQuiet)
			idle := c.idleCores()
			var totals, lengths []float64
			for range *measuredLocks {
				began := time.Now()
				total := c.lockCost().Seconds()
				length := time.Since(began).Seconds()
				totals, lengths = append(totals, total), append(lengths, length)
				costs[guards] = append(costs[guards], total-idle*length)
			}
			rows = append(rows,
				figures.Row{Measure: fmt.Sprintf("CPU seconds for one lock under %d guards", guards), Ours: costs[guards]},
				figures.Row{Measure: "  With the idle CPU", Ours: totals},
				figures.Row{Measure: "  Idle CPU, % of a core", Ours: []float64{100 * idle}},
				figures.Row{Measure: "  Seconds that it is measured for", Ours: lengths})
		})
	}
	figures.Print("library-go", rows...)
	// Linear growth is on the limit, so only ranges that lie apart count.
	if len(costs[few]) > 0 && len(costs[many]) > 0 && slices.Min(costs[many]) > many/few*slices.Max(costs[few]) {
		b.Errorf("%.2f to %.2f is faster growth than that of the guards", costs[few], costs[many])
	}
}

func (c *churn) idleCores() float64 {
	before, began := c.cpuTime(c.ours), time.Now()
	time.Sleep(window)
	return float64(c.cpuTime(c.ours)-before) / float64(time.Since(began))
}

func (c *churn) lockCost() time.Duration {
	ctx, maintenance := c.b.Context(), c.Maintenance(planeguard)
	before := c.cpuTime(c.ours)
	require.NoError(c.b, maintenance.Exits(ctx, 0, "begin m1 --timeout "+settleLimit.String()))
	for _, entry := range c.spec.Guards {
		require.NoError(c.b, c.Guard(c.b, entry.Namespace, entry.Name).Evictable("m2", false), "Wrong grant: m1 is locked")
	}
	require.NoError(c.b, maintenance.Exits(ctx, 0, "end m1 --timeout "+settleLimit.String()))
	require.NoError(c.b, cluster.Poll(ctx, settleLimit, c.specsAreInForce))
	c.awaitQuiet(lockQuiet)
	return c.cpuTime(c.ours) - before
}
