// Package metrics turns the status of guards, pools and guests into Prometheus series, for the planeguard operator and
// for those that vendor its controllers. Every label is a name or an enum.
package metrics

import (
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/metrics"

	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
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

	etcdSize  = gauge("etcd_database_size_bytes", "The size of the member's database file.", "guard", "node")
	etcdInUse = gauge("etcd_database_in_use_bytes", "What a defragmentation would leave of it.", "guard", "node")
	etcdQuota = gauge("etcd_database_quota_bytes", "The size at which etcd takes no more writes.", "guard", "node")
	expiry    = gauge("certificate_expiry_timestamp_seconds", "When the certificate expires.",
		"guard", "node", "certificate", "awaits_restart")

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

// Describe sends the description of every metric.
func Describe(out chan<- *metrics.Desc) {
	for _, desc := range gauges {
		out <- desc
	}
}

// Scrape takes the series of one scrape.
type Scrape chan<- metrics.Metric

func (s Scrape) number(desc *metrics.Desc, value int, labels ...string) {
	s <- metrics.NewLazyConstMetric(desc, metrics.GaugeValue, float64(value), labels...)
}

func (s Scrape) flag(desc *metrics.Desc, isSet bool, labels ...string) {
	value := 0
	if isSet {
		value = 1
	}
	s.number(desc, value, labels...)
}

// Leader reports whether this replica leads.
func (s Scrape) Leader(isLeading bool) { s.flag(leader, isLeading) }

// Degraded reports that condition of the PlaneGuard.
func (s Scrape) Degraded(isDegraded bool) { s.flag(degraded, isDegraded) }

// Guard reports nothing of a guard that is not active.
func (s Scrape) Guard(id cache.ObjectName, status guard.Status) {
	if !status.Active {
		return
	}
	name := id.String()
	s.number(minAvailable, int(status.MinAvailable), name)
	canBeDrained := func(member guard.MemberStatus) bool { return member.Healthy && member.MayDisrupt }
	s.flag(budgetOpen, slices.ContainsFunc(status.Members, canBeDrained), name)
	for _, member := range status.Members {
		s.flag(memberGuarded, member.Guarded, name, member.Node)
		s.flag(memberHealthy, member.Healthy, name, member.Node)
		s.flag(memberCordoned, member.Cordoned, name, member.Node)
	}
	s.flag(checked, len(status.Operands) > 0 && status.Unchecked == "", name)
	s.etcd(name, status.Etcd)
	for _, c := range status.Certificates {
		s.number(expiry, int(c.NotAfter.Unix()), name, c.Node, c.Name, strconv.FormatBool(c.AwaitsRestart))
	}
	reported := map[string]bool{} // An owner's run inside its own begin makes a second lock.
	for _, l := range status.Locks {
		isLock := l.Kind == "" || l.Kind == string(turn.Lock) // A status from before the upgrade has no kinds.
		if isLock && l.GrantedAt != nil && !reported[l.Node] {
			reported[l.Node] = true
			s.number(lockAge, max(int(time.Since(l.GrantedAt.Time).Seconds()), 0), name, l.Node, l.Owner)
		}
	}
}

// etcd leaves out what is not known.
func (s Scrape) etcd(guardName string, status *guard.EtcdStatus) {
	if status == nil {
		return
	}
	for _, m := range status.Members {
		sizes := map[*metrics.Desc]int64{etcdSize: m.SizeBytes, etcdInUse: m.InUseBytes, etcdQuota: m.QuotaBytes}
		for desc, bytes := range sizes {
			if bytes > 0 {
				s.number(desc, int(bytes), guardName, m.Node)
			}
		}
	}
}

// Pool reports from its status.
func (s Scrape) Pool(pool *v1alpha1.VirtualIPPool) {
	name := cache.MetaObjectToName(pool).String()
	s.flag(poolReady, meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.PoolReady), name)
	s.flag(poolConflict, meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.PoolConflict), name)
	// Until its agents have reported, a static pod's pool knows nothing of whether the addresses are served.
	if pool.Spec.StaticPod != "" && meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.PoolAvailable) == nil {
		return
	}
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

// Guest reports from its status.
func (s Scrape) Guest(guest *v1alpha1.GuestCluster) {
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
