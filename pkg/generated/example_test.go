package generated_test

import (
	"context"
	"fmt"
	"log"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned/fake"
	"github.com/planeguard/planeguard/pkg/generated/informers/externalversions"
)

var config *rest.Config

func Example_clientset() {
	planeGuard, err := versioned.NewForConfigOrDie(config).PlaneguardV1alpha1().PlaneGuards().Get(context.Background(), v1alpha1.PlaneGuardName, metav1.GetOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(planeGuard.Status.Version)
}

func Example_informersAndListers() {
	ctx, cancel := context.WithCancel(context.Background())
	client := fake.NewSimpleClientset(&v1alpha1.VirtualIPPool{ObjectMeta: metav1.ObjectMeta{Namespace: "blue", Name: "api"}})
	informers := externalversions.NewSharedInformerFactory(client, 0)
	pools := informers.Planeguard().V1alpha1().VirtualIPPools().Lister()
	informers.Start(ctx.Done())
	informers.WaitForCacheSync(ctx.Done())
	pool, err := pools.VirtualIPPools("blue").Get("api")
	cancel()
	fmt.Println(pool.Name, err)
	// Output: api <nil>
}
