// Package metrics turns the status of the operator's resources into Prometheus metrics.
//
// It reads caches at each scrape, so a series ends with its object. Every label is a name or an enum.
package metrics

import (
	"slices"
	"sync/atomic"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/metrics"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	informers "github.com/planeguard/planeguard/pkg/generated/informers/externalversions/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

var (
	leader   = gauge("leader", "Whether this replica leads. Only the leader has the other planeguard metrics.")
	degraded = gauge("degraded", "Whether the PlaneGuard is Degraded.")

	minAvailable   = gauge("guard_min_available", "The budget's minimum.", "guard")
	budgetOpen     = gauge("guard_budget_open", "Whether a healthy member can be drained.", "guard")
	memberGuarded  = gauge("guard_member_guarded", "Whether the budget limits the member's drain.", "guard", "node")
	memberHealthy  = gauge("guard_member_healthy", "Whether the member counts towards the budget.", "guard", "node")
	memberCordoned = gauge("guard_member_cordoned", "Whether the member is unschedulable.", "guard", "node")
	lockAge        = gauge("guard_lock_age_seconds", "How long the lock has been held.", "guard", "node", "owner")
	checked        = gauge("guard_evictions_checked", "Whether the member agents check every eviction.", "guard")

	addressServed    = gauge("vip_address_held", "Whether a node serves the address.", "pool", "address")
	addressPreferred = gauge("vip_address_on_preferred_node", "Whether it is on its preferred node.", "pool", "address")
	poolReady        = gauge("vip_pool_ready", "Whether the pool is Ready.", "pool")
	poolConflict     = gauge("vip_pool_conflict", "Whether the pool's Conflict condition is True.", "pool")
	servicesAssigned = gauge("vip_service_addresses_assigned", "The addresses that Services have.", "pool")
	servicesFree     = gauge("vip_service_addresses_free", "The addresses that Services can still get.", "pool")
	servicesServed   = gauge("vip_service_addresses_held", "Those of Services that the node serves.", "pool", "node")
	servicesPending  = gauge("vip_services_pending", "The Services that lack what they ask for, up to 20.", "pool")
	poolAvailable    = gauge("vip_pool_available", "Whether every address that should be served is.", "pool")

	guestPhase     = gauge("guest_phase", "One, for the guest's phase.", "guest", "phase")
	guestReachable = gauge("guest_reachable", "Whether the guest answers, if it is expected to.", "guest")
	guestNodes     = gauge("guest_cleanup_nodes", "The guest's Nodes that are not Ready.", "guest")
	guestBlocked   = gauge("guest_cleanup_blocked", "Whether a possibly dead Node's deletion is blocked.", "guest")
)

var gauges []*metrics.Desc

func gauge(name, help string, labels ...string) *metrics.Desc {
	desc := metrics.NewDesc("planeguard_"+name, help, labels, nil, metrics.ALPHA, "")
	gauges = append(gauges, desc)
	return desc
}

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
func (*Collector) DescribeWithStability(out chan<- *metrics.Desc) {
	for _, desc := range gauges {
		out <- desc
	}
}

// CollectWithStability is part of metrics.StableCollector.
func (c *Collector) CollectWithStability(out chan<- metrics.Metric) {
	s := scrape(out)
	leading := c.leading.Load()
	s.flag(leader, leading != nil)
	if leading == nil {
		return
	}
	from := *leading
	if planeGuard, err := from.PlaneGuards().Lister().Get(v1alpha1.PlaneGuardName); err == nil {
		s.flag(degraded, v1helpers.IsOperatorConditionTrue(planeGuard.Status.Conditions, "Degraded"))
		// Nothing is maintained then, on purpose, so nothing should raise an alert.
		if state := planeGuard.Spec.ManagementState; state == operatorv1.Unmanaged || state == operatorv1.Removed {
			return
		}
		for _, guard := range planeGuard.Status.Guards {
			s.guard(guard)
		}
	}
	for _, pool := range kube.List(from.VirtualIPPools().Lister(), labels.Everything()) {
		s.pool(pool)
	}
	for _, guest := range kube.List(from.GuestClusters().Lister(), labels.Everything()) {
		s.guest(guest)
	}
}

type scrape chan<- metrics.Metric

func (s scrape) number(desc *metrics.Desc, value int, labels ...string) {
	s <- metrics.NewLazyConstMetric(desc, metrics.GaugeValue, float64(value), labels...)
}

func (s scrape) flag(desc *metrics.Desc, isSet bool, labels ...string) {
	value := 0
	if isSet {
		value = 1
	}
	s.number(desc, value, labels...)
}

func (s scrape) guard(guard v1alpha1.GuardStatus) {
	if guard.MinAvailable == nil {
		return
	}
	name := cache.NewObjectName(guard.Namespace, guard.Name).String()
	s.number(minAvailable, int(*guard.MinAvailable), name)
	canBeDrained := func(member v1alpha1.MemberStatus) bool { return member.Healthy && member.MayDisrupt }
	s.flag(budgetOpen, slices.ContainsFunc(guard.Members, canBeDrained), name)
	for _, member := range guard.Members {
		s.flag(memberGuarded, member.Guarded, name, member.Node)
		s.flag(memberHealthy, member.Healthy, name, member.Node)
		s.flag(memberCordoned, member.Cordoned, name, member.Node)
	}
	s.flag(checked, len(guard.Operands) > 0 && guard.Unchecked == "", name)
	for _, l := range guard.Locks {
		if l.GrantedAt != nil {
			s.number(lockAge, max(int(time.Since(l.GrantedAt.Time).Seconds()), 0), name, l.Node, l.Owner)
		}
	}
}

func (s scrape) pool(pool *v1alpha1.VirtualIPPool) {
	name := cache.MetaObjectToName(pool).String()
	s.flag(poolReady, meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.PoolReady), name)
	s.flag(poolConflict, meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.PoolConflict), name)
	for _, address := range pool.Status.Addresses {
		s.flag(addressServed, address.Holder != "", name, address.Address)
		if pool.Spec.StaticPod == "" { // Static pods have no preferred node.
			isPreferred := address.Holder != "" && address.Holder == address.PreferredNode
			s.flag(addressPreferred, isPreferred, name, address.Address)
		}
	}
	s.flag(poolAvailable, meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.PoolAvailable), name)
	if services := pool.Status.Services; services != nil {
		s.number(servicesAssigned, int(services.Assigned), name)
		s.number(servicesFree, int(services.Free), name)
		s.number(servicesPending, len(services.Pending), name)
		for _, holder := range services.Holders {
			s.number(servicesServed, int(holder.Count), name, holder.Node)
		}
	}
}

func (s scrape) guest(guest *v1alpha1.GuestCluster) {
	name := cache.MetaObjectToName(guest).String()
	status := guest.Status
	if status.Phase != "" {
		s.number(guestPhase, 1, name, string(status.Phase))
	}
	if guest.Spec.KubeconfigSecretRef != nil && !guest.Spec.Paused && guest.DeletionTimestamp == nil {
		s.flag(guestReachable, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.GuestReachable), name)
	}
	s.number(guestNodes, len(status.Nodes)+int(status.OmittedNodes), name)
	s.flag(guestBlocked, slices.ContainsFunc(status.Nodes, func(node v1alpha1.GuestNodeStatus) bool {
		reason := nodelifecycle.Reason(node.Reason)
		return node.HeldBack && reason != nodelifecycle.ReasonDryRun && reason != nodelifecycle.ReasonOptedOut
	}), name)
}
