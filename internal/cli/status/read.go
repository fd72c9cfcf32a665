package status

import (
	"context"
	"fmt"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/operator"
	"github.com/planeguard/planeguard/internal/operator/guardset"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

const (
	// heartbeatLimit is four of the leader's renewals.
	heartbeatLimit = 4 * time.Second
	// probation is how long a new leader needs to probe every member, and so to learn whether its predecessor's node died.
	probation = 5 * time.Second
)

// ClusterRules returns the rights that a Reader needs.
func ClusterRules() []rbacv1.PolicyRule {
	group := v1alpha1.SchemeGroupVersion.Group
	return []rbacv1.PolicyRule{
		kube.Rule(group, "planeguards", "get"),
		kube.Rule(group, "virtualippools", "list"),
		kube.Rule(group, "guestclusters", "list"),
		kube.NamedRule(coordinationv1.GroupName, "leases", operator.LeaseName, "get"),
		kube.Rule("", "nodes", "get", "list"),
		kube.Rule("", "pods", "list"),
		kube.Rule("", "events", "list"),
		kube.Rule("policy", "poddisruptionbudgets", "get"),
	}
}

// Reader only reads.
type Reader struct {
	Kube   kubernetes.Interface
	Client versioned.Interface
	// Namespace is the operator's.
	Namespace string
}

// evidence is all that the answers rest on.
type evidence struct {
	// planeGuard is empty if there is none.
	planeGuard *v1alpha1.PlaneGuard
	// doubt says why its status cannot be trusted, if it cannot.
	doubt string
	// live has the guards of the spec, by name, as the API server shows them now.
	live map[string]liveGuard
	// pods are those of all the operator's guards, whether or not it still keeps them, by node.
	pods map[string][]corev1.Pod
}

type liveGuard struct {
	namespace string
	verdicts  map[string]guard.Verdict
	err       error
}

// CanDrain answers for one node, which need not be a member.
func (r Reader) CanDrain(ctx context.Context, name string) (Drain, error) {
	node, err := r.Kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return Drain{}, err
	}
	e, err := r.gather(ctx)
	if err != nil {
		return Drain{}, err
	}
	return e.judge(node), nil
}

// gather looks for the operator first, since that takes a second, and the rest must be as new as can be.
func (r Reader) gather(ctx context.Context) (evidence, error) {
	alive, err := r.operatorIsAlive(ctx)
	if err != nil {
		return evidence{}, fmt.Errorf("reading the operator's Lease: %w", err)
	}
	planeGuard, err := r.Client.PlaneguardV1alpha1().PlaneGuards().Get(ctx, v1alpha1.PlaneGuardName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return evidence{planeGuard: &v1alpha1.PlaneGuard{}, doubt: "there is no PlaneGuard, so the operator is not installed or has yet to run"}, nil
	} else if err != nil {
		return evidence{}, err
	}
	e := evidence{planeGuard: planeGuard, live: map[string]liveGuard{}, pods: map[string][]corev1.Pod{}}
	switch state := planeGuard.Spec.ManagementState; {
	case !alive:
		e.doubt = fmt.Sprintf("the operator is down: nothing renews Lease %s/%s", r.Namespace, operator.LeaseName)
	case state == operatorv1.Unmanaged || state == operatorv1.Removed:
		e.doubt = "managementState is " + string(state)
	case planeGuard.Status.ObservedGeneration != planeGuard.Generation:
		e.doubt = "the status is stale: the operator has not seen the last edit of the PlaneGuard"
	}
	for _, entry := range planeGuard.Spec.Guards {
		config, faults := guardset.ConfigOf(entry, "any-image", nil)
		live := liveGuard{namespace: config.Namespace, err: faults.ToAggregate()}
		if len(faults) == 0 {
			live.verdicts, live.err = guard.MayDisruptEach(ctx, r.Kube, config)
		}
		if apierrors.IsForbidden(live.err) {
			return e, live.err
		}
		e.live[entry.Name] = live
	}
	pods, err := r.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: guard.NameLabel + "," + guardset.ManagedLabels.String()})
	if err != nil {
		return e, err
	}
	for _, pod := range pods.Items {
		e.pods[pod.Spec.NodeName] = append(e.pods[pod.Spec.NodeName], pod)
	}
	return e, nil
}

// operatorIsAlive waits to see one leader renew its Lease, past its probation, and so compares no two clocks.
func (r Reader) operatorIsAlive(ctx context.Context) (alive bool, err error) {
	var last coordinationv1.LeaseSpec
	var deadline time.Time
	err = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		lease, err := r.Kube.CoordinationV1().Leases(r.Namespace).Get(ctx, operator.LeaseName, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(heartbeatLimit)
		}
		holder := ptr.Deref(lease.Spec.HolderIdentity, "")
		renewed := holder != "" && holder == ptr.Deref(last.HolderIdentity, "") && !lease.Spec.RenewTime.Equal(last.RenewTime)
		if last = lease.Spec; renewed && last.RenewTime != nil && last.AcquireTime != nil {
			alive, deadline = last.RenewTime.Sub(last.AcquireTime.Time) >= probation, time.Now().Add(heartbeatLimit)
		}
		return alive || time.Now().After(deadline), nil
	})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return alive, err
}

// Read returns the whole report. A part that cannot be read becomes a warning.
func (r Reader) Read(ctx context.Context) (Report, error) {
	nodes, err := r.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return Report{}, err
	}
	e, err := r.gather(ctx)
	if err != nil {
		return Report{}, err
	}
	status := e.planeGuard.Status
	report := Report{
		Operator: Operator{Current: e.doubt == "", Problem: e.doubt, Version: status.Version},
		Nodes:    []Drain{}, Guards: []Guard{}, Addresses: []Address{}, Cleanup: []CleanupNode{}, Guests: []Guest{}, Warnings: faultsOf(status),
	}
	byName := map[string]*corev1.Node{}
	for _, node := range nodes.Items {
		if byName[node.Name] = &node; kube.IsControlPlane(&node) || e.covers(node.Name) {
			report.Nodes = append(report.Nodes, e.judge(&node))
		}
	}
	for _, guard := range status.Guards {
		report.Guards = append(report.Guards, e.describe(guard, byName))
	}
	for _, err := range []error{r.addPools(ctx, &report), r.addCleanup(ctx, &report, byName), r.addGuests(ctx, &report)} {
		if err != nil && !apierrors.IsNotFound(err) { // A guest cluster has none of our CRDs.
			report.Warnings = append(report.Warnings, err.Error())
		}
	}
	return report, ctx.Err()
}
