//go:build full

package etcd

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/figures"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// Half of each database is in use, which is about the most at which it is defragmented unasked.
const sizeMiB, inUseMiB = 500, 250

// fragment makes the files grow to this size, and leaves the same data in use.
func (a admin) fragment(mebibytes int64) {
	client := lab.Nodes[0].Etcd(a.t)
	for client.Size() < mebibytes<<20 {
		client.Overwrite(10)
	}
	client.Compact()
	a.await(lab.Nodes[0], "planeguard etcd defrag --dry-run --no-turns | grep -c Would", "3")
}

func (a admin) storeLiveData() {
	client := lab.Nodes[0].Etcd(a.t)
	client.Store(inUseMiB)
	a.t.Cleanup(func() { client.DeleteFillers(); client.Compact() })
}

// outages knows which members are out from etcd itself and from the drains that have returned, and not from planeguard.
type outages struct {
	t  testing.TB
	mu sync.Mutex
	// out has the members that are out, by the cause. ever has those that have been.
	out, ever map[string]sets.Set[string]
}

const drained, defragmented = "drained", "defragmented"

func (o *outages) set(cause, node string, isOut bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !isOut {
		o.out[cause].Delete(node)
		return
	}
	o.out[cause].Insert(node)
	o.ever[cause].Insert(node)
	if len(o.out[drained].Union(o.out[defragmented])) > 1 {
		o.t.Errorf("two members are out: %v", o.out)
	}
}

// watchOutages drains each member over and over, until stop is called.
func (a admin) watchOutages(drains bool) (stop func() *outages) {
	empty := func() map[string]sets.Set[string] { return map[string]sets.Set[string]{drained: {}, defragmented: {}} }
	o := &outages{t: a.t, out: empty(), ever: empty()}
	ctx, cancel := context.WithCancel(a.t.Context())
	var loops sync.WaitGroup
	for _, node := range lab.Nodes {
		loops.Go(func() {
			for controller.Sleep(ctx, 100*time.Millisecond) {
				o.set(defragmented, node.Name, node.IsDefragmenting(ctx))
			}
		})
		if drains {
			loops.Go(func() { a.keepDraining(ctx, node, o) })
		}
	}
	return func() *outages { cancel(); loops.Wait(); return o }
}

// keepDraining drains only the guard, so that the operator stays up however many nodes are cordoned.
func (a admin) keepDraining(ctx context.Context, node *kubeadm.Node, o *outages) {
	for ctx.Err() == nil {
		if _, err := node.Drain(ctx, node.Name, 10*time.Second, "--pod-selector=planeguard.dev/guard"); err == nil {
			o.set(drained, node.Name, true)
			controller.Sleep(ctx, 2*time.Second)
			o.set(drained, node.Name, false)
		}
		if err := cluster.Poll(a.t.Context(), cluster.Patience, func() error { return node.SetCordon(a.t.Context(), node.Name, false) }); err != nil {
			a.t.Error(err)
		}
		controller.Sleep(ctx, 15*time.Second)
	}
}

func TestDefragmentingBesideDrainsNeverHasTwoMembersOut(t *testing.T) {
	a := newAdmin(t)
	a.storeLiveData()
	a.fragment(sizeMiB)
	t.Log(a.run(lab.Nodes[0], "planeguard etcd status | sed -n 1,5p"))
	writer, stop := a.startWriter(), a.watchOutages(true)
	defrag := a.recipe("etcd: Defragment", 0)

	first, err := lab.Nodes[0].Start(shellWords(defrag)...)
	require.NoError(t, err)
	cluster.Eventually(t, func() error {
		return cluster.Expect(strings.Contains(first.Log(5), "Defragmenting"), "it printed:\n%s", first.Log(5))
	})
	require.NoError(t, lab.Nodes[0].Signal("planeguard", syscall.SIGKILL, "defrag"))
	t.Log(a.run(lab.Nodes[0], defrag, "Moving the leadership"))

	seen := stop()
	require.Len(t, seen.ever[defragmented], 3)
	require.NotEmpty(t, seen.ever[drained])
	a.run(lab.Nodes[0], defrag, "No member has enough to gain")
	a.AwaitCalm(3)
	writer.RequireNoneLost(servers()...)
}

func TestMembersAreDefragmentedUnattended(t *testing.T) {
	a := newAdmin(t)
	a.fragment(110)
	writer, stop := a.startWriter(), a.watchOutages(false)
	a.turnCareOn()
	a.await(lab.Nodes[0], "planeguard etcd defrag --dry-run", "No member has enough to gain")
	stop()
	a.AwaitCalm(3)
	writer.RequireNoneLost(servers()...)
}

// longestStall begins a write through the virtual IP every 50 ms while the script runs, so that one which etcd drops
// delays no other. It returns the longest time between two acknowledgements.
func (a admin) longestStall(script string) (milliseconds float64) {
	ctx, stop := context.WithCancel(a.t.Context())
	defer stop()
	var last, longest atomic.Int64
	acknowledge := func() {
		now := time.Now().UnixMicro()
		if gap := now - last.Swap(now); gap > longest.Load() {
			longest.Store(gap)
		}
	}
	last.Store(time.Now().UnixMicro())
	go func() {
		for controller.Sleep(ctx, 50*time.Millisecond) {
			go func() {
				patch := fmt.Appendf(nil, `{"data": {"now": "%d"}}`, time.Now().UnixNano())
				configMaps := lab.ViaEndpoint.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault)
				if _, err := configMaps.Patch(ctx, "clock", types.MergePatchType, patch, metav1.PatchOptions{}); err == nil {
					acknowledge()
				}
			}()
		}
	}()
	a.run(lab.Nodes[0], script)
	time.Sleep(time.Second)
	acknowledge()
	return float64(longest.Load()) / 1000
}

// BenchmarkDefragmentation defragments three members of 500 MiB with each command in turn.
func BenchmarkDefragmentation(b *testing.B) {
	a := newAdmin(b)
	a.storeLiveData()
	clock := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "clock"}}
	_, err := a.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(b.Context(), clock, metav1.CreateOptions{})
	require.NoError(b, err)
	const pki = "/etc/kubernetes/pki/etcd"
	etcdctl := fmt.Sprintf("etcdctl --endpoints https://127.0.0.1:2379 --cacert %s --cert %s.crt --key %[2]s.key --command-timeout 5m defrag --cluster",
		filepath.Join(pki, "ca.crt"), filepath.Join(pki, "healthcheck-client"))
	stall, took := figures.Row{Measure: "Longest write stall, ms"}, figures.Row{Measure: "Seconds in all"}
	idle := figures.Row{Measure: "Longest write stall in 10 s of no defragmentation, ms"}
	measure := func(script string, stalls, times *[]float64) {
		a.fragment(sizeMiB)
		a.AwaitCalm(3)
		began := time.Now()
		*stalls, *times = append(*stalls, a.longestStall(script)), append(*times, time.Since(began).Seconds())
	}
	for range 3 {
		measure(etcdctl, &stall.Peer, &took.Peer)
		measure("planeguard etcd defrag", &stall.Ours, &took.Ours)
	}
	idle.Ours = append(idle.Ours, a.longestStall("sleep 10"))
	figures.Print("etcdctl", stall, took, idle)
}
