package vip

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// snapshot is what one sync works from.
type snapshot struct {
	management controller.Management
	// pools are oldest first, which settles any dispute. A pool is the same pointer as in the last snapshot if
	// nothing has changed that its plan depends on, other than its allocation and the time.
	pools []*pool
	// abandoned are tenants' pools that are gone. They have only their names, and their objects.
	abandoned []*pool
	nodes     []*corev1.Node
	// static has the addresses of each static pod that vip-manifest printed, by the pod's name.
	static map[string][]protocol.Address
	policy Policy
	// services is nil until their caches have synced. servesServices is whether they ever can.
	services       *serviceSnapshot
	servesServices bool
}

// pool is a VirtualIPPool with all that belongs to it.
type pool struct {
	*v1alpha1.VirtualIPPool
	// hostedIn is the namespace of its objects, or "" if that is its own.
	hostedIn string
	objects
	// agentConfig is what the agents have been given. It is zero if there is none, or it is bad.
	agentConfig protocol.Config
	// agentServices is the same for the addresses of Services.
	agentServices protocol.Services
	// agents, staticPods and reports are by node. staticPods are the mirror pods of spec.staticPod.
	agents, staticPods map[string]*corev1.Pod
	// oldAgents has those beside which a successor has started. That one is in agents.
	oldAgents map[string]*corev1.Pod
	reports   map[string]protocol.Report
	pause     pause
}

// objects are those that the controller keeps for a pool. One that is missing, or is someone else's, is nil.
type objects struct {
	configMap, reportsMap *corev1.ConfigMap
	account               *corev1.ServiceAccount
	role                  *rbacv1.Role
	binding               *rbacv1.RoleBinding
	daemonSet             *appsv1.DaemonSet
}

func (o objects) complete() bool {
	return o.configMap != nil && o.reportsMap != nil && o.account != nil && o.role != nil && o.binding != nil &&
		o.daemonSet != nil
}

func (p *pool) String() string      { return p.Namespace + "/" + p.Name }
func (p *pool) objectName() string  { return p.agentName() + "-vip" }
func (p *pool) reportsName() string { return p.objectName() + "-reports" }

func (c *reconciler) observe() (s snapshot, err error) {
	s.management, err = c.management.Read()
	if err == nil && c.deps.Policy != nil {
		s.policy, err = c.deps.Policy()
	}
	s.nodes = kube.Newest(kube.List(c.deps.Nodes.Lister(), labels.Everything()))
	for i, node := range s.nodes {
		if slices.Contains(s.policy.InMaintenance, node.Name) {
			s.nodes[i] = new(*node)
			s.nodes[i].Spec.Unschedulable = true
		}
	}
	s.static = map[string][]protocol.Address{}
	podsByPool, mirrorPods := map[string][]*corev1.Pod{}, map[string][]*corev1.Pod{}
	pods := kube.List(c.deps.Objects.Core().V1().Pods().Lister(), kube.HasLabel(Label))
	for _, pod := range slices.SortedFunc(slices.Values(pods), byAge) {
		name := pod.Labels[Label]
		if !kube.IsMirrorPod(pod) {
			podsByPool[pod.Namespace+"/"+name] = append(podsByPool[pod.Namespace+"/"+name], pod)
		} else if pod.Namespace == protocol.StaticNamespace {
			s.static[name] = append(s.static[name], staticAddresses(pod.Annotations[protocol.StaticAnnotation])...)
			mirrorPods[name] = append(mirrorPods[name], pod)
		}
	}

	resources := kube.List(c.deps.Pools.Lister(), labels.Everything())
	sameCluster := slices.EqualFunc(s.nodes, c.last.nodes, sameNode) &&
		s.management.Reason == c.last.management.Reason &&
		slices.Equal(s.policy.InMaintenance, c.last.policy.InMaintenance) &&
		slices.Equal(s.policy.Draining, c.last.policy.Draining)
	for _, resource := range slices.SortedFunc(slices.Values(resources), byAge) {
		state := c.pools[resource.UID]
		if state != nil { // A router ID that was just given out must not look free.
			resource = kube.Newest([]*v1alpha1.VirtualIPPool{resource, state.stored})[0]
		}
		p := c.observePool(resource, c.hostOf(resource), podsByPool)
		p.pause = pauseOf(resource, c.clusters)
		for _, pod := range mirrorPods[resource.Spec.StaticPod] {
			p.staticPods[pod.Spec.NodeName] = pod
		}
		if state != nil && sameCluster && p.sameAs(state.pool) {
			p = state.pool
		} else {
			p.parseConfigMaps()
		}
		s.pools = append(s.pools, p)
	}
	s.abandoned = c.observeAbandoned(s.pools)
	if s.servesServices = c.services != nil; s.servesServices {
		s.services = c.services.observe(s.pools)
	}
	return s, err
}

// staticAddresses returns none for a config that its agent would refuse.
var staticAddresses = kube.Memoize(func(text string) []protocol.Address {
	if config, err := protocol.Decode(text); err == nil {
		return config.Addresses
	}
	return nil
})

func byAge[T metav1.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		strings.Compare(a.GetNamespace(), b.GetNamespace()), strings.Compare(a.GetName(), b.GetName()))
}

func (c *reconciler) observePool(
	resource *v1alpha1.VirtualIPPool, hostedIn string, podsByPool map[string][]*corev1.Pod,
) *pool {
	p := &pool{VirtualIPPool: resource, agents: map[string]*corev1.Pod{}, reports: map[string]protocol.Report{}}
	p.staticPods, p.oldAgents, p.hostedIn = map[string]*corev1.Pod{}, map[string]*corev1.Pod{}, hostedIn
	ns := p.agentNamespace()
	core, rbac, apps := c.deps.Objects.Core().V1(), c.deps.Objects.Rbac().V1(), c.deps.Objects.Apps().V1()
	p.configMap = getOwned(p, core.ConfigMaps().Lister().ConfigMaps(ns).Get, p.objectName())
	p.reportsMap = getOwned(p, core.ConfigMaps().Lister().ConfigMaps(ns).Get, p.reportsName())
	p.account = getOwned(p, core.ServiceAccounts().Lister().ServiceAccounts(ns).Get, p.objectName())
	p.role = getOwned(p, rbac.Roles().Lister().Roles(ns).Get, p.objectName())
	p.binding = getOwned(p, rbac.RoleBindings().Lister().RoleBindings(ns).Get, p.objectName())
	p.daemonSet = getOwned(p, apps.DaemonSets().Lister().DaemonSets(ns).Get, p.objectName())
	// Where an old agent and its successor overlap, the successor comes last.
	for _, pod := range podsByPool[ns+"/"+p.agentName()] {
		owner := metav1.GetControllerOfNoCopy(pod)
		if owner != nil && owner.Name == p.objectName() && pod.Spec.NodeName != "" {
			if old := p.agents[pod.Spec.NodeName]; old != nil && old.DeletionTimestamp == nil {
				p.oldAgents[pod.Spec.NodeName] = old
			}
			p.agents[pod.Spec.NodeName] = pod
		}
	}
	return p
}

// getOwned returns nil unless the lister has an object of that name which is the pool's.
func getOwned[T metav1.Object](p *pool, get func(string) (T, error), name string) (none T) {
	if object, err := get(name); err == nil && p.owns(object) {
		return object
	}
	return none
}

// owns includes what an earlier pool of the same name has left, so that restoring a pool restarts no agent.
func (p *pool) owns(object metav1.Object) bool {
	if p.hostedIn != "" {
		return object.GetLabels()[Label] == p.agentName() && object.GetLabels()[tenantLabel] == p.Namespace
	} else if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		// Other projects have a kind of the same name.
		ourGroup := strings.HasPrefix(owner.APIVersion, v1alpha1.SchemeGroupVersion.Group+"/")
		return ourGroup && owner.Kind == poolKind && owner.Name == p.Name
	}
	return object.GetLabels()[Label] == p.Name && object.GetLabels()[tenantLabel] == ""
}

// sameAs compares pointers, since a cache replaces an object whenever it changes.
func (p *pool) sameAs(other *pool) bool {
	return p.VirtualIPPool == other.VirtualIPPool && p.objects == other.objects && p.pause == other.pause &&
		maps.Equal(p.agents, other.agents) && maps.Equal(p.oldAgents, other.oldAgents) &&
		maps.Equal(p.staticPods, other.staticPods)
}

// parseConfigMaps treats what it cannot read as missing, which gets it written again.
func (p *pool) parseConfigMaps() {
	if config, err := protocol.Decode(p.published(protocol.ConfigKey)); err == nil {
		p.agentConfig = config
	}
	p.agentServices, _ = protocol.DecodeServices(p.published(protocol.ServicesKey))
	for node, text := range cmp.Or(p.reportsMap, &corev1.ConfigMap{}).Data {
		if report, err := protocol.DecodeReport(text); err == nil {
			p.reports[node] = report
		}
	}
}

// published returns a value of the ConfigMap that the agents follow.
func (p *pool) published(key string) string {
	return cmp.Or(p.configMap, &corev1.ConfigMap{}).Data[key]
}
