package loadbalancer

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
)

// Writer records Assignments in their Services. It has workers of its own, so that hundreds of new Services, or a
// webhook that hangs, delay no address's move.
type Writer struct {
	loop     *controller.Loop
	client   kubernetes.Interface
	recorder func() record.EventRecorder

	mu sync.Mutex
	// unwritten has the Assignments that their Services do not show yet, by key.
	unwritten map[string]*unwritten
}

type unwritten struct {
	*Assignment
	// isDone is whether it has been written, so that only the cache is behind.
	isDone bool
	err    error
}

// NewWriter returns one that runs whenever the loop does.
func NewWriter(beside *controller.Loop, client kubernetes.Interface) *Writer {
	w := &Writer{client: client}
	w.loop = beside.Beside(controller.Options{Name: "Services", Sync: w.sync, Workers: 8, Timeout: 10 * time.Second})
	w.recorder = sync.OnceValue(func() record.EventRecorder {
		broadcaster := record.NewBroadcaster(record.WithContext(w.loop.Lifetime))
		broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: client.CoreV1().Events("")})
		return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "planeguard"})
	})
	return w
}

// Write replaces all that is to be written. It returns the failure of an earlier write that is still due, if any.
func (w *Writer) Write(all []*Assignment) (failure error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.unwritten
	w.unwritten = map[string]*unwritten{}
	var failedKey string
	for _, next := range all {
		if next.isShown() {
			continue
		}
		key := cache.MetaObjectToName(next.Service).String()
		entry := before[key]
		if entry == nil || entry.Service != next.Service || !entry.saysTheSame(next) {
			entry = &unwritten{Assignment: next}
			w.loop.Enqueue(key)
		}
		w.unwritten[key] = entry
		if entry.err != nil && (failure == nil || key < failedKey) {
			failure, failedKey = entry.err, key
		}
	}
	return failure
}

func (w *Writer) sync(ctx context.Context, key string) (time.Duration, error) {
	w.mu.Lock()
	entry := w.unwritten[key]
	isDue := entry != nil && !entry.isDone
	w.mu.Unlock()
	if !isDue {
		return 0, nil
	}
	service := entry.Service
	// This fails if the Service has changed since the allocation, and its event then brings another.
	_, err := kube.UpdateStatus(ctx, w.client.CoreV1().Services(service.Namespace), service, entry.applyTo)
	if condition := entry.condition(); err == nil && !entry.isReleased && service.DeletionTimestamp == nil {
		kind := corev1.EventTypeNormal
		if condition.Status != metav1.ConditionTrue {
			kind = corev1.EventTypeWarning
		}
		w.recorder().Event(service, kind, condition.Reason, condition.Message)
	}
	if err = kube.IgnoreStale(kube.IgnoreNotFound(err, service.Name)); err != nil {
		err = fmt.Errorf("cannot write the status of Service %s: %w", key, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	entry.isDone, entry.err = err == nil, err
	return 0, err
}

func (a *Assignment) condition() metav1.Condition {
	condition := metav1.Condition{
		Type: kube.ServiceAddressAssigned, Status: metav1.ConditionFalse,
		Reason: string(a.Problem.Reason), Message: a.Problem.Message,
	}
	if a.Problem == (conditions.Finding{}) {
		texts := kube.Map(a.Addresses, func(a Address) string { return a.IP.String() + " from pool " + a.Pool.Name })
		condition.Status, condition.Reason = metav1.ConditionTrue, "AddressAssigned"
		condition.Message = "It has " + strings.Join(texts, " and ")
	}
	return condition
}

// ingress returns what the Service's status is to list.
func (a *Assignment) ingress() []corev1.LoadBalancerIngress {
	return append(kube.Map(a.IPs(), func(ip netip.Addr) corev1.LoadBalancerIngress {
		entry := corev1.LoadBalancerIngress{IP: ip.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)}
		if a.recordsPorts {
			entry.Ports = portsOf(a.Service)
		}
		return entry
	}), a.stranded...)
}

// sameIngress leaves out the ipMode, which an API server may not store.
func sameIngress(a, b []corev1.LoadBalancerIngress) bool {
	return slices.EqualFunc(a, b, func(x, y corev1.LoadBalancerIngress) bool {
		return parseIP(x.IP) == parseIP(y.IP) && slices.Equal(x.Ports, y.Ports)
	})
}

// dropsFinalizer reports whether the Service has one that its last load balancer has left, and that has no more use.
func (a *Assignment) dropsFinalizer() bool {
	service := a.Service
	hasEnded := service.DeletionTimestamp != nil && !a.isReleased && len(a.stranded) == 0 ||
		service.Spec.Type != corev1.ServiceTypeLoadBalancer && a.shownCondition() != nil
	return hasEnded && slices.Contains(service.Finalizers, cleanupFinalizer)
}

func (a *Assignment) shownCondition() *metav1.Condition {
	return meta.FindStatusCondition(a.Service.Status.Conditions, kube.ServiceAddressAssigned)
}

func (a *Assignment) saysTheSame(other *Assignment) bool {
	return a.isReleased == other.isReleased && a.condition() == other.condition() &&
		sameIngress(a.ingress(), other.ingress())
}

// isShown reports whether the Service needs no write.
func (a *Assignment) isShown() bool {
	shown, wanted := a.shownCondition(), a.condition()
	switch {
	case a.dropsFinalizer():
		return false
	case a.isReleased:
		return shown == nil
	// There is nothing to tell one whose address is being checked, or that is being deleted and never had one.
	case a.Problem.Reason == "" && (len(a.Candidates) > 0 || len(a.Addresses) == 0):
		return true
	}
	return shown != nil && shown.Reason == wanted.Reason && shown.Message == wanted.Message &&
		sameIngress(a.Service.Status.LoadBalancer.Ingress, a.ingress())
}

func (a *Assignment) applyTo(service *corev1.Service) {
	if a.dropsFinalizer() { // A write of the status can do that too.
		service.Finalizers = kube.Filter(service.Finalizers, func(name string) bool { return name != cleanupFinalizer })
	}
	// The API server itself clears the addresses when the type changes.
	if a.isReleased {
		meta.RemoveStatusCondition(&service.Status.Conditions, kube.ServiceAddressAssigned)
		return
	}
	service.Status.LoadBalancer.Ingress = a.ingress()
	meta.SetStatusCondition(&service.Status.Conditions, a.condition())
}
