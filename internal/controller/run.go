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
