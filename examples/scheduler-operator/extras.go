package main

import (
	"context"
	"errors"

	configv1 "github.com/openshift/api/config/v1"
	"github.com/openshift/library-go/pkg/controller/manager"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"

	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	"github.com/planeguard/planeguard/pkg/generated/informers/externalversions"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

// cleanupConfig asks for a dry run, because an example should not delete Nodes.
var cleanupConfig = nodelifecycle.Config{DryRun: true}

// addExtras adds virtual IPs and node cleanup, and returns their objects for the ClusterOperator.
func (l *leader) addExtras(
	ctx context.Context, controllers manager.ControllerManager,
) ([]configv1.ObjectReference, error) {
	pools, poolsErr := versioned.NewForConfig(l.config)
	// The workers are pods of this same cluster. Any nodelifecycle.Provider can replace hostpod.
	machines, machinesErr := hostpod.New(hostpod.Config{Namespace: l.machineNamespace}, l.kube)
	if err := errors.Join(poolsErr, machinesErr); err != nil {
		return nil, err
	}
	clusterWide, resources := l.informers.InformersFor(""), externalversions.NewSharedInformerFactory(pools, 0)
	labelled := informers.NewSharedInformerFactoryWithOptions(l.kube, 0,
		informers.WithTweakListOptions(func(list *metav1.ListOptions) { list.LabelSelector = vip.Label }))

	vipConfig := vip.Config{Image: l.vipImage, Namespace: l.OperatorNamespace}
	addresses, vipErr := vip.New(vipConfig, vip.Dependencies{
		Client: l.kube, PoolClient: pools, Operator: l.operator, Recorder: l.EventRecorder,
		Conditional: l.unlessSingleNode,
	}.WithInformers(clusterWide, labelled, resources))
	cleanup, cleanupErr := nodelifecycle.New(cleanupConfig, nodelifecycle.Dependencies{
		Client: l.kube, Provider: machines, Operator: l.operator, Recorder: l.EventRecorder,
		Conditional: l.unlessSingleNode,
	}.WithInformers(clusterWide))
	if err := errors.Join(vipErr, cleanupErr); err != nil {
		return nil, err
	}
	l.metrics.AddPools(ctx, resources.Planeguard().V1alpha1().VirtualIPPools().Lister())
	labelled.Start(ctx.Done())
	resources.Start(ctx.Done())
	controllers.WithController(addresses, 1).WithController(cleanup, 1)
	return append(vipConfig.RelatedObjects(), cleanupConfig.RelatedObjects()...), nil
}
