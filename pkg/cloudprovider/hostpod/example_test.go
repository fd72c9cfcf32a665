package hostpod_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
)

var hostClient kubernetes.Interface

func ExampleNew() {
	provider, err := hostpod.New(hostpod.Config{Namespace: "blue"}, hostClient)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(provider.State(context.Background(), &corev1.Node{Spec: corev1.NodeSpec{ProviderID: "hostpod://blue/worker-0"}}))
}
