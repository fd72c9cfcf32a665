package vip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	writeTimeout = 5 * time.Second
	// A write that fails is not tried again for minBackoff, plus a multiple of the time that it took. A sync waits
	// for all pools, so this way a pool whose webhook hangs delays the others only now and then.
	minBackoff    = time.Second
	backoffFactor = 5
)

// apply writes or deletes the objects of the pool's plan.
func (c *reconciler) apply(ctx context.Context, state *poolState) error {
	p, next := state.pool, state.plan
	writers := objectWriters(c.deps.Client, p, next.objects)
	if next.action == operatorv1.Removed {
		slices.Reverse(writers)
		return state.otherWrites.try(ctx, p, each(writers, writer.remove))
	}
	if next.objects.configMap == nil {
		return nil
	}
	// The agents must not be told what a new leader could not find in the status. Configured is left for later,
	// since it says that the objects have been written.
	if !sameDecisions(next.status, p.Status) {
		allButConfigured := next.conditions(state.failure)[1:]
		if err := c.writeStatus(ctx, state, allButConfigured); err != nil {
			return err
		}
	}
	if err := state.configWrites.try(ctx, p, writers[0].ensure); err != nil {
		return err
	}
	return state.otherWrites.try(ctx, p, each(writers[1:], writer.ensure))
}

// sameDecisions compares two statuses, leaving out what they only report.
func sameDecisions(a, b v1alpha1.VirtualIPPoolStatus) bool {
	retained := func(status v1alpha1.VirtualIPPoolStatus) []string {
		return cmp.Or(status.Services, &v1alpha1.PoolServicesStatus{}).Retained
	}
	return equality.Semantic.DeepEqual(a.Serving, b.Serving) && slices.Equal(retained(a), retained(b)) &&
		slices.EqualFunc(a.Addresses, b.Addresses, func(x, y v1alpha1.AddressStatus) bool {
			x.Holder = y.Holder
			return x == y
		}) &&
		slices.EqualFunc(a.Nodes, b.Nodes, func(x, y v1alpha1.PoolNodeStatus) bool {
			x.Message = y.Message
			return x == y
		})
}

// backoff spaces out the attempts at a write that fails.
type backoff struct {
	err   error
	until time.Time
}

// try runs the write, unless it is too soon after a failure. Then it returns that failure again.
func (b *backoff) try(ctx context.Context, p *pool, write func(context.Context) error) error {
	start := time.Now()
	if start.Before(b.until) {
		return b.err
	}
	bounded, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	b.err = write(bounded)
	if b.err != nil && !kube.IsStale(b.err) && ctx.Err() == nil {
		klog.FromContext(ctx).Error(b.err, "Writing a pool failed, and will be retried", "pool", p.String())
		b.until = time.Now().Add(minBackoff + backoffFactor*time.Since(start))
	}
	return b.err
}

// writer keeps or removes one object.
type writer interface {
	ensure(context.Context) error
	remove(context.Context) error
}

// each stops at the first failure, so that no object is made to refer to one that is someone else's.
func each(writers []writer, write func(writer, context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, w := range writers {
			// A conflict means that the cache is behind, and its catching up brings another sync.
			if err := write(w, ctx); err != nil && !kube.IsStale(err) {
				return err
			}
		}
		return nil
	}
}

// objectWriters returns the pool's objects, each after those that it needs. The config is first.
func objectWriters(client kubernetes.Interface, p *pool, want objects) []writer {
	core, rbac, ns := client.CoreV1(), client.RbacV1(), p.Namespace
	return []writer{
		owned[*corev1.ConfigMap]{p, "ConfigMap", core.ConfigMaps(ns), p.configMap, want.configMap,
			func(live, want *corev1.ConfigMap) { live.Data = want.Data }},
		owned[*corev1.ConfigMap]{p, "ConfigMap", core.ConfigMaps(ns), p.reportsMap, want.reportsMap, pruneReports},
		owned[*corev1.ServiceAccount]{p, "ServiceAccount", core.ServiceAccounts(ns), p.account, want.account,
			func(_, _ *corev1.ServiceAccount) {}},
		owned[*rbacv1.Role]{p, "Role", rbac.Roles(ns), p.role, want.role,
			func(live, want *rbacv1.Role) { live.Rules = want.Rules }},
		// The API server refuses to change a roleRef, so a binding to another role is reported and not used.
		owned[*rbacv1.RoleBinding]{p, "RoleBinding", rbac.RoleBindings(ns), p.binding, want.binding,
			func(live, want *rbacv1.RoleBinding) { live.Subjects, live.RoleRef = want.Subjects, want.RoleRef }},
		owned[*appsv1.DaemonSet]{p, "DaemonSet", client.AppsV1().DaemonSets(ns), p.daemonSet, want.daemonSet,
			repairDaemonSet},
	}
}

func pruneReports(live, want *corev1.ConfigMap) {
	maps.DeleteFunc(live.Data, func(node, _ string) bool {
		_, isMember := want.Data[node]
		return !isMember
	})
}

// repairDaemonSet accepts the API server's defaults, and kubectl rollout restart.
func repairDaemonSet(live, want *appsv1.DaemonSet) {
	got, wanted := live.Spec.Template.Spec, want.Spec.Template.Spec
	if !equality.Semantic.DeepDerivative(want.Spec, live.Spec) || got.Affinity != nil ||
		len(got.NodeSelector) != len(wanted.NodeSelector) || len(got.Tolerations) != len(wanted.Tolerations) ||
		len(got.Containers) != len(wanted.Containers) {
		live.Spec = want.Spec
	}
}

// object is a pointer to one of the kinds in objects.
type object[T any] interface {
	comparable
	kube.Object[T]
}

// owned is the writer of one kind.
type owned[T object[T]] struct {
	pool   *pool
	kind   string
	client interface {
		Get(context.Context, string, metav1.GetOptions) (T, error)
		Create(context.Context, T, metav1.CreateOptions) (T, error)
		Update(context.Context, T, metav1.UpdateOptions) (T, error)
		Delete(context.Context, string, metav1.DeleteOptions) error
	}
	// cached is nil if the object is missing.
	cached, want T
	repair       func(live, want T)
}

func (o owned[T]) ensure(ctx context.Context) error {
	if err := o.createOrRepair(ctx); err != nil {
		return fmt.Errorf("cannot write %s %s: %w", o.kind, o.want.GetName(), err)
	}
	return nil
}

func (o owned[T]) createOrRepair(ctx context.Context) (err error) {
	var missing T
	live := o.cached
	if live == missing {
		_, err = o.client.Create(ctx, o.want, metav1.CreateOptions{})
		if !apierrors.IsAlreadyExists(err) {
			return err
		}
		// The cache is behind, or the object has lost its label, or it is someone else's.
		live, err = o.client.Get(ctx, o.want.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
	}
	if !o.pool.owns(live) {
		return errors.New("it exists, and is not this pool's; delete it, or give the pool another name")
	}
	repaired := live.DeepCopy()
	repaired.SetLabels(labels.Merge(live.GetLabels(), o.want.GetLabels()))
	if !metav1.IsControlledBy(live, o.pool) {
		repaired.SetOwnerReferences(o.want.GetOwnerReferences())
	}
	o.repair(repaired, o.want)
	if !equality.Semantic.DeepEqual(repaired, live) {
		_, err = o.client.Update(ctx, repaired, metav1.UpdateOptions{})
	}
	return err
}

func (o owned[T]) remove(ctx context.Context) error {
	var missing T
	if o.cached == missing || o.cached.GetDeletionTimestamp() != nil {
		return nil
	}
	name := o.cached.GetName()
	err := o.client.Delete(ctx, name, kube.SameUID(o.cached))
	if kube.IgnoreNotFound(err, name) != nil {
		return fmt.Errorf("cannot delete %s %s: %w", o.kind, name, err)
	}
	return nil
}
