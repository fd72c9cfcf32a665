package controller

import (
	"github.com/openshift/library-go/pkg/controller/factory"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// Trigger is one informer, and which of its events matter.
type Trigger struct {
	Informer factory.Informer
	// Concerns picks the objects. Nil means all.
	Concerns func(metav1.Object) bool
	// Changed picks the updates. Nil means all.
	Changed func(before, after metav1.Object) bool
	// Wake, if set, is called with the object's key, NAME or NAMESPACE/NAME, in place of the Triggers's.
	Wake func(key string)
	// Optional informers are not waited for, since one whose API is absent would never sync.
	Optional bool
}

// Triggers is all the triggers of a controller.
type Triggers []Trigger

// Optional returns triggers for informers that are not waited for, such as a conditional's.
func Optional(informers ...factory.Informer) Triggers {
	var set Triggers
	for _, informer := range informers {
		set = append(set, Trigger{Informer: informer, Optional: true})
	}
	return set
}

// required returns a check for each informer that must have synced before the controller runs.
func (s Triggers) required() []cache.InformerSynced {
	var checks []cache.InformerSynced
	for _, t := range s {
		if !t.Optional {
			checks = append(checks, t.Informer.HasSynced)
		}
	}
	return checks
}

type detachable interface {
	RemoveEventHandler(cache.ResourceEventHandlerRegistration) error
}

// attach feeds the loop from the informers until detach is called. library-go's factory never detaches its handlers,
// which would leak whenever a controller is replaced while its informers live on.
func (s Triggers) attach(l *Loop) (detach func()) {
	registrations := make([]cache.ResourceEventHandlerRegistration, len(s))
	for i, t := range s {
		var err error
		registrations[i], err = t.Informer.AddEventHandler(t.handler(func() { l.Enqueue(DefaultKey) }))
		if err != nil {
			l.logger.Error(err, "Cannot follow an informer", "controller", l.Name())
		}
	}
	return func() {
		for i, t := range s {
			if informer, ok := t.Informer.(detachable); ok && registrations[i] != nil {
				_ = informer.RemoveEventHandler(registrations[i]) // It fails only for another informer's handle.
			}
		}
	}
}

func (t Trigger) handler(wakeAll func()) cache.ResourceEventHandler {
	wake := func(item any) {
		if t.Wake == nil {
			wakeAll()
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
