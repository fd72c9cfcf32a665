// Package metrics reports on the operator's resources. Each scrape reads the caches, so a series ends with its object.
package metrics

import (
	"sync/atomic"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/metrics"

	"github.com/planeguard/planeguard/internal/kube"
	series "github.com/planeguard/planeguard/internal/metrics"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	informers "github.com/planeguard/planeguard/pkg/generated/informers/externalversions/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// ScraperRules returns the rights that Prometheus needs.
func ScraperRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}}}
}

// Collector is registered once, and outlasts each time that this replica leads.
type Collector struct {
	metrics.BaseStableCollector
	// leading is nil on a standby.
	leading atomic.Pointer[informers.Interface]
}

// Lead reports from the informers, which the caller starts, until resign is called.
func (c *Collector) Lead(from informers.Interface) (resign func()) {
	c.leading.Store(&from)
	return func() { c.leading.Store(nil) }
}

// DescribeWithStability is part of metrics.StableCollector.
func (*Collector) DescribeWithStability(out chan<- *metrics.Desc) { series.Describe(out) }

// CollectWithStability is part of metrics.StableCollector.
func (c *Collector) CollectWithStability(out chan<- metrics.Metric) {
	s := series.Scrape(out)
	leading := c.leading.Load()
	s.Leader(leading != nil)
	if leading == nil {
		return
	}
	from := *leading
	if planeGuard, err := from.PlaneGuards().Lister().Get(v1alpha1.PlaneGuardName); err == nil {
		s.Degraded(v1helpers.IsOperatorConditionTrue(planeGuard.Status.Conditions, "Degraded"))
		// Nothing is maintained then, on purpose, so nothing should raise an alert.
		if state := planeGuard.Spec.ManagementState; state == operatorv1.Unmanaged || state == operatorv1.Removed {
			return
		}
		for _, entry := range planeGuard.Status.Guards {
			s.Guard(cache.NewObjectName(entry.Namespace, entry.Name), statusOf(entry))
		}
	}
	for _, pool := range kube.List(from.VirtualIPPools().Lister(), labels.Everything()) {
		s.Pool(pool)
	}
	for _, guest := range kube.List(from.GuestClusters().Lister(), labels.Everything()) {
		s.Guest(guest)
	}
}

// statusOf returns as much of the guard's own status as the metrics show.
func statusOf(entry v1alpha1.GuardStatus) guard.Status {
	if entry.MinAvailable == nil {
		return guard.Status{}
	}
	status := guard.Status{Active: true, MinAvailable: *entry.MinAvailable, Unchecked: entry.Unchecked}
	status.Operands = make([]guard.OperandStatus, len(entry.Operands))
	for _, m := range entry.Members {
		status.Members = append(status.Members, guard.MemberStatus{
			Node: m.Node, Guarded: m.Guarded, Healthy: m.Healthy, Cordoned: m.Cordoned, MayDisrupt: m.MayDisrupt,
		})
	}
	for _, l := range entry.Locks {
		status.Locks = append(status.Locks, guard.LockStatus(l))
	}
	for _, certificate := range entry.Certificates {
		status.Certificates = append(status.Certificates, guard.CertificateStatus(certificate))
	}
	if entry.Etcd != nil {
		convert := func(m v1alpha1.EtcdMemberStatus) guard.EtcdMemberStatus { return guard.EtcdMemberStatus(m) }
		status.Etcd = &guard.EtcdStatus{Members: kube.Map(entry.Etcd.Members, convert)}
	}
	return status
}
