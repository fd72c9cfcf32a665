package guestcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster/internal/guestclient"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// These limit what one guest may cost the host.
const (
	concurrentNodes        = 4
	providerCallsPerSecond = 20
)

// muted keeps client-go from logging a Secret, or a guest's answers, which could quote its credentials.
func muted(ctx context.Context) context.Context { return klog.NewContext(ctx, logr.Discard()) }

// startCleanup runs node cleanup on one connection. Its budget is stored in the guest, so a restart does not reset it.
func (w *worker) startCleanup(ctx context.Context, client guestClient) {
	ctx, cancel := context.WithCancelCause(muted(ctx))
	w.cleanupCtx, w.cancelCleanup = ctx, cancel
	w.cleanupDone.Go(func() {
		defer cancel(nil)
		if err := w.runCleanup(ctx, cancel, client); !errors.Is(err, context.Canceled) {
			const text = "The guest answers, but its Nodes are not being watched: %v"
			w.setReachable(conditions.Found("NodesNotWatched", text, err), nil)
		}
	})
}

// runCleanup returns why it has ended.
func (w *worker) runCleanup(ctx context.Context, cancel context.CancelCauseFunc, client guestClient) error {
	provider, err := w.deps.Provider(w.guest)
	if err != nil {
		return err
	}
	nodes := newNodeCache(client, cancel)
	nodeController, err := nodelifecycle.New(w.cleanupConfig(), nodelifecycle.Dependencies{
		API: client, Nodes: nodes, Provider: limited(provider),
		Recorder: controller.NewLoggingRecorder("guest " + keyOf(w.guest)),
		OnSummary: func(summary nodelifecycle.Summary) {
			w.setReachable(asExpected("The guest answers, and its Nodes are being watched"), summary.Nodes)
		},
	})
	if err != nil {
		return err
	}
	nodes.start(ctx)
	nodeController.Run(ctx, 1) // It runs even if the context has ended, because only that releases its queues.
	return context.Cause(ctx)
}

func (w *worker) cleanupConfig() nodelifecycle.Config {
	spec := w.guest.Spec.NodeCleanup
	orDefault := func(d *metav1.Duration) time.Duration { return ptr.Deref(d, metav1.Duration{}).Duration }
	return nodelifecycle.Config{
		// A label that no Node could have selects none.
		Selector:     labels.SelectorFromValidatedSet(spec.NodeSelector),
		ControlPlane: spec.ControlPlane, DryRun: spec.DryRun,
		ConfirmFor: orDefault(spec.ConfirmFor), MinimumNodeAge: orDefault(spec.MinimumNodeAge),
		MaxDeletions: ptr.Deref(spec.MaxDeletions, intstr.IntOrString{}), BudgetPeriod: orDefault(spec.BudgetPeriod),
		RecheckPeriod: w.period, Concurrency: concurrentNodes,
	}
}

// limited keeps a guest with very many unready Nodes from flooding the host.
func limited(provider nodelifecycle.Provider) nodelifecycle.Provider {
	limiter := rate.NewLimiter(providerCallsPerSecond, 5*providerCallsPerSecond)
	return nodelifecycle.ProviderFunc(func(ctx context.Context, node *corev1.Node) (nodelifecycle.State, error) {
		if err := limiter.Wait(ctx); err != nil {
			return "", err
		}
		return provider.State(ctx, node)
	})
}

// These limit what one guest may put in the operator's memory, which the host's guard shares.
const (
	maxNodes     = 10_000
	maxNodeBytes = 32 << 20
	// entryBytes is about what a label or a taint costs besides its text.
	entryBytes  = 64
	listTimeout = time.Minute
)

var (
	errTooLarge = fmt.Errorf("there are more than %d, or their labels and taints exceed %d MiB; remove some",
		maxNodes, maxNodeBytes>>20)
	errNoWatch = errors.New("the credentials may not watch them; grant that right in the guest")
)

// guestClient is what cleanup uses of a connection to a guest.
type guestClient interface {
	nodelifecycle.API
	EachNode(context.Context, func(*corev1.Node)) (resourceVersion string, err error)
}

// nodeCache is an informer of a guest's Nodes that counts their size as they arrive.
type nodeCache struct {
	informer cache.SharedIndexInformer
	client   guestClient
	// giveUp ends node cleanup.
	giveUp context.CancelCauseFunc

	mu      sync.Mutex
	sizes   map[string]int
	total   int
	listErr error
}

func newNodeCache(client guestClient, giveUp context.CancelCauseFunc) *nodeCache {
	c := &nodeCache{client: client, giveUp: giveUp, sizes: map[string]int{}}
	listWatch := &cache.ListWatch{ListWithContextFunc: c.list, WatchFuncWithContext: c.watch}
	source := cache.ToListWatcherWithWatchListSemantics(listWatch, client)
	c.informer = cache.NewSharedIndexInformer(source, &corev1.Node{}, 0, cache.Indexers{})
	// These fail only on an informer that has started.
	_ = c.informer.SetTransform(c.trimAndCount)
	_, _ = c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: c.forget})
	return c
}

// start returns when the cache has filled, or when it has given up.
func (c *nodeCache) start(ctx context.Context) {
	// Nothing waits for the informer to end, because it sleeps out its back-off even when it is stopped.
	go c.informer.RunWithContext(ctx)
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	if !cache.WaitForCacheSync(ctx.Done(), c.informer.HasSynced) {
		c.mu.Lock()
		defer c.mu.Unlock()
		_, clause := guestclient.Describe(cmp.Or(c.listErr, ctx.Err()))
		c.giveUp(fmt.Errorf("it did not list them within %s: %s", listTimeout, clause))
	}
}

func (c *nodeCache) Informer() cache.SharedIndexInformer { return c.informer }
func (c *nodeCache) Lister() corelisters.NodeLister {
	return corelisters.NewNodeLister(c.informer.GetIndexer())
}

// list does its own paging, since the informer would gather every page before it trimmed one Node.
func (c *nodeCache) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	byName := map[string]*corev1.Node{}
	version, err := c.client.EachNode(ctx, func(node *corev1.Node) {
		trimmed, _ := c.trimAndCount(node) // It cannot fail.
		byName[node.Name] = trimmed.(*corev1.Node)
	})
	c.mu.Lock()
	c.listErr = err
	c.mu.Unlock()
	list := &corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: version}}
	for _, node := range byName {
		list.Items = append(list.Items, *node)
	}
	return list, err
}

func (c *nodeCache) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	events, err := c.client.CoreV1().Nodes().Watch(ctx, options)
	if apierrors.IsForbidden(err) {
		c.giveUp(errNoWatch)
	}
	return events, err
}

func (c *nodeCache) trimAndCount(item any) (any, error) {
	item, err := nodelifecycle.Trim(item)
	if node, isNode := item.(*corev1.Node); isNode {
		size := node.Size() + entryBytes*(len(node.Labels)+len(node.Spec.Taints))
		c.mu.Lock()
		defer c.mu.Unlock()
		c.total += size - c.sizes[node.Name]
		c.sizes[node.Name] = size
		if len(c.sizes) > maxNodes || c.total > maxNodeBytes {
			c.giveUp(errTooLarge)
		}
	}
	return item, err
}

func (c *nodeCache) forget(item any) {
	if name, err := cache.DeletionHandlingObjectToName(item); err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.total -= c.sizes[name.Name]
		delete(c.sizes, name.Name)
	}
}
