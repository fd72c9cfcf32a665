package uninstall

import (
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/planeguard/planeguard/internal/cli/manifests"
	"github.com/planeguard/planeguard/internal/operator/guardset"
	"github.com/planeguard/planeguard/internal/operator/poolset"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// kept is what stays.
type kept struct{ crds, namespace bool }

// step deletes objects of one resource.
type step struct {
	resource schema.GroupVersionResource
	// An object must have the labels, and one of the names if there are any.
	labels labels.Set
	names  []string
	// matches, if set, is a further test of an object.
	matches func(metav1.Object) bool
	// keepsSpec leaves the objects, and takes away only what the operator has put on them.
	keepsSpec bool
}

var (
	pods           = corev1.SchemeGroupVersion.WithResource("pods")
	guestClusters  = v1alpha1.SchemeGroupVersion.WithResource("guestclusters")
	virtualIPPools = v1alpha1.SchemeGroupVersion.WithResource("virtualippools")
	crds           = schema.GroupVersionResource{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
	}
)

func steps(keep kept) []step {
	core, apps, rbac := corev1.SchemeGroupVersion, appsv1.SchemeGroupVersion, rbacv1.SchemeGroupVersion
	admission := admissionv1.SchemeGroupVersion
	// The cloud controller manager and the guests' accounts have the install's labels too, under other names.
	names := manifests.InstalledNames()
	installed := func(resource schema.GroupVersionResource) step {
		return step{resource: resource, labels: manifests.Labels(), names: names}
	}
	managed := func(resource schema.GroupVersionResource) step {
		return step{resource: resource, labels: guardset.ManagedLabels}
	}
	// Without its bindings, even a replica on a node that cannot be reached can put nothing back.
	stopOperator := []step{
		installed(apps.WithResource("deployments")),
		installed(rbac.WithResource("clusterrolebindings")), installed(rbac.WithResource("rolebindings")),
	}
	unblockDrains := []step{
		managed(admission.WithResource("validatingwebhookconfigurations")),
		managed(policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets")),
	}
	// The agents come late, since this command may be talking through one of their addresses.
	removeAgents := []step{
		managed(apps.WithResource("daemonsets")), managed(pods), managed(core.WithResource("configmaps")),
		managed(rbac.WithResource("rolebindings")), managed(rbac.WithResource("roles")),
		managed(rbac.WithResource("clusterrolebindings")), managed(rbac.WithResource("clusterroles")),
		managed(core.WithResource("serviceaccounts")),
	}
	removeInstall := []step{
		{resource: virtualIPPools, matches: poolset.IsOperatorsOwn},
		{resource: configv1.GroupVersion.WithResource("clusteroperators"), names: []string{"planeguard"}},
		installed(rbac.WithResource("clusterroles")), installed(rbac.WithResource("roles")),
		// A policy outlasts the role that it limits.
		installed(admission.WithResource("validatingadmissionpolicybindings")),
		installed(admission.WithResource("validatingadmissionpolicies")),
	}
	for _, resource := range []string{"planeguards", "virtualippools", "guestclusters"} {
		s := step{resource: crds, names: []string{v1alpha1.Resource(resource).String()}}
		if keep.crds {
			s = step{resource: v1alpha1.SchemeGroupVersion.WithResource(resource), keepsSpec: true}
		}
		removeInstall = append(removeInstall, s)
	}
	if !keep.namespace {
		namespace := step{resource: core.WithResource("namespaces"), names: []string{manifests.Namespace}}
		removeInstall = append(removeInstall, namespace)
	}
	removeGuests := []step{{resource: guestClusters}}
	if keep.crds {
		removeGuests = nil
	}
	// A request that the operator had already sent may have restored a budget, so those are looked for twice.
	return slices.Concat(stopOperator, unblockDrains, removeGuests, removeAgents, removeInstall, unblockDrains)
}
