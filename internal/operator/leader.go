package operator

import (
	"cmp"
	"context"
	"errors"
	"sync"

	configclient "github.com/openshift/client-go/config/clientset/versioned"
	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/loglevel"
	"github.com/openshift/library-go/pkg/operator/status"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/operator/guardset"
	"github.com/planeguard/planeguard/internal/operator/metrics"
	"github.com/planeguard/planeguard/internal/operator/poolset"
	"github.com/planeguard/planeguard/internal/operator/version"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	"github.com/planeguard/planeguard/pkg/generated/informers/externalversions"
	ourinformers "github.com/planeguard/planeguard/pkg/generated/informers/externalversions/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

// leader is what the elected replica needs to run the controllers.
type leader struct {
	config      *rest.Config
	kube        kubernetes.Interface
	recorder    events.Recorder
	namespace   string
	image       string
	pullSecrets []string
	metrics     *metrics.Collector
	// pod is the name of this replica's, and "" outside a cluster.
	pod string
}

// run builds the controllers afresh, and runs them until this replica stops leading. Each waits only for its own
// caches, so that the guards start whatever else is missing.
func (l leader) run(ctx context.Context) error {
	client, clientErr := versioned.NewForConfig(l.config)
	configClient, configErr := configclient.NewForConfig(l.config)
	operator, operatorInformers, operatorErr := newOperatorClient(l.config)
	forServices := withProtobuf(l.config)
	forServices.Burst = 1000 // A new Service costs a write and an event, and hundreds may come at once.
	serviceKube, serviceErr := kubernetes.NewForConfig(forServices)
	anyKind, dynamicErr := dynamic.NewForConfig(l.config)
	if err := errors.Join(clientErr, configErr, operatorErr, serviceErr, dynamicErr); err != nil {
		return err
	}
	informers := externalversions.NewSharedInformerFactoryWithOptions(client, 0,
		externalversions.WithTweakListOptions(func(options *metav1.ListOptions) {
			if options.ResourceVersion == "0" { // A lagging API server could then give a spec that has been replaced.
				options.ResourceVersion = ""
			}
		}))
	resources := informers.Planeguard().V1alpha1()
	planeGuards := resources.PlaneGuards()
	poolConfig := vip.Config{
		Image: l.image, ImagePullSecrets: l.pullSecrets, Namespace: l.namespace, Labels: guardset.ManagedLabels,
	}
	managed := kube.NewInformers(l.kube, "", guardset.ManagedLabels.AsSelector())
	budgets := managed.Policy().V1().PodDisruptionBudgets()
	grants := kube.NewInformers(l.kube, l.namespace, kube.HasLabel(poolset.GrantsLabel))
	staticPods := kube.NewInformers(l.kube, protocol.StaticNamespace, kube.HasLabel(vip.Label))
	pools := poolset.New(poolset.Dependencies{
		Kube: l.kube, ServiceKube: serviceKube, Client: client, Operator: operator, Recorder: l.recorder,
		PlaneGuards: planeGuards, Pools: resources.VirtualIPPools(), Config: poolConfig, Dynamic: anyKind,
		Budgets: budgets, Grants: grants.Core().V1().ConfigMaps(), StaticPods: staticPods.Core().V1().Pods(),
	})
	guards := guardset.New(guardset.Dependencies{
		Kube: l.kube, Client: client, Operator: operator, Recorder: l.recorder,
		PlaneGuards: planeGuards, Budgets: budgets,
		DefaultImage: l.image, DefaultPullSecrets: l.pullSecrets,
		// OpenShift's release tooling names the version through the environment.
		Version:        cmp.Or(status.VersionForOperatorFromEnv(), version.String()),
		OthersUpToDate: pools.UpToDate, OnLock: pools.AwaitedMove,
	})
	guests, err := l.guestController(resources.GuestClusters(), operator)
	if err != nil {
		return err
	}

	defer l.metrics.Lead(resources)()
	informers.Start(ctx.Done())
	managed.Start(ctx.Done())
	grants.Start(ctx.Done())
	staticPods.Start(ctx.Done())
	operatorInformers.Start(ctx.Done())
	var running sync.WaitGroup
	for _, controller := range []factory.Controller{guards, pools, guests, newSummaryController(operator, l.recorder)} {
		running.Go(func() { controller.Run(ctx, 1) })
	}
	if l.pod != "" {
		running.Go(func() { l.keepReplicasApart(ctx) })
	}
	running.Go(func() {
		// library-go's controllers end the process, guards and all, if a cache stays empty for ten minutes.
		if cache.WaitForCacheSync(ctx.Done(), operator.Informer().HasSynced) {
			loglevel.NewClusterOperatorLoggingController(operator, l.recorder).Run(ctx, 1)
		}
	})
	o := openShift{client: configClient, operator: operator, planeGuards: planeGuards.Lister(), recorder: l.recorder}
	o.run(ctx, guards.SetTopology, append(poolConfig.RelatedObjects(), guestcluster.Config{}.RelatedObjects()...))
	running.Wait()
	return nil
}

// guestController has clients of its own, so that no number of guests can use up the guards' rate limit.
func (l leader) guestController(
	guests ourinformers.GuestClusterInformer, operator v1helpers.OperatorClient,
) (factory.Controller, error) {
	kube, kubeErr := kubernetes.NewForConfig(withProtobuf(l.config))
	client, clientErr := versioned.NewForConfig(l.config)
	anyKind, dynamicErr := dynamic.NewForConfig(l.config)
	// The controller limits each guest's requests, and a shared limit would let one guest delay the others.
	unlimited := withProtobuf(l.config)
	unlimited.QPS = -1
	machines, machinesErr := kubernetes.NewForConfig(unlimited)
	if err := errors.Join(kubeErr, clientErr, dynamicErr, machinesErr); err != nil {
		return nil, err
	}
	return guestcluster.New(guestcluster.Config{}, guestcluster.Dependencies{
		Client: kube, GuestClient: client, Dynamic: anyKind, Guests: guests, Operator: operator, Recorder: l.recorder,
		Provider: func(guest *v1alpha1.GuestCluster) (nodelifecycle.Provider, error) {
			spec := guest.Spec.NodeCleanup
			config := hostpod.Config{Namespace: guest.Namespace, MatchByName: spec.MatchByName}
			provider, err := hostpod.New(config, machines)
			if err != nil {
				return nil, err
			}
			return provider.WithMatchByNameSchemes(spec.MatchByNameSchemes)
		},
		Reserved: poolset.Listed,
	})
}

// sharedRecorder gives every controller the same recorder. library-go's starts a broadcaster for each and
// never stops it, and our controllers are rebuilt with every edit and every election.
type sharedRecorder struct{ events.Recorder }

func (r sharedRecorder) WithComponentSuffix(string) events.Recorder { return r }
