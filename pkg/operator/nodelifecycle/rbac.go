package nodelifecycle

import (
	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/rbacrule"
)

// ClusterRules returns the cluster-wide rights that the controller needs, besides those of its provider,
// operator client, recorder and conditionals.
func ClusterRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{rbacrule.All("", "nodes", "get", "list", "watch", "patch", "delete")}
}

// NamespaceRules returns the rights that the controller needs, by namespace.
func (c Config) NamespaceRules() map[string][]rbacv1.PolicyRule {
	rules := map[string][]rbacv1.PolicyRule{
		corev1.NamespaceNodeLease: {rbacrule.All("coordination.k8s.io", "leases", "get")},
		// Where the events of Nodes go.
		metav1.NamespaceDefault: {rbacrule.All("", "events", "create", "patch")},
	}
	namespace := c.WithDefaults().BudgetNamespace
	rules[namespace] = append(rules[namespace], rbacrule.All("", "configmaps", "create"), rbacrule.One("", "configmaps", recordName, "get", "update", "delete"))
	return rules
}

// RelatedObjects returns what a ClusterOperator should list for the controller, so that must-gather collects it.
func (c Config) RelatedObjects() []configv1.ObjectReference {
	return []configv1.ObjectReference{{Resource: "nodes"}, {Resource: "configmaps", Namespace: c.WithDefaults().BudgetNamespace, Name: recordName}}
}
