package simulation

import (
	"context"
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

// names has only what names the guard's objects.
var (
	names                               = config.Guard{Name: "sim", Namespace: namespace}
	budgetName, configName, reportsName = names.BudgetName(), names.AgentName(), names.ReportsName()
	webhookName                         = names.WebhookName()
)

const (
	namespace = "ns"
	// memberLabel is on the Node of each member, and every operand listens on operandPort.
	memberLabel, operandPort = "member", 8443

	machineCount = 5
	firstImage   = "image:0"
	both         = apiServer | etcd
)

// lengths are how many steps a seed may take before everything is mended. Most faults of the guard show in few.
var lengths = []int{20, 20, 40, 40, 70, 70, 120, 300}

// layouts say what each machine runs, where there are agents. The first three or all five are members at the start.
var layouts = [][machineCount]role{
	{both, both, both, both, both},
	{both | noEtcdLabel, both | noEtcdLabel, both | noEtcdLabel, both | noEtcdLabel, both | noEtcdLabel},
	{both, both, both, apiServer, apiServer},
	{both, both, etcd, etcd, apiServer},
	{both, etcd, etcd, both, etcd},
	{both, both, apiServer, etcd, both},
}

// scenario is what stays the same throughout a seed.
type scenario struct {
	// hasAgents is whether the guard has member agents, and so etcd and a webhook. Without them it has one operand,
	// which the operator probes.
	hasAgents bool
	// With alwaysCordoned, every Node is cordoned from the start. alwaysAllow is the policy for unhealthy pods.
	alwaysCordoned, alwaysAllow bool
}

// result is what came of a run.
type result struct {
	// violation says how the promise was broken, which ends the run, or is "". events is how many came before it.
	violation string
	events    int
	// granted counts the times that a member was let go, and excused those that needed an excuse.
	granted map[way]int
	excused map[excuse]int
	// In a traced run, history has a line for all that happened. story has only the scenario, the last faults and
	// requests before the violation, and the state then.
	history, story []string
}

// world is one run.
type world struct {
	scenario
	ctx      context.Context
	random   *rand.Rand
	settings settings
	result   result
	tracing  bool
	started  time.Time

	machines []*machine
	etcd     etcdState
	operator operator
	// changes counts those to the truth.
	changes int
	// hostile lets others act between two requests of one actor. depth is how many actors are waiting for that.
	hostile bool
	depth   int
	// faultRate is the share of faults among the steps, in percent.
	faultRate int

	revision        int
	nodes           store[corev1.Node, *corev1.Node]
	pods            store[corev1.Pod, *corev1.Pod]
	budgets         store[budget, *budget]
	accounts        store[corev1.ServiceAccount, *corev1.ServiceAccount]
	configMaps      store[corev1.ConfigMap, *corev1.ConfigMap]
	roles           store[rbacv1.Role, *rbacv1.Role]
	bindings        store[rbacv1.RoleBinding, *rbacv1.RoleBinding]
	daemonSets      store[appsv1.DaemonSet, *appsv1.DaemonSet]
	webhooks        store[webhookConfiguration, *webhookConfiguration]
	clusterRoles    store[rbacv1.ClusterRole, *rbacv1.ClusterRole]
	clusterBindings store[rbacv1.ClusterRoleBinding, *rbacv1.ClusterRoleBinding]
	// Each of the caches brings one of the operator's up to date. The rule depends only on the inputCaches.
	caches, inputCaches []func() bool
	// controllerView is the disruption controller's cache. backup is an earlier budget.
	controllerView   []*corev1.Pod
	controllerViewAt time.Time
	backup           *budget

	moment moment
	// pauses has the moments at which time has passed.
	pauses []pause
	windows
}

// simulate makes one run, which is the same each time. Tracing takes several times as long.
func simulate(t *testing.T, seed uint64, tracing bool) result {
	var w *world
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t.Context(), seed, tracing)
		if !w.await("the guard does not start", w.hasGuards) {
			return
		}
		w.giveOperatorTime()
		if w.hostile = true; w.chance(60) {
			w.challenge()
		}
		for range pick(w, lengths) {
			if w.step(); w.result.violation != "" {
				return
			}
		}
		if w.recover() {
			w.tryToLeave()
		}
	})
	return w.result
}

func newWorld(ctx context.Context, seed uint64, tracing bool) *world {
	w := &world{
		ctx: ctx, random: rand.New(rand.NewPCG(seed, 0)), tracing: tracing, started: time.Now(),
		result:   result{granted: map[way]int{}, excused: map[excuse]int{}},
		settings: settings{image: firstImage, command: "0", port: operandPort},
	}
	w.hasAgents, w.alwaysCordoned = w.chance(65), w.chance(15)
	w.alwaysAllow = !w.hasAgents && w.chance(20)
	w.etcd = etcdState{invisible: w.hasAgents && w.chance(8), withCertificates: w.chance(30)}
	w.faultRate = pick(w, []int{1, 3, 6})
	w.nodes.init("nodes", w)
	w.pods.init("pods", w)
	w.budgets.init("poddisruptionbudgets", w)
	w.accounts.init("serviceaccounts", w)
	w.configMaps.init("configmaps", w)
	w.webhooks.init("validatingwebhookconfigurations", w)
	w.inputCaches = w.caches
	w.roles.init("roles", w)
	w.bindings.init("rolebindings", w)
	w.clusterRoles.init("clusterroles", w)
	w.clusterBindings.init("clusterrolebindings", w)
	w.daemonSets.init("daemonsets", w)
	layout, members := pick(w, layouts), pick(w, []int{3, 3, 5})
	for i := range machineCount {
		w.addMachine(i, layout[i], i < members)
	}
	w.event("%+v, layout %v of %d, etcd %+v", w.scenario, layout, members, w.etcd)
	w.restart()
	return w
}

func (w *world) addMachine(i int, role role, isMember bool) {
	name := "m" + strconv.Itoa(i)
	m := &machine{
		name: name, guardName: names.PodName(name), placeholderName: names.PlaceholderName(name),
		address: "192.0.2." + strconv.Itoa(i+1), role: role,
		certificate: certificates()[i], kubelet: &client{w: w, user: "system:node:" + name}, installed: isMember,
	}
	if !isMember {
		m.knownSince = never
	}
	if !w.hasAgents {
		m.role = apiServer
	}
	w.machines = append(w.machines, m)
	w.nodes.put(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{Unschedulable: w.alwaysCordoned},
		Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: m.address}}},
	})
	w.postNodeStatus(m)
	w.setLabelled(m, isMember)
}

func (w *world) chance(percent int) bool { return w.random.IntN(100) < percent }

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

// prefer picks a machine that matches, if there is one, so that few steps are idle.
func (w *world) prefer(matches func(*machine) bool) *machine {
	if found := kube.Filter(w.machines, matches); len(found) > 0 {
		return pick(w, found)
	}
	return pick(w, w.machines)
}

// Now is the guard's clock. Like a real one, it never shows the same time twice.
func (w *world) Now() time.Time { return time.Now().Add(time.Duration(w.tick())) }

func (w *world) Since(t time.Time) time.Duration { return w.Now().Sub(t) }

func (w *world) sleep(d time.Duration) {
	w.pauses = append(w.pauses, pause{w.tick(), d})
	time.Sleep(d)
	synctest.Wait() // For the contexts that have just expired.
}

// step is one move by anybody.
func (w *world) step() {
	switch roll := w.random.IntN(200); {
	case roll < 2:
		w.challenge()
	case roll < 146:
		w.clusterStep()
	case roll < 158:
		w.refresh(pick(w, w.inputCaches))
	case roll < 163:
		w.probe()
	case roll < 183:
		if w.chance(60) {
			w.refresh(w.caches...)
		}
		w.sync()
	case roll < 189:
		w.giveOperatorTime()
	case roll < 196:
		w.note("a calm spell")
		for range 3 {
			w.calmRound()
			w.sleep(time.Second)
		}
	case roll < 197:
		w.longPause()
	case w.operator.dead:
		w.setOperatorDead(false)
	case roll < 198 && w.chance(50):
		w.setOperatorDead(true)
	case roll == 199:
		w.changeConfig()
	}
}

// calmRound gives everybody but the people one turn, in an order that wastes none.
func (w *world) calmRound() {
	for _, m := range w.machines {
		w.stopWorkload(m)
		w.runKubelet(m)
		w.runAgent(m)
	}
	w.runDisruptionController(true)
	w.probe()
	w.refresh(w.caches...)
	w.syncHolds()
	w.sync()
}

// longPause outlasts a request, or a hold. An operator that lives keeps up with it.
func (w *world) longPause() {
	w.note("a long pause")
	for range pick(w, []int{2, 2, 7}) {
		w.sleep(20 * time.Second)
		w.giveOperatorTime()
	}
}

func (w *world) setOperatorDead(dead bool) {
	w.change(func() { w.operator.dead = true })
	if dead {
		w.event("FAULT: the operator dies")
		return
	}
	w.event("the operator is back")
	w.restart()
}

// clusterStep is one move by anybody but the operator.
func (w *world) clusterStep() {
	m := w.prefer(func(m *machine) bool { return m.installed })
	if w.chance(w.faultRate) {
		w.fault(m)
		return
	}
	switch roll := w.random.IntN(100); {
	case roll < 18:
		w.runKubelet(pick(w, w.machines))
	case roll < 28:
		w.runAgent(m)
	case roll < 40:
		w.runDisruptionController(w.chance(70))
	case roll < 43:
		w.stepDrain(m)
	case roll < 63:
		if m = w.prefer(func(m *machine) bool { return m.drain.phase != notDraining }); m.drain.phase != notDraining {
			if w.stepDrain(m); w.chance(50) {
				w.runKubelet(m)
			}
		}
	case roll < 65:
		w.stepOwner(m)
	case roll < 75:
		isActive := func(m *machine) bool {
			return m.owner.waiting != nil || m.owner.mustEnd || m.owner.rebootDue
		}
		if m = w.prefer(isActive); isActive(m) {
			w.stepOwner(m)
		}
	case roll < 78:
		if m.drain.phase == notDraining {
			w.startWorkload(m)
		}
	case roll < 83:
		w.stopWorkload(w.prefer(func(m *machine) bool { return m.drain.phase == removing }))
	case roll < 89:
		w.sleep(time.Duration(w.random.IntN(3000)) * time.Millisecond)
	case roll < 96:
		w.mend(w.prefer(func(m *machine) bool { return m.failed() }))
	case roll < 97:
		if w.chance(50) {
			w.mendEtcd()
		}
	case roll < 99:
		if m.off && w.isAvailable() {
			w.postNodeStatus(m)
		}
	default:
		w.backup = w.budget()
	}
}

// interleave lets others act before a request, and the operator be killed.
func (w *world) interleave(next *client) {
	if !w.hostile || w.depth > 1 {
		return
	}
	w.depth++
	defer func() { w.depth-- }()
	for w.chance(20) {
		w.clusterStep()
	}
	if o := &w.operator; next == o.client && o.main.syncing {
		if w.chance(15) {
			w.probe()
			w.refresh(pick(w, w.inputCaches))
			w.syncHolds()
			w.syncAgents()
		}
		if w.chance(1) {
			w.event("FAULT: the operator is killed")
			o.killed = true
		}
	}
}
