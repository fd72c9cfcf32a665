package guard

import (
	"cmp"
	"fmt"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/lock"
)

// preparationPeriod is how often Dependencies.OnLock is asked again.
const preparationPeriod = 100 * time.Millisecond

// locks returns those that the budget records. The service account has a copy, for when the budget is deleted.
func (s snapshot) locks() (lock.Locks, error) {
	if s.budget != nil {
		return lock.Read(s.budget)
	}
	var copied lock.Locks
	if s.account != nil {
		copied, _ = lock.Read(s.account) // It is written again.
	}
	return copied, nil
}

// locked reports whether the member's maintenance lock has been granted, and not yet freed.
func (m *member) locked() bool { return m.lock.Held() }

func (m *member) hasRebooted() bool { return m.node.Status.NodeInfo.BootID != m.lock.BootID }

// returning reports whether the member's maintenance is over, so that only its health keeps the lock.
func (m *member) returning() bool {
	return m.lock.Phase == lock.Ended && (!m.lock.Reboot || m.hasRebooted())
}

// staysDrained reports whether a member that is always cordoned was drained before it was locked, and still is.
func (m *member) staysDrained() bool {
	return m.alwaysCordoned && m.lock.DrainedIn == bootOf(m.node)
}

// isBack reports whether a guard that was made after the maintenance is Ready, and nothing speaks against it.
func (m *member) isBack() bool {
	return m.returning() && m.hasGuard() && !m.inBudget && kube.IsPodReady(m.guard) && !m.down()
}

// requestTimer starts again with each renewal.
func requestTimer(l lock.Lock) string {
	return fmt.Sprint("request/", l.Node, "/", l.Owner, "/", l.RenewedAt.Unix())
}

// planLocks takes each lock one step on. It follows planDownMembers, and its holds keep rollouts and grants away.
func (p *planner) planLocks() {
	if p.locksErr != nil {
		p.holds = append(p.holds, "the maintenance locks cannot be read")
	}
	for _, l := range p.locks {
		m := kube.Find(p.members, func(m *member) bool { return m.name == l.Node })
		switch {
		case l.Pending() && p.expired(requestTimer(l)):
			p.locks = p.locks.Withdrawn(l.Node)
		case l.Pending():
			p.locks = p.locks.With(p.planRequest(l, m))
		case l.Phase != lock.Ended:
			if m != nil && l.EndsAtReboot && m.hasRebooted() {
				p.locks = p.locks.With(l.In(lock.Ended))
			}
		case m == nil || p.mayFree(m):
			p.locks, p.freed = p.locks.Without(l.Node), append(p.freed, l)
		default:
			l.WaitingFor = p.describeReturn(m)
			p.locks = p.locks.With(l)
		}
		// Until the member's guard has gone, the budget would let another go in its place.
		if m != nil && (p.locks.Of(l.Node).Phase == lock.Preparing || m.locked() && m.inBudget && m.hasGuard()) {
			p.holds = append(p.holds, "the maintenance of "+m.name+" is starting")
		}
	}
}

// mayFree reports whether the member's ended lock has done its work.
func (p *planner) mayFree(m *member) bool {
	// Such a member gets no guard, and that keeps the budget closed just as well.
	staysOut := m.released || m.staysDrained() && !m.down()
	return m.returning() && staysOut || m.isBack() && p.expired("back/"+m.stableTimer())
}

// planRequest returns the request as it is to be recorded, and sets p.grant if it can be granted now.
func (p *planner) planRequest(l lock.Lock, m *member) lock.Lock {
	waiting := l.In(lock.Waiting)
	if m == nil {
		waiting.WaitingFor, waiting.Unverified = fmt.Sprintf("%s is no member of guard %s", l.Node, p.config.Name), true
		return waiting
	}
	needsOthers := !p.isExempt(m)
	if needsOthers {
		waiting.WaitingFor, waiting.Unverified = p.lockObstacle(m)
		if waiting.WaitingFor != "" || p.probesUncertain() {
			return waiting
		}
	}
	preparing := l.In(lock.Preparing)
	unprepared, isAsked := p.state.preparations[m.name]
	switch {
	case l.Phase != lock.Preparing || !p.holdInForce() || !p.statusAgrees():
		preparing.WaitingFor = "kube-controller-manager has yet to update the budget's status"
	case p.state.preparations != nil && (unprepared != "" || !isAsked) && !p.expired("preparing/"+m.name):
		preparing.WaitingFor = message.Clip(cmp.Or(unprepared, l.WaitingFor))
		p.requeueAfter = controller.Soonest(p.requeueAfter, preparationPeriod)
	default:
		preparing.WaitingFor = l.WaitingFor
		p.grant = &action{kind: grantLock, member: m, needsOthers: needsOthers && p.config.Agent != nil}
	}
	return preparing
}

// isExempt reports whether m may go whatever the state of the others, as its drain may.
func (p *planner) isExempt(m *member) bool {
	return m.released || p.expired("costsNothing/"+m.name) ||
		p.config.budgetPolicy() == policyv1.AlwaysAllow && m.guarded() && !m.countsAsReady()
}

// lockObstacle says why the others cannot do without m, or returns "". unverified means that this cannot be seen.
func (p *planner) lockObstacle(m *member) (why string, unverified bool) {
	var reasons []string
	for _, other := range p.members {
		switch {
		case other == m:
		case !other.healthy():
			reasons = append(reasons, p.diagnoseMember(other).Message)
		// Of two requests, the one that has closed the budget goes first.
		case p.locks.Of(other.name).Phase == lock.Preparing:
			reasons = append(reasons, p.locks.Of(other.name).Describe())
		case awaitsRestart(other.guard):
			reasons = append(reasons, fmt.Sprintf("the guard on %s is changing image", other.name))
		}
	}
	switch {
	case len(reasons) > 0:
	case p.required[m] != "":
		reasons = []string{fmt.Sprintf("Node %s cannot be spared, because %s", m.name, p.required[m])}
	case p.readyStrays() > 0:
		reasons = []string{"the guard of a former member has yet to be deleted"}
	case !p.canSpareAMember():
		reasons = messagesOf(p.layoutFindings(), func(f finding) bool { return f.ofLayout })
	case !p.awaitsCaches:
		reasons = messagesOf(p.layoutFindings(), func(f finding) bool { return f.unverified })
		unverified = len(reasons) > 0
	}
	return message.Clip(message.List(reasons)), unverified
}

// layoutFindings returns ahead of time what diagnose will say of the agents, etcd and the budget.
func (p *planner) layoutFindings() []finding {
	scratch := *p
	scratch.findings = nil
	scratch.diagnoseLayout()
	return scratch.findings
}

func (p *planner) describeReturn(m *member) string {
	switch {
	case !m.returning():
		return m.name + " has not rebooted yet"
	case m.nodeNotReady:
		return fmt.Sprintf("Node %s is not Ready", m.name)
	case m.probeFailure != "":
		return fmt.Sprintf("Node %s is not healthy: %s", m.name, m.probeFailure)
	case m.refusal != nil:
		return message.Clip(fmt.Sprintf("the new guard on %s is refused: %v", m.name, m.refusal))
	case !m.isBack():
		return fmt.Sprintf("the new guard on %s is not Ready yet", m.name)
	}
	return fmt.Sprintf("%s has to stay healthy for %s", m.name, p.config.MinReady)
}

// planLockedGuard deals with the guard of a locked member. The member has none while its maintenance lasts, like one
// that is drained. It then gets one that shows whether it is back, and that joins the budget only once the lock is
// freed. So the budget stays closed throughout, even if the controller dies.
func (p *planner) planLockedGuard(m *member) {
	switch {
	case m.released || m.staysDrained():
	case m.guard == nil && m.cordoned && m.down(): // The drain before a repair may wait until the node has no pod left.
	case m.guard == nil && m.returning() && m.desired != nil && !p.refusedRecently(m):
		p.do(action{kind: createGuard, member: m})
	case !m.hasGuard() || kube.IsPodFinished(m.guard): // planDeletions deletes one that has ended.
	case m.inBudget || m.lock.Phase == lock.Granted:
		p.do(action{kind: deleteGuard, pod: m.guard, why: m.lock.Describe()})
	case m.drift() != noDrift:
		p.do(action{kind: deleteGuard, pod: m.guard, why: "it is outdated"})
	}
}

// planGrant returns the write that grants a lock. Like an eviction, it fails if the budget has changed.
func (p *planner) planGrant(now time.Time) action {
	a := *p.grant
	l := p.locks.Of(a.member.name).In(lock.Granted)
	l.Reboot = l.Reboot && !a.member.hasRebooted()
	if a.member.alwaysCordoned && a.member.cordoned && !a.member.locked() {
		l.DrainedIn = bootOf(a.member.node)
	}
	l.GrantedAt, l.BootID = cmp.Or(l.GrantedAt, new(metav1.NewTime(now))), a.member.node.Status.NodeInfo.BootID
	a.budget, a.locks, a.independent = p.state.budget, p.locks.With(l), true
	return a
}

// heldLocks returns the service account's copy. It leaves out all that changes often.
func (p *planner) heldLocks() lock.Locks {
	held := kube.Filter(p.locks, lock.Lock.Held)
	for i, l := range held {
		if l.Pending() {
			l.Phase = lock.Ended
		}
		held[i] = l.In(l.Phase)
	}
	return held
}
