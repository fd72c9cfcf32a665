package vip

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// snapshot is what one sync works from.
type snapshot struct {
	// pools are oldest first, which settles any dispute.
	pools  []*pool
	nodes  []*corev1.Node
	static []staticPod
	policy Policy
}

// pool is a VirtualIPPool with all that belongs to it.
type pool struct {
	*v1alpha1.VirtualIPPool
	objects
	// agentConfig is what the agents have been given. It is zero if there is none, or it is bad.
	agentConfig protocol.Config
	// agents and reports are by node.
	agents  map[string]*corev1.Pod
	reports map[string]protocol.Report
}

// objects are those that the controller keeps for a pool. A missing one is nil.
type objects struct {
	configMap, reportsMap *corev1.ConfigMap
	account               *corev1.ServiceAccount
	role                  *rbacv1.Role
	binding               *rbacv1.RoleBinding
	daemonSet             *appsv1.DaemonSet
}

// staticPod is an agent that vip-manifest printed.
type staticPod struct {
	name      string
	addresses []protocol.Address
}

func (p *pool) String() string      { return p.Namespace + "/" + p.Name }
func (p *pool) objectName() string  { return p.Name + "-vip" }
func (p *pool) reportsName() string { return p.objectName() + "-reports" }

var labelled = func() labels.Selector {
	requirement, _ := labels.NewRequirement(Label, selection.Exists, nil) // The label is well formed.
	return labels.NewSelector().Add(*requirement)
}()

func (c *reconciler) observe() (s snapshot, err error) {
	if c.deps.Policy != nil {
		if s.policy, err = c.deps.Policy(); err != nil {
			return s, err
		}
	}
	if s.nodes, err = c.deps.Nodes.Lister().List(labels.Everything()); err != nil {
		return s, err
	}
	slices.SortFunc(s.nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	resources, err := c.deps.Pools.Lister().List(labels.Everything())
	if err != nil {
		return s, err
	}
	pods, err := c.deps.Objects.Core().V1().Pods().Lister().List(labelled)
	if err != nil {
		return s, err
	}
	// Where an old agent and its successor overlap, the successor comes last.
	slices.SortFunc(pods, byAge)
	byName := map[string]*pool{}
	for _, resource := range resources {
		// A router ID that was just given out must not look free.
		if written := c.memory[resource.UID].written; written != nil {
			resource = kube.Newest([]*v1alpha1.VirtualIPPool{resource, written})[0]
		}
		p := c.observePool(resource)
		s.pools, byName[p.String()] = append(s.pools, p), p
	}
	slices.SortFunc(s.pools, byAge)
	for _, pod := range pods {
		owner, p := metav1.GetControllerOfNoCopy(pod), byName[pod.Namespace+"/"+pod.Labels[Label]]
		if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror && pod.Namespace == protocol.StaticNamespace {
			// A config that its agent would refuse serves nothing.
			if config, err := protocol.Decode(pod.Annotations[protocol.StaticAnnotation]); err == nil {
				s.static = append(s.static, staticPod{name: pod.Labels[Label], addresses: config.Addresses})
			}
		} else if p != nil && owner != nil && owner.Name == p.objectName() && pod.Spec.NodeName != "" {
			p.agents[pod.Spec.NodeName] = pod
		}
	}
	return s, nil
}

func byAge[T metav1.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		strings.Compare(a.GetNamespace(), b.GetNamespace()), strings.Compare(a.GetName(), b.GetName()))
}

func (c *reconciler) observePool(resource *v1alpha1.VirtualIPPool) *pool {
	p := &pool{VirtualIPPool: resource, agents: map[string]*corev1.Pod{}, reports: map[string]protocol.Report{}}
	// A lister's only error is that the object is missing.
	core, rbac := c.deps.Objects.Core().V1(), c.deps.Objects.Rbac().V1()
	p.configMap, _ = core.ConfigMaps().Lister().ConfigMaps(p.Namespace).Get(p.objectName())
	p.reportsMap, _ = core.ConfigMaps().Lister().ConfigMaps(p.Namespace).Get(p.reportsName())
	p.account, _ = core.ServiceAccounts().Lister().ServiceAccounts(p.Namespace).Get(p.objectName())
	p.role, _ = rbac.Roles().Lister().Roles(p.Namespace).Get(p.objectName())
	p.binding, _ = rbac.RoleBindings().Lister().RoleBindings(p.Namespace).Get(p.objectName())
	p.daemonSet, _ = c.deps.Objects.Apps().V1().DaemonSets().Lister().DaemonSets(p.Namespace).Get(p.objectName())
	if p.reportsMap != nil {
		for node, text := range p.reportsMap.Data {
			// One that cannot be read counts as missing, and a roll call replaces it.
			if report, err := protocol.DecodeReport(text); err == nil {
				p.reports[node] = report
			}
		}
	}
	p.readConfig()
	return p
}

func (p *pool) readConfig() {
	if config, err := protocol.Decode(p.published(protocol.ConfigKey)); err == nil {
		p.agentConfig = config
	}
}

// published returns a value of the ConfigMap that the agents follow.
func (p *pool) published(key string) string {
	if p.configMap == nil {
		return ""
	}
	return p.configMap.Data[key]
}
