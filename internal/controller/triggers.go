package controller

import (
	"github.com/openshift/library-go/pkg/controller/factory"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/kube"
)

// Trigger is one informer, and which of its events matter.
type Trigger struct {
	Informer factory.Informer
	// Concerns picks the objects. Nil means all.
	Concerns func(metav1.Object) bool
	// Changed picks the updates. Nil means all.
	Changed func(before, after metav1.Object) bool
	// Wake, if set, is called with the object's key, NAME or NAMESPACE/NAME. Otherwise DefaultKey is synced.
	Wake func(key string)
	// Optional informers are not waited for, since one whose API is absent would never sync.
	Optional bool
}

// Triggers is all the triggers of a controller.
type Triggers []Trigger

// On returns a trigger for every event of each informer.
func On(informers ...factory.Informer) Triggers {
	return kube.Map(informers, func(informer factory.Informer) Trigger { return Trigger{Informer: informer} })
}

// attach feeds the loop from the informer until detach is called. library-go's factory never detaches its handlers,
// which would leak whenever a controller is replaced while its informers live on.
func (t Trigger) attach(l *Loop) (detach func()) {
	registration, err := t.Informer.AddEventHandler(t.handler(l))
	if err != nil {
		klog.FromContext(l.Lifetime).Error(err, "Cannot follow an informer", "controller", l.Name())
	}
	return func() {
		if informer, ok := t.Informer.(cache.SharedInformer); ok && registration != nil {
			_ = informer.RemoveEventHandler(registration) // It fails only for another informer's handle.
		}
	}
}

func (t Trigger) handler(l *Loop) cache.ResourceEventHandler {
	wake := func(item any) {
		if t.Wake == nil {
			l.Enqueue(DefaultKey)
		} else if name, err := cache.DeletionHandlingObjectToName(item); err == nil {
			t.Wake(name.String())
		}
	}
	return cache.FilteringResourceEventHandler{
		FilterFunc: func(item any) bool {
			object, isObject := item.(metav1.Object)
			return !isObject || t.Concerns == nil || t.Concerns(object) // Tombstones are rare, and all let through.
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: wake,
			UpdateFunc: func(before, after any) {
				if t.Changed == nil || t.Changed(before.(metav1.Object), after.(metav1.Object)) {
					wake(after)
				}
			},
			DeleteFunc: wake,
		},
	}
}
