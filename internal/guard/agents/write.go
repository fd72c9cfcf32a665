package agents

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

const fieldManager = "planeguard-guard"

type object interface {
	comparable
	metav1.Object
	runtime.Object
}

// objectClient is the part of a typed client that agentObject uses.
type objectClient[T object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// agentObject writes one of the agent's objects.
type agentObject[T object] struct {
	guard   config.Guard
	client  objectClient[T]
	kind    schema.GroupVersionKind
	name    string
	desired T
}

type objectWriter interface {
	save(context.Context) error
	remove(context.Context) error
}

// Writer makes the requests for the agent's objects.
type Writer struct {
	Guard  config.Guard
	Client kubernetes.Interface
}

// each returns the agent's objects, each after those that it needs.
func (w Writer) each(o Objects) []objectWriter {
	guard, namespace := w.Guard, w.Guard.Namespace
	name, clusterWide := guard.AgentName(), guard.WebhookName()
	core, rbac := w.Client.CoreV1(), w.Client.RbacV1()
	coreKind, rbacKind := corev1.SchemeGroupVersion.WithKind, rbacv1.SchemeGroupVersion.WithKind
	return []objectWriter{
		write(guard, core.ConfigMaps(namespace), coreKind("ConfigMap"), name, o.Config),
		write(guard, core.ConfigMaps(namespace), coreKind("ConfigMap"), guard.ReportsName(), o.Reports),
		write(guard, core.ServiceAccounts(namespace), coreKind("ServiceAccount"), name, o.Account),
		write(guard, rbac.Roles(namespace), rbacKind("Role"), name, o.Role),
		write(guard, rbac.RoleBindings(namespace), rbacKind("RoleBinding"), name, o.Binding),
		write(guard, rbac.ClusterRoles(), rbacKind("ClusterRole"), clusterWide, o.ClusterRole),
		write(guard, rbac.ClusterRoleBindings(), rbacKind("ClusterRoleBinding"), clusterWide, o.ClusterBinding),
		write(guard, w.Client.AppsV1().DaemonSets(namespace), appsv1.SchemeGroupVersion.WithKind("DaemonSet"), name,
			o.DaemonSet),
		write(guard, w.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations(),
			admissionv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration"), clusterWide, o.Webhook),
	}
}

func write[T object](
	guard config.Guard, client objectClient[T], kind schema.GroupVersionKind, name string, desired T,
) objectWriter {
	return agentObject[T]{guard: guard, client: client, kind: kind, name: name, desired: desired}
}

// save applies each object that is not nil. It stops at the first failure, so that no object is made to refer
// to one that is someone else's.
func (w Writer) save(ctx context.Context, changed Objects) error {
	for _, object := range w.each(changed) {
		// After a conflict the cache is behind, and its catching up brings another sync.
		if err := kube.IgnoreStale(object.save(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (o agentObject[T]) save(ctx context.Context) error {
	var none T
	if o.desired == none {
		return nil
	}
	// An object that has no resource version was not in the cache, which has only ours.
	if o.desired.GetResourceVersion() == "" {
		existing, err := o.client.Get(ctx, o.name, metav1.GetOptions{})
		switch {
		case err != nil && !kube.IsNotFound(err, o.name):
			return err
		case err == nil && o.guard.OwnsAsAgent(existing):
			return nil
		case err == nil:
			return fmt.Errorf("%s %s is someone else's; delete it, or rename this guard", o.kind.Kind, o.name)
		}
	}
	o.desired.GetObjectKind().SetGroupVersionKind(o.kind)
	options := metav1.PatchOptions{FieldManager: fieldManager, Force: new(true)}
	_, err := o.client.Patch(ctx, o.name, types.ApplyPatchType, []byte(kube.JSON(o.desired)), options)
	return err
}

func (o agentObject[T]) remove(ctx context.Context) error {
	existing, err := o.client.Get(ctx, o.name, metav1.GetOptions{})
	if apierrors.IsForbidden(err) { // A controller that may not read it cannot have made it.
		return nil
	}
	if err == nil && o.guard.OwnsAsAgent(existing) {
		err = o.client.Delete(ctx, o.name, kube.SameUID(existing))
	}
	return kube.IgnoreNotFound(err, o.name)
}

// Remove deletes the agent's objects, the webhook configuration first.
func (w Writer) Remove(ctx context.Context) error {
	for _, object := range slices.Backward(w.each(Objects{})) {
		if err := object.remove(ctx); err != nil {
			return fmt.Errorf("removing the member agent: %w", err)
		}
	}
	return nil
}

// pruneReports deletes these keys of the reports' ConfigMap.
func (w Writer) pruneReports(ctx context.Context, keys []string) error {
	data := map[string]*string{}
	for _, key := range keys {
		data[key] = nil
	}
	patch, name := []byte(kube.JSON(map[string]map[string]*string{"data": data})), w.Guard.ReportsName()
	configMaps := w.Client.CoreV1().ConfigMaps(w.Guard.Namespace)
	_, err := configMaps.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return kube.IgnoreNotFound(err, name)
}
