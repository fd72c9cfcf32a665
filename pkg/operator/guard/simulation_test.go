package guard

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	corelisters "k8s.io/client-go/listers/core/v1"
	policylisters "k8s.io/client-go/listers/policy/v1"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
)

var (
	simulationSeeds = flag.Uint64("seeds", 40, "how many seeds the simulation runs")
	simulationFirst = flag.Uint64("first-seed", 1, "where they begin, so that several processes can share them")
	simulationSteps = flag.Int("steps", 600, "how many steps each seed takes")
)

// TestSimulation runs the real sync against drains, locks, failures, stale caches, kills and config changes in random
// order, and on even seeds also against changes of etcd's voters and crashes of the agents, in several layouts. It goes
// down to between two of its requests. It checks the promise whenever a running guard is taken, and
// that the budget reopens in the end. Replay one seed with -run 'Simulation/^7$' -seeds 7.
func TestSimulation(t *testing.T) {
	taken := map[string]int{}
	for seed := *simulationFirst; seed < *simulationFirst+*simulationSeeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := newSimulation(t, seed, taken)
			s.settle()
			for range *simulationSteps {
				s.step()
			}
			s.heal()
			s.settle()
		})
	}
	t.Logf("guards taken: %v", taken)
	if replaying := strings.Contains(flag.Lookup("test.run").Value.String(), "/"); !replaying && len(taken) < 7 {
		t.Error("some way of taking a guard was never tried")
	}
}

func TestStaleCacheWeakensNothing(t *testing.T) {
	s := newSimulation(t, 1, map[string]int{})
	s.settle()
	beforeTheJoin := s.stores[0].List()
	s.setMember(s.machines[3], true)
	s.settle()

	// To this cache the new member's guard is a stray, and the budget one too high.
	s.refresh(1, 2, 3)
	require.NoError(t, s.stores[0].Replace(beforeTheJoin, ""))
	s.sync(false)
	require.True(t, kube.IsPodReady(s.guardOf(s.machines[3])))
	require.EqualValues(t, 3, minAvailableOf(s.api.budget))
}

type simulation struct {
	t        *testing.T
	random   *rand.Rand
	clock    *clocktesting.FakeClock
	history  []string
	taken    map[string]int
	api      *modelAPI
	machines []*machine
	// etcd is nil without agents. With certificates, they cannot tell which members are connected.
	etcd             *simulatedEtcd
	withCertificates bool
	withLocks        bool

	config       Config
	controller   *reconciler
	holds        *holdReconciler
	operator     v1helpers.OperatorClient
	stores       [4]cache.Indexer // Nodes, pods, budgets, service accounts.
	probeResults map[string]probe.Result
	probed       [5]probedState
	managerView  map[string]*corev1.Pod
	// newStatusUnseen: the budget was deleted, and the controller has not had its turn since the next one got a status.
	newStatusUnseen bool
	// hostile lets others act, and the controller die, between its requests.
	hostile, killed bool
	// holding is whether the hold loop is in a sync, which may be in the middle of one of the main loop's.
	holding bool
	// cached is what the stores were last given. nextSync is when the main loop is due, even with no event.
	cached   cachedObjects
	nextSync time.Time
}

type cachedObjects struct {
	nodes           map[string]*corev1.Node
	pods, agentPods map[string]*corev1.Pod
	budget          *policyv1.PodDisruptionBudget
	account         *corev1.ServiceAccount
}

func newSimulation(t *testing.T, seed uint64, taken map[string]int) *simulation {
	s := &simulation{t: t, random: rand.New(rand.NewPCG(seed, 0)), clock: clocktesting.NewFakeClock(time.Unix(1e9, 0)), taken: taken}
	s.api = &modelAPI{nodes: map[string]*corev1.Node{}, pods: map[string]*corev1.Pod{}, taken: s.checkPromise, saving: s.checkGrants, clock: s.clock}
	for i := range 5 {
		m := &machine{name: fmt.Sprint("m", i), ip: fmt.Sprint("192.0.2.", i+1)}
		s.machines, s.api.nodes[m.name] = append(s.machines, m), testNode(m.name, m.ip)
		s.setMember(m, i < 3)
	}
	for i := range s.stores {
		s.stores[i] = cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	}
	s.config = Config{
		Name: "sim", Namespace: "ns", Image: "image:0", ActiveProbe: true, MinReady: 2 * time.Second,
		NodeSelectors: []labels.Selector{kube.HasLabel(memberLabel)},
		Operands:      []Operand{{Name: "operand", Probe: Probe{Host: NodeIP, Port: simulatedPort}}},
	}.withDefaults()
	if seed%2 == 0 {
		s.withCertificates = s.random.IntN(3) == 0
		s.useAgents(layouts[s.random.IntN(len(layouts))], 3+2*s.random.IntN(2))
	}
	s.withLocks = seed%5 != 0
	if seed%3 == 0 && seed%4 != 0 {
		s.config.UnhealthyPodEvictionPolicy = policyv1.AlwaysAllow
	}
	s.operator = v1helpers.NewFakeOperatorClient(&operatorv1.OperatorSpec{ManagementState: operatorv1.Managed}, &operatorv1.OperatorStatus{}, nil)
	s.restart()
	return s
}

func (s *simulation) setMember(m *machine, member bool) {
	s.api.editNode(m.name, func(node *corev1.Node) {
		if node.Labels = nil; member {
			node.Labels = map[string]string{memberLabel: "yes"}
			if s.etcd != nil {
				s.setRoles(m, node)
			}
		}
	})
	m.unseen, m.leftUnseen = member, !member
}

func (s *simulation) members() []*machine {
	return slices.DeleteFunc(slices.Clone(s.machines), func(m *machine) bool { return !s.isMember(m) })
}

// newWriter has a client of its own, since a fake one serves one request at a time.
func (s *simulation) newWriter(config Config) writer {
	client := &fake.Clientset{}
	client.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		for s.hostile && s.random.IntN(3) == 0 {
			s.clusterStep()
		}
		if s.hostile && !s.holding && s.random.IntN(4) == 0 {
			s.probe()
			s.refresh(s.random.IntN(4))
			s.syncHolds()
		}
		s.killed = s.killed || s.hostile && s.random.IntN(60) == 0
		if s.killed {
			return true, nil, errors.New("killed")
		}
		object, served, err := s.serveAgent(action)
		if !served {
			object, err = s.api.serve(action)
		}
		if action.GetVerb() != "get" && action.GetVerb() != "list" {
			s.note("  controller: %s %s/%s: %v", action.GetVerb(), action.GetResource().Resource, action.GetSubresource(), err)
		}
		return true, object, err
	})
	return writer{config: config, client: client, recorder: events.NewInMemoryRecorder("sim", s.clock), clock: s.clock}
}

// restart replaces the controller with one that remembers nothing.
func (s *simulation) restart() {
	s.probeResults, s.killed, s.nextSync = nil, false, time.Time{}
	config := s.config.withDefaults()
	observer := &observer{
		config:     config,
		management: controller.NewManagementReader(s.operator, controller.Conditionals{}),
		probes:     func() map[string]probe.Result { return s.probeResults },
		nodes:      []kube.Lister[*corev1.Node]{corelisters.NewNodeLister(s.stores[0])},
		pods:       []kube.Lister[*corev1.Pod]{corelisters.NewPodLister(s.stores[1]).Pods("ns")},
		budgets:    policylisters.NewPodDisruptionBudgetLister(s.stores[2]).PodDisruptionBudgets("ns"),
		accounts:   corelisters.NewServiceAccountLister(s.stores[3]).ServiceAccounts("ns"),
	}
	s.holds = &holdReconciler{observer: observer, writer: s.newWriter(config), clock: s.clock}
	s.controller = &reconciler{observer: observer, writer: s.newWriter(config), clock: s.clock, operator: s.operator, setProbeURLs: func([]string) {}}
	if s.etcd != nil {
		observer.agent = func() (*agentObjects, bool) { return new(s.etcd.cached), true }
		s.controller.onStatus = func(status Status) { s.etcd.unverified = status.Unverified != "" }
	}
}

// refresh brings the given caches up to date.
func (s *simulation) refresh(which ...int) {
	var agentPods map[string]*corev1.Pod
	if s.etcd != nil {
		agentPods = s.etcd.pods
	}
	for _, i := range which {
		switch store := s.stores[i]; {
		case i == 0 && !maps.Equal(s.cached.nodes, s.api.nodes):
			s.cached.nodes = maps.Clone(s.api.nodes)
			replace(s, store, slices.Collect(maps.Values(s.api.nodes))...)
		case i == 1 && (!maps.Equal(s.cached.pods, s.api.pods) || !maps.Equal(s.cached.agentPods, agentPods)):
			s.cached.pods, s.cached.agentPods = maps.Clone(s.api.pods), maps.Clone(agentPods)
			replace(s, store, slices.AppendSeq(slices.Collect(maps.Values(s.api.pods)), maps.Values(agentPods))...)
		case i == 2 && s.cached.budget != s.api.budget:
			s.cached.budget = s.api.budget
			replace(s, store, s.api.budget)
		case i == 3 && s.cached.account != s.api.account:
			s.cached.account = s.api.account
			replace(s, store, s.api.account)
		}
		if i == 3 && s.etcd != nil && s.etcd.cached != s.etcd.stored {
			s.etcd.cached = s.etcd.stored
			s.enqueue()
		}
	}
}

// replace gives the store those of the objects that are not nil.
func replace[T any](s *simulation, store cache.Store, objects ...*T) {
	objects = slices.DeleteFunc(objects, func(object *T) bool { return object == nil })
	require.NoError(s.t, store.Replace(kube.Map(objects, func(object *T) any { return object }), ""))
	s.enqueue()
}

func (s *simulation) sync(hostile bool) {
	s.hostile = hostile
	for _, m := range s.machines {
		m.turnedReady = false
	}
	if s.random.IntN(3) == 0 { // The two loops race.
		s.syncHolds()
	}
	s.nextSync = s.clock.Now().Add(time.Hour)
	if requeueAfter, err := s.controller.sync(s.t.Context(), ""); err != nil { // That is the simulation's own doing.
		s.enqueue()
	} else if requeueAfter > 0 && !s.nextSync.IsZero() {
		s.nextSync = s.clock.Now().Add(requeueAfter)
	}
	s.hostile, s.api.dryRun = false, ""
	if s.killed {
		s.note("controller killed")
		s.restart()
	}
}

// enqueue is an event that wakes the main loop.
func (s *simulation) enqueue() { s.nextSync = time.Time{} }

// syncIfDue runs the main loop only if the real queue would. So a missing timer shows as a fault.
func (s *simulation) syncIfDue() {
	if s.refresh(0, 1, 2, 3); !s.nextSync.After(s.clock.Now()) {
		s.sync(false)
	}
}

func (s *simulation) syncHolds() {
	s.holding = true
	_, _ = s.holds.sync(s.t.Context(), "")
	s.holding = false
}

// detect gives the controller what the detection window promises it: current caches and probes, and a second.
func (s *simulation) detect() {
	s.note("detection window passes")
	if s.api.budget != nil && !awaitsFirstStatus(s.api.budget) {
		defer func() { s.newStatusUnseen = false }()
	}
	if s.etcd != nil {
		s.detectWithAgents()
		return
	}
	s.probe()
	for range 2 {
		s.syncIfDue()
		s.clock.Step(500 * time.Millisecond)
	}
	for _, m := range s.machines {
		m.unseen = false
		m.undetected = m.undetected && (s.blind() || !m.failed())
	}
}

// blind is whether the controller can reach no operand, and so has only the kubelets' word.
func (s *simulation) blind() bool {
	if s.etcd != nil {
		return false
	}
	return s.config.Operands[0].Probe.Port != simulatedPort || !slices.ContainsFunc(s.members(), func(m *machine) bool { return !m.off && !m.hidden })
}

func (s *simulation) reopenWindows() {
	for _, m := range s.machines {
		m.undetected = m.undetected || m.failed()
	}
}

func (s *simulation) step() {
	switch roll := s.random.IntN(100); {
	case roll < 55:
		s.clusterStep()
	case roll < 65:
		s.refresh(s.random.IntN(4))
	case roll < 70:
		s.probe()
	case roll < 88:
		if s.random.IntN(2) == 0 {
			s.refresh(0, 1, 2, 3)
		}
		s.sync(true)
	case roll < 94:
		s.detect()
	case roll < 98:
		s.note("a calm spell")
		for range 3 {
			s.calmRound()
		}
	default:
		s.changeConfig()
	}
	if s.blind() {
		s.reopenWindows()
	}
}

func (s *simulation) changeConfig() {
	s.config.Operands[0].Probe.Port = simulatedPort
	s.config.Image = strings.Replace(s.config.Image, brokenImage, "image:0", 1)
	switch roll := s.random.IntN(10); {
	case roll < 4:
		s.config.Image = fmt.Sprint("image:", len(s.history))
	case roll < 8:
		s.config.Command = []string{fmt.Sprint(len(s.history))}
	case roll < 9:
		s.config.Image = brokenImage
	default:
		s.config.Operands[0].Probe.Port++
	}
	s.note("config: image %s, command %v, port %d", s.config.Image, s.config.Command, s.config.Operands[0].Probe.Port)
	s.restart()
}

// clusterStep is one step by anyone but the controller.
func (s *simulation) clusterStep() {
	m := s.machines[s.random.IntN(len(s.machines))]
	roll := s.random.IntN(200)
	switch {
	case s.etcd != nil && s.random.IntN(4) == 0:
		s.agentStep(m)
	case s.withLocks && s.random.IntN(6) == 0:
		s.lockStep(m)
	case roll < 55:
		s.note("kubelet of %s", m.name)
		s.runKubelet(m)
	case roll < 85:
		s.note("controller manager, fresh: %t", roll < 75)
		s.runControllerManager(roll < 75)
	case roll < 135 && (m.drain != inService || roll < 97):
		s.note("drain of %s, from phase %d", m.name, m.drain)
		s.runDrain(m)
	case roll < 145:
		s.clock.Step(time.Duration(s.random.IntN(4000)) * time.Millisecond)
	case roll < 150:
		s.note("drain of %s ends", m.name)
		s.endDrain(m)
	case roll < 180:
		s.note("%s is mended", m.name)
		m.mend()
	case roll < 187:
		s.note("%s fails, power cut: %t", m.name, roll < 183)
		m.undetected = m.undetected || !m.failed()
		m.outages++
		m.sick, m.off = true, m.off || roll < 183
	case roll < 191:
		s.note("%s is hidden from the controller", m.name)
		m.hidden, m.outages = true, m.outages+1
	case roll < 195 && m.off:
		s.note("node controller marks %s not Ready", m.name)
		s.setNodeReady(m, false)
	case roll == 195 && s.guardOf(m) != nil && !m.off:
		s.note("the guard on %s fails", m.name)
		m.undetected = true
		s.api.editPod(s.guardOf(m).Name, func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{Phase: corev1.PodFailed} })
	case roll == 196 && s.api.budget != nil && s.api.budget.Status.ObservedGeneration > 0:
		s.note("the budget is deleted")
		s.loseLocks()
		s.api.budget, s.managerView, s.newStatusUnseen = nil, nil, true
		for _, m := range s.machines {
			m.unseen, m.reimaged = true, time.Time{} // The record of a restart has gone with it.
		}
	case roll >= 197 && (!s.isMember(m) || len(s.members()) > 3):
		s.note("%s is a member: %t", m.name, !s.isMember(m))
		s.setMember(m, !s.isMember(m))
		m.owner.rebooting = false // An ended lock is freed when its node stops being a member.
	}
	if s.blind() {
		s.reopenWindows()
	}
}

// checkPromise is called whenever a running guard under the budget is taken out of service.
func (s *simulation) checkPromise(guard *corev1.Pod, how string) {
	m := s.machines[slices.IndexFunc(s.machines, func(m *machine) bool { return m.name == guard.Spec.NodeName })]
	s.note("  the guard on %s is %s, Ready: %t", m.name, how, kube.IsPodReady(guard))
	if how == "re-imaged" {
		m.reimaged = s.clock.Now()
	}
	if !s.isMember(m) || m.unseen {
		return
	}
	s.taken[how]++
	defer func() { m.uncounted = how == "evicted" || how == "deleted" && s.etcd != nil }()
	if how == "evicted" && !kube.IsPodReady(guard) && s.newStatusUnseen && s.api.budget.Status.CurrentHealthy > s.api.readyGuards() {
		return // The first status was computed from outdated pods, and nothing could show that beforehand.
	}
	if s.etcd != nil {
		if how != "re-imaged" {
			s.checkPromiseWithAgents(m, guard, how)
		}
		return
	}
	markedOnSuspicion := kube.PodCondition(guard, corev1.PodReady).Reason == reasonMemberDown && kube.PodCondition(guard, corev1.PodReady).Message != "its Node is not Ready"
	switch {
	case how == "deleted" && kubeletSaysReady(guard):
		s.fail("a Ready guard was deleted without budget")
	case how != "evicted" && how != "locked" && !kube.IsPodReady(guard):
		return // A repair.
	case !kube.IsPodReady(guard) && s.config.UnhealthyPodEvictionPolicy == policyv1.AlwaysAllow && !markedOnSuspicion:
		return // The policy's own exception.
	case how == "locked" && m.turnedReady && s.config.UnhealthyPodEvictionPolicy == policyv1.AlwaysAllow:
		return // The same exception, since the guard was unready when the controller read it.
	}
	for _, other := range s.members() {
		// Kubernetes lets an unready pod go on the last computed status, which may still count that pod, or the
		// one evicted last.
		inWindow := other.undetected || other.unseen || !kube.IsPodReady(guard) && (m.undetected || other.uncounted)
		if other != m && (other.failed() || other.isOut()) && !inWindow {
			s.fail("the guard on %s was %s while %s was out: %+v", m.name, how, other.name, *other)
		}
	}
}

func (s *simulation) calmRound() {
	s.detect()
	for _, m := range s.machines {
		s.runKubelet(m)
	}
	s.runControllerManager(true)
}

func (s *simulation) heal() {
	s.note("everything is mended")
	for _, m := range s.machines {
		m.mend()
		s.endDrain(m)
	}
	if s.etcd != nil {
		s.removeStrayVoters()
	}
	s.config.Image, s.config.Operands[0].Probe.Port = "image:final", simulatedPort
	s.restart()
}

// settle requires the budget to reopen, with every guard up to date, once all is healthy.
func (s *simulation) settle() {
	for range 300 {
		for _, m := range s.machines {
			s.endMaintenance(m)
		}
		s.calmRound()
		count := int32(len(s.members()))
		spare := map[bool]int32{false: 1}[s.needsEveryMember()]
		if budget := s.api.budget; minAvailableOf(budget) == count-spare && budget.Status.CurrentHealthy == count && budget.Status.DisruptionsAllowed == spare && len(s.api.pods) == int(count) && s.api.locks() == nil &&
			!slices.ContainsFunc(values(s.api.pods), func(pod corev1.Pod) bool {
				return pod.Status.ContainerStatuses[0].Image != s.config.Image || !slices.Equal(pod.Spec.Containers[0].Command, s.config.Command) ||
					probesAgent(&pod) != (s.etcd != nil)
			}) {
			return
		}
	}
	s.fail("the budget did not reopen")
}

func (s *simulation) note(format string, args ...any) {
	s.history = append(s.history, fmt.Sprintf(format, args...))
}

func (s *simulation) fail(format string, args ...any) {
	s.t.Fatalf("%s\n\n%s\n%s\n\nlast steps:\n%s", fmt.Sprintf(format, args...), s.api, s.etcd, strings.Join(s.history[max(len(s.history)-70, 0):], "\n"))
}
