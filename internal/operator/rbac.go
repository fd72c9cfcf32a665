package operator

import (
	configv1 "github.com/openshift/api/config/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/failover"
)

var group = v1alpha1.SchemeGroupVersion.Group

// ClusterRules returns the cluster-wide rights that the operator needs, besides those of the public packages.
func ClusterRules() []rbacv1.PolicyRule {
	return append([]rbacv1.PolicyRule{
		kube.Rule(group, "planeguards", "get", "list", "watch", "create"),
		kube.Rule(group, "planeguards/status", "update", "patch"),
		kube.Rule("", "nodes", "list", "watch"),
		kube.Rule("policy", "poddisruptionbudgets", "list", "watch"),
		kube.Rule(configv1.GroupName, "infrastructures", "list", "watch"),
		kube.Rule(configv1.GroupName, "clusteroperators", "list", "watch", "create"),
		kube.NamedRule(configv1.GroupName, "clusteroperators", name, "delete"),
		kube.NamedRule(configv1.GroupName, "clusteroperators/status", name, "update"),
	}, kube.ReviewRules()...)
}

// NamespaceRules returns the rights that the operator needs in its own namespace.
func NamespaceRules() []rbacv1.PolicyRule {
	return append(failover.LeaseRules(LeaseName),
		kube.Rule(group, "virtualippools", "create", "update", "delete"),
		kube.Rule("", "events", "create", "patch"),
		// The operator reads its own image, and follows its owners to the Deployment that its events are about.
		kube.Rule("", "pods", "get"),
		kube.Rule("apps", "replicasets", "get"),
		// The leader moves a standby off its own node.
		kube.Rule("", "pods", "list", "watch"),
		kube.Rule("", "pods/eviction", "create"),
	)
}
