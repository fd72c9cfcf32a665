package operator

import (
	"errors"

	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/operator/poolset"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	planeguardinformers "github.com/planeguard/planeguard/pkg/generated/informers/externalversions/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// guestController has clients of its own, so that no number of guests can use up the guard's rate limit.
func (l leader) guestController(guests planeguardinformers.GuestClusterInformer, operatorClient v1helpers.OperatorClient) (factory.Controller, error) {
	kube, kubeErr := kubernetes.NewForConfig(withProtobuf(l.config))
	client, clientErr := versioned.NewForConfig(l.config)
	anyKind, dynamicErr := dynamic.NewForConfig(l.config)
	// The controller limits each guest's questions, and a shared limit would let one guest delay the others.
	unlimited := withProtobuf(l.config)
	unlimited.QPS = -1
	machines, machinesErr := kubernetes.NewForConfig(unlimited)
	if err := errors.Join(kubeErr, clientErr, dynamicErr, machinesErr); err != nil {
		return nil, err
	}
	return guestcluster.New(guestcluster.Config{}, guestcluster.Dependencies{
		Client: kube, GuestClient: client, Dynamic: anyKind, Guests: guests, Operator: operatorClient, Recorder: l.recorder,
		Provider: func(guest *v1alpha1.GuestCluster) (nodelifecycle.Provider, error) {
			return hostpod.New(hostpod.Config{Namespace: guest.Namespace, MatchByName: guest.Spec.NodeCleanup.MatchByName}, machines)
		},
		Reserved: poolset.Listed,
	})
}
