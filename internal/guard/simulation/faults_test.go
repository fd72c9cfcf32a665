package simulation

import (
	"cmp"
	"strconv"
	"time"

	"github.com/planeguard/planeguard/internal/guard/config"
)

// fault makes one thing go wrong, or changes the cluster under the guard's feet.
func (w *world) fault(m *machine) {
	switch roll := w.random.IntN(100); {
	case roll < 14:
		w.event("FAULT: %s loses power", m.name)
		w.powerOff(m)
	case roll < 30 && m.runs(apiServer):
		w.event("FAULT: %s is sick", m.name)
		w.change(func() { m.sick = true })
	case roll < 44 && m.runs(etcd):
		w.event("FAULT: etcd dies on %s", m.name)
		w.change(func() { m.etcdDead = true })
	case roll < 44:
	case roll < 52:
		w.event("FAULT: %s is hidden from the operator", m.name)
		w.change(func() { m.hidden, m.outages = true, m.outages+1 })
	case roll < 64 && w.hasAgents:
		w.event("FAULT: the agent on %s crashes", m.name)
		w.change(func() { m.agent.crashed, m.agent.running = true, false })
	case roll < 64 || !w.isAvailable():
	case roll < 68:
		w.failGuard(m)
	case roll < 80:
		w.damageBudget()
	case roll < 85:
		w.event("FAULT: %s is released", m.name)
		w.change(func() { m.released = true })
		w.annotateNode(m, config.ReleaseAnnotation, new("true"))
	case roll < 90 && w.hasAgents:
		w.event("FAULT: a voter is added and never starts")
		w.changeLayout(func() { w.etcd.hasGhost = true })
	case roll < 93 && w.hasAgents && m.runs(etcd):
		w.event("FAULT: %s loses its labels", m.name)
		w.changeLayout(func() { w.setLabelled(m, false) })
		m.unlabelledSince = w.tick()
	default:
		w.joinOrLeave(pick(w, w.machines))
	}
}

// challenge is what single steps would seldom put together: one member may get out, something goes wrong, the operator
// may see it, and someone wants a member out at once.
func (w *world) challenge() {
	isMember := func(m *machine) bool { return m.labelled }
	first := w.prefer(isMember)
	w.backup = cmp.Or(w.backup, w.budget())
	if w.chance(60) {
		w.hurry(first)
	}
	if w.chance(10) { // The fault takes the operator with it.
		w.giveOperatorTime()
		w.setOperatorDead(true)
	}
	if m := w.prefer(isMember); w.chance(20) {
		w.damageBudget()
	} else if m.installed {
		w.fault(m)
	}
	if w.chance(70) {
		w.giveOperatorTime()
	}
	for w.chance(50) {
		w.calmRound()
	}
	if w.chance(60) {
		first = w.prefer(isMember)
	}
	w.hurry(first)
}

// hurry has a drain or a call for a lock go as far as it can within a few seconds.
func (w *world) hurry(m *machine) {
	if !w.isAvailable() || !m.labelled {
		return
	}
	if o := &m.owner; w.chance(35) {
		if o.waiting == nil && !o.rebootDue {
			w.request(m, w.chance(30))
		}
		for i := 0; i < 4 && o.waiting != nil; i++ {
			w.calmRound()
			w.sleep(500 * time.Millisecond)
		}
		return
	}
	if m.drain.phase == notDraining || m.drain.phase == stopped {
		w.startDrain(m, w.chance(15), w.chance(15))
	}
	for range 4 {
		w.runDrain(m)
		w.stopWorkload(m)
		w.runKubelet(m)
	}
}

func (w *world) powerOff(m *machine) {
	w.change(func() {
		m.off, m.outages = true, m.outages+1
		m.agent.running, m.agent.etcd = false, nil
	})
	// The boot that follows is the one that everybody has been waiting for.
	m.owner.rebootDue = false
}

// reboot is what a machine is let go for. It stays off until it is mended.
func (w *world) reboot(m *machine) {
	w.event("%s goes down to reboot", m.name)
	w.powerOff(m)
}

// failGuard is the kubelet stopping the guard for good, as it does when it is short of memory.
func (w *world) failGuard(m *machine) {
	guard := w.guardOf(m)
	if guard == nil || m.off {
		return
	}
	w.event("FAULT: the guard on %s fails", m.name)
	w.change(func() { w.pods.edit(guard, markFailed) })
	w.guardFailed(m)
}

func (w *world) joinOrLeave(m *machine) {
	isNeeded := m.installed && w.count(func(m *machine) bool { return m.installed }) <= 3 || w.isOnlyServer(m)
	if isNeeded || m.drain.busy || m.owner.busy {
		return
	}
	w.event("FAULT: %s is a member: %t", m.name, !m.installed)
	w.changeLayout(func() {
		m.installed, m.knownSince = !m.installed, never
		m.sick, m.etcdDead, m.agent.etcd = false, false, nil
		w.setLabelled(m, m.installed)
	})
	// What was granted to a machine that has left, or had not joined, is no turn.
	w.endDrain(m)
	if m.owner.waiting != nil {
		w.giveUp(m, true)
	}
	if o := &m.owner; o.rebootDue {
		o.rebootDue, o.falseAlarm, o.mustEnd = false, true, true
	}
	m.drain.succeeded = false
	w.endLock(m)
}

// mend undoes every fault of the machine.
func (w *world) mend(m *machine) {
	if m.failed() || m.hidden || m.agent.crashed {
		w.event("%s is mended", m.name)
		w.change(func() {
			if m.off {
				m.boots++
				// A reboot is all that ends the drain of a node that is always cordoned.
				if w.alwaysCordoned {
					m.drain.succeeded, m.drain.tookGuard = false, false
				}
				m.owner.rebootDue = false
			}
			m.off, m.sick, m.etcdDead, m.hidden, m.agent.crashed = false, false, false, false, false
		})
	}
	// The model assumes that a kubelet posts its boot ID before anybody asks for a turn.
	for _, other := range w.machines {
		posted := w.nodes.get(other.name).Status.NodeInfo.BootID
		if w.isAvailable() && !other.off && posted != strconv.Itoa(other.boots) {
			w.postNodeStatus(other)
		}
	}
	if m.released && w.isAvailable() {
		w.event("%s is no longer released", m.name)
		w.change(func() { m.released = false })
		w.annotateNode(m, config.ReleaseAnnotation, nil)
		if w.alwaysCordoned && m.drain.phase == notDraining { // With no guard, it may have been drained unnoticed.
			w.markReturned(m)
		}
	}
	if m.installed && !m.labelled && w.isAvailable() {
		w.event("%s gets its labels back", m.name)
		w.changeLayout(func() { w.setLabelled(m, true) })
	}
}

func (w *world) mendEtcd() {
	if w.etcd.hasGhost || w.etcd.invisible {
		w.event("etcd is mended")
		w.changeLayout(func() { w.etcd.hasGhost, w.etcd.invisible = false, false })
	}
}

// changeConfig starts a rollout, which may be of a config that cannot work.
func (w *world) changeConfig() {
	s, version := &w.settings, strconv.Itoa(w.revision)
	w.change(func() {
		if s.port = operandPort; s.image == brokenImage {
			s.image = firstImage
		}
		switch roll := w.random.IntN(10); {
		case roll < 4:
			s.image = "image:" + version
		case roll < 8 || roll == 9 && w.hasAgents:
			s.command = version
		case roll < 9:
			s.image = brokenImage
		default:
			s.port++
		}
	})
	w.event("CONFIG: image %s, command %s, port %d", s.image, s.command, s.port)
	w.restart()
}
