package manifests

import (
	"errors"
	"io"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// hostReader is the account through which a guest's provider reads the host.
const hostReader = "planeguard-hostpod"

// WriteCloudControllerManager writes its install for a guest, or nothing if the image is bad.
func WriteCloudControllerManager(out io.Writer, image string, args []string) error {
	if err := validateImage(image); err != nil {
		return err
	}
	deployment := bindata.MustDecode[appsv1.Deployment]("install/cloud-controller-manager.yaml")
	deployment.ObjectMeta = meta(metav1.NamespaceSystem, kube.CloudManagerAccount)
	container := &deployment.Spec.Template.Spec.Containers[0]
	container.Image, container.Args = image, append(container.Args, args...)
	return writeObjects(out, append(cloudRBAC(), deployment))
}

func cloudRBAC() []runtime.Object {
	in := func(name string) account { return account{namespace: metav1.NamespaceSystem, name: name} }
	manager, events := in(kube.CloudManagerAccount), kube.Rule("", "events", "create", "patch")
	loops := []string{kube.CloudNodeAccount, kube.NodeCleanupAccount, kube.CloudServiceAccount, kube.CloudRouteAccount}
	impersonation := []rbacv1.PolicyRule{kube.Rule("", "serviceaccounts", "get"), kube.Rule("", "serviceaccounts/token", "create")}
	for i := range impersonation {
		impersonation[i].ResourceNames = loops
	}
	return slices.Concat(
		manager.with(
			append([]rbacv1.PolicyRule{kube.Rule("", "nodes", "list", "watch")}, kube.ReviewRules()...),
			map[string][]rbacv1.PolicyRule{metav1.NamespaceSystem: append(impersonation, events,
				kube.Rule("coordination.k8s.io", "leases", "create"),
				kube.NamedRule("coordination.k8s.io", "leases", "cloud-controller-manager", "get", "update"))}),
		[]runtime.Object{manager.readAuthentication()},
		in(kube.CloudNodeAccount).with(
			[]rbacv1.PolicyRule{kube.Rule("", "nodes", "get", "update", "patch"), kube.Rule("", "nodes/status", "patch")},
			map[string][]rbacv1.PolicyRule{metav1.NamespaceDefault: {events}}),
		in(kube.NodeCleanupAccount).with(nodelifecycle.ClusterRules(), nodelifecycle.Config{}.NamespaceRules()),
		// hostpod supports neither of these loops, so they get no rights.
		in(kube.CloudServiceAccount).with(nil, nil),
		in(kube.CloudRouteAccount).with(nil, nil))
}

// WriteCloudHost writes, for a host, a read-only account in the namespace of one guest's machines.
func WriteCloudHost(out io.Writer, namespace string) error {
	if namespace == "" {
		return errors.New("--namespace is required")
	} else if err := validateDNSLabel("--namespace", namespace); err != nil {
		return err
	}
	reader := account{namespace: namespace, name: hostReader}
	// Each guest has its own cluster role, so that removing one takes nothing from another.
	clusterRole := hostReader + "-" + namespace
	return writeObjects(out, append(reader.with(nil, map[string][]rbacv1.PolicyRule{namespace: hostpod.NamespaceRules()}),
		&rbacv1.ClusterRole{ObjectMeta: meta("", clusterRole), Rules: hostpod.ClusterRules()}, reader.bindEverywhere(clusterRole)))
}
