package main

import (
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
	"github.com/planeguard/planeguard/pkg/operator/failover"
	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

// role is one ClusterRole, for brevity. Bind each package's NamespaceRules only where they are needed.
func role() rbacv1.ClusterRole {
	rule := func(group, resource string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
	}
	manage := []string{"get", "list", "watch", "create", "update", "delete"}
	own := []rbacv1.PolicyRule{
		rule("operator.openshift.io", "kubeschedulers", "get", "list", "watch", "patch"),
		rule("operator.openshift.io", "kubeschedulers/status", "get", "list", "watch", "patch", "update"),
		rule("config.openshift.io", "infrastructures", "get", "list", "watch"),
		rule("config.openshift.io", "clusteroperators", "list", "watch", "create", "update"),
		rule("config.openshift.io", "clusteroperators/status", "list", "watch", "create", "update"),
		// library-go's builder needs these. It makes the installer's account a cluster administrator.
		rule("", "configmaps", manage...), rule("", "secrets", manage...), rule("", "events", manage...),
		rule(rbacv1.GroupName, "clusterrolebindings", manage...),
		rule(rbacv1.GroupName, "clusterroles", "bind"),
		// controllercmd needs these for its metrics endpoint.
		rule("authentication.k8s.io", "tokenreviews", "create"),
		rule("authorization.k8s.io", "subjectaccessreviews", "create"),
	}
	cleanupRules := cleanupConfig.NamespaceRules()
	for _, namespace := range slices.Sorted(maps.Keys(cleanupRules)) {
		own = append(own, cleanupRules[namespace]...)
	}
	return rbacv1.ClusterRole{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Rules: slices.Concat(own, failover.EndpointRules(), failover.LeaseRules(leaseName),
			guard.ClusterRules(), guard.NamespaceRules(), vip.ClusterRules(), vip.NamespaceRules(),
			nodelifecycle.ClusterRules(), hostpod.ClusterRules(), hostpod.NamespaceRules()),
	}
}
