package vip_test

import (
	"context"
	"log"

	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	"github.com/planeguard/planeguard/pkg/generated/informers/externalversions"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

// What a library-go operator already has, and a client for the pools.
var (
	ctx            context.Context
	kubeClient     kubernetes.Interface
	poolClient     versioned.Interface
	operatorClient v1helpers.OperatorClient
	recorder       events.Recorder
	clusterWide    informers.SharedInformerFactory
)

func ExampleNew() {
	pools := externalversions.NewSharedInformerFactory(poolClient, 0)
	objects := informers.NewSharedInformerFactoryWithOptions(kubeClient, 0,
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = vip.Label }))
	controller, err := vip.New(vip.Config{Image: "example.com/planeguard:v1", Namespace: "my-operator"}, vip.Dependencies{
		Client:     kubeClient,
		PoolClient: poolClient,
		Operator:   operatorClient,
		Recorder:   recorder,
	}.WithInformers(clusterWide, objects, pools))
	if err != nil {
		log.Fatal(err)
	}
	pools.Start(ctx.Done())
	objects.Start(ctx.Done())
	clusterWide.Start(ctx.Done())
	controller.Run(ctx, 1)
}
