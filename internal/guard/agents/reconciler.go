package agents

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

// Reconciler makes the agent's objects match the latest Orders.
type Reconciler struct {
	writer Writer
	read   func() Objects
	// daemonSet depends only on the settings. upToDate is the cached one, if that has been found to match.
	daemonSet, upToDate *appsv1.DaemonSet

	mu     sync.Mutex
	orders *Orders
	err    error
}

// NewReconciler returns one that has no Orders yet.
func NewReconciler(guard config.Guard, client kubernetes.Interface, read func() Objects) *Reconciler {
	return &Reconciler{writer: Writer{Guard: guard, Client: client}, read: read, daemonSet: renderDaemonSet(guard)}
}

// PodDigest is the config.SpecAnnotation of an agent's pod that is up to date.
func (r *Reconciler) PodDigest() string {
	return r.daemonSet.Spec.Template.Annotations[config.SpecAnnotation]
}

// SetOrders reports whether these differ from the last ones. With nil, the objects are left as they are.
func (r *Reconciler) SetOrders(orders *Orders) (hasChanged bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	hasChanged, r.orders = !reflect.DeepEqual(orders, r.orders), orders
	return hasChanged
}

// Err returns that of the last sync.
func (r *Reconciler) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// Sync is that of a controller.Loop.
func (r *Reconciler) Sync(ctx context.Context, _ string) (_ time.Duration, err error) {
	r.mu.Lock()
	orders := r.orders
	r.mu.Unlock()
	if orders != nil {
		if err = r.apply(ctx, *orders, r.read()); err != nil {
			err = fmt.Errorf("saving the member agent: %w", err)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = err
	return 0, err
}

func (r *Reconciler) apply(ctx context.Context, orders Orders, existing Objects) error {
	desired := render(r.writer.Guard, orders)
	if existing.DaemonSet == nil || existing.DaemonSet != r.upToDate {
		desired.DaemonSet = r.daemonSet.DeepCopy()
	}
	changed := desired.differingFrom(existing)
	if changed.DaemonSet == nil {
		r.upToDate = existing.DaemonSet
	}
	if err := kube.InOrder(ctx, r.writer.each(existing, changed), kube.Writer.Ensure); err != nil {
		return err
	}
	unused := sets.List(sets.KeySet(dataOf(existing.Reports)).Difference(orders.ReportKeys))
	if len(unused) == 0 || changed.Config != nil { // The agent would report again.
		return nil
	}
	return r.writer.pruneReports(ctx, unused)
}
