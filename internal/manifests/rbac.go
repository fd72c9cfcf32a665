package manifests

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/planeguard/planeguard/internal/apifailover"
	"github.com/planeguard/planeguard/internal/guardset"
	"github.com/planeguard/planeguard/internal/operator"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// rbac grants what the packages declare, and nothing else.
func rbac(guardNamespaces []string) []runtime.Object {
	const guardsRole, endpointsRole = name + "-guards", name + "-endpoints"
	objects := []runtime.Object{
		&rbacv1.ClusterRole{ObjectMeta: meta("", name), Rules: slices.Concat(operator.ClusterRules(), guardset.ClusterRules(), guard.ClusterRules())},
		bindEverywhere(name),
		&rbacv1.Role{ObjectMeta: meta(Namespace, name), Rules: operator.NamespaceRules()},
		bindIn(Namespace, name, "Role", name),
		&rbacv1.Role{ObjectMeta: meta(metav1.NamespaceDefault, endpointsRole), Rules: apifailover.Rules()},
		bindIn(metav1.NamespaceDefault, endpointsRole, "Role", endpointsRole),
		// The metrics endpoint checks client certificates against the cluster's own authorities.
		bindIn(metav1.NamespaceSystem, name+"-authentication", "Role", "extension-apiserver-authentication-reader"),
		&rbacv1.ClusterRole{ObjectMeta: meta("", guardsRole), Rules: guard.NamespaceRules()},
	}
	if len(guardNamespaces) == 0 {
		return append(objects, bindEverywhere(guardsRole))
	}
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(guardNamespaces))) {
		objects = append(objects, bindIn(namespace, guardsRole, "ClusterRole", guardsRole))
	}
	return objects
}

var subjects = []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: Namespace, Name: name}}

func bindEverywhere(role string) runtime.Object {
	return &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta("", role), Subjects: subjects, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
	}
}

func bindIn(namespace, binding, kind, role string) runtime.Object {
	return &rbacv1.RoleBinding{
		ObjectMeta: meta(namespace, binding), Subjects: subjects, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: role},
	}
}
