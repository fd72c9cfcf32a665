package manifests

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/planeguard/planeguard/internal/cli/status"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/operator"
	"github.com/planeguard/planeguard/internal/operator/metrics"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
	"github.com/planeguard/planeguard/pkg/operator/failover"
	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

// aggregateLabel on a ClusterRole gives the operator that role's rights wherever it manages guests.
const aggregateLabel = "planeguard.dev/aggregate-to-infrastructure"

// operatorRBAC grants what the packages declare, and nothing else. Each argument limits one feature to some namespaces.
func operatorRBAC(guardNamespaces, poolNamespaces, guestNamespaces []string) []runtime.Object {
	// The right to make a DaemonSet anywhere, or to read any Secret, would undo a limit on another feature.
	isLimited := len(guardNamespaces) > 0 || len(poolNamespaces) > 0
	if isLimited {
		poolNamespaces = append(slices.Clone(poolNamespaces), Namespace)
	}
	everywhere := slices.Concat(operator.ClusterRules(), guard.ClusterRules(), vip.ClusterRules(),
		vip.ClusterAPIRules(), guestcluster.ClusterRules())
	// A webhook can see any request, so these rights too would undo a limit. Whoever runs pods in kube-system has none.
	// They come last, where the chart cuts them off.
	if len(guardNamespaces) == 0 || slices.Contains(guardNamespaces, metav1.NamespaceSystem) {
		everywhere = append(everywhere, guard.AgentClusterRules()...)
	}
	objects := operatorAccount.with(everywhere, map[string][]rbacv1.PolicyRule{Namespace: operator.NamespaceRules()})

	const endpoints = name + "-endpoints"
	objects = append(objects,
		&rbacv1.Role{ObjectMeta: meta(metav1.NamespaceDefault, endpoints), Rules: failover.EndpointRules()},
		operatorAccount.bindIn(metav1.NamespaceDefault, endpoints, "Role", endpoints),
		operatorAccount.readAuthentication(),
		// These are for administrators to bind.
		newClusterRole("status", status.ClusterRules()),
		maintenanceRole(),
		newClusterRole("metrics", metrics.ScraperRules()))

	objects = append(objects, agentConstraint()...)
	objects = append(objects, clusterAPIRole())

	// OpenShift admits a pod under any constraint that its creator may use. Its default one refuses the guards' user.
	guardRules := append(slices.Concat(guard.NamespaceRules(), guard.AgentRules()), useConstraint("nonroot-v2"))
	guards := newClusterRole("guards", guardRules)
	objects = append(append(objects, guards), bind(guards, guardNamespaces)...)
	pools := newClusterRole("pools", vip.NamespaceRules())
	objects = append(append(objects, pools), bind(pools, poolNamespaces)...)
	// Whoever writes a Service's status can draw any address's traffic to it, which would undo a limit too.
	services := newClusterRole("services", vip.ServiceRules())
	if objects = append(objects, services); !isLimited {
		objects = append(objects, operatorAccount.bindEverywhere(services.Name))
	}

	guests := newClusterRole("guests", slices.Concat(guestcluster.NamespaceRules(), hostpod.NamespaceRules()))
	aggregated := []metav1.LabelSelector{{MatchLabels: map[string]string{aggregateLabel: "true"}}}
	infrastructure := newClusterRole("infrastructure", nil)
	infrastructure.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: aggregated}
	guestPoolRules := guestcluster.InfrastructureRules(v1alpha1.Resource("virtualippools"))
	guestPools := newClusterRole("infrastructure-pools", guestPoolRules)
	guestPools.Labels[aggregateLabel] = "true"
	objects = append(objects, guests, infrastructure, guestPools)
	if isLimited && len(guestNamespaces) == 0 {
		return objects
	}
	return slices.Concat(objects, bind(guests, guestNamespaces), bind(infrastructure, guestNamespaces))
}

// useConstraint allows one of OpenShift's security context constraints. On any other cluster it means nothing.
func useConstraint(constraint string) rbacv1.PolicyRule {
	return kube.NamedRule("security.openshift.io", "securitycontextconstraints", constraint, "use")
}

// agentConstraint lets the agents of pools run on OpenShift, in the operator's namespace. Each pool has an account of
// its own, and no other standard constraint allows NET_ADMIN on the host's network.
func agentConstraint() []runtime.Object {
	role := newClusterRole("host-network", []rbacv1.PolicyRule{useConstraint("privileged")})
	everyAccount := rbacv1.Subject{
		APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: serviceaccount.MakeNamespaceGroupName(Namespace),
	}
	return []runtime.Object{role, &rbacv1.RoleBinding{
		ObjectMeta: meta(Namespace, role.Name), Subjects: []rbacv1.Subject{everyAccount},
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name},
	}}
}

// clusterAPIRole lets Cluster API's manager, if there is one, adopt a pool as a Cluster's infrastructure.
func clusterAPIRole() runtime.Object {
	role := newClusterRole("cluster-api", guestcluster.InfrastructureRules(v1alpha1.Resource("virtualippools")))
	role.Labels[kube.ClusterAPIGroup+"/aggregate-to-manager"] = "true"
	return role
}

// guestRBAC is, for a guest, an account with the rights that node cleanup needs there.
func guestRBAC() []runtime.Object {
	host := account{namespace: metav1.NamespaceSystem, name: name + "-host"}
	return host.with(nodelifecycle.ClusterRules(), nodelifecycle.Config{}.NamespaceRules())
}

// cloudRBAC is, for a guest, the accounts of the cloud controller manager and of each of its loops.
func cloudRBAC() []runtime.Object {
	in := func(name string) account { return account{namespace: metav1.NamespaceSystem, name: name} }
	rule := kube.Rule
	manager := in(kube.CloudManagerAccount)
	events := rule("", "events", "create", "patch")
	loops := []string{kube.CloudNodeAccount, kube.NodeCleanupAccount, kube.CloudServiceAccount, kube.CloudRouteAccount}
	tokens := []rbacv1.PolicyRule{rule("", "serviceaccounts", "get"), rule("", "serviceaccounts/token", "create")}
	for i := range tokens {
		tokens[i].ResourceNames = loops
	}
	updateNodes := []rbacv1.PolicyRule{rule("", "nodes", "get", "update", "patch"), rule("", "nodes/status", "patch")}
	return slices.Concat(
		manager.with(
			append(kube.ReviewRules(), rule("", "nodes", "list", "watch"), rule("", "services", "list", "watch")),
			map[string][]rbacv1.PolicyRule{metav1.NamespaceSystem: append(tokens, events,
				rule("coordination.k8s.io", "leases", "create"),
				kube.NamedRule("coordination.k8s.io", "leases", "cloud-controller-manager", "get", "update"))}),
		[]runtime.Object{manager.readAuthentication()},
		in(kube.CloudNodeAccount).with(updateNodes, map[string][]rbacv1.PolicyRule{metav1.NamespaceDefault: {events}}),
		in(kube.NodeCleanupAccount).with(nodelifecycle.ClusterRules(), nodelifecycle.Config{}.NamespaceRules()),
		in(kube.CloudServiceAccount).with([]rbacv1.PolicyRule{rule("", "services/status", "patch"), events}, nil),
		// hostpod has no routes, so that loop gets no rights.
		in(kube.CloudRouteAccount).with(nil, nil))
}

// hostRBAC is, for a host, the account through which a guest's provider reads the namespace of its machines.
func hostRBAC(namespace string, loadBalancer bool) []runtime.Object {
	reader := account{namespace: namespace, name: name + "-hostpod"}
	// Each guest has its own cluster role, so that removing one takes nothing from another.
	role := newClusterRole("hostpod-"+namespace, hostpod.ClusterRules())
	rules := hostpod.NamespaceRules()
	var objects []runtime.Object
	if loadBalancer { // The policy is applied first.
		objects, rules = guestServicePolicy(reader), append(rules, hostpod.LoadBalancerRules()...)
	}
	objects = append(objects, reader.with(nil, map[string][]rbacv1.PolicyRule{namespace: rules})...)
	return append(objects, role, reader.bindEverywhere(role.Name))
}

func newClusterRole(suffix string, rules []rbacv1.PolicyRule) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: meta("", name+"-"+suffix), Rules: rules}
}

// bind gives the operator a cluster role's rights in the namespaces, or in all if none is named.
func bind(role *rbacv1.ClusterRole, namespaces []string) (bindings []runtime.Object) {
	if len(namespaces) == 0 {
		return []runtime.Object{operatorAccount.bindEverywhere(role.Name)}
	}
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		bindings = append(bindings, operatorAccount.bindIn(namespace, role.Name, "ClusterRole", role.Name))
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
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}
	return &rbacv1.ClusterRoleBinding{ObjectMeta: meta("", role), Subjects: a.subjects(), RoleRef: ref}
}

func (a account) bindIn(namespace, binding, kind, role string) runtime.Object {
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: role}
	return &rbacv1.RoleBinding{ObjectMeta: meta(namespace, binding), Subjects: a.subjects(), RoleRef: ref}
}

// readAuthentication lets a metrics endpoint check client certificates against the cluster's own authorities.
func (a account) readAuthentication() runtime.Object {
	const role = "extension-apiserver-authentication-reader"
	return a.bindIn(metav1.NamespaceSystem, a.name+"-authentication", "Role", role)
}

// with returns the account, and roles of its own name that have these rights.
func (a account) with(everywhere []rbacv1.PolicyRule, byNamespace map[string][]rbacv1.PolicyRule) []runtime.Object {
	objects := []runtime.Object{&corev1.ServiceAccount{ObjectMeta: meta(a.namespace, a.name)}}
	if len(everywhere) > 0 {
		role := &rbacv1.ClusterRole{ObjectMeta: meta("", a.name), Rules: everywhere}
		objects = append(objects, role, a.bindEverywhere(a.name))
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		role := &rbacv1.Role{ObjectMeta: meta(namespace, a.name), Rules: byNamespace[namespace]}
		objects = append(objects, role, a.bindIn(namespace, a.name, "Role", a.name))
	}
	return objects
}
