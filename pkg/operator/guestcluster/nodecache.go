package guestcluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// What one guest may put in the operator's memory, which also holds the host's guard.
const (
	maxNodes     = 10_000
	maxNodeBytes = 32 << 20
	// entryBytes is about what a label or a taint costs besides its text.
	entryBytes  = 64
	listTimeout = time.Minute
)

var (
	errTooLarge = fmt.Errorf("it has more than %d of them, or more than %d MiB of their labels and taints", maxNodes, maxNodeBytes>>20)
	errNoList   = fmt.Errorf("it did not list them within %s", listTimeout)
	errNoWatch  = errors.New("the credentials may not watch them")
)

// guestClient is a connection to a guest.
type guestClient interface {
	kubernetes.Interface
	EachNode(context.Context, func(*corev1.Node)) (resourceVersion string, err error)
}

// nodeCache is an informer of a guest's Nodes that weighs them as they arrive.
type nodeCache struct {
	informer cache.SharedIndexInformer
	client   guestClient
	giveUp   context.CancelCauseFunc

	mu    sync.Mutex
	sizes map[string]int
	total int
}

func newNodeCache(client guestClient, giveUp context.CancelCauseFunc) *nodeCache {
	c := &nodeCache{client: client, giveUp: giveUp, sizes: map[string]int{}}
	source := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{ListWithContextFunc: c.list, WatchFuncWithContext: c.watch}, client)
	c.informer = cache.NewSharedIndexInformer(source, &corev1.Node{}, 0, cache.Indexers{})
	// These fail only on an informer that has started.
	_ = c.informer.SetTransform(c.trimAndWeigh)
	_, _ = c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: c.forget})
	return c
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
		trimmed, _ := c.trimAndWeigh(node) // It cannot fail.
		byName[node.Name] = trimmed.(*corev1.Node)
	})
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

func (c *nodeCache) trimAndWeigh(item any) (any, error) {
	item, err := nodelifecycle.Trim(item)
	if node, isNode := item.(*corev1.Node); isNode {
		size := node.Size() + entryBytes*(len(node.Labels)+len(node.Spec.Taints))
		c.mu.Lock()
		defer c.mu.Unlock()
		c.total += size - c.sizes[node.Name]
		if c.sizes[node.Name] = size; len(c.sizes) > maxNodes || c.total > maxNodeBytes {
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
