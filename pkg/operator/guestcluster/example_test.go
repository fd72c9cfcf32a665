package guestcluster_test

import (
	"context"

	"github.com/openshift/library-go/pkg/operator/events"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	"github.com/planeguard/planeguard/pkg/generated/informers/externalversions"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

func ExampleNew() {
	var (
		ctx      context.Context
		config   *rest.Config
		recorder events.Recorder
	)
	host, client := kubernetes.NewForConfigOrDie(config), versioned.NewForConfigOrDie(config)
	informers := externalversions.NewSharedInformerFactory(client, 0)
	controller, err := guestcluster.New(guestcluster.Config{}, guestcluster.Dependencies{
		Client:      host,
		GuestClient: client,
		Dynamic:     dynamic.NewForConfigOrDie(config),
		Recorder:    recorder,
		Provider: func(guest *v1alpha1.GuestCluster) (nodelifecycle.Provider, error) {
			spec := guest.Spec.NodeCleanup
			provider, err := hostpod.New(hostpod.Config{Namespace: guest.Namespace, MatchByName: spec.MatchByName}, host)
			if err != nil {
				return nil, err
			}
			return provider.WithMatchByNameSchemes(spec.MatchByNameSchemes)
		},
	}.WithInformers(informers))
	if err != nil {
		panic(err)
	}
	informers.Start(ctx.Done())
	controller.Run(ctx, 1)
}
