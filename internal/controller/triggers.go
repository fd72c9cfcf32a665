package controller

import (
	"context"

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
	// Optional informers are not waited for. One whose API is absent would never sync, and library-go ends
	// the process over that.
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

// Awaited returns the informers that must have synced before the controller runs.
func (s Triggers) Awaited() []factory.Informer {
	var informers []factory.Informer
	for _, t := range s {
		if !t.Optional {
			informers = append(informers, t.Informer)
		}
	}
	return informers
}

type detachable interface {
	RemoveEventHandler(cache.ResourceEventHandlerRegistration) error
}

// Run calls wake once, and then for each event that matters until the context ends.
func (s Triggers) Run(ctx context.Context, wake func()) error {
	for _, t := range s {
		registration, err := t.Informer.AddEventHandler(t.handler(wake))
		if err != nil {
			return err
		}
		if informer, ok := t.Informer.(detachable); ok && registration != nil {
			defer informer.RemoveEventHandler(registration) //nolint:errcheck // It fails only for another informer's handle.
		}
	}
	wake()
	<-ctx.Done()
	return nil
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
