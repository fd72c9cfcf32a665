package manifests

import (
	"io"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// aggregateLabel on a ClusterRole gives the operator that role's rights wherever it looks after guests.
const aggregateLabel = "planeguard.dev/aggregate-to-infrastructure"

func guestRBAC(options Options) []runtime.Object {
	marked := map[string]string{aggregateLabel: "true"}
	guests := &rbacv1.ClusterRole{ObjectMeta: meta("", name+"-guests"), Rules: slices.Concat(guestcluster.NamespaceRules(), hostpod.NamespaceRules())}
	infrastructure := &rbacv1.ClusterRole{
		ObjectMeta:      meta("", name+"-infrastructure"),
		AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: marked}}},
	}
	pools := &rbacv1.ClusterRole{ObjectMeta: meta("", name+"-infrastructure-pools"), Rules: guestcluster.InfrastructureRules(v1alpha1.Resource("virtualippools"))}
	pools.Labels[aggregateLabel] = "true"

	objects := []runtime.Object{guests, infrastructure, pools}
	// The right to read any Secret would undo another confinement.
	if len(options.GuestNamespaces) == 0 && len(options.GuardNamespaces)+len(options.PoolNamespaces) > 0 {
		return objects
	}
	return slices.Concat(objects, bind(guests.Name, options.GuestNamespaces), bind(infrastructure.Name, options.GuestNamespaces))
}

// WriteGuestAccount writes, for a guest, an account with the rights that node cleanup needs there.
func WriteGuestAccount(out io.Writer) error {
	operator := account{namespace: metav1.NamespaceSystem, name: name + "-host"}
	return writeObjects(out, operator.with(nodelifecycle.ClusterRules(), nodelifecycle.Config{}.NamespaceRules()))
}
