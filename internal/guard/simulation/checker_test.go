package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/guard/agents"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// placeLifetime is how long a pause between two requests may be before the checker forgets the first. The product
	// may remember it for as long as memoryOfRequests.
	placeLifetime, memoryOfRequests = 15 * time.Second, 45 * time.Second
	// patience is how long the guard may take over anything, once all is well. It outlasts every timer in the manual.
	patience = 15 * time.Minute
)

// way is how a member came to be let go.
type way string

// The ways.
const (
	firstDrain           way = "a drain"
	slowDrain            way = "a drain whose guard went before its other pods"
	repeatedDrain        way = "a repeated drain"
	unguardedDrain       way = "a drain that met no guard"
	drainWithoutEviction way = "a drain without eviction"
	firstLock            way = "a lock"
	repeatedLock         way = "a repeated lock"
	guardRemoval         way = "the operator's removal of a guard"
	// repair stands for any of the others, if the member was down already, released or no member.
	repair way = "a repair"
)

// obstacle is one reason why a member must not go.
type obstacle struct {
	what string
	// other is nil if the layout is in the way.
	other *machine
	since moment
}

// isOut reports whether the machine may go down at any moment, with the guard's consent.
func (m *machine) isOut() bool {
	return m.drain.succeeded || m.owner.holding != nil || m.owner.rebootDue
}

// isFree reports whether the machine may go whatever the state of the others: it is no member, it is released, or it is
// down already and takes no vote and no last API server with it.
func (w *world) isFree(m *machine) bool {
	isLastServer := w.hasAgents && m.servesAPI() && w.count((*machine).servesAPI) == 1
	return !m.installed || m.released || m.failed() && !m.votes() && !isLastServer
}

func (w *world) isOnlyServer(m *machine) bool {
	return m.runs(apiServer) && w.count(func(m *machine) bool { return m.runs(apiServer) }) == 1
}

// obstacles is the promise.
func (w *world) obstacles(m *machine) (found []obstacle) {
	add := func(applies bool, o obstacle) {
		if applies {
			found = append(found, o)
		}
	}
	for _, other := range w.machines {
		if other != m && other.installed {
			add(other.failed(), obstacle{"another member is down", other, other.failedSince})
			add(other.isOut(), obstacle{"another member is out", other, other.outSince})
		}
	}
	if w.hasAgents {
		add(w.etcd.invisible, obstacle{"etcd cannot be seen", nil, always})
		add(w.etcd.hasGhost, obstacle{"a voter is missing", nil, w.layoutChanged})
		add(m.runs(etcd) && w.voters()-1 <= w.voters()/2, obstacle{"etcd needs its vote", nil, w.layoutChanged})
		add(w.isOnlyServer(m), obstacle{"it has the only API server", nil, w.layoutChanged})
	}
	return found
}

// judge checks that the member may go now, or that each obstacle has an excuse.
func (w *world) judge(m *machine, way way, in window, obstacles []obstacle) {
	if w.isFree(m) {
		w.result.granted[repair]++
		return
	}
	w.result.granted[way]++
	w.noteIfUnready(m)
	var needed excuse
	for _, o := range obstacles {
		if needed = m.excuseFor(o, in); needed == "" {
			w.violate(string(way) + " while " + o.what)
			return
		}
	}
	if needed != "" {
		w.excused(needed)
	}
}

func (w *world) excused(excuse excuse) {
	w.event("  excused: %s", excuse)
	w.result.excused[excuse]++
}

// goesOut is called just before the machine is marked as out.
func (w *world) goesOut(m *machine, in window) {
	if m.isOut() {
		return
	}
	if m.letGo, m.outSince = w.tick(), always; w.isFree(m) || m.wasFree(in) {
		m.outSince = m.letGo
	}
}

func (w *world) drainReturns(m *machine) {
	w.event("THE DRAIN OF %s RETURNS", m.name)
	d, way, in := &m.drain, firstDrain, w.drainWindow(m)
	switch {
	case d.succeeded:
		way = repeatedDrain
	case !d.tookGuard:
		way = unguardedDrain
	case d.deletes:
		way = drainWithoutEviction
	case d.guardWentEarly:
		way = slowDrain
	}
	if !d.succeeded && m.installed && w.leavesNoTrace(m) {
		wasOutBefore := func(o obstacle) bool { return o.other == nil || !o.other.isOut() || o.other.letGo < in.opened }
		w.judge(m, way, in, kube.Filter(w.obstacles(m), wasOutBefore))
		w.excused(noTrace)
		return
	}
	w.judge(m, way, in, w.obstacles(m))
	w.goesOut(m, in)
	d.succeeded = true
}

func (w *world) lockReturns(m *machine) {
	w.event("THE LOCK OF %s RETURNS", m.name)
	way, in := firstLock, w.lockWindow(m)
	if m.owner.holding != nil {
		way = repeatedLock
	}
	w.judge(m, way, in, w.obstacles(m))
	w.judgeOrder(m)
	w.goesOut(m, in)
}

// guardTaken is called just before a guard starts to terminate, at a request that began at the given moment.
func (w *world) guardTaken(m *machine, guard *corev1.Pod, by *client, asked moment) {
	w.noteIfUnready(m)
	defer func() { m.mustQueue = false }() // Its turn has begun.
	if by != w.operator.client {
		if w.drainTakesGuard(m, guard, asked); w.hasAgents {
			w.judgeOrder(m)
		}
		return
	}
	if m.runs(etcd) && !m.labelled && !m.released && m.knownSince < m.unlabelledSince && m.unlabelledSince < w.operator.began {
		w.violate("a voter loses its guard with its labels")
	}
	// Any drain would now succeed. It is not so bad that a rollout can never end where the layout forbids every drain.
	if w.operatorTakesGuard(m, guard) && kube.IsPodReady(guard) {
		absences := kube.Filter(w.obstacles(m), func(o obstacle) bool { return o.other != nil })
		w.judge(m, guardRemoval, w.removalWindow(), absences)
	}
}

// demand is a machine's latest run of requests for a turn.
type demand struct {
	wantedSince moment
	lastWanted  time.Time
	// mustQueue is whether it has been in service since the first.
	mustQueue bool
}

// place is that of a request in the order of turns. The zero value is none.
type place struct {
	since   moment
	renewed time.Time
}

// forgetOrder is for when the truth has changed, since the guard may judge either request by what was true before.
func (m *machine) forgetOrder() { m.mustQueue, m.drain.place, m.owner.place = false, place{}, place{} }

// wantsTurn is called at each request for the machine.
func (w *world) wantsTurn(m *machine) {
	if time.Since(m.lastWanted) > memoryOfRequests {
		guard := w.guardOf(m)
		m.wantedSince = w.tick()
		m.mustQueue = w.acted > max(w.changed, m.guardReported) &&
			!m.isOut() && !m.failed() && !m.hidden && !m.agent.crashed &&
			selects(w.budget(), guard) && kube.IsPodReady(guard) && guard.DeletionTimestamp == nil &&
			guard.Status.ContainerStatuses[0].Image == guard.Spec.Containers[0].Image
	}
	m.lastWanted = time.Now()
}

// keepPlace is called when a request has been told to wait.
func (w *world) keepPlace(p *place) {
	if p.since == 0 || time.Since(p.renewed) > placeLifetime {
		p.since = w.tick()
	}
	p.renewed = time.Now()
}

// judgeOrder checks that no member that could go now has been waiting since before m first asked.
func (w *world) judgeOrder(m *machine) {
	if !m.mustQueue || m.isOut() || w.isFree(m) || m.replaced > m.wantedSince {
		return
	}
	isEarlier := func(p place) bool {
		return p.since != 0 && p.since < m.wantedSince && time.Since(p.renewed) <= placeLifetime
	}
	for _, other := range w.machines {
		if other != m && (isEarlier(other.owner.place) || isEarlier(other.drain.place)) &&
			other.labelled && !w.isFree(other) && len(w.obstacles(other)) == 0 {
			w.event("%s goes before %s", m.name, other.name)
			w.violate("a later request overtakes one that waits")
		}
	}
}

// await runs calm rounds until the condition holds. Time passes faster while nothing happens.
func (w *world) await(what string, done func() bool) bool {
	pause := time.Second
	for began, rounds := time.Now(), 0; time.Since(began) < patience && rounds < 400; rounds++ {
		before := w.revision
		if w.calmRound(); done() {
			return true
		}
		if pause = min(2*pause, 8*time.Second); w.revision != before {
			pause = time.Second
		}
		w.sleep(pause)
	}
	w.violate(what)
	return false
}

// hasGuards reports whether the members, and nothing else, have Ready guards that are in the budget.
func (w *world) hasGuards() bool {
	return !slices.ContainsFunc(w.machines, func(m *machine) bool {
		guard := w.guardOf(m)
		if !m.installed || guard == nil {
			return m.installed || guard != nil
		}
		return !kube.IsPodReady(guard) || !selects(w.budget(), guard) ||
			w.hasAgents && (!m.agentAnswers() || m.servesAPI() && !w.isWebhookCalled(m))
	})
}

func (w *world) isWebhookCalled(m *machine) bool {
	return len(w.webhooks.items) > 0 && agents.IsEnforced(w.webhooks.items[0]) &&
		m.isCalledBy(&w.webhooks.items[0].Webhooks[0])
}

func (w *world) isUpToDate() bool {
	return w.isOpen() && !slices.ContainsFunc(w.machines, func(m *machine) bool {
		guard := w.guardOf(m)
		return guard != nil && (guard.Status.ContainerStatuses[0].Image != w.settings.image ||
			!slices.Equal(guard.Spec.Containers[0].Command, []string{w.settings.command}))
	})
}

// isOpen reports whether the budget lets one member go, or has to refuse because some member can never be spared.
func (w *world) isOpen() bool {
	needed := func(m *machine) bool { return m.installed && len(w.obstacles(m)) > 0 }
	b := w.budget()
	return w.hasGuards() && len(b.Status.DisruptedPods) == 0 && b.Status.ObservedGeneration == b.Generation &&
		(b.Status.DisruptionsAllowed == 1 || slices.ContainsFunc(w.machines, needed))
}

// recover mends everything, and has each person finish what they began. The rest is up to the guard.
func (w *world) recover() bool {
	w.event("EVERYTHING IS MENDED")
	w.hostile = false
	w.mendEtcd()
	for range 2 { // Some mending needs the API server.
		for _, m := range w.machines {
			if m.owner.rebootDue {
				w.reboot(m)
			}
			w.mend(m)
		}
	}
	for _, m := range w.machines {
		if w.endDrain(m); m.owner.waiting != nil {
			w.giveUp(m, w.chance(50))
		}
	}
	if s := &w.settings; w.operator.dead || s.image == brokenImage || s.port != operandPort {
		w.change(func() { s.image, s.port = "image:final", operandPort })
		w.restart()
	}
	reopens := w.await("the guard does not reopen", func() bool {
		w.findRestoredLocks()
		w.removeBrokenGuards()
		w.markCutShortAsReturned()
		return w.count(func(m *machine) bool { return !w.endLock(m) }) == 0 && w.isOpen() && !w.hasLocks()
	})
	// A member that is always cordoned gets a new pod only after a drain, as one between two pods would go unnoticed.
	return reopens && (w.alwaysCordoned || w.isUpToDate() || w.await("a rollout never ends", w.isUpToDate))
}

// hasLocks also counts a request, which a restore of the budget can bring back, and which may yet be granted.
func (w *world) hasLocks() bool {
	record, _ := turn.Read(w.budget(), nil)
	return slices.ContainsFunc(record, func(t turn.Turn) bool { return t.Kind() == turn.Lock })
}

// tryToLeave checks that a member that may go does get its turn, in one of the ways to ask for it.
func (w *world) tryToLeave() {
	w.giveOperatorTime()
	candidates := kube.Filter(w.machines, func(m *machine) bool { return m.installed && len(w.obstacles(m)) == 0 })
	if len(candidates) < w.count(func(m *machine) bool { return m.installed }) && w.chance(50) || len(candidates) == 0 {
		return
	}
	m, other := pick(w, candidates), pick(w, candidates)
	switch roll := w.random.IntN(6); {
	case roll == 0:
		w.request(m, false)
		w.await("a lock is never granted", func() bool {
			if m.owner.waiting != nil {
				w.ask(m)
			}
			return m.owner.holding != nil
		})
	case roll == 1:
		if w.hasAgents && other != m && w.chance(50) { // Only agents can tell that it costs nothing while another is out.
			w.awaitDrain(other, "a drain never ends")
		}
		w.powerOff(m)
		w.postNodeStatus(m)
		if other.isOut() && !w.staysAvailableWithout(other) {
			return
		}
		w.awaitDrain(m, "a dead member cannot be drained")
	// Only the operator can record the new boot of a member that is always cordoned, without which its drain waits.
	case roll == 2 && w.budget().Status.DisruptionsAllowed > 0 && (!w.alwaysCordoned || other != m):
		w.powerOff(other)
		w.giveOperatorTime()
		w.setOperatorDead(true)
		w.mend(other)
		w.awaitDrain(m, "a hold outlives the operator")
	default:
		w.startWorkload(m)
		if w.awaitDrain(m, "a drain never ends"); roll == 3 && other != m {
			w.repeatDrainWithNoOperator(m, other)
		}
	}
}

// repeatDrainWithNoOperator drains m again, after the other member has lost power and taken the operator with it.
func (w *world) repeatDrainWithNoOperator(m, other *machine) {
	w.giveOperatorTime()
	w.setOperatorDead(true)
	w.powerOff(other)
	w.giveOperatorTime()
	w.hurry(m)
}

// staysAvailableWithout reports whether requests would still be served if the machine went down too.
func (w *world) staysAvailableWithout(m *machine) bool {
	defer func(off bool) { m.off = off }(m.off)
	m.off = true
	return w.isAvailable()
}

func (w *world) awaitDrain(m *machine, otherwise string) {
	deletes, onlyGuard := w.chance(20) && !w.operator.dead, w.chance(30)
	w.await(otherwise, func() bool {
		if m.drain.phase == notDraining || m.drain.phase == stopped {
			w.startDrain(m, deletes, onlyGuard)
		}
		w.runDrain(m)
		return m.drain.phase == stopped && len(m.drain.toRemove) == 0
	})
}
