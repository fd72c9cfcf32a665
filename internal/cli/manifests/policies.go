package manifests

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/cli/maintenance"
	"github.com/planeguard/planeguard/internal/kube"
)

// operatorPolicies take from kubelets, and from the role for locks, the writes that would get past a guard.
// They also keep a GuestCluster from deleting what its author may not.
func operatorPolicies() []runtime.Object {
	return slices.Concat(
		enforced(newPolicy("guest-clusters", "install/guest-cluster-policy.yaml")),
		enforced(newPolicy("kubelet-nodes", "install/kubelet-node-policy.yaml")),
		enforced(newPolicy("kubelet-pods", "install/kubelet-pod-policy.yaml")),
		enforced(newPolicy("maintenance", "install/maintenance-policy.yaml")))
}

// maintenanceRole is the role for locks.
func maintenanceRole() runtime.Object {
	return newClusterRole("maintenance", append(maintenance.ClusterRules(),
		// A guard's service account has a copy of the record of turns.
		kube.Rule("", "serviceaccounts", "get"),
		// This verb allows nothing. It puts its holder under the policy planeguard-maintenance.
		kube.Rule("policy", "poddisruptionbudgets", "update-only-locks")))
}

// guestServicePolicy lets the account write only Services that get their addresses from its namespace's grant.
func guestServicePolicy(of account) []runtime.Object {
	policy := newPolicy("hostpod-"+of.namespace, "install/guest-service-policy.yaml")
	user := serviceaccount.MakeUsername(of.namespace, of.name)
	policy.Spec.MatchConditions = []admissionv1.MatchCondition{
		{Name: "guest", Expression: fmt.Sprintf("request.userInfo.username == %q", user)},
	}
	return enforced(policy)
}

func newPolicy(suffix, asset string) *admissionv1.ValidatingAdmissionPolicy {
	policy := bindata.MustDecode[admissionv1.ValidatingAdmissionPolicy](asset)
	policy.ObjectMeta = meta("", name+"-"+suffix)
	return policy
}

// enforced returns the policy, and the binding without which it has no effect.
func enforced(policy *admissionv1.ValidatingAdmissionPolicy) []runtime.Object {
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: policy.ObjectMeta}
	binding.Spec.PolicyName = policy.Name
	binding.Spec.ValidationActions = []admissionv1.ValidationAction{admissionv1.Deny}
	return []runtime.Object{policy, binding}
}
