package manifests

import (
	"errors"
	"fmt"
	"io"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/cli/cloudflags"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/cloudprovider/hostpod"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// hostReader is the account through which a guest's provider reads the host.
const hostReader = "planeguard-hostpod"

// WriteCloudControllerManager writes its install for a guest, or nothing if the image or a flag is bad.
func WriteCloudControllerManager(out io.Writer, image string, args []string) error {
	if err := validateImage(image); err != nil {
		return err
	}
	deployment := bindata.MustDecode[appsv1.Deployment]("install/cloud-controller-manager.yaml")
	deployment.ObjectMeta = meta(metav1.NamespaceSystem, kube.CloudManagerAccount)
	container := &deployment.Spec.Template.Spec.Containers[0]
	container.Image = image
	container.Args = append(container.Args, args...)
	if err := cloudflags.Check(container.Args); err != nil {
		return fmt.Errorf("in the cloud controller manager's flags, after --: %w", err)
	}
	return writeObjects(out, append(cloudRBAC(), deployment))
}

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
			append([]rbacv1.PolicyRule{rule("", "nodes", "list", "watch")}, kube.ReviewRules()...),
			map[string][]rbacv1.PolicyRule{metav1.NamespaceSystem: append(tokens, events,
				rule("coordination.k8s.io", "leases", "create"),
				kube.NamedRule("coordination.k8s.io", "leases", "cloud-controller-manager", "get", "update"))}),
		[]runtime.Object{manager.readAuthentication()},
		in(kube.CloudNodeAccount).with(updateNodes, map[string][]rbacv1.PolicyRule{metav1.NamespaceDefault: {events}}),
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
	role := &rbacv1.ClusterRole{ObjectMeta: meta("", hostReader+"-"+namespace), Rules: hostpod.ClusterRules()}
	objects := reader.with(nil, map[string][]rbacv1.PolicyRule{namespace: hostpod.NamespaceRules()})
	return writeObjects(out, append(objects, role, reader.bindEverywhere(role.Name)))
}
