package vip

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
)

// object is a pointer to one of the kinds in objects.
type object[T any] interface {
	comparable
	metav1.Object
	DeepCopy() T
}

type objectClient[T any] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// step keeps or removes one object.
type step interface {
	ensure(context.Context) error
	remove(context.Context) error
}

// steps returns the pool's objects, each after those that it needs. The config is first.
func steps(client kubernetes.Interface, p *pool, want objects) []step {
	core, rbac, ns := client.CoreV1(), client.RbacV1(), p.Namespace
	return []step{
		kept[*corev1.ConfigMap]{p, "ConfigMap", core.ConfigMaps(ns), p.configMap, want.configMap, func(live, want *corev1.ConfigMap) { live.Data = want.Data }},
		kept[*corev1.ConfigMap]{p, "ConfigMap", core.ConfigMaps(ns), p.reportsMap, want.reportsMap, pruneReports},
		kept[*corev1.ServiceAccount]{p, "ServiceAccount", core.ServiceAccounts(ns), p.account, want.account, func(_, _ *corev1.ServiceAccount) {}},
		kept[*rbacv1.Role]{p, "Role", rbac.Roles(ns), p.role, want.role, func(live, want *rbacv1.Role) { live.Rules = want.Rules }},
		kept[*rbacv1.RoleBinding]{p, "RoleBinding", rbac.RoleBindings(ns), p.binding, want.binding, func(live, want *rbacv1.RoleBinding) { live.Subjects = want.Subjects }},
		kept[*appsv1.DaemonSet]{p, "DaemonSet", client.AppsV1().DaemonSets(ns), p.daemonSet, want.daemonSet, repairDaemonSet},
	}
}

func pruneReports(live, want *corev1.ConfigMap) {
	maps.DeleteFunc(live.Data, func(node, _ string) bool {
		_, isMember := want.Data[node]
		return !isMember
	})
}

// repairDaemonSet bears the API server's defaults, and kubectl rollout restart.
func repairDaemonSet(live, want *appsv1.DaemonSet) {
	got, wanted := live.Spec.Template.Spec, want.Spec.Template.Spec
	if !equality.Semantic.DeepDerivative(want.Spec, live.Spec) || got.Affinity != nil || len(got.NodeSelector) != len(wanted.NodeSelector) ||
		len(got.Tolerations) != len(wanted.Tolerations) || len(got.Containers) != len(wanted.Containers) || len(got.Containers[0].Resources.Limits) > 0 {
		live.Spec = want.Spec
	}
}

type kept[T object[T]] struct {
	pool   *pool
	kind   string
	client objectClient[T]
	// cached is nil if the object is missing.
	cached, want T
	repair       func(live, want T)
}

var errNotOurs = errors.New("it exists, and is not this pool's")

func (k kept[T]) ensure(ctx context.Context) error {
	if err := k.createOrRepair(ctx); err != nil {
		return fmt.Errorf("cannot write %s %s: %w", k.kind, k.want.GetName(), err)
	}
	return nil
}

func (k kept[T]) createOrRepair(ctx context.Context) (err error) {
	var missing T
	live := k.cached
	if live == missing {
		if _, err = k.client.Create(ctx, k.want, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		// The cache is behind, or the object has lost its label, or it is someone else's.
		if live, err = k.client.Get(ctx, k.want.GetName(), metav1.GetOptions{}); err != nil {
			return err
		}
	}
	if !k.pool.owns(live) {
		return errNotOurs
	}
	repaired := live.DeepCopy()
	repaired.SetLabels(labels.Merge(live.GetLabels(), k.want.GetLabels()))
	if !metav1.IsControlledBy(live, k.pool) {
		repaired.SetOwnerReferences(k.want.GetOwnerReferences())
	}
	if k.repair(repaired, k.want); !equality.Semantic.DeepEqual(repaired, live) {
		_, err = k.client.Update(ctx, repaired, metav1.UpdateOptions{})
	}
	return err
}

func (k kept[T]) remove(ctx context.Context) error {
	var missing T
	if k.cached == missing || !k.pool.owns(k.cached) || k.cached.GetDeletionTimestamp() != nil {
		return nil
	}
	err := k.client.Delete(ctx, k.cached.GetName(), *metav1.NewPreconditionDeleteOptions(string(k.cached.GetUID())))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("cannot delete %s %s: %w", k.kind, k.cached.GetName(), err)
	}
	return nil
}

// owns includes what an earlier pool of the same name has left, so that restoring a pool restarts no agent.
func (p *pool) owns(object metav1.Object) bool {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		return owner.Kind == poolKind && owner.Name == p.Name
	}
	return object.GetLabels()[Label] == p.Name
}

func ensureAll(ctx context.Context, steps []step) error {
	for _, s := range steps {
		// A conflict means that the cache is behind, and its catching up brings another sync.
		if err := s.ensure(ctx); err != nil && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

func removeAll(ctx context.Context, steps []step) error {
	for _, s := range slices.Backward(steps) {
		if err := s.remove(ctx); err != nil {
			return err
		}
	}
	return nil
}
