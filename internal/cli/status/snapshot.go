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
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/cli/connection"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/operator"
	"github.com/planeguard/planeguard/internal/operator/guardset"
	"github.com/planeguard/planeguard/internal/roll"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

const (
	// renewalTimeout is how long the leader takes to renew its Lease four times.
	renewalTimeout = 4 * time.Second
	// leaderWarmUp is how long a new leader needs to probe every member, and so to learn whether the node of the
	// previous leader has died.
	leaderWarmUp = 5 * time.Second
)

// ClusterRules returns the rights that this command and planeguard check need.
func ClusterRules() []rbacv1.PolicyRule {
	group := v1alpha1.SchemeGroupVersion.Group
	return []rbacv1.PolicyRule{
		kube.Rule(group, "planeguards", "get"),
		kube.Rule(group, "virtualippools", "list"),
		kube.Rule(group, "guestclusters", "list"),
		kube.NamedRule(coordinationv1.GroupName, "leases", operator.LeaseName, "get"),
		kube.Rule("", "nodes", "get", "list"),
		kube.Rule("", "pods", "list"),
		kube.NamedRule("", "namespaces", metav1.NamespaceSystem, "get"),
		kube.Rule("", "namespaces", "list"),
		kube.Rule("", "services", "list"),
		kube.Rule("", "events", "list"),
		kube.Rule("policy", "poddisruptionbudgets", "get"),
		kube.Rule("", "serviceaccounts", "get"),
		kube.NamedRule("", "configmaps", roll.ConfigMapName, "get"),
	}
}

// reader reads a cluster.
type reader struct{ connection.Connection }

// snapshot is everything that the answers are based on.
type snapshot struct {
	// planeGuard is empty if there is none.
	planeGuard *v1alpha1.PlaneGuard
	// problem says why the PlaneGuard's status cannot be trusted. It is empty if it can.
	problem string
	// live has the guards of the spec, by name, as the API server shows them now.
	live map[string]liveGuard
	// pods are the operator's guard pods, by node. They include those of guards that have left the spec.
	pods map[string][]corev1.Pod
}

type liveGuard struct {
	namespace string
	verdicts  map[string]guard.Verdict
	err       error
}

// readAnswer answers for one node, which need not be a member.
func (c *reader) readAnswer(ctx context.Context, name string) (Drain, error) {
	ctx, cancel := context.WithTimeout(ctx, connection.ReadTimeout)
	defer cancel()
	node, err := c.Kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if kube.IsNotFound(err, name) {
		return Drain{}, fmt.Errorf("%w; check the name, and that the kubeconfig selects the right cluster", err)
	} else if err != nil {
		return Drain{}, err
	}
	s, err := c.observe(ctx, "spec.nodeName="+name)
	if err != nil {
		return Drain{}, err
	}
	return s.canDrain(node), nil
}

// observe looks for the operator first, because that takes a second and the rest should be as fresh as possible.
// podFields is a field selector for the snapshot's pods.
func (c *reader) observe(ctx context.Context, podFields string) (snapshot, error) {
	s := snapshot{planeGuard: &v1alpha1.PlaneGuard{}, live: map[string]liveGuard{}, pods: map[string][]corev1.Pod{}}
	operatorProblem, err := c.checkOperator(ctx)
	if err != nil {
		return s, fmt.Errorf("reading the operator's Lease: %w", err)
	}
	planeGuard, err := kube.Get(ctx, c.PlaneGuard.PlaneGuards().Get, v1alpha1.PlaneGuardName)
	if err != nil && !c.IsMissingCRD(ctx, err, "planeguards") {
		return s, fmt.Errorf("reading the PlaneGuard: %w", err)
	}
	if planeGuard == nil {
		s.problem = "there is no PlaneGuard, so the operator is not installed in this cluster or has yet to run"
		return s, nil
	}
	switch state := planeGuard.Spec.ManagementState; {
	case operatorProblem != "":
		s.problem = "the operator is down: " + operatorProblem
	case state == operatorv1.Unmanaged || state == operatorv1.Removed:
		s.problem = fmt.Sprintf("managementState is %s in the PlaneGuard; set it to Managed", state)
	case planeGuard.Status.ObservedGeneration != planeGuard.Generation:
		s.problem = "the operator has not seen the last edit of the PlaneGuard; if this lasts, read the operator's log"
	}
	s.planeGuard = planeGuard
	for _, entry := range planeGuard.Spec.Guards {
		config, faults := guardset.ConfigOf(entry, "any-image", nil)
		live := liveGuard{namespace: config.Namespace, err: faults.ToAggregate()}
		if len(faults) == 0 {
			// What only the agents know is in the operator's verdict.
			config.NodeSelectors, config.Agent, config.RememberMembers = config.MemberSelectors(), nil, false
			live.verdicts, live.err = guard.MayDisruptEach(ctx, c.Kube, config)
		}
		if apierrors.IsForbidden(live.err) {
			return s, live.err
		}
		s.live[entry.Name] = live
	}
	ours := metav1.ListOptions{LabelSelector: guard.NameLabel + "," + guardset.ManagedLabels.String()}
	ours.FieldSelector = podFields
	pods, err := c.Kube.CoreV1().Pods("").List(ctx, ours)
	if err != nil {
		return s, fmt.Errorf("listing guard pods: %w", err)
	}
	for _, pod := range pods.Items {
		s.pods[pod.Spec.NodeName] = append(s.pods[pod.Spec.NodeName], pod)
	}
	return s, nil
}

// checkOperator waits to see a leader that has warmed up renew its Lease, so it never compares two machines' clocks.
// If no leader does, it returns what is wrong.
func (c *reader) checkOperator(ctx context.Context) (problem string, err error) {
	name := c.Namespace + "/" + operator.LeaseName
	var last coordinationv1.LeaseSpec
	var deadline time.Time
	for ; ; time.Sleep(100 * time.Millisecond) {
		lease, err := kube.Get(ctx, c.Kube.CoordinationV1().Leases(c.Namespace).Get, operator.LeaseName)
		if lease == nil {
			return "there is no Lease " + name + "; if the operator runs in another namespace, give --namespace", err
		}
		now := lease.Spec
		leader := ptr.Deref(now.HolderIdentity, "")
		sameLeader := leader != "" && leader == ptr.Deref(last.HolderIdentity, "")
		renewed := sameLeader && now.RenewTime != nil && now.AcquireTime != nil && !now.RenewTime.Equal(last.RenewTime)
		switch {
		case renewed && now.RenewTime.Sub(now.AcquireTime.Time) >= leaderWarmUp:
			return "", nil
		case renewed || deadline.IsZero():
			deadline = time.Now().Add(renewalTimeout)
		case time.Now().After(deadline):
			return "nothing renews Lease " + name + "; check the pods in that namespace", nil
		}
		last = now
	}
}
