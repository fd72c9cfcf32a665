package main

import (
	"context"
	"errors"
	"slices"

	configclient "github.com/openshift/client-go/config/clientset/versioned"
	configinformers "github.com/openshift/client-go/config/informers/externalversions"
	"github.com/openshift/library-go/pkg/controller/controllercmd"
	"github.com/openshift/library-go/pkg/operator/status"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/planeguard/planeguard/pkg/metrics"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/failover"
)

const leaseName = name + "-lock"

// leader is what the controllers share while this replica leads.
type leader struct {
	options
	*controllercmd.ControllerContext
	config  *rest.Config
	metrics *metrics.Collector

	kube             kubernetes.Interface
	operator         v1helpers.StaticPodOperatorClient
	informers        v1helpers.KubeInformersForNamespaces
	configInformers  configinformers.SharedInformerFactory
	unlessSingleNode conditional.Pair
}

// run keeps the operator connected, and one replica in charge, while a control-plane node dies.
func (o *options) run(ctx context.Context, cc *controllercmd.ControllerContext) error {
	lease := types.NamespacedName{Namespace: cc.OperatorNamespace, Name: leaseName}
	config, err := failover.Connect(ctx, cc.KubeConfig, lease)
	if err != nil {
		return err
	}
	collector := &metrics.Collector{}
	legacyregistry.CustomMustRegister(collector)
	return failover.WhileLeading(ctx, config, lease, func(ctx context.Context) error {
		l := leader{options: *o, ControllerContext: cc, config: config, metrics: collector}
		return l.run(ctx)
	})
}

func (l *leader) run(ctx context.Context) error {
	kube, kubeErr := kubernetes.NewForConfig(l.config)
	config, configErr := configclient.NewForConfig(l.config)
	operator, operatorInformers, operatorErr := newOperatorClient(l.config)
	if err := errors.Join(kubeErr, configErr, operatorErr); err != nil {
		return err
	}
	l.kube, l.operator = kube, operator
	l.informers = v1helpers.NewKubeInformersForNamespaces(kube, "", operand)
	l.configInformers = configinformers.NewSharedInformerFactory(config, 0)
	l.unlessSingleNode = conditional.UnlessSingleNode(l.configInformers.Config().V1().Infrastructures())

	versions := status.NewVersionGetter()
	controllers, err := l.staticPodControllers(ctx, versions)
	if err != nil {
		return err
	}
	guardObjects, guardErr := l.addGuard(ctx, controllers)
	extraObjects, extrasErr := l.addExtras(ctx, controllers)
	if err := errors.Join(guardErr, extrasErr); err != nil {
		return err
	}
	related := slices.Concat(guardObjects, extraObjects)
	controllers.WithController(status.NewClusterOperatorStatusController("kube-scheduler", related, config.ConfigV1(),
		l.configInformers.Config().V1().ClusterOperators(), operator, versions, l.EventRecorder, l.Clock), 1)

	l.informers.Start(ctx.Done())
	l.configInformers.Start(ctx.Done())
	operatorInformers.Start(ctx.Done())
	controllers.Start(ctx)
	return nil
}
