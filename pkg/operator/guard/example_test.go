package guard_test

import (
	"context"
	"fmt"
	"log"

	configinformers "github.com/openshift/client-go/config/informers/externalversions"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// What a library-go operator already has.
var (
	ctx                         context.Context
	kubeClient                  kubernetes.Interface
	operatorClient              v1helpers.OperatorClient
	recorder                    events.Recorder
	clusterWide, inOurNamespace informers.SharedInformerFactory
	configInformers             configinformers.SharedInformerFactory
)

func ExampleNew() {
	controller, err := guard.New(guard.Config{
		Name:      "kube-scheduler",
		Namespace: "openshift-kube-scheduler",
		Image:     "example.com/pause:1",
		Operands: []guard.Operand{{
			Name:     "scheduler",
			Selector: labels.SelectorFromSet(labels.Set{"app": "openshift-kube-scheduler"}),
			Probe:    guard.Probe{Port: 10259},
		}},
	}, guard.Dependencies{
		Client:          kubeClient,
		Operator:        operatorClient,
		Recorder:        recorder,
		Nodes:           []coreinformers.NodeInformer{clusterWide.Core().V1().Nodes()},
		Pods:            []coreinformers.PodInformer{inOurNamespace.Core().V1().Pods()},
		Budgets:         inOurNamespace.Policy().V1().PodDisruptionBudgets(),
		ServiceAccounts: inOurNamespace.Core().V1().ServiceAccounts(),
		Conditional:     conditional.UnlessSingleNode(configInformers.Config().V1().Infrastructures()),
	})
	if err != nil {
		log.Fatal(err)
	}
	clusterWide.Start(ctx.Done())
	inOurNamespace.Start(ctx.Done())
	configInformers.Start(ctx.Done())
	controller.Run(ctx, 1)
}

func ExampleMayDisrupt() {
	verdict, err := guard.MayDisrupt(ctx, kubeClient, guard.Config{Name: "etcd", Namespace: "openshift-etcd"}, "master-0")
	if err != nil || !verdict.Allowed {
		fmt.Println("not restarting etcd on master-0 yet:", verdict.Reason, err)
	}
}
