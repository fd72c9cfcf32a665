// Package guardtest builds healthy clusters for the tests of the guard's packages to disturb. No program imports it.
package guardtest

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/guard/agents"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/gate"
	"github.com/planeguard/planeguard/internal/guard/pods"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// Start is the time at which every Cluster begins.
var Start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// Server returns a guard of one operand, with no agent and no probe of the controller's own.
func Server() config.Guard {
	return config.Guard{
		Name: "server", Namespace: "ns", Image: "example.com/pause:1",
		NodeSelectors:              []labels.Selector{kube.HasLabel(kube.ControlPlaneLabel)},
		UnhealthyPodEvictionPolicy: policyv1.IfHealthyBudget, MinReady: 10 * time.Second, DegradedAfter: time.Minute,
		Operands: []config.Operand{{
			Name: "server", Selector: labels.Set{"app": "server"}.AsSelector(),
			Probe: config.Probe{Scheme: corev1.URISchemeHTTPS, Host: config.PodIP, Port: 8443, Path: "/healthz"},
		}},
	}
}

// ControlPlane returns a guard with an agent, like the preset for k3s.
func ControlPlane() config.Guard {
	at := func(port int32) config.Probe {
		return config.Probe{Scheme: corev1.URISchemeHTTPS, Host: config.Loopback, Port: port, Path: "/readyz"}
	}
	guard := Server()
	guard.Agent = &config.Agent{Image: "example.com/planeguard:1", Port: 19000}
	guard.ActiveProbe, guard.RememberMembers = true, true
	guard.Operands = []config.Operand{
		{Name: protocol.Etcd, Probe: at(2381)}, {Name: protocol.APIServer, Probe: at(6444)},
		{Name: "kube-scheduler", Probe: at(10259)},
	}
	return guard
}

// Cluster is what one guard sees. Unlike the objects of a cache, its own may be changed in place.
type Cluster struct {
	Guard config.Guard
	view.Snapshot
	// Reports has what each member's agent says, and takes the place of AgentReports.
	Reports map[string]*protocol.Report
	Now     time.Time
}

// New returns healthy members m1, m2 and so on, with all that the controller would have made for them. A guard with
// an agent has a voter on each, and its webhook is enforced.
func New(guard config.Guard, members int) *Cluster {
	c := &Cluster{Guard: guard, Now: Start, Reports: map[string]*protocol.Report{}}
	c.Probes, c.WebhookEnforced = map[string]probe.Result{}, guard.Agent != nil
	var voters []protocol.EtcdMember
	for i := 1; i <= members; i++ {
		name, address := fmt.Sprint("m", i), fmt.Sprint("192.0.2.", i)
		c.Nodes = append(c.Nodes, Node(name, address))
		voters = append(voters, protocol.EtcdMember{ID: name, Connection: protocol.Connected})
		if guard.Agent == nil {
			c.Pods = append(c.Pods, Operand(name, address))
		}
	}
	if guard.Agent != nil {
		for _, node := range c.Nodes {
			c.addAgent(node.Name, slices.Clone(voters))
		}
	}
	for _, url := range c.State().ProbeURLs {
		c.Probes[url] = probe.Result{StatusCode: 200}
	}
	for _, m := range c.State().Members {
		pod := pods.Render(guard, m.Node, m.Targets)
		pod.UID, pod.Labels, pod.Status.Phase = types.UID(pod.Name), guard.CountedLabels(), corev1.PodRunning
		images := kube.Map(pod.Spec.Containers, func(c corev1.Container) string { return c.Image })
		pod.Annotations[config.AdmittedAnnotation] = kube.Digest(kube.JSON(images))
		SetReady(pod, true)
		c.Pods = append(c.Pods, pod)
	}
	for range 2 { // A new budget keeps every member until it has a status.
		c.Store(gate.Decide(c.State(), nil, false))
		c.Recount()
	}
	c.OrderAgents(c.State(), "")
	return c
}

func (c *Cluster) addAgent(node string, voters []protocol.EtcdMember) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: node}}
	pod.Namespace, pod.Name, pod.Labels = c.Guard.Namespace, "agent-"+node, c.Guard.AgentLabels()
	pod.UID = types.UID(pod.Name)
	c.Pods = append(c.Pods, pod)
	c.Reports[node] = &protocol.Report{
		Pod: pod.UID, Failures: map[string]string{}, WebhookCalled: true,
		Etcd: &protocol.EtcdCluster{LocalID: node, Complete: true, Members: voters},
	}
	for _, operand := range c.Guard.Operands {
		c.Reports[node].Failures[operand.Name] = ""
	}
}

// Node returns a Ready member. The address may be "".
func Node(name, address string) *corev1.Node {
	node := &corev1.Node{}
	node.Name, node.Labels = name, labels.Set{kube.ControlPlaneLabel: "", kube.EtcdLabel: ""}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Status.NodeInfo.BootID = "first"
	if address != "" {
		node.Status.Addresses = []corev1.NodeAddress{
			{Type: corev1.NodeHostName, Address: name}, {Type: corev1.NodeInternalIP, Address: address},
		}
	}
	return node
}

// Operand returns a pod of [Server]'s operand. It is Running, and says nothing of its readiness.
func Operand(node, address string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "server-" + node, Labels: labels.Set{"app": "server"}},
		Spec:       corev1.PodSpec{NodeName: node},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, PodIP: address},
	}
}

// SetReady sets the pod's conditions, as its kubelet would.
func SetReady(pod *corev1.Pod, isReady bool) {
	status := corev1.ConditionFalse
	if isReady {
		status = corev1.ConditionTrue
	}
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodReady, Status: status}, {Type: corev1.ContainersReady, Status: status},
	}
}

// Seen returns the Snapshot with the Reports in it.
func (c *Cluster) Seen() view.Snapshot {
	snapshot := c.Snapshot
	snapshot.AgentReports = map[string]string{}
	for node, report := range c.Reports {
		snapshot.AgentReports[node] = kube.JSON(report)
	}
	return snapshot
}

// State returns what a controller that has just started makes of the cluster.
func (c *Cluster) State() *view.State {
	state, _ := view.Observe(c.Guard, c.Seen(), view.Memory{}, c.Now)
	return state
}

// Live returns what the webhook sees at an eviction from the node. It knows no settings, and reads no other Node.
func (c *Cluster) Live(leaving string) *view.State {
	snapshot, answers := c.Seen(), map[string]protocol.Report{}
	snapshot.Pods = kube.Filter(c.Pods, func(pod *corev1.Pod) bool { return c.Guard.Owns(pod) })
	if !snapshot.NeedsAccount() {
		snapshot.Account = nil
	}
	snapshot.Nodes = kube.Map(c.Nodes, func(node *corev1.Node) *corev1.Node {
		if node.Name == leaving {
			return node
		}
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
	})
	for node, report := range c.Reports {
		if !kube.IsPodFinished(c.Pod("agent-" + node)) {
			answers[node] = *report
		}
	}
	guard := config.Guard{Name: c.Guard.Name, Namespace: c.Guard.Namespace, Agent: &config.Agent{}}
	return view.Live(guard, snapshot, answers)
}

// Node returns the member of this name.
func (c *Cluster) Node(name string) *corev1.Node {
	return kube.Find(c.Nodes, func(node *corev1.Node) bool { return node.Name == name })
}

// Pod returns the one of this name, or nil.
func (c *Cluster) Pod(name string) *corev1.Pod {
	return kube.Find(c.Pods, func(pod *corev1.Pod) bool { return pod.Name == name })
}

// GuardOn returns the member's guard pod, or nil.
func (c *Cluster) GuardOn(node string) *corev1.Pod { return c.Pod(c.Guard.PodName(node)) }

// AddPlaceholder gives the member one that is bound to the node, or with "" to none.
func (c *Cluster) AddPlaceholder(member, node string) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: node}}
	pod.Namespace, pod.Name, pod.Labels = c.Guard.Namespace, c.Guard.PlaceholderName(member), c.Guard.OwnLabels()
	c.Pods = append(c.Pods, pod)
}

// Delete removes the pods of these names.
func (c *Cluster) Delete(names ...string) {
	c.Pods = kube.Filter(c.Pods, func(pod *corev1.Pod) bool { return !slices.Contains(names, pod.Name) })
}

// Store saves the plan's budget and service account.
func (c *Cluster) Store(plan gate.Plan) {
	if plan.Account != nil {
		c.Account = plan.Account
	}
	if plan.Budget != nil {
		if view.MinAvailable(plan.Budget) != view.MinAvailable(c.Budget) {
			plan.Budget.Generation++
		}
		c.Budget = plan.Budget
	}
}

// OrderAgents saves the agents' configs.
func (c *Cluster) OrderAgents(state *view.State, check string) {
	if c.Guard.Agent != nil {
		c.AgentConfigs = agents.NewOrders(state, nil, check).Configs
	}
}

// Recount does the work of kube-controller-manager.
func (c *Cluster) Recount() {
	status := &c.Budget.Status
	status.ObservedGeneration, status.DesiredHealthy = c.Budget.Generation, c.Budget.Spec.MinAvailable.IntVal
	status.CurrentHealthy = int32(len(kube.Filter(c.Pods, func(pod *corev1.Pod) bool {
		_, isListed := status.DisruptedPods[pod.Name]
		return c.Guard.BudgetSelects(pod) && kube.IsPodReady(pod) && !isListed
	})))
	status.DisruptionsAllowed = max(status.CurrentHealthy-status.DesiredHealthy, 0)
}

// Hold gives the members a hold, in place of any others.
func (c *Cluster) Hold(nodes ...string) {
	at := metav1.NewTime(c.Now)
	c.Budget.Status.Conditions = []metav1.Condition{{Type: view.HeldCondition, LastTransitionTime: at}}
	c.Budget.Status.DisruptedPods = map[string]metav1.Time{}
	for _, node := range nodes {
		c.Budget.Status.DisruptedPods[c.Guard.PodName(node)] = at
	}
	c.Recount()
}

// Record stores the turns, and their copy.
func (c *Cluster) Record(turns ...turn.Turn) {
	turn.Record(turns).Write(&c.Budget.ObjectMeta)
	turn.Record(turns).Copy().Write(&c.Account.ObjectMeta)
}

// Turn returns one that was asked for now. The owner of a lock is alice.
func (c *Cluster) Turn(kind turn.Kind, node string, phase turn.Phase) turn.Turn {
	t := turn.New(kind, node, phase, c.Now)
	if kind == turn.Lock {
		t.Owner = "alice"
	}
	if !t.Pending() {
		t.GrantedAt, t.BootID = new(metav1.NewTime(c.Now)), c.Node(node).Status.NodeInfo.BootID
	}
	return t
}

// Lock leaves the member as the grant of a lock does, or a later phase of it.
func (c *Cluster) Lock(node string, phase turn.Phase) {
	c.Record(append(c.State().Record, c.Turn(turn.Lock, node, phase))...)
	c.GuardOn(node).Labels = c.Guard.OwnLabels()
	c.Recount()
}

// Cordon marks the member unschedulable.
func (c *Cluster) Cordon(node string) { c.Node(node).Spec.Unschedulable = true }

// Drain leaves the member as a drain does, before the controller has seen that.
func (c *Cluster) Drain(node string) {
	c.Cordon(node)
	c.Delete(c.Guard.PodName(node))
	c.Recount()
}

// Release annotates the member's Node.
func (c *Cluster) Release(node string) {
	metav1.SetMetaDataAnnotation(&c.Node(node).ObjectMeta, config.ReleaseAnnotation, "true")
}

// LoseNode marks the Node as not Ready, and leaves its pods as their kubelet last reported them.
func (c *Cluster) LoseNode(node string) {
	c.Node(node).Status.Conditions[0].Status = corev1.ConditionUnknown
}

// Unready makes the member's guard fail its probe.
func (c *Cluster) Unready(node string) {
	SetReady(c.GuardOn(node), false)
	c.Recount()
}

// Fail has the member's agent report a failure, which its kubelet has yet to see.
func (c *Cluster) Fail(node, operand string) { c.Reports[node].Failures[operand] = "its port refuses" }

// CrashAgent stops the member's agent, and leaves its operands running.
func (c *Cluster) CrashAgent(node string) {
	c.Pod("agent-" + node).Status.Phase = corev1.PodFailed
	c.Unready(node)
}

// ChangeEtcd edits what every agent says of etcd.
func (c *Cluster) ChangeEtcd(change func(*protocol.EtcdCluster)) {
	for _, report := range c.Reports {
		if report.Etcd != nil {
			change(report.Etcd)
		}
	}
}

// AddVoter gives etcd one that runs on no member.
func (c *Cluster) AddVoter(id string, connection protocol.Connection) {
	c.ChangeEtcd(func(etcd *protocol.EtcdCluster) {
		etcd.Members = append(etcd.Members, protocol.EtcdMember{ID: id, Connection: connection})
	})
}
