package infrastructure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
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

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

var crds = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

var (
	// ErrNotSynced means that nothing is known yet. The guest is woken when that changes.
	ErrNotSynced = errors.New("the cache has yet to fill")
	// ErrUnknownKind means that no CRD of the kind meets the contract.
	ErrUnknownKind = errors.New("its kind is not supported")
)

// Object is an infrastructure object, and where it is served.
type Object struct {
	*unstructured.Unstructured
	Resource schema.GroupVersionResource
}

// CRD returns the name of the object's CustomResourceDefinition.
func (o *Object) CRD() string { return o.Resource.GroupResource().String() }

// Tracker watches each kind in each namespace only while some guest refers to it, and CRDs only while any guest does.
type Tracker struct {
	client dynamic.Interface
	wake   func(guest string)

	mu        sync.Mutex
	informers map[source]*informer
}

// NewTracker returns a tracker that calls wake with the key of a guest whose object may have changed.
func NewTracker(client dynamic.Interface, wake func(guest string)) *Tracker {
	return &Tracker{client: client, wake: wake, informers: map[source]*informer{}}
}

// Get returns the object from a cache, or nil if there is none. Before [Tracker.Watch] it returns [ErrNotSynced].
func (t *Tracker) Get(namespace string, ref v1alpha1.InfrastructureReference) (*Object, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	resource, err := t.resolve(ref)
	if err != nil {
		return nil, err
	}
	store, err := t.informers[source{resource: resource, namespace: namespace}].store()
	if err != nil {
		return nil, err
	}
	item, found, err := store.GetByKey(namespace + "/" + ref.Name)
	if !found {
		return nil, err
	}
	return &Object{Unstructured: item.(*unstructured.Unstructured), Resource: resource}, nil
}

func (t *Tracker) resolve(ref v1alpha1.InfrastructureReference) (none schema.GroupVersionResource, err error) {
	for _, label := range contractLabels {
		store, err := t.informers[source{resource: crds, selector: label}].store()
		if err != nil {
			return none, err
		}
		for _, item := range store.List() {
			switch d := item.(*definition); {
			case d.Spec.Group != ref.APIGroup || !strings.EqualFold(d.Spec.Names.Kind, ref.Kind):
			case d.Spec.Names.Kind != ref.Kind:
				return none, fmt.Errorf("%w: recreate the GuestCluster with kind %s", ErrUnknownKind, d.Spec.Names.Kind)
			case d.Spec.Scope != apiextensionsv1.NamespaceScoped:
				return none, fmt.Errorf("%w: it must be namespaced", ErrUnknownKind)
			case d.contractVersion() == "":
				return none, fmt.Errorf("%w: CRD %s needs a served version in label %s", ErrUnknownKind, d.Name, label)
			case d.Status.AcceptedNames.Kind != "": // Otherwise it is not served yet.
				return d.resource(d.contractVersion()), nil
			}
		}
	}
	labels := strings.Join(contractLabels, " or ")
	return none, fmt.Errorf("%w: it needs a CRD in group %s with the label %s", ErrUnknownKind, ref.APIGroup, labels)
}

// Watch starts the watches that the guest needs for ref, which may be nil, and ends those that no guest needs any more.
// The guest is NAMESPACE/NAME. A kind can be watched only once its CRD is known, so call it again on each wake.
func (t *Tracker) Watch(lifetime context.Context, guest string, ref *v1alpha1.InfrastructureReference) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var needed []source
	if ref != nil {
		for _, label := range contractLabels {
			needed = append(needed, source{resource: crds, selector: label})
		}
		if resource, err := t.resolve(*ref); err == nil {
			namespace, _, _ := strings.Cut(guest, "/")
			needed = append(needed, source{resource: resource, namespace: namespace})
		}
	}
	for _, s := range needed {
		if t.informers[s] == nil {
			t.informers[s] = t.startInformer(lifetime, s)
		}
	}
	for s, i := range t.informers {
		if !slices.Contains(needed, s) {
			i.guests.Delete(guest)
		} else if !i.guests.Has(guest) {
			i.guests.Insert(guest)
			t.wake(guest) // A watch that was already running may have had an event since the guest called Get.
		}
		if i.guests.Len() == 0 {
			i.stop()
			delete(t.informers, s)
		}
	}
}

// Fetch reads an object with no cache, whether or not its CRD still has the contract label.
// It returns nil if the object or the CRD is gone.
func Fetch(ctx context.Context, client dynamic.Interface, crd, namespace, name string) (*Object, error) {
	raw, err := client.Resource(crds).Get(ctx, crd, metav1.GetOptions{})
	if err != nil {
		return nil, kube.IgnoreNotFound(err, crd)
	}
	d, err := definitionOf(raw)
	if err != nil {
		return nil, err
	} else if len(d.served) == 0 {
		return nil, fmt.Errorf("CRD %s serves no version; serve one, or delete the CRD", crd)
	}
	resource := d.resource(cmp.Or(d.contractVersion(), d.served[0]))
	object, err := client.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, kube.IgnoreNotFound(err, name)
	}
	return &Object{Unstructured: object, Resource: resource}, nil
}

// source is what an informer watches.
type source struct {
	resource  schema.GroupVersionResource
	namespace string
	selector  string
}

// informer runs for as long as some guest needs it, and knows why it is not working.
type informer struct {
	cache.SharedIndexInformer
	stop    context.CancelFunc
	guests  sets.Set[string]
	failure atomic.Pointer[error]
}

// startInformer wakes the informer's guests whenever an object changes, the cache fills, or a failure begins or ends.
func (t *Tracker) startInformer(ctx context.Context, s source) *informer {
	i := &informer{guests: sets.New[string]()}
	i.failure.Store(new(error))
	changed := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for guest := range i.guests {
			t.wake(guest)
		}
	}
	setFailure := func(err error) {
		// A cache stays good through a change of API server, but not through the loss of the right to it.
		if err != nil && i.HasSynced() && !apierrors.IsForbidden(err) {
			return
		}
		before := *i.failure.Swap(&err)
		if (before == nil) != (err == nil) {
			changed()
		}
	}
	objects := t.client.Resource(s.resource).Namespace(s.namespace)
	i.SharedIndexInformer = cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = s.selector
			list, err := objects.List(ctx, options)
			if err != nil {
				setFailure(err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = s.selector
			events, err := objects.Watch(ctx, options)
			// A server that cannot stream a list is then asked for a plain one, unless it is busy or down.
			busyOrDown := apierrors.IsTooManyRequests(err) || utilnet.IsConnectionRefused(err)
			if err == nil || options.SendInitialEvents == nil || busyOrDown {
				setFailure(err)
			}
			return events, err
		},
	}, t.client), &unstructured.Unstructured{}, 0, cache.Indexers{})

	// These fail only on an informer that has started.
	_ = i.SetTransform(func(item any) (any, error) {
		if object, isRaw := item.(*unstructured.Unstructured); isRaw && s.resource == crds {
			return definitionOf(object)
		}
		return kube.DropUnusedFields(item)
	})
	_, _ = i.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { changed() },
		UpdateFunc: func(_, _ any) { changed() },
		DeleteFunc: func(any) { changed() },
	})
	// It logs nothing, because its failures are in the status of its guests.
	ctx, i.stop = context.WithCancel(klog.NewContext(ctx, logr.Discard()))
	go i.RunWithContext(ctx)
	go func() {
		if cache.WaitForCacheSync(ctx.Done(), i.HasSynced) {
			changed()
		}
	}()
	return i
}

// store returns the cache, or why it cannot be believed. The informer is nil if it has yet to be started.
func (i *informer) store() (cache.Store, error) {
	if i == nil {
		return nil, ErrNotSynced
	} else if err := *i.failure.Load(); err != nil {
		return nil, err
	} else if !i.HasSynced() {
		return nil, ErrNotSynced
	}
	return i.GetStore(), nil
}
