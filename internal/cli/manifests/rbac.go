package manifests

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/planeguard/planeguard/internal/cli/status"
	"github.com/planeguard/planeguard/internal/operator"
	"github.com/planeguard/planeguard/internal/operator/apifailover"
	"github.com/planeguard/planeguard/internal/operator/guardset"
	"github.com/planeguard/planeguard/internal/operator/metrics"
	"github.com/planeguard/planeguard/internal/operator/poolset"
	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

// rbac grants what the packages declare, and nothing else.
func rbac(options Options) []runtime.Object {
	const endpointsRole = name + "-endpoints"
	objects := []runtime.Object{
		&rbacv1.ClusterRole{ObjectMeta: meta("", name), Rules: slices.Concat(
			operator.ClusterRules(), guardset.ClusterRules(), guard.ClusterRules(), poolset.ClusterRules(), vip.ClusterRules(), guestcluster.ClusterRules())},
		operatorAccount.bindEverywhere(name),
		&rbacv1.Role{ObjectMeta: meta(Namespace, name), Rules: slices.Concat(operator.NamespaceRules(), poolset.NamespaceRules())},
		operatorAccount.bindIn(Namespace, name, "Role", name),
		&rbacv1.Role{ObjectMeta: meta(metav1.NamespaceDefault, endpointsRole), Rules: apifailover.Rules()},
		operatorAccount.bindIn(metav1.NamespaceDefault, endpointsRole, "Role", endpointsRole),
		operatorAccount.readAuthentication(),
		// For administrators to bind.
		&rbacv1.ClusterRole{ObjectMeta: meta("", name+"-status"), Rules: status.ClusterRules()},
		&rbacv1.ClusterRole{ObjectMeta: meta("", name+"-metrics"), Rules: metrics.ScraperRules()},
	}
	poolNamespaces := options.PoolNamespaces
	// The right to make a DaemonSet anywhere would undo the guards' confinement.
	if len(poolNamespaces) > 0 || len(options.GuardNamespaces) > 0 {
		poolNamespaces = append(slices.Clone(poolNamespaces), Namespace)
	}
	return slices.Concat(objects,
		grant(name+"-guards", guard.NamespaceRules(), options.GuardNamespaces),
		grant(name+"-pools", vip.NamespaceRules(), poolNamespaces),
		guestRBAC(options))
}

// grant returns a cluster role and its bindings.
func grant(role string, rules []rbacv1.PolicyRule, namespaces []string) []runtime.Object {
	return append([]runtime.Object{&rbacv1.ClusterRole{ObjectMeta: meta("", role), Rules: rules}}, bind(role, namespaces)...)
}

// bind gives the operator a cluster role's rights in the namespaces, or in all if none is named.
func bind(role string, namespaces []string) (bindings []runtime.Object) {
	if len(namespaces) == 0 {
		return []runtime.Object{operatorAccount.bindEverywhere(role)}
	}
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		bindings = append(bindings, operatorAccount.bindIn(namespace, role, "ClusterRole", role))
	}
	return bindings
}

// account is a service account.
type account struct{ namespace, name string }

var operatorAccount = account{namespace: Namespace, name: name}

func (a account) subjects() []rbacv1.Subject {
	return []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: a.namespace, Name: a.name}}
}

func (a account) bindEverywhere(role string) runtime.Object {
	return &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta("", role), Subjects: a.subjects(), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
	}
}

func (a account) bindIn(namespace, binding, kind, role string) runtime.Object {
	return &rbacv1.RoleBinding{
		ObjectMeta: meta(namespace, binding), Subjects: a.subjects(), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: role},
	}
}

// readAuthentication lets a metrics endpoint check client certificates against the cluster's own authorities.
func (a account) readAuthentication() runtime.Object {
	return a.bindIn(metav1.NamespaceSystem, a.name+"-authentication", "Role", "extension-apiserver-authentication-reader")
}

// with returns the account, and roles of its own name that have these rights.
func (a account) with(everywhere []rbacv1.PolicyRule, byNamespace map[string][]rbacv1.PolicyRule) []runtime.Object {
	objects := []runtime.Object{&corev1.ServiceAccount{ObjectMeta: meta(a.namespace, a.name)}}
	if len(everywhere) > 0 {
		objects = append(objects, &rbacv1.ClusterRole{ObjectMeta: meta("", a.name), Rules: everywhere}, a.bindEverywhere(a.name))
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		objects = append(objects, &rbacv1.Role{ObjectMeta: meta(namespace, a.name), Rules: byNamespace[namespace]}, a.bindIn(namespace, a.name, "Role", a.name))
	}
	return objects
}
