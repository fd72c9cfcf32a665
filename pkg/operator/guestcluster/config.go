package guestcluster

import (
	"time"

	configv1 "github.com/openshift/api/config/v1"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	"github.com/planeguard/planeguard/pkg/generated/informers/externalversions"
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
	// They need [ClusterRules], and [NamespaceRules] and [InfrastructureRules] wherever there is a guest.
	// Their load grows with the number of guests, so they should share no rate limiter with other controllers.
	Client      kubernetes.Interface
	GuestClient versioned.Interface
	Dynamic     dynamic.Interface
	// Guests contains the GuestClusters to look after.
	Guests planeguardinformers.GuestClusterInformer
	// Provider returns the provider for a guest's machines. That must look only in the GuestCluster's namespace, and
	// honour matchByName and matchByNameSchemes of spec.nodeCleanup. The controller calls it at most 20 times a second
	// for each guest.
	Provider func(*v1alpha1.GuestCluster) (nodelifecycle.Provider, error)
	// Recorder is told when infrastructure is adopted, deleted or orphaned.
	Recorder events.Recorder

	// Operator, if set, supplies the management state and receives the conditions.
	Operator v1helpers.OperatorClient
	// Conditional says whether to act. Its delete func only takes away the finalizers and owner references.
	Conditional conditional.Pair
	// Reserved, if set, names infrastructure that is someone else's although it has no owner reference.
	Reserved func(metav1.Object) bool
	// OnStatus, if set, is called soon after any guest has changed. It must not block.
	OnStatus func(Status)
}

// Status is the state of all guests.
type Status struct {
	// Active is false while the guests are not looked after, because of the management state or the conditionals.
	Active bool
	// Guests are sorted by namespace and name, each with its own status. They are read-only.
	Guests []*v1alpha1.GuestCluster
}

// WithInformers returns the Dependencies with the informer taken from a shared factory.
func (d Dependencies) WithInformers(resources externalversions.SharedInformerFactory) Dependencies {
	d.Guests = resources.Planeguard().V1alpha1().GuestClusters()
	return d
}

func validate(c Config, d Dependencies) field.ErrorList {
	errs := kube.RequireFields(field.NewPath("dependencies"), map[string]bool{
		"client": d.Client != nil, "guestClient": d.GuestClient != nil, "dynamic": d.Dynamic != nil,
		"guests": d.Guests != nil, "provider": d.Provider != nil, "recorder": d.Recorder != nil,
	})
	if c.PollPeriod != 0 && c.PollPeriod < 10*time.Millisecond {
		errs = append(errs, field.Invalid(field.NewPath("pollPeriod"), c.PollPeriod.String(), "must be at least 10ms"))
	}
	return errs
}

// ClusterRules returns the cluster-wide rights that the controller needs, besides those of its provider,
// operator client, recorder and conditionals.
func ClusterRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		kube.Rule(v1alpha1.SchemeGroupVersion.Group, "guestclusters", "list", "watch", "patch"),
		kube.Rule(v1alpha1.SchemeGroupVersion.Group, "guestclusters/status", "update"),
		kube.Rule("", "namespaces", "get"),
		kube.Rule("apiextensions.k8s.io", "customresourcedefinitions", "get", "list", "watch"),
	}
}

// NamespaceRules returns the rights that the controller needs in each namespace that has a guest.
// It reads one Secret at a time by name, and never lists or watches them. It deletes the Services that a deleted
// guest's load balancer has left.
func NamespaceRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule("", "secrets", "get"), kube.Rule("", "services", "deletecollection")}
}

// InfrastructureRules returns the rights that the controller needs on one kind of infrastructure, in those namespaces.
func InfrastructureRules(kind schema.GroupResource) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule(kind.Group, kind.Resource, "get", "list", "watch", "patch", "delete")}
}

// RelatedObjects returns what a ClusterOperator should list for the controller, so that must-gather collects it.
func (Config) RelatedObjects() []configv1.ObjectReference {
	return []configv1.ObjectReference{{Group: v1alpha1.SchemeGroupVersion.Group, Resource: "guestclusters"}}
}
