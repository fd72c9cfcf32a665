package poolset

import (
	"cmp"
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// nodesWithTurns returns the members that may go down, or whose lock is about to be granted. It also returns those
// whose drain still waits for some guard.
func nodesWithTurns(budgets []*policyv1.PodDisruptionBudget) (inMaintenance, draining []string) {
	locked, drained, asking := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, budget := range budgets {
		record, _ := turn.Read(budget, nil) // The guard mends one that cannot be read.
		for _, t := range record {
			switch {
			case t.Kind() == turn.Lock && (t.Held() || t.Phase == turn.Preparing):
				locked.Insert(t.Node)
			case t.Kind() == turn.Drain && t.Pending():
				asking.Insert(t.Node)
			case t.Kind() == turn.Drain && t.Phase == turn.Granted:
				drained.Insert(t.Node)
			}
		}
	}
	return sets.List(drained.Difference(asking).Union(locked)), sets.List(asking)
}

// AwaitedMove names a virtual IP that has yet to leave the node, or returns "".
func (c *Controller) AwaitedMove(node string) string {
	pools := kube.List(c.deps.Pools.Lister(), labels.Everything())
	slices.SortFunc(pools, func(a, b *v1alpha1.VirtualIPPool) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, pool := range pools {
		if address := addressToMove(pool.Status, node); address != "" {
			return fmt.Sprintf("virtual IP %s has yet to leave %s", address, node)
		}
	}
	return ""
}

// addressToMove returns "" also if no other node could take the node's addresses.
func addressToMove(status v1alpha1.VirtualIPPoolStatus, node string) string {
	canTakeOver := func(other v1alpha1.PoolNodeStatus) bool {
		// A last resort is about to be Active if no other is. If it is dead instead, the lock waits only so long.
		return other.Name != node && other.Role != v1alpha1.RoleJoining
	}
	if !slices.ContainsFunc(status.Nodes, canTakeOver) {
		return ""
	}
	if services := status.Services; services != nil {
		holder := kube.Find(services.Holders, func(h v1alpha1.ServiceHolder) bool { return h.Node == node })
		if holder.Count > holder.WithoutStandby {
			return "of a Service"
		}
	}
	isOnNode := func(a v1alpha1.AddressStatus) bool { return a.Holder == node || a.PreferredNode == node }
	return kube.Find(status.Addresses, isOnNode).Address
}
