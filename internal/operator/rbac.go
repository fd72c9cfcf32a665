package operator

import (
	configv1 "github.com/openshift/api/config/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/planeguard/planeguard/internal/rbacrule"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// ClusterRules returns the cluster-wide rights that this package needs.
func ClusterRules() []rbacv1.PolicyRule {
	return append([]rbacv1.PolicyRule{
		rbacrule.All(v1alpha1.SchemeGroupVersion.Group, "planeguards", "list", "watch"),
		rbacrule.All(v1alpha1.SchemeGroupVersion.Group, "planeguards/status", "patch"),
		rbacrule.All(configv1.GroupName, "infrastructures", "list", "watch"),
		rbacrule.All(configv1.GroupName, "clusteroperators", "list", "watch", "create"),
		rbacrule.One(configv1.GroupName, "clusteroperators", name, "delete"),
		rbacrule.One(configv1.GroupName, "clusteroperators/status", name, "update"),
	}, rbacrule.Reviews()...)
}

// NamespaceRules returns the rights that this package needs in the operator's namespace.
func NamespaceRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		rbacrule.All("coordination.k8s.io", "leases", "create"),
		rbacrule.One("coordination.k8s.io", "leases", LeaseName, "get", "update"),
		rbacrule.All("", "events", "create", "patch"),
		// The operator reads its own image, and follows its owners to the Deployment that its events are about.
		rbacrule.All("", "pods", "get"),
		rbacrule.All("apps", "replicasets", "get"),
	}
}
