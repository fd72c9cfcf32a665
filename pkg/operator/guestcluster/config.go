package guestcluster

import (
	"time"

	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	planeguardinformers "github.com/planeguard/planeguard/pkg/generated/informers/externalversions/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// Config describes the controller. The zero value gives the defaults.
type Config struct {
	// PollPeriod is how often each guest's Secret is read, the guest is probed, and the provider is asked about
	// a Node that stays not Ready. The default is 10 seconds.
	PollPeriod time.Duration
}

// Dependencies are what the controller needs. The caller starts the informers, after [New].
type Dependencies struct {
	// Client reads Secrets, GuestClient writes GuestClusters, and Dynamic reaches CRDs and infrastructure.
	// Between them they need [ClusterRules], and [NamespaceRules] and [InfrastructureRules] wherever there is a guest.
	// Their load grows with the number of guests, so they should share no rate limiter with other controllers.
	Client      kubernetes.Interface
	GuestClient versioned.Interface
	Dynamic     dynamic.Interface
	// Guests holds the GuestClusters to look after.
	Guests planeguardinformers.GuestClusterInformer
	// Provider returns what knows a guest's machines. It must look only in the GuestCluster's namespace, and
	// honour spec.nodeCleanup.matchByName. The controller limits each guest to 20 questions a second.
	Provider func(*v1alpha1.GuestCluster) (nodelifecycle.Provider, error)
	// Recorder is told when infrastructure is adopted, deleted or orphaned.
	Recorder events.Recorder

	// Operator, if set, supplies the management state and receives the conditions.
	Operator v1helpers.OperatorClient
	// Conditional says whether to act. Its delete func takes away the finalizers and owner references, and deletes nothing.
	Conditional conditional.Pair
	// Reserved, if set, names infrastructure that is someone else's although it has no owner reference.
	Reserved func(metav1.Object) bool
}

func (c Config) validate() field.ErrorList {
	if c.PollPeriod != 0 && c.PollPeriod < 10*time.Millisecond {
		return field.ErrorList{field.Invalid(field.NewPath("pollPeriod"), c.PollPeriod.String(), "must be at least 10ms")}
	}
	return nil
}

func (d Dependencies) validate() field.ErrorList {
	return kube.RequireFields(field.NewPath("dependencies"), map[string]bool{
		"client": d.Client != nil, "guestClient": d.GuestClient != nil, "dynamic": d.Dynamic != nil,
		"guests": d.Guests != nil, "provider": d.Provider != nil, "recorder": d.Recorder != nil,
	})
}
