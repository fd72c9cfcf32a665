package simulation

import (
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// excuse is why a member may go although the promise does not hold at that moment. The checker accepts no other, and
// only the code in this file gives one.
type excuse string

// A window excuses only what has gone wrong since it opened, and never a healthy member that the guard itself let go.
// "The operator has had time" means two seconds in which it lives, its caches are current, and the agents report.
const (
	// afterTheDecision lasts from the request or the sync that lets a member go, until its drain or lock returns.
	// Nothing is asked in that time. Where there is a webhook, it does not cover a drain that waits for other pods.
	afterTheDecision excuse = "after the decision"
	// afterTheDeletion is the same for a drain without eviction, and does cover its wait for other pods. It deletes them
	// one by one, and gives up at the first refusal, so its guard cannot be kept until the end.
	afterTheDeletion excuse = "after the deletion"
	// guardCameFirst is the same for a drain whose request for the guard is the second that reaches an agent before any
	// for its other pods has. That takes a new run, and looks like a drain with a pod selector.
	guardCameFirst excuse = "guard came first"
	// beforeTheGuardIsBack lasts until the operator has had time to put a guard on a member that has none, since a
	// drain that finds no pod sends no request. With no webhook it lasts until that guard runs, since Kubernetes lets
	// any other pod go. If the operator has had time since a drain took a pod, the member's agent ends it too.
	beforeTheGuardIsBack excuse = "before the guard is back"
	// detectionWindow is only for a guard with no agent, for which Kubernetes decides alone. It lasts from a fault, or
	// damage to the budget, until the operator has had time to see it. It is open while the operator is dead or blind.
	detectionWindow excuse = "detection window"
	// newMember lasts from a join until the operator has had time to see it. It covers only that member's going, and
	// the others' going despite it.
	newMember excuse = "new member"
)

// These cover one drain or lock, whatever the state of the others.
const (
	// noWebhook is for a drain without eviction, under a guard with no agent. Kubernetes asks nobody about a delete.
	noWebhook excuse = "no webhook"
	// betweenTwoGuards is for a drain without eviction that has listed a guard before its placeholder was bound, and
	// deletes it while it is being replaced, outside a rollout. Kubernetes asks nobody about the deletion of a pod that does not exist.
	betweenTwoGuards excuse = "between two guards"
	// alwaysAllowed is for a member that seems unready, under the policy AlwaysAllow, which an administrator has chosen.
	alwaysAllowed excuse = "AlwaysAllow"
	// outOfSight is for a drained member that the operator's probes cannot reach, under a guard with no agent. Nothing
	// tells it from one that has died, and must be free to go, so it gets no guard back.
	outOfSight excuse = "out of sight"
	// noTrace is for the drain of a member that is always cordoned, in a window in which it meets no guard or,
	// with no webhook, before the operator has had time to see the member's return. It is judged like any other, but
	// since nothing shows it, it keeps no other member in, while it runs or afterwards.
	noTrace excuse = "no trace"
)

// These cover a guard that reopens only with a person's help.
const (
	// lockRestored has an owner end a lock once more. Damage to the budget has brought the lock back, or lost its end,
	// and nothing else says that the work is over.
	lockRestored excuse = "lock restored"
	// brokenGuardKept has an administrator delete a guard that a wrong config has made, on a member that is always
	// cordoned, under a guard with no agent. A drain could pass unnoticed between that pod and the next.
	brokenGuardKept excuse = "broken guard kept"
	// replacementCutShort has an administrator mark such a member as returned. The operator has failed between deleting
	// its guard and creating the next, and cannot know afterwards that no drain came in between.
	replacementCutShort excuse = "replacement cut short"
)

// checkLifetime is how long before the grant of a lock the agents may have checked their members.
const checkLifetime = 3 * time.Second

// moment orders events. It says nothing of how much time lies between them.
type moment int

// always is before every window, and never after every one.
const always, never moment = 0, math.MaxInt

func (w *world) tick() moment {
	w.moment++
	return w.moment
}

type pause struct {
	at     moment
	length time.Duration
}

// earlier returns the first moment that is no longer than d before the given one.
func (w *world) earlier(than moment, d time.Duration) moment {
	for _, p := range slices.Backward(w.pauses) {
		if p.at < than {
			if d -= p.length; d < 0 {
				return p.at
			}
		}
	}
	return always
}

// windows is what the excuses depend on, for the whole cluster.
type windows struct {
	// When the truth, the set of members and voters, and the budget were last changed under the guard.
	changed, layoutChanged, damaged moment
	// holdDropped is when kube-controller-manager last took a guard's entry out of the budget's status too early.
	holdDropped moment
	// acted is when the operator last had time, and detected when it could also see.
	acted, detected moment
}

// memberWindows is what the excuses depend on, for one machine.
type memberWindows struct {
	// knownSince ends newMember.
	knownSince, unlabelledSince moment
	// failedSince is when it last stopped being healthy. outSince is letGo, or always if it was healthy then and so had
	// to be the only one.
	failedSince, letGo, outSince moment
	// freeUntil is the last moment at which it could go whatever the state of the others. freeBecause is "" if the
	// promise itself said so.
	freeUntil   moment
	freeBecause excuse
	// unguardedSince is when the window opened in which a drain meets no guard.
	unguardedSince moment
	// guardDue is when it last came to need a new guard, and replaced when a rollout last took the old one.
	guardDue, replaced moment
	// guardReported is when its kubelet last changed the guard's status.
	guardReported moment
	// placeholderDue is when it last came to need a new placeholder.
	placeholderDue moment
	// returned is when its Node last showed that the maintenance of a member that is always cordoned is over.
	returned moment
	// cutShort is when a sync last failed after it had deleted the guard.
	cutShort moment
	// guardAsked is when a drain last asked each API server for its guard's removal.
	guardAsked [machineCount]time.Time
}

// window is the time in which a grant was beyond the guard's reach.
type window struct {
	excuse excuse
	opened moment
}

// decisionWindow returns the window of a decision that began at the given moment.
func (w *world) decisionWindow(began moment) window {
	if w.hasAgents {
		return window{afterTheDecision, began}
	}
	return window{detectionWindow, min(began, w.detected)}
}

// lockWindow returns that of the member's lock, which has just returned. The agents' check has to come after the call.
func (w *world) lockWindow(m *machine) window {
	o := &m.owner
	return w.decisionWindow(min(o.since, max(o.called, w.acted, w.earlier(o.since, checkLifetime))))
}

// removalWindow returns that in which the operator takes a guard away. It goes by what it has had time to see.
func (w *world) removalWindow() window {
	return window{beforeTheGuardIsBack, w.decisionWindow(min(w.operator.began, w.acted)).opened}
}

// excuseFor returns why the member may go despite the obstacle, or "".
func (m *machine) excuseFor(o obstacle, in window) excuse {
	switch {
	case o.since >= in.opened, m.freeUntil >= in.opened && m.freeBecause == "":
		return in.excuse
	case m.freeUntil >= in.opened:
		return m.freeBecause
	case m.knownSince >= in.opened, o.other != nil && o.other.knownSince >= in.opened:
		return newMember
	case o.other == nil && m.replaced >= in.opened: // No rollout could ever end if the layout stopped it.
		return beforeTheGuardIsBack
	}
	return ""
}

// wasFree reports whether the member could go, at some moment of the window, while another was out.
func (m *machine) wasFree(in window) bool { return max(m.freeUntil, m.knownSince) >= in.opened }

func (w *world) setFree(m *machine, because excuse) { m.freeUntil, m.freeBecause = w.tick(), because }

// change makes a change to the truth.
func (w *world) change(apply func()) {
	var failed [machineCount]bool
	for i, m := range w.machines {
		w.noteIfUnready(m)
		if failed[i] = m.failed(); w.isFree(m) {
			w.setFree(m, "")
		}
	}
	apply()
	w.changes++
	for i, m := range w.machines {
		m.forgetOrder()
		if m.failed() && (!failed[i] || !w.hasAgents && (w.isBlind() || w.operator.dead)) {
			m.failedSince = w.tick()
		}
	}
	w.changed = w.tick()
}

// changeLayout makes a change to the set of members or voters.
func (w *world) changeLayout(apply func()) {
	w.change(apply)
	w.layoutChanged = w.tick()
}

func (w *world) budgetDamaged() {
	w.change(func() { w.damaged = w.tick() })
}

// findRestoredLocks is lockRestored, for when no lock is in use.
func (w *world) findRestoredLocks() {
	record, _ := turn.Read(w.budget(), nil)
	for _, t := range record {
		m := w.machine(t.Node)
		isStuck := t.Held() && (t.Phase != turn.Ended || t.AwaitsReboot(strconv.Itoa(m.boots)))
		if w.damaged != always && t.Kind() == turn.Lock && isStuck && !m.owner.mustEnd {
			w.excused(lockRestored)
			m.owner.mustEnd, m.owner.falseAlarm = true, t.Reboot
		}
	}
}

// removeBrokenGuards is brokenGuardKept.
func (w *world) removeBrokenGuards() {
	for _, m := range w.machines {
		guard := w.guardOf(m)
		if guard == nil || w.hasAgents || !w.alwaysCordoned {
			continue
		}
		container := &guard.Spec.Containers[0]
		needsNewPod := guard.Status.Phase == corev1.PodPending || container.Command[0] != w.settings.command
		neverStarts := container.Image == brokenImage && needsNewPod
		if neverStarts || container.ReadinessProbe.HTTPGet.Port.IntVal != operandPort {
			w.excused(brokenGuardKept)
			w.pods.remove(guard.Name)
			w.markReturned(m)
		}
	}
}

// noteReplacementsCutShort is called when a sync has failed.
func (w *world) noteReplacementsCutShort() {
	for _, m := range w.machines {
		if !w.hasAgents && w.alwaysCordoned && m.guardDue > w.operator.began && w.guardOf(m) == nil {
			m.cutShort = w.tick()
		}
	}
}

// markCutShortAsReturned is replacementCutShort.
func (w *world) markCutShortAsReturned() {
	for _, m := range w.machines {
		if m.cutShort > m.returned {
			w.excused(replacementCutShort)
			w.markReturned(m)
		}
	}
}

// operatorHasActed closes the windows.
func (w *world) operatorHasActed() {
	for _, m := range w.machines {
		if m.installed && m.knownSince == never {
			m.knownSince = w.tick()
		}
	}
	if w.acted = w.tick(); !w.isBlind() {
		w.detected = w.acted
	}
	for _, m := range w.machines {
		if guard := w.guardOf(m); guard == nil || guard.DeletionTimestamp == nil && w.isAskedAbout(guard) {
			m.unguardedSince = w.decisionWindow(w.acted).opened
		}
		if w.guardOf(m) == nil {
			w.noteIfOutOfSight(m)
		}
	}
}

// agentsHaveActed closes beforeTheGuardIsBack with no operator.
func (w *world) agentsHaveActed() {
	for _, m := range w.machines {
		if m.drain.succeeded && m.labelled && m.agentAnswers() && !m.off && w.guardOf(m) == nil &&
			w.acted > max(m.guardDue, m.placeholderDue, m.letGo) {
			m.unguardedSince = w.tick()
		}
	}
}

// placeholderTaken opens the window in which a drain meets no pod, at a request that began at the given moment.
func (w *world) placeholderTaken(m *machine, by *client, asked moment) {
	if by == w.operator.client {
		asked = w.removalWindow().opened
	}
	if m.placeholderDue = w.tick(); w.guardOf(m) == nil {
		m.unguardedSince = min(m.unguardedSince, asked)
	}
}

// noteIfUnready is alwaysAllowed.
func (w *world) noteIfUnready(m *machine) {
	guard := w.guardOf(m)
	if w.alwaysAllow && (m.hidden || guard != nil && guard.Status.Phase == corev1.PodRunning && !kube.IsPodReady(guard)) {
		w.setFree(m, alwaysAllowed)
	}
}

// noteIfOutOfSight is outOfSight, for a member that has no guard.
func (w *world) noteIfOutOfSight(m *machine) {
	if !w.hasAgents && m.hidden && m.drain.phase != notDraining {
		w.setFree(m, outOfSight)
	}
}

// noteIfBetweenTwoGuards is betweenTwoGuards, for a deletion that has found no guard.
func (w *world) noteIfBetweenTwoGuards(m *machine) {
	isPlaceholder := func(pod *corev1.Pod) bool { return pod.Name == m.placeholderName }
	mayBeReplacedWhileCordoned := w.alwaysCordoned || !w.record().Of(m.name, turn.Rollout).In(turn.Granted)
	if mayBeReplacedWhileCordoned && w.placeholderOn(m) != nil && !slices.ContainsFunc(slices.Concat(m.drain.toRemove, m.drain.toAwait), isPlaceholder) {
		w.setFree(m, betweenTwoGuards)
	}
}

// record returns the turns that the budget and its copy have between them.
func (w *world) record() turn.Record {
	record, _ := turn.Read(w.budget(), w.accounts.get(names.AccountName()))
	return record
}

// isAskedAbout reports whether Kubernetes would ask anybody before it evicts the guard.
func (w *world) isAskedAbout(guard *corev1.Pod) bool {
	return w.hasAgents || guard.Status.Phase == corev1.PodRunning
}

// guardFailed is called when the kubelet has stopped a guard for good.
func (w *world) guardFailed(m *machine) {
	if m.guardDue = w.tick(); !w.hasAgents {
		w.setFree(m, beforeTheGuardIsBack)
	}
}

// drainTakesGuard opens the window of the member's drain, whose request began at the given moment.
func (w *world) drainTakesGuard(m *machine, guard *corev1.Pod, asked moment) {
	d := &m.drain
	d.leftNoTrace = !w.hasAgents && m.returned > w.acted
	if m.guardDue = w.tick(); !w.isAskedAbout(guard) {
		return
	}
	m.unguardedSince, d.tookGuard = w.decisionWindow(asked).opened, true
	switch {
	case w.hasAgents:
		workload := w.workloadOf(m)
		if d.deletes || d.onlyGuard || workload == nil || w.isFree(m) || m.wasFree(w.decisionWindow(asked)) {
			return
		}
		isRetry := time.Since(m.guardAsked[slices.Index(w.machines, d.client.server)]) < memoryOfRequests
		d.guardCameFirst = isRetry && workload.DeletionTimestamp == nil && d.workloadAskedOf != d.client.server
		d.guardWentEarly = !d.guardCameFirst
	case d.deletes:
		w.setFree(m, noWebhook)
	case max(w.damaged, w.holdDropped) > w.detected:
		w.setFree(m, detectionWindow)
	}
}

// operatorTakesGuard opens the window in which a drain meets no guard. It reports whether the operator had a choice.
func (w *world) operatorTakesGuard(m *machine, guard *corev1.Pod) bool {
	if w.placeholderOn(m) != nil {
		return false // A drain is asked about that instead.
	}
	m.guardDue = w.tick()
	// The name of one that has ended is needed for the next. And only a new guard can show that a locked member is back.
	if kube.IsPodFinished(guard) || !w.hasAgents && w.record().Of(m.name, turn.Lock).In(turn.Ended) {
		w.setFree(m, beforeTheGuardIsBack)
		return false
	}
	m.unguardedSince = w.removalWindow().opened
	w.noteIfOutOfSight(m)
	if m.drain.phase == notDraining || w.alwaysCordoned {
		m.replaced = w.tick()
	}
	return true
}

// drainWindow returns the window of the member's drain, which has just returned.
func (w *world) drainWindow(m *machine) window {
	if !m.drain.tookGuard {
		return window{beforeTheGuardIsBack, m.drain.since}
	}
	in := w.decisionWindow(m.drain.since)
	if w.hasAgents && m.drain.deletes {
		in.excuse = afterTheDeletion
	} else if m.drain.guardCameFirst {
		in.excuse = guardCameFirst
	}
	return in
}

// leavesNoTrace is noTrace, for a drain that has just returned.
func (w *world) leavesNoTrace(m *machine) bool {
	d := &m.drain
	wasAsked := d.tookGuard || w.hasAgents && d.listedGuard && !m.wasFree(w.drainWindow(m)) && !w.isFree(m)
	isRecorded := slices.ContainsFunc(w.record().Of(m.name, turn.Drain), func(t turn.Turn) bool {
		return t.Phase == turn.Granted && t.DrainedIn == view.BootOf(w.nodes.get(m.name))
	})
	return w.alwaysCordoned && !isRecorded && (d.leftNoTrace || !wasAsked && !d.missedGuard)
}

// lacksGuard reports whether the operator has had time to give the member a guard, and has not.
func (w *world) lacksGuard(m *machine) bool {
	return w.guardOf(m) == nil && w.acted > max(m.guardDue, w.changed) && m.labelled && !w.isFree(m)
}
