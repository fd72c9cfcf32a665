package vip

import (
	configv1 "github.com/openshift/api/config/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

var ownedResources = []struct{ group, resource string }{
	{"", "configmaps"}, {"", "serviceaccounts"}, {"apps", "daemonsets"}, {rbacv1.GroupName, "roles"}, {rbacv1.GroupName, "rolebindings"},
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

// NamespaceRules returns the rights that the controller needs in each namespace that has a pool.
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
