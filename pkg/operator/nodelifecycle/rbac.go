package nodelifecycle

import (
	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/kube"
)

// ClusterRules returns the cluster-wide rights that the controller needs, besides those of its provider,
// operator client, recorder and conditionals.
func ClusterRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule("", "nodes", "get", "list", "watch", "patch", "delete")}
}

// NamespaceRules returns the rights that the controller needs, by namespace.
func (c Config) NamespaceRules() map[string][]rbacv1.PolicyRule {
	rules := map[string][]rbacv1.PolicyRule{
		corev1.NamespaceNodeLease: {kube.Rule("coordination.k8s.io", "leases", "get")},
		// Where the events of Nodes go.
		metav1.NamespaceDefault: {kube.Rule("", "events", "create", "patch")},
	}
	namespace := c.WithDefaults().BudgetNamespace
	rules[namespace] = append(rules[namespace], kube.Rule("", "configmaps", "create"), kube.NamedRule("", "configmaps", recordName, "get", "update", "delete"))
	return rules
}

// RelatedObjects returns what a ClusterOperator should list for the controller, so that must-gather collects it.
func (c Config) RelatedObjects() []configv1.ObjectReference {
	return []configv1.ObjectReference{{Resource: "nodes"}, {Resource: "configmaps", Namespace: c.WithDefaults().BudgetNamespace, Name: recordName}}
}
