package kube

import rbacv1 "k8s.io/api/rbac/v1"

// Rule grants the verbs on every object of a resource.
func Rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// NamedRule grants the verbs on the named object alone.
func NamedRule(group, resource, name string, verbs ...string) rbacv1.PolicyRule {
	rule := Rule(group, resource, verbs...)
	rule.ResourceNames = []string{name}
	return rule
}

// ReviewRules let a metrics endpoint ask the API server who is calling, and whether they may.
func ReviewRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		Rule("authentication.k8s.io", "tokenreviews", "create"),
		Rule("authorization.k8s.io", "subjectaccessreviews", "create"),
	}
}

// The service accounts of the cloud controller manager, in kube-system. Each of its loops has its own, where
// upstream's two node loops share one, which would let both delete Nodes.
const (
	// CloudManagerAccount has the Lease and the shared caches, and gets a token for each of the other accounts.
	CloudManagerAccount = "planeguard-cloud-controller-manager"
	CloudNodeAccount    = "planeguard-cloud-node"
	CloudServiceAccount = "planeguard-cloud-service"
	CloudRouteAccount   = "planeguard-cloud-route"
	// NodeCleanupAccount is also the source of node cleanup's events, wherever it runs.
	NodeCleanupAccount = "planeguard-node-cleanup"
)
