package nodelifecycle_test

import (
	"context"
	"log"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// What a cloud provider's operator already has.
var (
	ctx        context.Context
	kubeClient kubernetes.Interface
	instances  cloudprovider.InstancesV2
)

func ExampleNew() {
	factory := informers.NewSharedInformerFactory(kubeClient, 0)
	controller, err := nodelifecycle.New(nodelifecycle.Config{DryRun: true}, nodelifecycle.Dependencies{
		Client:   kubeClient,
		Provider: nodelifecycle.FromInstancesV2(instances, nodelifecycle.ByProviderID),
		OnStatus: func(status nodelifecycle.Status) {
			for _, node := range status.Nodes {
				log.Println(node.Name, node.Reason, node.Message)
			}
		},
	}.WithInformers(factory))
	if err != nil {
		log.Fatal(err)
	}
	factory.Start(ctx.Done())
	controller.Run(ctx, 1)
}
