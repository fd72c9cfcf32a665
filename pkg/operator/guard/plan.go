package guard

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// retryRefusalAfter spaces out requests that admission has refused. No event says when it would relent.
	retryRefusalAfter = 5 * time.Second
	// replaceFailedAfter keeps a kubelet that rejects every guard from causing a tight loop.
	replaceFailedAfter = 5 * time.Second
	// dropOperandAfter is how long an optional operand must be gone from every member. A kubelet restores a
	// deleted mirror pod within a minute.
	dropOperandAfter = 2 * time.Minute
)

// memory is what a controller carries between syncs. Losing it can only make the controller wait longer.
type memory struct {
	starts   controller.Starts
	probes   map[string]probeResult // By URL. A URL with no verdict yet is absent.
	refusals map[string]refusal     // By member.
	marks    map[string]int         // How often each member's guard has been marked since it went down.
	// progressing is whether a rollout was under way at the last report.
	progressing bool
	// degraded is the Degraded condition's message as last reported, or "".
	degraded string
}

// refusal is admission's answer to a member's guard.
type refusal struct {
	message string
	at      time.Time
	// mayPass is set for an error of the server, as against a decision.
	mayPass bool
}

// plan is the outcome of one look at a snapshot.
type plan struct {
	// tighten closes the budget further. That is safe however stale the snapshot, so it goes first.
	tighten *action
	// actions may weaken protection, so they are carried out only if a fresh snapshot calls for them too.
	actions []action

	findings  []finding
	progress  progress
	status    Status
	probeURLs []string
	// needGuards are the members whose guard is missing or has drifted. Refusals of others are history.
	needGuards []string
	down       []string
	starts     controller.Starts
	recheck    time.Duration // Zero: only events can change the plan.
}

// planner holds the working state of decide.
type planner struct {
	plan
	config  Config
	state   snapshot
	memory  memory
	clock   *controller.Pass
	members []*member
	orphans []*corev1.Pod
	// probesUnsure is whether some probe has no verdict to trust yet.
	probesUnsure bool
	// holds are the reasons for refusing every drain for now.
	holds []string
	// baseline is minAvailable when nothing is held.
	baseline   int32
	remembered int32
}

// decide is a pure function that says what to do about a guard that should exist.
func decide(config Config, state snapshot, memory memory, now time.Time) plan {
	p := &planner{config: config, state: state, memory: memory, clock: controller.NewPass(memory.starts, now)}
	p.members, p.orphans = findMembers(config, state)
	if len(p.members) == 0 {
		// A mistyped selector is likelier than a cluster with no members, so whatever exists stays.
		p.findings = []finding{noMembers(config)}
		return p.plan
	}
	if state.budgetIsForeign(config) {
		p.findings = []finding{foreignBudget(config)}
		return p.plan
	}
	p.renderGuards()
	p.readProbes()
	p.sizeBudget()

	p.planAccount()
	p.planRemovals()
	p.planDownMembers()
	p.planRollout()
	p.planNewGuards()
	p.planBudget()

	p.diagnose()
	p.down = namesOf(p.members, (*member).down)
	p.needGuards = namesOf(p.members, func(m *member) bool { return m.guard == nil || m.drift() != noDrift })
	p.starts, p.recheck = p.clock.Starts(), p.clock.Next()
	return p.plan
}

func (p *planner) do(a action) {
	p.actions = append(p.actions, a)
}

func (p *planner) renderGuards() {
	for _, m := range p.members {
		m.targets, m.operandsReady = map[string]target{}, true
	}
	for _, operand := range p.config.Operands {
		pods := operandPods(operand, p.state.pods)
		if operand.Optional && !p.inUse(operand, pods) {
			continue
		}
		for _, m := range p.members {
			m.targets[operand.Name] = resolveTarget(operand, m, p.members, pods)
			m.operandsReady = m.operandsReady && pods[m.name] != nil && kube.IsPodReady(pods[m.name])
		}
	}
	for _, m := range p.members {
		if !slices.ContainsFunc(slices.Collect(maps.Values(m.targets)), func(t target) bool { return t.Host == "" }) {
			m.wanted = renderPod(p.config, m.node, m.targets)
		}
	}
}

// inUse reports whether an optional operand runs on any member, or did until a moment ago.
func (p *planner) inUse(operand Operand, pods map[string]*corev1.Pod) bool {
	covered := false
	for _, m := range p.members {
		if pods[m.name] != nil {
			return true
		}
		covered = covered || recordedTargets(m.guard)[operand.Name].Host != ""
	}
	return covered && !p.clock.Lasted("absent/"+operand.Name, dropOperandAfter)
}

func (p *planner) planAccount() {
	if wanted := renderAccount(p.config, p.state.account, p.remembered); !equality.Semantic.DeepEqual(wanted, p.state.account) {
		p.do(action{kind: saveAccount, account: wanted, isNew: p.state.account == nil})
	}
}

// planRemovals deletes the pods that protect nothing, and the guards of released members.
func (p *planner) planRemovals() {
	for _, orphan := range p.orphans {
		if orphan.DeletionTimestamp == nil {
			p.do(action{kind: deleteGuard, pod: orphan, why: "it is no member's guard"})
		}
	}
	for _, m := range p.members {
		if m.guard == nil || m.guard.DeletionTimestamp != nil {
			continue
		}
		oldEnough := p.clock.Lasted("exists/"+string(m.guard.UID), replaceFailedAfter)
		switch {
		case m.released:
			p.do(action{kind: releaseGuard, member: m, pod: m.guard})
		case finished(m.guard) && oldEnough:
			p.do(action{kind: deleteGuard, pod: m.guard, why: fmt.Sprintf("its phase is %s", m.guard.Status.Phase)})
		case !m.counted && m.cordoned:
			p.do(action{kind: deleteGuard, pod: m.guard, why: "its node was cordoned before it joined the budget"})
		}
	}
}

func (p *planner) planNewGuards() {
	for _, m := range p.members {
		switch {
		case m.released, m.cordoned && !m.counted:
		case m.guard == nil:
			if m.wanted != nil && !p.refusedLately(m) {
				p.do(action{kind: createGuard, member: m})
			}
		case m.guard.DeletionTimestamp == nil && !finished(m.guard):
			if !p.config.countedLabels().AsSelector().Matches(labels.Set(m.guard.Labels)) {
				p.do(action{kind: enrolGuard, member: m, pod: m.guard})
			}
		}
	}
}

// refusedLately reports whether admission refused the member's guard too recently to ask again.
func (p *planner) refusedLately(m *member) bool {
	refusal, refused := p.memory.refusals[m.name]
	return refused && !p.clock.Reached(refusal.at.Add(retryRefusalAfter))
}

// decideRemoval says how to take a guard away. The budget goes last: it is the trace by which an interrupted
// removal is found, and without guards it blocks nothing.
func decideRemoval(config Config, state snapshot, why string) []action {
	var actions []action
	for _, pod := range state.pods {
		if config.owns(pod) && pod.DeletionTimestamp == nil {
			actions = append(actions, action{kind: deleteGuard, pod: pod, why: why})
		}
	}
	if state.account != nil && config.owns(state.account) && state.account.DeletionTimestamp == nil {
		actions = append(actions, action{kind: deleteAccount, account: state.account})
	}
	if state.budget != nil && state.budget.DeletionTimestamp == nil && !state.budgetIsForeign(config) {
		if len(state.nodes) > 1 {
			why += fmt.Sprintf("; nothing now stops its %d members from being drained at once", len(state.nodes))
		}
		actions = append(actions, action{kind: deleteBudget, budget: state.budget, why: why})
	}
	return actions
}

func (m memory) refused(member string) bool {
	_, refused := m.refusals[member]
	return refused
}
