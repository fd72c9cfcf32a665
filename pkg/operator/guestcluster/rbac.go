package guestcluster

import (
	configv1 "github.com/openshift/api/config/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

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
// It reads one Secret at a time by name, and never lists or watches them.
func NamespaceRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule("", "secrets", "get")}
}

// InfrastructureRules returns the rights that the controller needs on one kind of infrastructure, in those namespaces.
func InfrastructureRules(kind schema.GroupResource) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule(kind.Group, kind.Resource, "get", "list", "watch", "patch", "delete")}
}

// RelatedObjects returns what a ClusterOperator should list for the controller, so that must-gather collects it.
func (Config) RelatedObjects() []configv1.ObjectReference {
	return []configv1.ObjectReference{{Group: v1alpha1.SchemeGroupVersion.Group, Resource: "guestclusters"}}
}
