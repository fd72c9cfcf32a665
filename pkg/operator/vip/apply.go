package vip

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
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
		return state.otherWrites.try(ctx, p, each(writers, kube.Writer.Remove))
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
	if err := state.configWrites.try(ctx, p, writers[0].Ensure); err != nil {
		return err
	}
	return state.otherWrites.try(ctx, p, each(writers[1:], kube.Writer.Ensure))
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

// each returns the write of all the objects.
func each(writers []kube.Writer, write func(kube.Writer, context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error { return kube.InOrder(ctx, writers, write) }
}

// objectWriters returns the pool's objects, each after those that it needs. The config is first.
func objectWriters(client kubernetes.Interface, p *pool, want objects) []kube.Writer {
	core, rbac, ns, name := client.CoreV1(), client.RbacV1(), p.agentNamespace(), p.objectName()
	owner := kube.Owner{Owns: p.owns, Noun: "pool"}
	return []kube.Writer{
		kube.Owned(owner, core.ConfigMaps(ns), "ConfigMap", name, p.configMap, want.configMap,
			kube.RepairConfigMap),
		kube.Owned(owner, core.ConfigMaps(ns), "ConfigMap", p.reportsName(), p.reportsMap, want.reportsMap,
			pruneReports),
		kube.Owned(owner, core.ServiceAccounts(ns), "ServiceAccount", name, p.account, want.account,
			kube.RepairNothing),
		kube.Owned(owner, rbac.Roles(ns), "Role", name, p.role, want.role, kube.RepairRole),
		kube.Owned(owner, rbac.RoleBindings(ns), "RoleBinding", name, p.binding, want.binding,
			kube.RepairRoleBinding),
		kube.Owned(owner, client.AppsV1().DaemonSets(ns), "DaemonSet", name, p.daemonSet, want.daemonSet,
			repairDaemonSet),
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
