package infrastructure

import (
	"context"
	"sync/atomic"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// source is what a feed watches.
type source struct {
	resource  schema.GroupVersionResource
	namespace string
	selector  string
}

// feed is an informer that runs for as long as it has users, and knows why it is not working.
type feed struct {
	informer cache.SharedIndexInformer
	stop     context.CancelFunc
	users    sets.Set[string]
	failure  atomic.Pointer[error]
}

// startFeed calls changed whenever what the feed knows changes.
func startFeed(ctx context.Context, client dynamic.Interface, s source, changed func()) *feed {
	f := &feed{users: sets.New[string]()}
	note := func(err error) {
		// A cache outlasts a change of API server, but not the loss of the right to it.
		if err != nil && f.informer.HasSynced() && !apierrors.IsForbidden(err) {
			return
		}
		if before := f.failure.Swap(&err); (before == nil || *before == nil) != (err == nil) {
			changed()
		}
	}
	objects := client.Resource(s.resource).Namespace(s.namespace)
	f.informer = cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = s.selector
			list, err := objects.List(ctx, options)
			if err != nil {
				note(err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = s.selector
			events, err := objects.Watch(ctx, options)
			// A server that cannot stream a list is then asked for a plain one, unless it is busy or down.
			if err == nil || options.SendInitialEvents == nil || apierrors.IsTooManyRequests(err) || utilnet.IsConnectionRefused(err) {
				note(err)
			}
			return events, err
		},
	}, client), &unstructured.Unstructured{}, 0, cache.Indexers{})

	// These fail only on an informer that has started.
	_ = f.informer.SetTransform(func(item any) (any, error) {
		object, isRaw := item.(*unstructured.Unstructured)
		if isRaw && s.resource == crds {
			return definitionOf(object)
		} else if isRaw {
			object.SetManagedFields(nil)
		}
		return item, nil
	})
	_, _ = f.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
	})
	// Its failures are in the status of its users.
	ctx, f.stop = context.WithCancel(klog.NewContext(ctx, logr.Discard()))
	go f.informer.RunWithContext(ctx)
	go func() {
		if cache.WaitForCacheSync(ctx.Done(), f.informer.HasSynced) {
			changed()
		}
	}()
	return f
}

// store returns the cache, or why it cannot be believed.
func (f *feed) store() (cache.Store, error) {
	if failure := f.failure.Load(); failure != nil && *failure != nil {
		return nil, *failure
	} else if !f.informer.HasSynced() {
		return nil, ErrNotSynced
	}
	return f.informer.GetStore(), nil
}
