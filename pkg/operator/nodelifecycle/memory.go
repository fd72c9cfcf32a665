package nodelifecycle

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/kube"
)

// defaultLeaseSeconds is the kubelet's.
const defaultLeaseSeconds = 40

// nodeMemory is what earlier syncs saw of a Node in one unreadyPeriod. Its times are on the controller's clock.
// It is not stored in the cluster, on purpose: after a restart, everything must be confirmed again.
type nodeMemory struct {
	period unreadyPeriod
	last   reading
	// goneSince is zero unless the last answer was Gone, and the Lease could be read.
	goneSince time.Time
	lease     leaseHistory
	// deleted is whether this controller has deleted the Node.
	deleted bool
}

// unreadyPeriod identifies an unbroken time in which one Node, of one machine, has had the same Ready status.
type unreadyPeriod struct {
	uid        types.UID
	providerID string
	status     corev1.ConditionStatus
	since      time.Time
}

func periodOf(node *corev1.Node) unreadyPeriod {
	ready := kube.NodeReadyCondition(node)
	return unreadyPeriod{node.UID, node.Spec.ProviderID, ready.Status, ready.LastTransitionTime.UTC()}
}

// leaseHistory tells whether the kubelet still renews its Lease.
type leaseHistory struct {
	renewTime time.Time
	duration  time.Duration
	// unchangedSince is when this renewTime was first seen, and renewed is whether another was seen before it.
	unchangedSince time.Time
	renewed        bool
}

// with returns the memory after a reading. Adding the same reading again changes nothing.
func (m nodeMemory) with(r reading) nodeMemory {
	if r.state != Gone {
		return nodeMemory{period: m.period, last: r}
	}
	m.last = r
	m.goneSince = cmp.Or(m.goneSince, r.at)
	if r.leaseErr != nil {
		// The kubelet may be just as unable to renew the Lease, so the confirmation starts again.
		m.goneSince = time.Time{}
	} else if r.lease != nil && r.lease.Spec.RenewTime != nil {
		if renewTime := r.lease.Spec.RenewTime.Time; !renewTime.Equal(m.lease.renewTime) {
			renewed := !m.lease.renewTime.IsZero()
			m.lease = leaseHistory{renewTime: renewTime, unchangedSince: r.leaseAt, renewed: renewed}
		}
		seconds := cmp.Or(ptr.Deref(r.lease.Spec.LeaseDurationSeconds, 0), defaultLeaseSeconds)
		m.lease.duration = time.Duration(seconds) * time.Second
	}
	return m
}

// expiry returns when the Lease counts as expired if it does not change. A node's own clock may be wrong, so its
// timestamp is trusted only if Kubernetes, which goes by its own clock, has also lost contact with the node.
func (l leaseHistory) expiry(ready corev1.ConditionStatus) time.Time {
	if ready == corev1.ConditionUnknown && !l.renewed && l.renewTime.Before(l.unchangedSince) {
		return l.renewTime.Add(l.duration)
	}
	return l.unchangedSince.Add(l.duration)
}

// storedNode is the outcome of the last sync of a Node that is not Ready.
type storedNode struct {
	memory nodeMemory
	status NodeStatus
}

// statuses are those of all stored Nodes, by name.
func (c *reconciler) statuses() []NodeStatus {
	stored := c.store.Clone()
	return kube.Map(slices.Sorted(maps.Keys(stored)), func(name string) NodeStatus { return stored[name].status })
}

// memoryOf returns nothing that was seen in another unreadyPeriod.
func (c *reconciler) memoryOf(node *corev1.Node) nodeMemory {
	if memory := c.store.Get(node.Name).memory; memory.period == periodOf(node) {
		return memory
	}
	return nodeMemory{period: periodOf(node)}
}
