package controller

import (
	"context"

	"github.com/openshift/library-go/pkg/controller/factory"
	"k8s.io/client-go/informers"
)

// Run starts the informers, and runs the controller until the context ends. It waits for the caches itself,
// because library-go would end the process after ten minutes.
func Run(ctx context.Context, controller factory.Controller, factories ...informers.SharedInformerFactory) {
	for _, caches := range factories {
		caches.Start(ctx.Done())
	}
	for _, caches := range factories {
		caches.WaitForCacheSync(ctx.Done())
	}
	controller.Run(ctx, 1)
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
