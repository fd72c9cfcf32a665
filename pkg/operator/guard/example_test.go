package guard_test

import (
	"context"
	"fmt"
	"log"

	configinformers "github.com/openshift/client-go/config/informers/externalversions"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/staticpod"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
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
	builder                     staticpod.Builder
	image                       string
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
		Client:      kubeClient,
		Operator:    operatorClient,
		Recorder:    recorder,
		Conditional: conditional.UnlessSingleNode(configInformers.Config().V1().Infrastructures()),
	}.WithInformers(clusterWide, inOurNamespace))
	if err != nil {
		log.Fatal(err)
	}
	clusterWide.Start(ctx.Done())
	inOurNamespace.Start(ctx.Done())
	configInformers.Start(ctx.Done())
	controller.Run(ctx, 1)
}

func ExampleDropInWithPolicy() {
	const namespace = "openshift-kube-scheduler"
	// With an empty port, the builder makes no guard of its own.
	controllers, err := builder.WithPodDisruptionBudgetGuard(namespace+"-operator", "kube-scheduler-operator", "", "", nil, nil).ToControllers()
	if err != nil {
		log.Fatal(err)
	}
	config := guard.DropInWithPolicy(namespace, "openshift-kube-scheduler", image,
		labels.Set{"app": "openshift-kube-scheduler"}.AsSelector(), 10259, "healthz", new(policyv1.AlwaysAllow))
	controller, err := guard.New(config, guard.Dependencies{
		Client: kubeClient, Operator: operatorClient, Recorder: recorder,
		Conditional: conditional.UnlessSingleNode(configInformers.Config().V1().Infrastructures()),
	}.WithInformers(clusterWide, inOurNamespace))
	if err != nil {
		log.Fatal(err)
	}
	controllers.WithController(controller, 1)
}

func ExampleReserve() {
	config := guard.Config{Name: "etcd", Namespace: "openshift-etcd"}
	reservation := guard.Reservation{Node: "master-0", Owner: "installer", Reason: "revision 7"}
	verdict, err := guard.Reserve(ctx, kubeClient, config, reservation)
	if err != nil || !verdict.Allowed {
		fmt.Println("not restarting etcd on master-0 yet:", verdict.Reason, err)
		return
	}
	// Restart etcd here.
	if err := guard.EndReservation(ctx, kubeClient, config, reservation); err != nil {
		log.Fatal(err)
	}
}

func ExampleMayDisrupt() {
	verdict, err := guard.MayDisrupt(ctx, kubeClient, guard.Config{Name: "etcd", Namespace: "openshift-etcd"}, "master-0")
	if err != nil || !verdict.Allowed {
		fmt.Println("not restarting etcd on master-0 yet:", verdict.Reason, err)
	}
}
