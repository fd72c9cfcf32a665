package guard

import (
	configv1 "github.com/openshift/api/config/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/planeguard/planeguard/internal/kube"
)

// ClusterRules returns the cluster-wide rights that a guard needs, besides those of its operator client,
// recorder and conditionals.
func ClusterRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule("", "nodes", "get", "list", "watch")}
}

// NamespaceRules returns the rights that a guard needs in its namespace.
func NamespaceRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		kube.Rule("", "pods", "get", "list", "watch", "create", "patch", "delete"),
		kube.Rule("", "pods/eviction", "create"),
		kube.Rule("", "pods/status", "patch"),
		kube.Rule("", "serviceaccounts", "get", "list", "watch", "create", "update", "delete"),
		kube.Rule("policy", "poddisruptionbudgets", "get", "list", "watch", "create", "update", "delete"),
		kube.Rule("policy", "poddisruptionbudgets/status", "update"),
	}
}

// RelatedObjects returns what a ClusterOperator should list for the guard, so that must-gather collects it.
func (c Config) RelatedObjects() []configv1.ObjectReference {
	return []configv1.ObjectReference{
		{Resource: "namespaces", Name: c.Namespace},
		{Group: "policy", Resource: "poddisruptionbudgets", Namespace: c.Namespace, Name: c.budgetName()},
	}
}
