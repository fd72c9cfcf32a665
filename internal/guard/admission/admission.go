// Package admission is what the member agent's webhook decides about the eviction of a guard. It asks the rule with the
// members' health as it is at that moment, and adds only what the Eviction API cannot do by itself:
//
//   - It keeps the guard until the drain has no other pod to wait for. The answer is then given when the drain ends.
//   - It puts a drain that has to wait in the queue.
//   - It asks the controller for the turn where the rule says yes, and the budget would say no.
package admission

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/gate"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// AskedFor is how long a pod counts as being drained after its eviction was last asked for. It outlasts the 20 s
	// after which Cluster API asks again.
	AskedFor = 25 * time.Second
	// overdueAfter is how long a pod may outlast its grace period before it counts as stuck.
	overdueAfter = 5 * time.Minute
)

// Request is one eviction of a guard, or of its placeholder.
type Request struct {
	Node, Pod string
	DryRun    bool
	// Repeated is whether this agent has been asked for the same eviction within [AskedFor].
	Repeated bool
	// OtherPods are those on the node that the drain may be waiting for. They matter only if [WaitsForOtherPods].
	OtherPods []*corev1.Pod
	// LastAsked returns when the pod's eviction was last asked for, or the zero value.
	LastAsked func(*corev1.Pod) time.Time
}

// Decision is the answer to a Request.
type Decision struct {
	Verdict rule.Verdict
	// Seen is the record that the Verdict went by.
	Seen turn.Record
	// Awaits is why the eviction is refused although the Verdict allows it, or "".
	Awaits Wait
	// AwaitedPods are the names of those that AwaitsOtherPods is about.
	AwaitedPods []string
	// Record is to be stored on the budget, unless it is nil. If that fails, the Decision stands.
	Record turn.Record
}

// Wait is why a drain that may go ahead has to ask again.
type Wait string

// The waits.
const (
	AwaitsOtherPods  Wait = "OtherPods"
	AwaitsController Wait = "Controller"
)

// Allowed reports whether the eviction is left to the budget.
func (d Decision) Allowed() bool { return d.Verdict.Allowed() && d.Awaits == "" }

// WaitsForOtherPods reports whether the pods on the node can end at all, and are being drained.
func WaitsForOtherPods(node *corev1.Node) bool {
	return view.IsCordoned(node) && kube.IsNodeReady(node)
}

// Decide is a pure function. The State is view.Live, with the whole Node of the member that is to leave.
func Decide(s *view.State, r Request, now time.Time) Decision {
	d := Decision{Seen: current(s, now)}
	d.Verdict = rule.MayGo(s.View(d.Seen), r.Node)
	m := s.Member(r.Node)
	if m == nil || m.Released || r.DryRun {
		return d
	}
	drain := kube.Find(d.Seen.Of(m.Name, turn.Drain), turn.Turn.Pending)
	isGranted := d.Seen.Of(m.Name, turn.Drain).In(turn.Granted)
	if d.Verdict.Allowed() {
		// A drain asks for all its pods at once. At its first request to this agent, the others may not have arrived.
		isNewDrain := drain.Phase == "" && !isGranted
		d.AwaitedPods = awaitedPods(m, r, isNewDrain || !r.Repeated, now)
		isUnseen := leavesNoTrace(s, m, r.Pod) && !isGranted && (m.HasGuard() || m.Placeholder != nil)
		switch {
		case len(d.AwaitedPods) > 0:
			d.Awaits = AwaitsOtherPods
		case m.Cordoned && (isUnseen || gate.WouldRefuse(s, m)):
			d.Awaits = AwaitsController
		}
	}
	if d.Allowed() || isGranted || !m.Cordoned || s.Budget == nil || s.RecordErr != nil {
		return d
	}

	phase := turn.Waiting
	if d.Awaits == AwaitsController {
		phase = turn.Preparing
	}
	record := s.Record
	if drain.Phase == "" {
		drain = turn.New(turn.Drain, m.Name, phase, now)
		record = slices.DeleteFunc(slices.Clone(record), func(t turn.Turn) bool {
			return t.Node == m.Name && t.Kind() == turn.Drain && t.Pending()
		})
	} else if drain.Phase == phase && drain.DrainedIn == m.Boot() && !drain.RenewalIsDue(now) {
		return d
	}
	drain.Phase, drain.RenewedAt, drain.DrainedIn = phase, metav1.NewTime(now), m.Boot()
	d.Record = record.With(drain)
	return d
}

// leavesNoTrace reports whether nothing would show afterwards that a drain has taken the pod. That is so of a
// placeholder. On a member that is always cordoned, it is also so of a guard whose boot has yet to be recorded, and of
// one that the controller may be replacing at this moment.
func leavesNoTrace(s *view.State, m *view.Member, pod string) bool {
	isReplaced := m.HasGuard() && kube.IsPodFinished(m.Guard) || s.Record.Of(m.Name, turn.Lock).In(turn.Ended)
	return pod != s.Guard.PodName(m.Name) || m.AlwaysCordoned && (s.GuardedBoots()[m.Name] != m.Boot() || isReplaced)
}

// PlaceholderBinding returns the request that makes a repeated drain of the node meet a pod, and so the rule. It
// returns nil while the member may go or has such a pod, and if there is no placeholder to bind.
func PlaceholderBinding(s *view.State, node string, d Decision) *corev1.Binding {
	m := s.Member(node)
	if d.Verdict.Allowed() || m == nil || m.HasGuard() || m.UnboundPlaceholder == nil {
		return nil
	}
	return m.PlaceholderBinding(m.UnboundPlaceholder.Name)
}

// current leaves out what only the controller could take out of the record, since that may not be running: requests
// that nobody renews, and rollouts whose hold has expired.
func current(s *view.State, now time.Time) turn.Record {
	return kube.Filter(s.Record, func(t turn.Turn) bool {
		if t.Kind() != turn.Rollout {
			return !t.Lapsed(now)
		}
		m := s.Member(t.Node)
		return m != nil && m.Held
	})
}

// awaitedPods leaves out the guards of every guard, which would wait for each other, and the pods that no drain evicts.
func awaitedPods(m *view.Member, r Request, isFirstRequest bool, now time.Time) (names []string) {
	if !WaitsForOtherPods(m.Node) {
		return nil
	}
	for _, pod := range r.OtherPods {
		owner := metav1.GetControllerOf(pod)
		isDaemon := owner != nil && owner.Kind == "DaemonSet"
		stays := pod.Labels[config.NameLabel] != "" || kube.IsMirrorPod(pod) || isDaemon
		// A drain can be told to skip a pod that is stuck, so the guard does not wait for that for ever.
		isTerminating := pod.DeletionTimestamp != nil && now.Sub(pod.DeletionTimestamp.Time) < overdueAfter
		isLeaving := isFirstRequest || isTerminating || now.Sub(r.LastAsked(pod)) < AskedFor
		if !stays && !kube.IsPodFinished(pod) && isLeaving {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return names
}
