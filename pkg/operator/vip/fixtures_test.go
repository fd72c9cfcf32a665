package vip

import (
	"flag"
	"fmt"
	"net/netip"
	"strconv"
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

var testConfig = Config{Image: "example.com/planeguard:1", Namespace: "system", DegradedAfter: time.Minute}

// simulation runs the controller's decisions, and takes every write as done.
type simulation struct {
	snapshot
	now     time.Time
	plans   map[*pool]plan
	summary summary
}

func newSimulation(nodes ...string) *simulation {
	w := &simulation{now: time.Unix(1e9, 0), plans: map[*pool]plan{}}
	w.management.State = operatorv1.Managed
	for _, name := range nodes {
		w.addNode(name)
	}
	return w
}

func (w *simulation) addNode(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprint("192.0.2.", len(w.nodes)+1)}},
	}}
	w.nodes = append(w.nodes, node)
	return node
}

func (w *simulation) addPool(name string, addresses ...string) *pool {
	p := &pool{
		VirtualIPPool: &v1alpha1.VirtualIPPool{ObjectMeta: metav1.ObjectMeta{Namespace: testConfig.Namespace, Name: name}, Spec: v1alpha1.VirtualIPPoolSpec{Addresses: addresses}},
		agents:        map[string]*corev1.Pod{}, reports: map[string]protocol.Report{},
	}
	w.pools = append(w.pools, p)
	return p
}

func (w *simulation) sync(after time.Duration) {
	w.now = w.now.Add(after)
	var states []*poolState
	allocations := allocate(testConfig, w.snapshot)
	if assignments := allocateServices(testConfig, w.snapshot, allocations, w.now); w.services != nil {
		w.services.last = assignments
	}
	for i, allocated := range allocations {
		p := w.pools[i]
		next := decide(testConfig, w.snapshot, p, allocated, w.plans[p].memory, w.now)
		w.plans[p] = next
		list := p.Status.DeepCopy().Conditions
		for _, condition := range next.conditions(nil) {
			conditions.Set(&list, condition, p.Generation, w.now)
		}
		p.Status = *next.status.DeepCopy()
		p.Status.Conditions = list
		p.objects = next.objects
		p.parseConfigMaps()
		states = append(states, &poolState{pool: p, plan: next})
	}
	w.summary = summarize(testConfig, w.management, states, nil, w.summary, w.now)
}

// changeLeader loses all memory. The operator's resource has the given conditions.
func (w *simulation) changeLeader(reported ...operatorv1.OperatorCondition) {
	clear(w.plans)
	w.summary = summary{}
	w.management.Reported = reported
}

// answer is a running agent that has read its ConfigMap, and serves these addresses.
func (p *pool) answer(node string, held ...string) {
	p.agents[node] = &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "agent-" + node, Annotations: p.daemonSet.Spec.Template.Annotations},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	report := protocol.Report{
		Digest:  kube.Digest(p.published(protocol.ConfigKey)),
		Subnets: []netip.Prefix{netip.MustParsePrefix(fmt.Sprintf("203.0.113.%d/24", node[0]))},
	}
	report.RollCall, _ = strconv.Atoi(p.published(protocol.RollCallKey))
	for _, address := range held {
		report.Held = append(report.Held, netip.MustParseAddr(address))
	}
	p.reports[node] = report
}

// says returns a condition as one line.
func (p *pool) says(conditionType string) string {
	c := meta.FindStatusCondition(p.Status.Conditions, conditionType)
	return fmt.Sprintf("%s %s %s", c.Status, c.Reason, c.Message)
}

func (p *pool) ids() map[string]v1alpha1.RouterID {
	ids := map[string]v1alpha1.RouterID{}
	for _, entry := range p.Status.Addresses {
		ids[entry.Address] = entry.VirtualRouterID
	}
	return ids
}

func (p *pool) roles() map[string]v1alpha1.PoolRole {
	roles := map[string]v1alpha1.PoolRole{}
	for _, node := range p.Status.Nodes {
		roles[node.Name] = node.Role
	}
	return roles
}
