package guard

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// This file adds etcd and the member agents to the simulation.

// layouts say what each of the five machines runs: a for an API server, e for etcd, and h for an etcd that no role
// label tells of.
var layouts = [][5]string{
	{"ae", "ae", "ae", "ae", "ae"},
	{"ah", "ah", "ah", "ah", "ah"},
	{"ae", "ae", "e", "e", "a"},
	{"ae", "e", "e", "ae", "e"},
	{"ae", "ae", "a", "e", "ae"},
}

// ghostID is a voter that never starts.
const ghostID = "ghost"

// simulatedEtcd is the truth about etcd and the agents. A machine's name is also the ID of its etcd.
type simulatedEtcd struct {
	voters []string
	// unseen: the voters have changed, and the controller could not have learnt of it yet.
	unseen bool
	// stored is in the API server, and cached is the controller's copy.
	stored, cached agentObjects
	pods           map[string]*corev1.Pod
	// unverified is whether the controller's last status said that it cannot see.
	unverified bool
}

func (m *machine) runsAPI() bool  { return m.runs == "" || m.runs[0] == 'a' }
func (m *machine) runsEtcd() bool { return m.runs != "" && m.runs != "a" }

func (s *simulation) useAgents(layout [5]string, members int) {
	s.etcd = &simulatedEtcd{pods: map[string]*corev1.Pod{}}
	s.config.Agent, s.config.RememberMembers, s.config.DegradedAfter = &Agent{Image: "agent"}, true, 20*time.Second
	s.config.Operands[0].Name = protocol.APIServer
	s.config.Operands = append(s.config.Operands, Operand{Name: protocol.Etcd, Probe: Probe{Host: Loopback, Port: simulatedPort}})
	s.config = s.config.withDefaults()
	for i, m := range s.machines {
		m.runs = layout[i]
		s.setMember(m, i < members)
	}
}

// setRoles labels a member's Node, and makes it a voter. A former member's voter stays until it is removed.
func (s *simulation) setRoles(m *machine, node *corev1.Node) {
	if m.runsAPI() {
		node.Labels[kube.ControlPlaneLabel] = ""
	}
	if m.runs[len(m.runs)-1] == 'e' {
		node.Labels[kube.EtcdLabel] = ""
	}
	if m.runsEtcd() && !s.isVoter(m) {
		s.etcd.voters, s.etcd.unseen = append(s.etcd.voters, m.name), true
	}
}

func (s *simulation) isVoter(m *machine) bool { return slices.Contains(s.etcd.voters, m.name) }
func (s *simulation) votes(m *machine) bool   { return s.isVoter(m) && !m.off && !m.etcdDead }

func (s *simulation) isQuorum(counts func(*machine) bool) bool {
	return len(kube.Filter(s.machines, counts)) > len(s.etcd.voters)/2
}

func (s *simulation) failures(m *machine) map[string]string {
	failures := map[string]string{protocol.Etcd: ""}
	if m.runsAPI() {
		failures[protocol.APIServer] = map[bool]string{true: "is sick"}[m.sick]
	}
	if !s.votes(m) || !s.isQuorum(s.votes) {
		failures[protocol.Etcd] = "is not ready"
	}
	return failures
}

func (s *simulation) agentConfig(m *machine) *protocol.Config {
	if m.off || m.agentCrashed || s.etcd.pods[m.name] == nil {
		return nil
	}
	return decodeConfig(dataOf(s.etcd.stored.config)[m.name])
}

// passes is the outcome of one readiness probe of a guard.
func (s *simulation) passes(m *machine, container corev1.Container) bool {
	switch container.Name {
	case agentContainer:
		config := s.agentConfig(m)
		return config != nil && !slices.ContainsFunc(config.Operands, func(o protocol.Operand) bool { return !o.Optional && s.failures(m)[o.Name] != "" })
	case protocol.Etcd:
		return s.failures(m)[protocol.Etcd] == ""
	}
	return !m.sick && container.ReadinessProbe.HTTPGet.Port.IntVal == simulatedPort
}

// runAgentPod is the DaemonSet controller and the kubelet, for the machine's agent.
func (s *simulation) runAgentPod(m *machine) {
	daemonSet, old := s.etcd.stored.daemonSet, s.etcd.pods[m.name]
	if daemonSet == nil || !s.isMember(m) {
		delete(s.etcd.pods, m.name)
		return
	}
	template := &daemonSet.Spec.Template
	if old != nil && maps.Equal(old.Annotations, template.Annotations) && m.agentCrashed == (old.Status.ContainerStatuses != nil) {
		return
	}
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: corev1.PodSpec{NodeName: m.name}}
	pod.Namespace, pod.Name, pod.UID = "ns", "agent-"+m.name, types.UID("agent-"+m.name)
	if m.agentCrashed {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}}
	}
	s.etcd.pods[m.name] = pod
}

// runAgent reports the truth as it is now.
func (s *simulation) runAgent(m *machine) {
	config, reports := s.agentConfig(m), s.etcd.stored.reports
	if config == nil || reports == nil {
		return
	}
	report := protocol.Report{Pod: s.etcd.pods[m.name].UID, Ping: config.Ping, Failures: s.failures(m)}
	if last := decodeReport(reports.Data[m.name]); last != nil {
		report.Etcd = last.Etcd
	}
	if s.votes(m) {
		report.Etcd = &protocol.EtcdCluster{LocalID: m.name, Complete: true}
		for _, id := range s.etcd.voters {
			listed := protocol.EtcdMember{ID: id}
			if id != m.name && !s.withCertificates {
				isUp := slices.ContainsFunc(s.machines, func(other *machine) bool { return other.name == id && s.votes(other) })
				listed.Connection = map[bool]protocol.Connection{true: protocol.Connected, false: protocol.Disconnected}[isUp]
			}
			report.Etcd.Members = append(report.Etcd.Members, listed)
		}
	}
	if reflect.DeepEqual(&report, decodeReport(reports.Data[m.name])) {
		return
	}
	reports = reports.DeepCopy()
	reports.Data = map[string]string{}
	maps.Copy(reports.Data, s.etcd.stored.reports.Data)
	reports.Data[m.name] = kube.JSON(report)
	s.etcd.stored.reports = reports
}

// serveAgent answers a request for one of the agent's objects, if it is one.
func (s *simulation) serveAgent(action clienttesting.Action) (_ runtime.Object, served bool, _ error) {
	named, hasName := action.(interface{ GetName() string })
	if s.etcd == nil || !hasName || named.GetName() != s.config.agentName() && named.GetName() != s.config.reportsName() {
		return nil, false, nil
	}
	stored := &s.etcd.stored
	var object runtime.Object
	var err error
	switch resource := action.GetResource().Resource; {
	case named.GetName() == s.config.reportsName():
		object, err = serveObject(s.api, &stored.reports, action)
	case resource == "configmaps":
		object, err = serveObject(s.api, &stored.config, action)
	case resource == "serviceaccounts":
		object, err = serveObject(s.api, &stored.account, action)
	case resource == "roles":
		object, err = serveObject[rbacv1.Role](s.api, &stored.role, action)
	case resource == "rolebindings":
		object, err = serveObject[rbacv1.RoleBinding](s.api, &stored.binding, action)
	default:
		object, err = serveObject[appsv1.DaemonSet](s.api, &stored.daemonSet, action)
	}
	return object, true, err
}

func serveObject[T any, P interface {
	*T
	metav1.Object
	runtime.Object
}](api *modelAPI, stored *P, action clienttesting.Action) (runtime.Object, error) {
	patch, isPatch := action.(clienttesting.PatchAction)
	if !isPatch {
		return orAbsent(*stored, action)
	}
	next := P(new(T))
	if patch.GetPatchType() == types.MergePatchType {
		next = (*stored).DeepCopyObject().(P)
	}
	if err := json.Unmarshal(patch.GetPatch(), next); err != nil {
		panic(err)
	}
	if reports, isConfigMap := runtime.Object(next).(*corev1.ConfigMap); isConfigMap {
		maps.DeleteFunc(reports.Data, func(_, text string) bool { return text == "" })
	}
	if *stored != nil && next.GetResourceVersion() != (*stored).GetResourceVersion() {
		return nil, errModelConflict
	}
	api.stamp(next)
	*stored = next
	return next, nil
}

// probeConnections is the controller's idle connection to each machine.
func (s *simulation) probeConnections() {
	for _, m := range s.machines {
		var result probe.Result
		if m.off || m.hidden {
			result = silent
			result.Since = time.Unix(int64(m.outages), 0)
		}
		for _, port := range []int32{simulatedPort, simulatedPort + 1, defaultKubeletPort} {
			s.probeResults[target{Port: port}.address(m.ip)] = result
		}
	}
}

// agentStep is one step by an agent, or one change to etcd.
func (s *simulation) agentStep(m *machine) {
	switch roll := s.random.IntN(100); {
	case roll < 80:
		s.note("agent of %s", m.name)
		s.runAgent(m)
	case roll < 86:
		s.note("the agent of %s crashes", m.name)
		m.agentCrashed = true
	case roll < 92 && m.runsEtcd():
		s.note("etcd dies on %s", m.name)
		m.undetected, m.etcdDead = m.undetected || !m.etcdDead, true
	case roll >= 92 && roll < 96 && !slices.Contains(s.etcd.voters, ghostID):
		s.note("a voter is added and never starts")
		s.etcd.voters, s.etcd.unseen = append(s.etcd.voters, ghostID), true
	case roll >= 96:
		s.removeStrayVoters()
	}
}

func (s *simulation) removeStrayVoters() {
	before := len(s.etcd.voters)
	s.etcd.voters = kube.Filter(s.etcd.voters, func(id string) bool {
		return slices.ContainsFunc(s.members(), func(m *machine) bool { return m.name == id })
	})
	s.etcd.unseen = s.etcd.unseen || len(s.etcd.voters) != before
	s.note("the voters are %v", s.etcd.voters)
}

// detectWithAgents closes the windows that the agents promise to close.
func (s *simulation) detectWithAgents() {
	for range 3 {
		for _, m := range s.machines {
			if !m.off {
				s.runAgentPod(m)
			}
			s.runAgent(m)
		}
		s.probe()
		s.syncIfDue()
		s.clock.Step(400 * time.Millisecond)
	}
	for _, m := range s.machines {
		// A guard that probes the operands itself, with no agent beside it, has the window of the simulation without agents.
		isWatched := s.agentConfig(m) != nil || probesAgent(s.guardOf(m))
		m.unseen, m.leftUnseen, m.recovered = false, false, m.recovered && s.agentConfig(m) == nil
		m.undetected = m.undetected && (!isWatched || !m.failed())
		s.etcd.unseen = s.etcd.unseen && (s.agentConfig(m) == nil || s.failures(m)[protocol.Etcd] != "")
	}
}

// checkPromiseWithAgents is called when the guard of a member is evicted or deleted. Whatever has happened to the
// agents, no vote, last copy or second member may go unless the controller has said that it cannot see.
func (s *simulation) checkPromiseWithAgents(m *machine, guard *corev1.Pod, how string) {
	isRollout := s.api.dryRun == guard.Name
	inWindow := slices.ContainsFunc(s.machines, func(other *machine) bool {
		return other.unseen || other.recovered || other.undetected && (other != m || !kube.IsPodReady(guard)) || other.uncounted && !kube.IsPodReady(guard)
	})
	// Without a quorum no request would be served. An unready guard is replaced whatever the budget says.
	if inWindow || s.etcd.unseen || s.etcd.unverified || !s.isQuorum(s.votes) || how == "deleted" && isRollout && !kube.IsPodReady(guard) {
		return
	}
	s.taken["with agents, "+how]++
	if m.failed() && (!s.votes(m) || s.config.UnhealthyPodEvictionPolicy == "AlwaysAllow") {
		return
	}
	stays := func(other *machine) bool { return other != m && !other.isOut() }
	for _, other := range s.members() {
		if other != m && (other.failed() || !stays(other)) {
			s.fail("the guard on %s was %s while %s was out: %+v", m.name, how, other.name, *other)
		}
	}
	switch {
	case slices.Contains(s.etcd.voters, ghostID):
		s.fail("the guard on %s was %s while a voter was missing", m.name, how)
	case isRollout:
	case s.votes(m) && !s.isQuorum(func(other *machine) bool { return stays(other) && s.votes(other) }):
		s.fail("the drain of %s costs the quorum of %v", m.name, s.etcd.voters)
	case slices.ContainsFunc(s.machines, func(other *machine) bool { return other.leftUnseen && other.runsAPI() }):
	case m.runsAPI() && !slices.ContainsFunc(s.members(), func(other *machine) bool { return stays(other) && other.runsAPI() }):
		s.fail("the drain of %s takes the last API server", m.name)
	}
}

// needsEveryMember is whether a healthy cluster's budget has to stay closed.
func (s *simulation) needsEveryMember() bool {
	if s.etcd == nil {
		return false
	}
	voters := len(s.etcd.voters)
	return voters == 1 || voters == 2 || len(kube.Filter(s.members(), (*machine).runsAPI)) == 1
}

func (e *simulatedEtcd) String() string {
	if e == nil {
		return ""
	}
	return fmt.Sprintf("voters %v\nconfig %v\nreports %v", e.voters, dataOf(e.stored.config), dataOf(e.stored.reports))
}
