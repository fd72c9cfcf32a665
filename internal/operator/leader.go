package operator

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/loglevel"
	"github.com/openshift/library-go/pkg/operator/status"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/planeguard/planeguard/internal/operator/guardset"
	"github.com/planeguard/planeguard/internal/operator/metrics"
	"github.com/planeguard/planeguard/internal/operator/poolset"
	"github.com/planeguard/planeguard/internal/operator/version"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	"github.com/planeguard/planeguard/pkg/generated/informers/externalversions"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

// leader is what the elected replica needs to run the controllers.
type leader struct {
	config    *rest.Config
	kube      kubernetes.Interface
	recorder  events.Recorder
	namespace string
	image     string
	metrics   *metrics.Collector
}

// run builds the controllers afresh and runs them for one term.
func (l leader) run(ctx context.Context) error {
	client, err := versioned.NewForConfig(l.config)
	if err != nil {
		return err
	}
	informers := externalversions.NewSharedInformerFactory(client, 0)
	planeGuards := informers.Planeguard().V1alpha1().PlaneGuards()
	operatorClient, operatorInformers, err := newOperatorClient(l.config)
	if err != nil {
		return err
	}
	openShift, err := discoverOpenShift(ctx, l.config)
	if err != nil {
		return fmt.Errorf("looking for OpenShift's APIs: %w", err)
	}

	poolConfig := vip.Config{Image: l.image, Namespace: l.namespace, Labels: guardset.ManagedLabels}
	pools := poolset.New(poolset.Dependencies{
		Kube:        l.kube,
		Client:      client,
		PlaneGuards: planeGuards,
		Pools:       informers.Planeguard().V1alpha1().VirtualIPPools(),
		Operator:    operatorClient,
		Recorder:    l.recorder,
		Config:      poolConfig,
	})
	guests, err := l.guestController(informers.Planeguard().V1alpha1().GuestClusters(), operatorClient)
	if err != nil {
		return err
	}
	controllers := []factory.Controller{
		pools,
		guests,
		guardset.New(guardset.Dependencies{
			Kube:         l.kube,
			Client:       client,
			PlaneGuards:  planeGuards,
			Operator:     operatorClient,
			Recorder:     l.recorder,
			Topology:     openShift.topology(),
			DefaultImage: l.image,
			// OpenShift's release tooling names the version through the environment.
			Version:        cmp.Or(status.VersionForOperatorFromEnv(), version.String()),
			OthersUpToDate: pools.UpToDate,
		}),
		newSummaryController(operatorClient, l.recorder),
		loglevel.NewClusterOperatorLoggingController(operatorClient, l.recorder),
	}
	if openShift.hasClusterOperators {
		related := append(poolConfig.RelatedObjects(), guestcluster.Config{}.RelatedObjects()...)
		controllers = append(controllers, openShift.statusController(related, operatorClient, planeGuards.Lister(), l.recorder))
	}

	defer l.metrics.Lead(informers.Planeguard().V1alpha1())()
	informers.Start(ctx.Done())
	operatorInformers.Start(ctx.Done())
	openShift.informers.Start(ctx.Done())
	var running sync.WaitGroup
	for _, controller := range controllers {
		running.Go(func() { controller.Run(ctx, 1) })
	}
	running.Wait()
	return nil
}

// sharedRecorder gives every controller the same recorder. library-go's starts a broadcaster for each and
// never stops it, and our controllers are rebuilt with every edit and every term.
type sharedRecorder struct{ events.Recorder }

func (r sharedRecorder) WithComponentSuffix(string) events.Recorder { return r }
