package guard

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

	"github.com/planeguard/planeguard/internal/kube"
)

const agentFieldManager = "planeguard-guard"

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
	config  Config
	client  objectClient[T]
	kind    schema.GroupVersionKind
	name    string
	desired T
}

type agentObjectWriter interface {
	save(context.Context) error
	remove(context.Context) error
}

// agentWriters returns the agent's objects, each after those that it needs.
func (w writer) agentWriters(desired agentObjects) []agentObjectWriter {
	config, namespace, name := w.config, w.config.Namespace, w.config.agentName()
	core, rbac := w.client.CoreV1(), w.client.RbacV1()
	coreKind, rbacKind := corev1.SchemeGroupVersion.WithKind, rbacv1.SchemeGroupVersion.WithKind
	configMaps, daemonSets := core.ConfigMaps(namespace), w.client.AppsV1().DaemonSets(namespace)
	return []agentObjectWriter{
		agentObject[*corev1.ConfigMap]{config, configMaps, coreKind("ConfigMap"), name, desired.config},
		agentObject[*corev1.ConfigMap]{
			config, configMaps, coreKind("ConfigMap"), config.reportsName(), desired.reports,
		},
		agentObject[*corev1.ServiceAccount]{
			config, core.ServiceAccounts(namespace), coreKind("ServiceAccount"), name, desired.account,
		},
		agentObject[*rbacv1.Role]{config, rbac.Roles(namespace), rbacKind("Role"), name, desired.role},
		agentObject[*rbacv1.RoleBinding]{
			config, rbac.RoleBindings(namespace), rbacKind("RoleBinding"), name, desired.binding,
		},
		agentObject[*appsv1.DaemonSet]{
			config, daemonSets, appsv1.SchemeGroupVersion.WithKind("DaemonSet"), name, desired.daemonSet,
		},
		agentObject[*webhookConfiguration]{
			config, w.client.AdmissionregistrationV1().ValidatingWebhookConfigurations(),
			admissionv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration"), config.webhookName(),
			desired.webhook,
		},
	}
}

// saveAgent applies each object that is not nil. It stops at the first failure, so that no object is made to refer
// to one that is someone else's.
func (w writer) saveAgent(ctx context.Context, changed agentObjects) error {
	for _, object := range w.agentWriters(changed) {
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
		case err == nil && o.config.ownsAsAgent(existing):
			return nil
		case err == nil:
			return fmt.Errorf("%s %s is someone else's; delete it, or rename this guard", o.kind.Kind, o.name)
		}
	}
	o.desired.GetObjectKind().SetGroupVersionKind(o.kind)
	options := metav1.PatchOptions{FieldManager: agentFieldManager, Force: new(true)}
	_, err := o.client.Patch(ctx, o.name, types.ApplyPatchType, []byte(kube.JSON(o.desired)), options)
	return err
}

func (o agentObject[T]) remove(ctx context.Context) error {
	existing, err := o.client.Get(ctx, o.name, metav1.GetOptions{})
	if apierrors.IsForbidden(err) { // A controller that may not read it cannot have made it.
		return nil
	}
	if err == nil && o.config.ownsAsAgent(existing) {
		err = o.client.Delete(ctx, o.name, kube.SameUID(existing))
	}
	return kube.IgnoreNotFound(err, o.name)
}

// removeAgent deletes the agent's objects, and then the annotation that says that there are any.
func (w writer) removeAgent(ctx context.Context) error {
	for _, object := range slices.Backward(w.agentWriters(agentObjects{})) {
		if err := object.remove(ctx); err != nil {
			return err
		}
	}
	budget, err := getBudget(ctx, w.client, w.config)
	if budget != nil && metav1.HasAnnotation(budget.ObjectMeta, agentAnnotation) {
		delete(budget.Annotations, agentAnnotation)
		_, err = w.budgets().Update(ctx, budget, metav1.UpdateOptions{})
	}
	return err
}

// pruneReports deletes these keys of the reports' ConfigMap.
func (w writer) pruneReports(ctx context.Context, keys []string) error {
	data := map[string]*string{}
	for _, key := range keys {
		data[key] = nil
	}
	patch, name := []byte(kube.JSON(map[string]map[string]*string{"data": data})), w.config.reportsName()
	configMaps := w.client.CoreV1().ConfigMaps(w.config.Namespace)
	_, err := configMaps.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return kube.IgnoreNotFound(err, name)
}
