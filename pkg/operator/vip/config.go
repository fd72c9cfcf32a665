package vip

import (
	"net/netip"
	"slices"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	"github.com/planeguard/planeguard/pkg/generated/informers/externalversions"
	poolinformers "github.com/planeguard/planeguard/pkg/generated/informers/externalversions/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
)

// Label is on every object that the controller reads, other than Nodes and pools. As a label selector it
// limits [Dependencies.Objects] to those.
const Label = protocol.Label

// Config describes the controller.
type Config struct {
	// Image runs the agents. It needs keepalived and this release's /usr/bin/planeguard, as planeguard's own image has.
	Image string
	// ImagePullSecrets names Secrets in Namespace.
	ImagePullSecrets []string
	// Namespace is where the agents of all pools run, so it must allow privileged pods. Its own pools may use any
	// address. The others need a [Policy] grant.
	Namespace string
	// Labels are added to the objects that the controller makes.
	Labels map[string]string
	// DegradedAfter is how long an agent or a write may fail before Degraded is set. The default is 2 minutes.
	DegradedAfter time.Duration
}

// Policy is what an administrator allows the pools.
type Policy struct {
	// Grants are the addresses that each namespace may use. One that is taken away is no longer served.
	Grants map[string][]netip.Prefix
	// ExcludedRouterIDs are given to no pool.
	ExcludedRouterIDs []v1alpha1.RouterID
	// InMaintenance names nodes whose addresses are to move away at once.
	InMaintenance []string
	// Draining names cordoned nodes whose drain is still asking for evictions. The API server's address stays on them,
	// since its move could make the drain fail.
	Draining []string
	// DefaultLoadBalancer serves the Services of type LoadBalancer that have no class, too.
	DefaultLoadBalancer bool
	// LoadBalancerClasses are served besides planeguard.dev/vip.
	LoadBalancerClasses []string
}

// Status is the outcome of a sync.
type Status struct {
	// Active is false while the pools are not looked after, because of the management state or the conditionals.
	Active bool
	// UpToDate is whether every agent on a Ready node runs [Config.Image].
	// Pools with a controlPlaneEndpoint do not count.
	UpToDate bool
}

// Dependencies are what the controller needs from its operator. The caller starts the informers, after [New].
type Dependencies struct {
	// Client and PoolClient need [ClusterRules], and [NamespaceRules] in [Config.Namespace].
	Client     kubernetes.Interface
	PoolClient versioned.Interface
	// Operator supplies the management state and receives the conditions.
	Operator v1helpers.OperatorClient
	// Recorder receives the events.
	Recorder events.Recorder

	// Pools must contain those of every namespace.
	Pools poolinformers.VirtualIPPoolInformer
	// Nodes must contain every Node, so that no node's own address is accepted.
	Nodes coreinformers.NodeInformer
	// Objects must see every object that has [Label], in every namespace, and need see no other.
	Objects informers.SharedInformerFactory

	// ServiceClient needs [ServiceRules]. Without it, a pool with spec.services is refused. It writes once for each
	// new Service, so give it a rate limit of its own. The controller watches Services, EndpointSlices and Namespaces
	// with it, but only once some pool has spec.services.
	ServiceClient kubernetes.Interface

	// ClusterClient, if set, needs [ClusterAPIRules]. A pool is then left as it is while the Cluster that its label
	// cluster.x-k8s.io/cluster-name names is paused. Clusters are watched only once some pool has that label.
	ClusterClient dynamic.Interface

	// Policy is asked on every sync, so it should read only caches. Nil grants and excludes nothing.
	Policy func() (Policy, error)
	// PolicyInformers are waited for, and wake the controller.
	PolicyInformers []factory.Informer
	// Conditional says whether the agents should exist. The zero value says that they should.
	Conditional conditional.Pair
	// OnStatus, if set, is called in each sync before the conditions are written. It must not block.
	OnStatus func(Status)
}

// WithInformers returns the Dependencies with the informers taken from shared factories. The second is Objects.
func (d Dependencies) WithInformers(
	clusterWide, labelled informers.SharedInformerFactory, resources externalversions.SharedInformerFactory,
) Dependencies {
	d.Nodes, d.Objects = clusterWide.Core().V1().Nodes(), labelled
	d.Pools = resources.Planeguard().V1alpha1().VirtualIPPools()
	return d
}

func (c Config) validate() field.ErrorList {
	return slices.Concat(
		metav1validation.ValidateLabels(c.Labels, field.NewPath("labels")),
		kube.RequireFields(nil, map[string]bool{"image": c.Image != ""}),
		kube.RequireDNSLabel(field.NewPath("namespace"), c.Namespace),
		kube.RequireNonNegative(field.NewPath("degradedAfter"), c.DegradedAfter))
}

func (d Dependencies) validate() field.ErrorList {
	return kube.RequireFields(field.NewPath("dependencies"), map[string]bool{
		"client": d.Client != nil, "poolClient": d.PoolClient != nil, "operator": d.Operator != nil,
		"recorder": d.Recorder != nil, "pools": d.Pools != nil, "nodes": d.Nodes != nil, "objects": d.Objects != nil,
	})
}

var ownedResources = []struct{ group, resource string }{
	{"", "configmaps"}, {"", "serviceaccounts"}, {"apps", "daemonsets"},
	{rbacv1.GroupName, "roles"}, {rbacv1.GroupName, "rolebindings"},
}

// ClusterRules returns the cluster-wide rights that the controller needs, besides those of its operator client,
// recorder and conditionals.
func ClusterRules() []rbacv1.PolicyRule {
	rules := []rbacv1.PolicyRule{
		kube.Rule(v1alpha1.SchemeGroupVersion.Group, "virtualippools", "list", "watch"),
		kube.Rule(v1alpha1.SchemeGroupVersion.Group, "virtualippools/status", "update"),
		kube.Rule("", "nodes", "list", "watch"),
		kube.Rule("", "pods", "list", "watch"),
	}
	for _, owned := range ownedResources {
		rules = append(rules, kube.Rule(owned.group, owned.resource, "list", "watch"))
	}
	return rules
}

// ServiceRules returns the cluster-wide rights of [Dependencies.ServiceClient].
func ServiceRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		kube.Rule("", "services", "list", "watch"),
		kube.Rule("", "services/status", "update"),
		kube.Rule("", "namespaces", "list", "watch"),
		kube.Rule("", "events", "create", "patch"),
		kube.Rule(discoveryv1.GroupName, "endpointslices", "list", "watch"),
	}
}

// ClusterAPIRules returns the cluster-wide rights of [Dependencies.ClusterClient].
func ClusterAPIRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule(clusterResource.Group, clusterResource.Resource, "list", "watch")}
}

// NamespaceRules returns the rights that the controller needs in each namespace that has agents.
func NamespaceRules() []rbacv1.PolicyRule {
	// Only whoever has a right can give it to the agents.
	rules := []rbacv1.PolicyRule{kube.Rule("", "configmaps", "patch")}
	for _, owned := range ownedResources {
		rules = append(rules, kube.Rule(owned.group, owned.resource, "get", "create", "update", "delete"))
	}
	return rules
}

// RelatedObjects returns what a ClusterOperator should list for the controller, so that must-gather collects it.
func (c Config) RelatedObjects() []configv1.ObjectReference {
	return []configv1.ObjectReference{
		{Group: v1alpha1.SchemeGroupVersion.Group, Resource: "virtualippools"},
		{Resource: "namespaces", Name: c.Namespace},
	}
}
