package simulation

import (
	"context"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/events"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/guard/agents"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/reconcile"
	"github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// settings are the part of the guard's config that changes. The port is that of the first operand, and may be wrong.
type settings struct {
	image, command string
	port           int32
}

func (w *world) guardConfig() config.Guard {
	operand := func(name string, host config.Host, port int32) config.Operand {
		return config.Operand{Name: name, Probe: config.Probe{Scheme: corev1.URISchemeHTTPS, Host: host, Port: port, Path: "/healthz"}}
	}
	g := names
	g.Image, g.Command = w.settings.image, []string{w.settings.command}
	g.NodeSelectors = []labels.Selector{kube.HasLabel(memberLabel)}
	g.Operands = []config.Operand{operand(protocol.APIServer, config.NodeIP, w.settings.port)}
	g.ActiveProbe, g.MinReady, g.DegradedAfter, g.AlwaysCordoned = true, 2*time.Second, time.Minute, w.alwaysCordoned
	if g.UnhealthyPodEvictionPolicy = policyv1.IfHealthyBudget; w.alwaysAllow {
		g.UnhealthyPodEvictionPolicy = policyv1.AlwaysAllow
	}
	if w.hasAgents {
		g.Agent, g.RememberMembers = &config.Agent{Image: "agent", Port: agentPort}, true
		g.Operands = append(g.Operands, operand(protocol.Etcd, config.Loopback, operandPort))
	}
	return g
}

// operator is one life of the process that runs the guard's controller.
type operator struct {
	client *client
	// killed means that it makes no more requests, and is about to be replaced. dead means that it is not.
	killed, dead bool

	main, holds, agents loop
	// began is when the main loop's last sync did.
	began moment

	// targets are URLs to probe, or a host:port to keep a connection to.
	targets []string
	probes  map[string]probe.Result
}

// loop runs only after an event, or when it has asked to. A missing timer thus shows as a fault.
type loop struct {
	sync    func(context.Context, string) (time.Duration, error)
	due     time.Time
	syncing bool
}

type noEvents struct{ events.Recorder }

func (noEvents) Event(string, string)            {}
func (noEvents) Eventf(string, string, ...any)   {}
func (noEvents) Warningf(string, string, ...any) {}

// wake is an event.
func (o *operator) wake() { o.main.due, o.holds.due = time.Time{}, time.Time{} }

// restart replaces the operator. The new one may have caches that are as old as those of the last.
func (w *world) restart() {
	w.operator = operator{client: &client{w: w, user: "operator"}}
	o := &w.operator
	options := reconcile.Options{
		Guard: w.guardConfig(), Client: o.client, Recorder: noEvents{}, Clock: w, ID: strconv.Itoa(int(w.tick())),
		Observe: w.observe, SetProbeURLs: func(targets []string) { o.targets = targets },
		Publish: func(context.Context, report.Sync, report.Report, report.Report) error { return nil },
	}
	if w.hasAgents {
		options.Agents = agents.NewReconciler(options.Guard, o.client, w.cachedAgentObjects)
		options.WakeAgents, o.agents.sync = func() { o.agents.due = time.Time{} }, options.Agents.Sync
	}
	o.main.sync = (&reconcile.Reconciler{Options: options}).Sync
	o.holds.sync = (&reconcile.HoldReconciler{Options: options}).Sync
}

func (w *world) observe() (seen reconcile.Observation, _ error) {
	seen.Management.State, seen.Agent, seen.Probes = operatorv1.Managed, w.cachedAgentObjects(), w.operator.probes
	seen.Nodes = kube.Filter(w.nodes.cached, func(node *corev1.Node) bool { return node.Labels[memberLabel] != "" })
	seen.Pods = kube.Filter(w.pods.cached, func(pod *corev1.Pod) bool { return pod.Namespace == namespace })
	seen.Budget, seen.Account = named(w.budgets.cached, budgetName), named(w.accounts.cached, names.AccountName())
	return seen, nil
}

func (w *world) cachedAgentObjects() agents.Objects {
	return agents.Objects{
		Config: named(w.configMaps.cached, configName), Reports: named(w.configMaps.cached, reportsName),
		Account: named(w.accounts.cached, configName), DaemonSet: named(w.daemonSets.cached, configName),
		Role: named(w.roles.cached, configName), Binding: named(w.bindings.cached, configName),
		ClusterRole: named(w.clusterRoles.cached, webhookName), ClusterBinding: named(w.clusterBindings.cached, webhookName),
		Webhook: named(w.webhooks.cached, webhookName),
	}
}

func (w *world) refresh(caches ...func() bool) {
	if !w.isAvailable() {
		return
	}
	before := w.cachedAgentObjects()
	for _, refresh := range caches {
		if refresh() {
			w.operator.wake()
		}
	}
	if w.cachedAgentObjects() != before {
		w.operator.agents.due = time.Time{}
	}
}

func (w *world) isDue(l *loop) bool {
	return l.sync != nil && !w.operator.dead && !l.syncing && !l.due.After(time.Now())
}

// sync runs the main loop once, and then that of the agents, if they are due.
func (w *world) sync() {
	o := &w.operator
	if w.isDue(&o.main) {
		if w.chance(30) { // The loops race.
			w.syncHolds()
		}
		w.pollLocks()
		w.note("sync")
		o.began = w.tick()
		w.runLoop(&o.main)
		if o.killed {
			w.restart()
		}
		w.pollLocks()
	}
	w.syncAgents()
}

func (w *world) syncHolds()  { w.runLoop(&w.operator.holds) }
func (w *world) syncAgents() { w.runLoop(&w.operator.agents) }

func (w *world) runLoop(l *loop) {
	if !w.isDue(l) {
		return
	}
	l.syncing, l.due = true, time.Now().Add(24*time.Hour)
	switch after, err := l.sync(w.ctx, ""); {
	case err != nil:
		w.note("the sync fails: %v", err)
		if l == &w.operator.main {
			w.noteReplacementsCutShort()
		}
		l.due = time.Time{}
	case after > 0 && !l.due.IsZero():
		l.due = time.Now().Add(after)
	}
	l.syncing = false
}

// giveOperatorTime is what windows are measured in: the agents report, and the operator has its probes, current caches
// and two seconds. Neither kubelets nor the disruption controller help, since they may have died too.
func (w *world) giveOperatorTime() {
	defer func(hostile bool) { w.hostile = hostile }(w.hostile)
	w.hostile = false
	// A guard that has been replaced joins the budget in the next sync.
	isReplaced := func(m *machine) bool { return m.guardDue > w.operator.began }
	for round := 0; round < 4 || round == 4 && !w.operator.dead && w.count(isReplaced) > 0; round++ {
		for _, m := range w.machines {
			if w.hasAgents && !m.off && w.isAvailable() {
				w.runAgentPod(m)
				w.runAgent(m)
			}
		}
		w.probe()
		w.refresh(w.caches...)
		w.syncHolds()
		w.sync()
		w.sleep(500 * time.Millisecond)
	}
	switch {
	case !w.isAvailable():
	case !w.operator.dead:
		w.event("the operator has had time")
		w.operatorHasActed()
	case w.hasAgents:
		w.event("the agents have had time")
		w.agentsHaveActed()
	}
}

// isBlind reports whether the operator's probes reach no operand, so that it cannot tell a dead member from a dead
// network.
func (w *world) isBlind() bool {
	answers := func(m *machine) bool { return m.labelled && !m.off && !m.hidden }
	return w.settings.port != operandPort || w.count(answers) == 0
}

// probe gives the operator what its probes would conclude, given time.
func (w *world) probe() {
	o := &w.operator
	results := make(map[string]probe.Result, len(o.targets))
	for _, target := range o.targets {
		m := kube.Find(w.machines, func(m *machine) bool { return strings.Contains(target, m.address) })
		var result probe.Result
		switch isURL := strings.Contains(target, "://"); {
		case m.off || m.hidden || isURL && !strings.Contains(target, strconv.Itoa(operandPort)):
			result = probe.Result{Failure: "does not answer", TimedOut: true}
			if !isURL {
				result.Since = time.Unix(int64(m.outages), 0)
			}
		case isURL && m.sick:
			result = probe.Result{Failure: "answers HTTP 500", StatusCode: http.StatusInternalServerError}
		case isURL:
			result.StatusCode = http.StatusOK
		}
		results[target] = result
	}
	if !maps.Equal(results, o.probes) {
		w.note("the probes find %v", results)
		o.probes = results
		o.wake()
	}
}
