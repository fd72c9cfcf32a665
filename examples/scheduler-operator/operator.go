package main

import (
	"context"
	"errors"
	"slices"

	configclient "github.com/openshift/client-go/config/clientset/versioned"
	configinformers "github.com/openshift/client-go/config/informers/externalversions"
	"github.com/openshift/library-go/pkg/controller/controllercmd"
	"github.com/openshift/library-go/pkg/controller/manager"
	"github.com/openshift/library-go/pkg/operator/status"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	"github.com/planeguard/planeguard/pkg/generated/informers/externalversions"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

// operand is the namespace, name and label of the static pod.
const operand = "openshift-kube-scheduler"

// cleanupConfig asks for a dry run, because an example should not delete Nodes.
var cleanupConfig = nodelifecycle.Config{DryRun: true}

type options struct{ guardImage, vipImage, machineNamespace string }

func (o *options) run(ctx context.Context, cc *controllercmd.ControllerContext) error {
	kube, kubeErr := kubernetes.NewForConfig(cc.ProtoKubeConfig)
	config, configErr := configclient.NewForConfig(cc.KubeConfig)
	pools, poolsErr := versioned.NewForConfig(cc.KubeConfig)
	operator, operatorInformers, operatorErr := newOperatorClient(cc.KubeConfig)
	// The workers are pods of this same cluster. Any nodelifecycle.Provider can replace hostpod.
	machines, machinesErr := hostpod.New(hostpod.Config{Namespace: o.machineNamespace}, kube)
	if err := errors.Join(kubeErr, configErr, poolsErr, operatorErr, machinesErr); err != nil {
		return err
	}
	clusterWide := informers.NewSharedInformerFactory(kube, 0)
	nodes := clusterWide.Core().V1().Nodes()
	operandInformers := informers.NewSharedInformerFactoryWithOptions(kube, 0, informers.WithNamespace(operand))
	poolObjects := informers.NewSharedInformerFactoryWithOptions(kube, 0,
		informers.WithTweakListOptions(func(list *metav1.ListOptions) { list.LabelSelector = vip.Label }))
	poolInformers := externalversions.NewSharedInformerFactory(pools, 0)
	configInformers := configinformers.NewSharedInformerFactory(config, 0)
	unlessSingleNode := conditional.UnlessSingleNode(configInformers.Config().V1().Infrastructures())

	operandPods := labels.Set{"app": operand}.AsSelector()
	guardConfig := guard.DropIn(operand, operand, o.guardImage, operandPods, 10259, "healthz")
	guardConfig.UnhealthyPodEvictionPolicy = policyv1.AlwaysAllow
	guards, guardErr := guard.New(guardConfig, guard.Dependencies{
		Client: kube, Operator: operator, Recorder: cc.EventRecorder, Conditional: unlessSingleNode,
	}.WithInformers(clusterWide, operandInformers))

	vipConfig := vip.Config{Image: o.vipImage, Namespace: cc.OperatorNamespace}
	addresses, vipErr := vip.New(vipConfig, vip.Dependencies{
		Client: kube, PoolClient: pools, Operator: operator, Recorder: cc.EventRecorder, Conditional: unlessSingleNode,
		Pools: poolInformers.Planeguard().V1alpha1().VirtualIPPools(), Nodes: nodes, Objects: poolObjects,
	})

	cleanup, cleanupErr := nodelifecycle.New(cleanupConfig, nodelifecycle.Dependencies{
		Client: kube, Operator: operator, Recorder: cc.EventRecorder, Conditional: unlessSingleNode,
		Provider: machines, Nodes: nodes,
	})
	if err := errors.Join(guardErr, vipErr, cleanupErr); err != nil {
		return err
	}

	related := slices.Concat(guardConfig.RelatedObjects(), vipConfig.RelatedObjects(), cleanupConfig.RelatedObjects())
	clusterOperators := configInformers.Config().V1().ClusterOperators()
	clusterOperator := status.NewClusterOperatorStatusController("kube-scheduler", related, config.ConfigV1(),
		clusterOperators, operator, status.NewVersionGetter(), cc.EventRecorder, cc.Clock)

	for _, factory := range []interface{ Start(<-chan struct{}) }{
		clusterWide, operandInformers, poolObjects, poolInformers, configInformers, operatorInformers,
	} {
		factory.Start(ctx.Done())
	}
	manager.NewControllerManager().WithController(guards, 1).WithController(addresses, 1).
		WithController(cleanup, 1).WithController(clusterOperator, 1).Start(ctx)
	return nil
}
