package kube

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

// These are for [Owned].

// RepairNothing is for an object that only has to exist.
func RepairNothing[T any](_, _ T) {}

// RepairConfigMap restores its data.
func RepairConfigMap(live, want *corev1.ConfigMap) { live.Data = want.Data }

// RepairRole restores its rules.
func RepairRole(live, want *rbacv1.Role) { live.Rules = want.Rules }

// RepairRoleBinding restores its subjects. The API server refuses to change a roleRef, so a binding to another role is
// reported and not used.
func RepairRoleBinding(live, want *rbacv1.RoleBinding) {
	live.Subjects, live.RoleRef = want.Subjects, want.RoleRef
}
