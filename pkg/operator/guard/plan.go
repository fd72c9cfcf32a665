package guard

import (
	"fmt"
	"maps"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/lock"
)

// plan is what decide returns.
type plan struct {
	// actions are in the order in which they must be carried out.
	actions  []action
	findings []finding
	// mayFindMore is whether a fault could still show in a later sync, with no change in the cluster.
	mayFindMore bool
	// members is empty unless the guard is active.
	members []*member
	// minAvailable is what the budget should have, and holds are the reasons for refusing every drain, if any.
	minAvailable int32
	holds        []string
	// loweringAwaits is what must happen first, if minAvailable is kept higher than the members and holds need.
	loweringAwaits string
	probeURLs      []string
	etcd           etcdCluster
	// awaitsCaches is whether it is too early to report, because the agents' reports have not been read yet.
	awaitsCaches bool

	memory       memory
	requeueAfter time.Duration // Zero means that only an event can change the plan.
}

// planner is a plan in the making, with what has been worked out from the snapshot so far.
type planner struct {
	plan
	config Config
	state  snapshot
	// strays are pods of ours that are no member's guard.
	strays []*corev1.Pod
	// unanswered has the failures of each operand that answers our probe on no member.
	unanswered map[string][]string
	// probesPending is whether some probe has no result that can be trusted yet.
	probesPending bool
	// usualMinAvailable is minAvailable when there is no hold. It is never below floor.
	usualMinAvailable, floor int32
	// required has, for each member that the others cannot do without, why that is.
	required map[*member]string
	// down and spare go in downAnnotation and spareAnnotation.
	down, spare []string
	// rememberedMembers is the count that goes in MembersAnnotation.
	rememberedMembers int32
	// locks are the maintenance locks as they are to be recorded, unless locksErr says why they cannot be read.
	locks    lock.Locks
	locksErr error
	// freed are the locks that this plan frees, and grant is the one that it would grant, or nil.
	freed lock.Locks
	grant *action
}

// decide is a pure function that says what to do about the guard.
func decide(config Config, state snapshot, previous memory, now time.Time) plan {
	if inactive, isInactive := decideInactive(config, state); isInactive {
		return inactive
	}
	p := newPlanner(config, state, previous, now)
	p.planAccount()
	p.planDeletions()
	p.planDownMembers()
	p.planLocks()
	p.planRollout()
	p.planGrants()
	p.planNewGuards()
	p.planOwners()
	p.planAgent(previous)
	if budget := p.planBudget(); budget != nil {
		p.actions = slices.Insert(p.actions, 0, *budget)
	} else if p.grant != nil {
		p.actions = slices.Insert(p.actions, 0, p.planGrant(now))
	}
	p.diagnose()
	p.memory.rollingOut = p.isRollingOut(previous)
	return p.plan
}

// decideHold is the part of decide that cannot wait. It plans one action at most, which makes the budget stricter.
func decideHold(config Config, state snapshot, previous memory, now time.Time) plan {
	if _, isInactive := decideInactive(config, state); isInactive {
		return plan{}
	}
	p := newPlanner(config, state, previous, now)
	p.planDownMembers()
	p.actions = nil
	if budget := p.planBudget(); budget != nil && budget.tightens {
		p.actions = []action{*budget}
	}
	return p.plan
}

// decideInactive covers the cases in which the guard is removed, or left exactly as it is.
func decideInactive(config Config, state snapshot) (p plan, isInactive bool) {
	var found finding
	management := state.management
	switch {
	case management.State == operatorv1.Unmanaged:
		found = finding{Finding: management.Finding("The guard is left as it is"), degraded: management.Failed}
	case management.State == operatorv1.Removed:
		found.Finding = management.Finding("There is no guard")
		p.actions = decideRemoval(config, state, management.Why)
		if len(p.actions) > 0 {
			found = newFinding("Removing", "The guard is being removed because %s", management.Why)
		}
	case len(state.nodes) == 0:
		// A mistyped selector is likelier than a cluster with no members, so whatever exists stays.
		found = noMembers(config)
	case state.hasForeignBudget(config):
		found = nameTaken("PodDisruptionBudget", state.budget, "give this guard another name")
	default:
		return p, false
	}
	found.unprotected = true
	p.findings = []finding{found}
	p.requeueAfter, p.mayFindMore = management.Recheck, management.Recheck > 0
	return p, true
}

// newPlanner works out the state of each member, and the next memory.
func newPlanner(config Config, state snapshot, previous memory, now time.Time) *planner {
	p := &planner{config: config, state: state}
	p.members, p.strays = findMembers(config, state)
	p.locks, p.locksErr = state.locks()
	p.memory = memory{members: map[string]memberMemory{}}
	p.memory.operandTimers = previous.operandTimers.Advance(now, p.absentOperands())
	p.findAgents(previous, now)
	p.renderGuards(previous)
	p.readProbes()
	if config.Agent != nil {
		p.pingAgents()
		p.readEtcd()
		p.readReports()
	}
	p.sizeBudget()
	for _, m := range p.members {
		remembered := previous.members[m.name]
		if m.guard == nil || m.drift() != noDrift { // Otherwise a refusal is history.
			m.refusal, m.refusals = remembered.refusal, remembered.refusals
		}
		if m.down() {
			m.timesMarked = remembered.timesMarked
		}
		p.memory.members[m.name] = m.memberMemory
	}
	p.memory.timers = previous.timers.Advance(now, p.waits())
	p.requeueAfter = controller.Soonest(p.memory.timers.NextExpiry(), p.memory.operandTimers.NextExpiry(),
		p.memory.agentTimers.NextExpiry())
	if p.awaitsCaches { // No event tells that an empty cache has synced.
		p.probesPending, p.requeueAfter = true, controller.FirstRetry
	} else if config.Agent != nil && !state.seesWebhook && !p.memory.agentTimers.Expired("webhookCache") {
		p.requeueAfter = controller.FirstRetry
	}
	return p
}

func (p *planner) do(a action) { p.actions = append(p.actions, a) }

func (p *planner) expired(timer string) bool { return p.memory.timers.Expired(timer) }

// absentOperands returns the optional operands that run on no member. One that no guard covers is dropped at once.
func (p *planner) absentOperands() controller.Waits {
	absent := controller.Waits{}
	for _, operand := range p.config.Operands {
		pods := operandPods(operand, p.state.pods)
		runs := func(m *member) bool { return pods[m.name] != nil }
		covers := func(m *member) bool { return recordedTargets(m.guard)[operand.Name].Host != "" }
		switch {
		case !operand.Optional || slices.ContainsFunc(p.members, runs):
		case slices.ContainsFunc(p.members, covers):
			absent[operand.Name] = dropOperandAfter
		default:
			absent[operand.Name] = 0
		}
	}
	return absent
}

func (p *planner) renderGuards(previous memory) {
	for _, operand := range p.config.Operands {
		if p.memory.operandTimers.Expired(operand.Name) {
			continue
		}
		pods := operandPods(operand, p.state.pods)
		for _, m := range p.members {
			if !p.expects(operand, m, pods) {
				continue
			}
			m.targets[operand.Name] = resolveTarget(operand, m, p.members, pods)
			m.awaitsOperand = p.config.DropIn && m.guard == nil && operand.Selector != nil && pods[m.name] == nil
			m.operandsReady = m.operandsReady && pods[m.name] != nil && kube.IsPodReady(pods[m.name])
		}
	}
	for _, m := range p.members {
		useAgent, undecided := p.chooseGuard(m)
		lacksAddress := slices.ContainsFunc(slices.Collect(maps.Values(m.targets)), func(t target) bool {
			return t.Host == ""
		})
		if undecided || lacksAddress && !useAgent {
			continue
		}
		m.rendered = previous.members[m.name].rendered.updated(p.config, m, useAgent)
		m.desired = m.rendered.pod
		if p.config.OwnedByBudget {
			m.desired = m.desired.DeepCopy()
			m.desired.OwnerReferences = p.owners()
		}
	}
}

func (p *planner) planAccount() {
	desired := renderAccount(p.config, p.state.account, p.records())
	existing := p.state.account
	isSame := existing != nil && sameMeta(desired, existing) &&
		ptr.Equal(desired.AutomountServiceAccountToken, existing.AutomountServiceAccountToken)
	if !isSame && !p.state.hasForeignAccount(p.config) {
		p.do(action{kind: saveAccount, account: desired, isNew: existing == nil})
	}
}

// planDeletions deletes the pods that protect nothing, and the guards of released members.
func (p *planner) planDeletions() {
	for _, stray := range p.strays {
		if stray.DeletionTimestamp == nil {
			p.do(action{kind: deleteGuard, pod: stray, why: "it is no member's guard"})
		}
	}
	for _, m := range p.members {
		switch {
		case !m.hasGuard():
		case m.released:
			p.do(action{kind: releaseGuard, member: m, pod: m.guard})
		case kube.IsPodFinished(m.guard) && p.expired(m.guardTimer("exists")):
			p.do(action{kind: deleteGuard, pod: m.guard, why: fmt.Sprintf("its phase is %s", m.guard.Status.Phase)})
		case !m.inBudget && m.cordoned && !m.locked():
			p.do(action{kind: deleteGuard, pod: m.guard, why: "its node was cordoned before it joined the budget"})
		}
	}
}

func (p *planner) planNewGuards() {
	allLabels := p.config.budgetedPodLabels().AsSelector()
	for _, m := range p.members {
		switch {
		case m.locked():
			p.planLockedGuard(m)
		case m.released, m.cordoned && !m.inBudget:
		case m.guard == nil && m.desired != nil && !m.awaitsOperand && !p.refusedRecently(m):
			p.do(action{kind: createGuard, member: m})
		case m.hasGuard() && !kube.IsPodFinished(m.guard) && !allLabels.Matches(labels.Set(m.guard.Labels)):
			p.do(action{kind: addToBudget, member: m, pod: m.guard})
		}
	}
}

// refusedRecently reports whether admission refused the member's guard too recently to ask again.
func (p *planner) refusedRecently(m *member) bool {
	return m.refusal != nil && !p.expired(m.refusalTimer())
}

// decideRemoval says how to take a guard away. The budget goes last: an interrupted removal is found by it, and
// without guards it blocks nothing.
func decideRemoval(config Config, state snapshot, why string) []action {
	var actions []action
	for _, pod := range state.pods {
		if config.owns(pod) && pod.DeletionTimestamp == nil {
			actions = append(actions, action{kind: deleteGuard, pod: pod, why: why})
		}
	}
	if state.mayHaveAgent() {
		actions = append(actions, action{kind: removeAgent})
	}
	if state.account != nil && config.owns(state.account) && state.account.DeletionTimestamp == nil {
		actions = append(actions, action{kind: deleteAccount, account: state.account})
	}
	if state.budget != nil && state.budget.DeletionTimestamp == nil && !state.hasForeignBudget(config) {
		if len(state.nodes) > 1 {
			why += fmt.Sprintf("; nothing now stops its %d members from being drained at once", len(state.nodes))
		}
		actions = append(actions, action{kind: deleteBudget, budget: state.budget, why: why})
	}
	return actions
}
