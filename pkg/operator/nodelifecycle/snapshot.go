package nodelifecycle

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/planeguard/planeguard/internal/kube"
)

// snapshot is what one sync knows of one Node. The last three fields are zero until the plan asks for them.
type snapshot struct {
	node       *corev1.Node
	management operatorv1.ManagementState
	reading    reading
	// wronglyGone names a Node whose kubelet is alive although the provider says that its machine is gone.
	wronglyGone string

	budget        *budgetState
	providerCheck checkResult
	live          *liveNode
}

// reading is one answer of the provider. The Lease is read only if the answer is Gone, and is nil if there is none.
type reading struct {
	state State
	err   error
	at    time.Time

	lease    *coordinationv1.Lease
	leaseErr error
	leaseAt  time.Time
}

// liveNode is the Node as the API server has it just before the deletion. The node is nil if it is not there.
type liveNode struct {
	node         *corev1.Node
	err          error
	stillManaged bool
}

// observe reuses the provider's last answer until that is a RecheckPeriod old.
func (c *reconciler) observe(
	ctx context.Context, node *corev1.Node, management operatorv1.ManagementState, m nodeMemory,
) snapshot {
	s := snapshot{node: node, management: management, reading: m.last}
	if s.isCandidate(c.config) && !m.deleted && time.Since(m.last.at) >= c.config.RecheckPeriod {
		s.reading = c.readMachine(ctx, node)
	}
	return s
}

// observeMore adds the input that the plan lacks.
func (c *reconciler) observeMore(ctx context.Context, s snapshot, p plan) snapshot {
	switch p.needs {
	case needsBudget:
		s.budget = new(c.budget.observe(ctx))
		for name, stored := range c.store.All {
			if stored.status.Reason == ReasonLeaseRenewing {
				s.wronglyGone = min(name, cmp.Or(s.wronglyGone, name))
			}
		}
	case needsProviderCheck:
		s.providerCheck = c.providerCheck.resultSince(ctx, p.memory.goneSince)
	case needsLiveReads:
		s.reading = c.readMachine(ctx, s.node)
		ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
		defer cancel()
		s.live = &liveNode{}
		s.live.node, s.live.err = kube.Get(ctx, c.deps.API.CoreV1().Nodes().Get, s.node.Name)
		management, err := c.management.Read()
		s.live.stillManaged = err == nil && management.State == operatorv1.Managed
	}
	return s
}

// readMachine gets the Lease from the API server, because a watch on every Lease would cost far more.
func (c *reconciler) readMachine(ctx context.Context, node *corev1.Node) reading {
	state, err := c.provider.state(ctx, node)
	r := reading{state: state, err: err, at: time.Now()}
	if state == Gone {
		ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
		defer cancel()
		leases := c.deps.API.CoordinationV1().Leases(corev1.NamespaceNodeLease)
		r.lease, r.leaseErr = kube.Get(ctx, leases.Get, node.Name)
		r.leaseAt = time.Now()
	}
	return r
}

// isCandidate reports whether the provider is to be asked about the Node.
func (s snapshot) isCandidate(config Config) bool {
	return s.management == operatorv1.Managed && config.selects(s.node) && !kube.IsNodeReady(s.node)
}

func (c Config) selects(node *corev1.Node) bool { return c.Selector.Matches(labels.Set(node.Labels)) }

func needsSync(node *corev1.Node) bool { return !kube.IsNodeReady(node) || hasShutdownTaint(node) }

func hasOverride(node *corev1.Node) bool {
	return strings.EqualFold(strings.TrimSpace(node.Annotations[Annotation]), Override)
}

var shutdownTaint = corev1.Taint{Key: cloudproviderapi.TaintNodeShutdown, Effect: corev1.TaintEffectNoSchedule}

func isShutdownTaint(taint corev1.Taint) bool { return taint.MatchTaint(&shutdownTaint) }

func hasShutdownTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, isShutdownTaint)
}

// Trim is a transform for an informer that only this controller uses. Of what a provider may want, it keeps
// the name, labels and provider ID.
func Trim(item any) (any, error) {
	node, isNode := item.(*corev1.Node)
	if !isNode {
		return item, nil
	}
	trimmed := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels,
			CreationTimestamp: node.CreationTimestamp, DeletionTimestamp: node.DeletionTimestamp,
		},
		Spec: corev1.NodeSpec{ProviderID: node.Spec.ProviderID, Taints: node.Spec.Taints},
	}
	if value, found := node.Annotations[Annotation]; found {
		trimmed.Annotations = map[string]string{Annotation: value}
	}
	if c := kube.NodeReadyCondition(node); c.Type != "" {
		ready := corev1.NodeCondition{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime}
		trimmed.Status.Conditions = []corev1.NodeCondition{ready}
	}
	return trimmed, nil
}
