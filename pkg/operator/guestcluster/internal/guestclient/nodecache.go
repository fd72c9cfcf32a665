package guestclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// Interface is what node cleanup uses of a [Connection].
type Interface interface {
	nodelifecycle.API
	EachNode(context.Context, func(*corev1.Node)) (resourceVersion string, err error)
}

// nodeCache is an informer of a guest's Nodes that counts their size as they arrive.
type nodeCache struct {
	informer cache.SharedIndexInformer
	client   Interface
	giveUp   context.CancelCauseFunc

	mu      sync.Mutex
	sizes   map[string]int
	total   int
	listErr error
}

// WatchNodes starts an informer of the guest's Nodes. It calls giveUp, which must end the context, if they are over
// the limits, may not be watched, or are not listed in time.
func WatchNodes(ctx context.Context, client Interface, giveUp context.CancelCauseFunc) coreinformers.NodeInformer {
	c := &nodeCache{client: client, giveUp: giveUp, sizes: map[string]int{}}
	listWatch := &cache.ListWatch{ListWithContextFunc: c.list, WatchFuncWithContext: c.watch}
	source := cache.ToListWatcherWithWatchListSemantics(listWatch, client)
	c.informer = cache.NewSharedIndexInformer(source, &corev1.Node{}, 0, cache.Indexers{})
	// These fail only on an informer that has started.
	_ = c.informer.SetTransform(c.trimAndCount)
	_, _ = c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: c.forget})
	// Nothing waits for the informer to end, because it sleeps out its back-off even when it is stopped.
	go c.informer.RunWithContext(ctx)
	go c.requireSync(ctx)
	return c
}

func (c *nodeCache) requireSync(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	if !cache.WaitForCacheSync(ctx.Done(), c.informer.HasSynced) {
		c.mu.Lock()
		defer c.mu.Unlock()
		_, clause := Describe(cmp.Or(c.listErr, ctx.Err()))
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
		c.giveUp(errors.New("the credentials may not watch them; grant that right in the guest"))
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
			const text = "there are more than %d, or their labels and taints exceed %d MiB; remove some"
			c.giveUp(fmt.Errorf(text, maxNodes, maxNodeBytes>>20))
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
