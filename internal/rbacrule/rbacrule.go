// Package rbacrule shortens the lists of rights that packages declare.
package rbacrule

import rbacv1 "k8s.io/api/rbac/v1"

// All grants the verbs on every object of a resource.
func All(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// One grants the verbs on the named object alone.
func One(group, resource, name string, verbs ...string) rbacv1.PolicyRule {
	rule := All(group, resource, verbs...)
	rule.ResourceNames = []string{name}
	return rule
}

// Reviews let a metrics endpoint ask the API server who is calling, and whether they may.
func Reviews() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{All("authentication.k8s.io", "tokenreviews", "create"), All("authorization.k8s.io", "subjectaccessreviews", "create")}
}
