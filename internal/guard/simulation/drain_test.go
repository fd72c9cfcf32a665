package simulation

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

// retryPeriod is kubectl's.
const retryPeriod = 5 * time.Second

type drainPhase int

const (
	notDraining drainPhase = iota
	listing
	removing
	// stopped means that kubectl has returned or failed, and the node is still cordoned.
	stopped
)

// drain is someone who runs kubectl drain on one machine, perhaps several times, and in the end uncordons it.
type drain struct {
	phase drainPhase
	// deletes is --disable-eviction. onlyGuard is a pod selector that leaves the workload out.
	deletes, onlyGuard bool
	// toRemove are the pods that it has listed and not yet evicted. It then waits for those in toAwait.
	toRemove, toAwait []*corev1.Pod
	lastTried         time.Time
	// succeeded is whether any run has, so that the machine may go down at any moment.
	succeeded bool
	busy      bool
	client    *client
	evidence
	place place
}

// evidence is what the checker remembers of one run of a drain.
type evidence struct {
	// since is when its window opened.
	since moment
	// tookGuard is whether anybody was asked about its guard's going, and guardWentEarly whether other pods were left.
	tookGuard, guardWentEarly bool
	// workloadAskedOf is the API server that was last asked to remove the workload. guardCameFirst is that excuse.
	workloadAskedOf *machine
	guardCameFirst  bool
	// listedGuard is whether it found one, and missedGuard whether it found none although there had been time to make one.
	listedGuard, missedGuard bool
	// leftNoTrace is whether it took a guard that was not known to be there since the member's return.
	leftNoTrace bool
}

// startDrain begins another run of kubectl drain.
func (w *world) startDrain(m *machine, deletes, onlyGuard bool) {
	w.event("kubectl drain %s, disable eviction: %t, pod selector: %t", m.name, deletes, onlyGuard)
	m.drain = drain{phase: listing, deletes: deletes, onlyGuard: onlyGuard, succeeded: m.drain.succeeded}
	m.drain.client = &client{w: w, user: "admin"}
	w.setCordon(m, true)
	w.wantsTurn(m)
}

func (w *world) setCordon(m *machine, cordoned bool) {
	if w.nodes.get(m.name).Spec.Unschedulable != cordoned {
		w.editNode(m, func(node *corev1.Node) { node.Spec.Unschedulable = cordoned })
	}
}

// runDrain takes a run of kubectl drain one step on.
func (w *world) runDrain(m *machine) {
	d := &m.drain
	if d.busy || !w.isAvailable() {
		return
	}
	d.busy = true
	defer func() { d.busy = false }()
	switch d.phase {
	case listing:
		w.listPods(m)
	case removing:
		w.removePods(m)
	default:
		return
	}
	d.toAwait = slices.DeleteFunc(d.toAwait, func(pod *corev1.Pod) bool {
		current := w.pods.get(pod.Name)
		gone := current == nil || current.UID != pod.UID
		if !gone && pod.Namespace != namespace && d.guardWentEarly {
			d.since = w.tick()
		}
		// A machine that is off stops no pod, so its drain has --skip-wait-for-delete-timeout.
		return gone || m.off
	})
	if d.phase == removing && len(d.toRemove)+len(d.toAwait) == 0 {
		d.phase = stopped
		w.drainReturns(m)
	}
}

func (w *world) listPods(m *machine) {
	d := &m.drain
	d.phase, d.evidence = removing, evidence{since: m.unguardedSince, missedGuard: w.lacksGuard(m)}
	d.toRemove = kube.Filter(w.pods.items, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == m.name && (pod.Name == m.guardName || pod.Name == m.placeholderName)
	})
	d.listedGuard = len(d.toRemove) > 0
	w.note("the drain of %s lists pods, and finds a guard: %t", m.name, d.listedGuard)
	if pod := w.workloadOf(m); pod != nil && !d.onlyGuard {
		d.toRemove = slices.Insert(d.toRemove, w.random.IntN(len(d.toRemove)+1), pod)
	}
}

// removePods tries each pod once. kubectl asks again after an eviction's 429, and gives up after any other error.
func (w *world) removePods(m *machine) {
	d := &m.drain
	if time.Since(d.lastTried) > retryPeriod && !d.lastTried.IsZero() {
		// The model has skipped some tries. In the first since then, the guard cannot have come before the others.
		slices.SortStableFunc(d.toRemove, func(a, b *corev1.Pod) int { return strings.Compare(a.Namespace, b.Namespace) })
	}
	d.lastTried = time.Now()
	for _, pod := range slices.Clone(d.toRemove) {
		var err error
		boots := m.boots
		if pods := d.client.podsIn(pod.Namespace); d.deletes {
			err = pods.Delete(w.ctx, pod.Name, metav1.DeleteOptions{})
			if apierrors.IsNotFound(err) && pod.Name == m.guardName {
				w.noteIfBetweenTwoGuards(m)
			}
		} else {
			meta := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}
			err = pods.EvictV1(w.ctx, &policyv1.Eviction{ObjectMeta: meta})
		}
		w.note("the drain of %s removes %s: %v", m.name, pod.Name, err)
		if w.wantsTurn(m); pod.Namespace != namespace {
			d.workloadAskedOf = d.client.server
		} else if server := slices.Index(w.machines, d.client.server); server >= 0 {
			m.guardAsked[server] = time.Now()
		}
		switch {
		case err == nil || apierrors.IsNotFound(err):
			d.toRemove = slices.DeleteFunc(d.toRemove, func(other *corev1.Pod) bool { return other == pod })
			d.toAwait = append(d.toAwait, pod)
			if pod.Name == m.guardName {
				d.since, d.place = m.unguardedSince, place{}
			}
		case d.deletes || !apierrors.IsTooManyRequests(err):
			d.phase, d.place = stopped, place{}
			return
		case w.alwaysCordoned && m.boots != boots: // A reboot ends the drain of such a member, which has to ask anew.
		case err != errBudget && err != errNotQueued: //nolint:errorlint // Only the webhook can keep a queue.
			w.keepPlace(&d.place)
		}
	}
}

// endDrain gives the machine back, whether or not its drain has succeeded.
func (w *world) endDrain(m *machine) {
	if m.drain.phase == notDraining || m.drain.busy || !w.isAvailable() {
		return
	}
	if w.alwaysCordoned && w.operator.main.syncing && m.guardDue > w.operator.began {
		return // No maintenance is over within the sync in which it began.
	}
	w.event("the maintenance of %s by drain ends", m.name)
	m.drain, m.guardDue = drain{}, w.tick()
	if w.alwaysCordoned {
		w.markReturned(m)
	} else {
		w.setCordon(m, false)
	}
}

func (w *world) markReturned(m *machine) {
	m.returned = w.tick()
	w.annotateNode(m, config.ReturnedAnnotation, new(strconv.Itoa(w.revision)))
}

// stepDrain is one move by whoever drains the machine.
func (w *world) stepDrain(m *machine) {
	switch d := &m.drain; {
	case d.busy || !w.isAvailable():
	case d.phase == listing || d.phase == removing:
		if w.chance(6) {
			w.endDrain(m)
		}
		w.runDrain(m)
	case d.phase == stopped && w.chance(45):
		w.endDrain(m)
	case d.succeeded && w.chance(25):
		w.reboot(m)
	default:
		if d.phase == notDraining && w.chance(50) {
			w.startWorkload(m)
		}
		w.startDrain(m, w.chance(15), w.chance(15))
		for w.chance(60) {
			w.runDrain(m)
		}
	}
}
