package infrastructure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

var crds = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

var (
	// ErrNotSynced means that the answer is on its way.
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

// Tracker watches each kind in each namespace only while some user refers to it, and CRDs only while anyone does.
type Tracker struct {
	client dynamic.Interface
	// lifetime ends every watch.
	lifetime context.Context
	wake     func(user string)

	mu    sync.Mutex
	feeds map[source]*feed
}

// NewTracker returns a tracker that calls wake for a user whose object may have changed.
func NewTracker(lifetime context.Context, client dynamic.Interface, wake func(user string)) *Tracker {
	return &Tracker{client: client, lifetime: lifetime, wake: wake, feeds: map[source]*feed{}}
}

// Follow returns the object from a cache, or nil if there is none, and keeps watching it for the user.
func (t *Tracker) Follow(user, namespace string, ref v1alpha1.InfrastructureReference) (*Object, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var used []source
	defer func() { t.releaseAllBut(user, used) }()
	use := func(s source) *feed {
		if t.feeds[s] == nil {
			t.feeds[s] = startFeed(t.lifetime, t.client, s, func() { t.wakeUsers(s) })
		}
		used = append(used, s)
		return t.feeds[s]
	}

	var labelled []*feed
	for _, label := range contractLabels {
		labelled = append(labelled, use(source{resource: crds, selector: label}))
	}
	resource, err := resolve(labelled, ref)
	if err != nil {
		return nil, err
	}
	store, err := use(source{resource: resource, namespace: namespace}).store()
	if err != nil {
		return nil, err
	}
	item, found, err := store.GetByKey(namespace + "/" + ref.Name)
	if !found {
		return nil, err
	}
	return &Object{Unstructured: item.(*unstructured.Unstructured), Resource: resource}, nil
}

func resolve(labelled []*feed, ref v1alpha1.InfrastructureReference) (none schema.GroupVersionResource, err error) {
	for _, f := range labelled {
		store, err := f.store()
		if err != nil {
			return none, err
		}
		for _, item := range store.List() {
			switch d := item.(*definition); {
			case d.Spec.Group != ref.APIGroup || !strings.EqualFold(d.Spec.Names.Kind, ref.Kind):
			case d.Spec.Names.Kind != ref.Kind:
				return none, fmt.Errorf("%w: it is spelled %s", ErrUnknownKind, d.Spec.Names.Kind)
			case d.Spec.Scope != apiextensionsv1.NamespaceScoped:
				return none, fmt.Errorf("%w: it is not namespaced", ErrUnknownKind)
			case d.contractVersion() == "":
				return none, fmt.Errorf("%w: the contract label of CRD %s names no served version", ErrUnknownKind, d.Name)
			case d.Status.AcceptedNames.Kind != "": // Otherwise it is not served yet.
				return d.resource(d.contractVersion()), nil
			}
		}
	}
	return none, fmt.Errorf("%w: group %s has no such CRD with the label %s", ErrUnknownKind, ref.APIGroup, strings.Join(contractLabels, " or "))
}

// Release ends every watch that only this user needs.
func (t *Tracker) Release(user string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.releaseAllBut(user, nil)
}

func (t *Tracker) releaseAllBut(user string, used []source) {
	for s, f := range t.feeds {
		if slices.Contains(used, s) {
			f.users.Insert(user)
		} else if f.users.Delete(user).Len() == 0 {
			f.stop()
			delete(t.feeds, s)
		}
	}
}

// wakeUsers does not block, because Follow holds the lock while it asks an informer, which may be the caller.
func (t *Tracker) wakeUsers(s source) {
	go func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if f := t.feeds[s]; f != nil {
			for user := range f.users {
				t.wake(user)
			}
		}
	}()
}

// Fetch reads an object with no cache, whether or not its CRD still has the contract label.
// It returns nil if the object or the CRD is gone.
func Fetch(ctx context.Context, client dynamic.Interface, crd, namespace, name string) (*Object, error) {
	raw, err := client.Resource(crds).Get(ctx, crd, metav1.GetOptions{})
	if isGone(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	d, err := definitionOf(raw)
	if err != nil {
		return nil, err
	}
	version := cmp.Or(d.contractVersion(), d.highestServed(func(string) bool { return true }))
	if version == "" {
		return nil, fmt.Errorf("CRD %s serves no version", crd)
	}
	object, err := client.Resource(d.resource(version)).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if isGone(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &Object{Unstructured: object, Resource: d.resource(version)}, nil
}

// isGone distrusts a bare 404, which a proxy can give, or an API server that has yet to serve the kind.
func isGone(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}
