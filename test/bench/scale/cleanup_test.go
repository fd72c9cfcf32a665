package scale

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	cloudprovider "k8s.io/cloud-provider"
	upstream "k8s.io/cloud-provider/controllers/nodelifecycle"
	controllermetrics "k8s.io/component-base/metrics/prometheus/controllers"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/controlplane"
	"github.com/planeguard/planeguard/test/internal/figures"
)

// scriptedCloud is the provider that both controllers get.
type scriptedCloud struct {
	cloudprovider.Interface
	instances instances
}

type instances struct {
	cloudprovider.InstancesV2
	exists func(*corev1.Node) (bool, error)
}

func (c scriptedCloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return c.instances, true }
func (scriptedCloud) Instances() (cloudprovider.Instances, bool)       { return nil, false }

func (i instances) InstanceExists(_ context.Context, node *corev1.Node) (bool, error) {
	return i.exists(node)
}
func (instances) InstanceShutdown(context.Context, *corev1.Node) (bool, error) { return false, nil }

// side is one of the two controllers. Both run in this process, each with an informer of its own.
type side struct {
	transform cache.TransformFunc
	build     func(kubernetes.Interface, informers.SharedInformerFactory, scriptedCloud) (func(context.Context), error)
}

// upstreamSide has its default period.
var upstreamSide = side{build: func(client kubernetes.Interface, factory informers.SharedInformerFactory, cloud scriptedCloud) (func(context.Context), error) {
	controller, err := upstream.NewCloudNodeLifecycleController(factory.Core().V1().Nodes(), client, cloud, 5*time.Second)
	return func(ctx context.Context) { controller.Run(ctx, controllermetrics.NewControllerManagerMetrics("bench")) }, err
}}

func ourSide(config nodelifecycle.Config) side {
	return side{transform: nodelifecycle.Trim, build: func(client kubernetes.Interface, factory informers.SharedInformerFactory, cloud scriptedCloud) (func(context.Context), error) {
		controller, err := nodelifecycle.New(config, nodelifecycle.Dependencies{
			Client: client, Nodes: factory.Core().V1().Nodes(), Provider: nodelifecycle.FromInstancesV2(cloud.instances, nodelifecycle.ByProviderID),
		})
		return func(ctx context.Context) { controller.Run(ctx, 1) }, err
	}}
}

// arena is a control plane where only the benchmark changes Nodes.
type arena struct {
	*controlplane.ControlPlane
	b *testing.B
}

func newArena(b *testing.B) arena {
	klog.SetLogger(logr.Discard())
	plane, err := controlplane.Start(b.Context())
	require.NoError(b, err)
	b.Cleanup(plane.Stop)
	plane.ControllerManager.Kill()
	return arena{ControlPlane: plane, b: b}
}

// run returns once the cache has synced and the controller is started.
func (a arena) run(s side, exists func(*corev1.Node) (bool, error)) (stop func()) {
	factory := informers.NewSharedInformerFactoryWithOptions(a.Kube, 0, informers.WithTransform(s.transform))
	run, err := s.build(a.Kube, factory, scriptedCloud{instances: instances{exists: exists}})
	require.NoError(a.b, err)
	ctx, cancel := context.WithCancel(a.b.Context())
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	return func() {
		cancel()
		running.Wait()
		factory.Shutdown()
	}
}

func withID(node *corev1.Node) { node.Spec.ProviderID = "bench://" + node.Name }

func lost(node *corev1.Node) {
	node.Status.Conditions[len(node.Status.Conditions)-1].Status = corev1.ConditionUnknown
}

// BenchmarkCleanupScale has a tenth of the Nodes not Ready, and a provider that finds each in 100 ms.
func BenchmarkCleanupScale(b *testing.B) {
	a := newArena(b)
	var rows []figures.Row
	created := 0
	for _, nodes := range []int{500, 5000} {
		var creating errgroup.Group
		creating.SetLimit(8)
		for ; created < nodes; created++ {
			index, changes := created, []func(*corev1.Node){withID}
			if index%10 == 0 {
				changes = append(changes, lost)
			}
			creating.Go(func() error { return createWorker(b.Context(), a.Kube, index, changes...) })
		}
		require.NoError(b, creating.Wait())
		took, heap := figures.Row{Measure: fmt.Sprintf("%d Nodes: seconds to judge them all", nodes)}, figures.Row{Measure: fmt.Sprintf("%d Nodes: heap, MiB", nodes)}
		for range 3 {
			seconds, mebibytes := a.judgeAll(upstreamSide, nodes/10)
			took.Peer, heap.Peer = append(took.Peer, seconds), append(heap.Peer, mebibytes)
			seconds, mebibytes = a.judgeAll(ourSide(nodelifecycle.Config{}), nodes/10)
			took.Ours, heap.Ours = append(took.Ours, seconds), append(heap.Ours, mebibytes)
		}
		rows = append(rows, took, heap)
	}
	figures.Print("upstream", rows...)
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The second empties the pools.
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

func (a arena) judgeAll(s side, unready int) (seconds, mebibytes float64) {
	var mu sync.Mutex
	judged, done := map[string]bool{}, make(chan struct{})
	finish := sync.OnceFunc(func() { close(done) })
	before := liveHeap()
	defer a.run(s, func(node *corev1.Node) (bool, error) {
		select {
		case <-done:
		case <-time.After(100 * time.Millisecond):
		}
		mu.Lock()
		defer mu.Unlock()
		if judged[node.Name] = true; len(judged) == unready {
			finish()
		}
		return true, nil
	})()
	began := time.Now()
	<-done
	return time.Since(began).Seconds(), liveHeap() - before
}

// BenchmarkCleanupLatency measures from the end of the window, which starts with the first answer of Gone.
func BenchmarkCleanupLatency(b *testing.B) {
	const confirmFor = 2 * time.Second
	a := newArena(b)
	require.NoError(b, createWorker(b.Context(), a.Kube, 0, withID))
	answered := make(chan time.Time, 10)
	defer a.run(ourSide(nodelifecycle.Config{ConfirmFor: confirmFor, MinimumNodeAge: time.Second, MaxDeletions: intstr.FromInt32(100)}), func(node *corev1.Node) (bool, error) {
		time.Sleep(100 * time.Millisecond)
		if node.Name != workerName(0) {
			answered <- time.Now()
		}
		return node.Name == workerName(0), nil
	})()
	row := figures.Row{Measure: "Window ends: seconds until the Node is deleted"}
	for index := 1; index <= 10; index++ {
		require.NoError(b, createWorker(b.Context(), a.Kube, index, withID, lost))
		ends := (<-answered).Add(confirmFor)
		time.Sleep(time.Until(ends))
		cluster.Eventually(b, func() error {
			_, err := a.Kube.CoreV1().Nodes().Get(b.Context(), workerName(index), metav1.GetOptions{})
			return cluster.Expect(err != nil, "it is still there")
		})
		row.Ours = append(row.Ours, time.Since(ends).Seconds())
		<-answered
	}
	figures.Print("upstream", row)
}
