package guard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/lock"
)

// member is what is known about one node that the guard covers.
type member struct {
	memberMemory
	name string
	node *corev1.Node
	// cordoned is whether the member is being drained. alwaysCordoned is whether it has a cordon that says nothing of
	// that; it then counts as cordoned once its guard is gone.
	cordoned, alwaysCordoned bool
	released                 bool
	nodeNotReady             bool
	// probeFailure is why the controller's own probe fails, or what the member's agent finds wrong, or "".
	probeFailure string
	// probeRefused is whether the controller's own probe fails only for want of credentials.
	probeRefused bool
	agent        memberAgent
	// etcdID is that of the etcd member that is known to run here, or "".
	etcdID string

	// lock is the member's maintenance lock, or the request for it, as it is stored. It is zero if there is none.
	lock lock.Lock

	guard *corev1.Pod // May be nil.
	// inBudget is whether the budget selects the guard.
	inBudget bool
	// evicted is whether the budget has already granted the guard's eviction.
	evicted bool
	// restarting is whether the budget leaves the guard out because its image is changing.
	restarting      bool
	madeByLibraryGo bool

	// desired is the guard as it should be. It is nil while the member has no address to probe.
	desired *corev1.Pod
	targets map[string]target
	// operandsReady is whether every operand has a Ready pod here.
	operandsReady bool
	// awaitsOperand is whether it has no guard, and gets none until it has an operand pod, as under library-go's.
	awaitsOperand bool
	// message says why the member is not healthy.
	message string
}

// findMembers pairs each member with its guard. Any other pod of ours is a stray.
func findMembers(config Config, s snapshot) (members []*member, strays []*corev1.Pod) {
	byPodName := map[string]*member{}
	for _, node := range s.nodes {
		m := &member{
			name: node.Name, node: node, targets: map[string]target{}, operandsReady: true,
			cordoned: cordoned(node), released: released(node, config.Name), nodeNotReady: notReady(node),
		}
		members = append(members, m)
		byPodName[config.PodName(node.Name)] = m
	}
	for _, pod := range s.pods {
		if !config.owns(pod) {
			continue
		}
		m := byPodName[pod.Name]
		if m == nil || pod.Spec.NodeName != m.name {
			strays = append(strays, pod)
			continue
		}
		m.guard, m.inBudget = pod, config.budgetSelects(pod)
		m.madeByLibraryGo = config.DropIn && pod.Annotations[specAnnotation] == ""
		if m.madeByLibraryGo {
			m.guard = withOurAnnotations(pod)
		}
		if s.budget != nil {
			since, isDisrupted := s.budget.Status.DisruptedPods[pod.Name]
			m.restarting = isDisrupted && pod.Annotations[restartAnnotation] == formatRestart(since)
			m.evicted = isDisrupted && !m.restarting
		}
	}
	boots := guardedBoots(s)
	locks, _ := s.locks() // The planner reports that.
	for _, m := range members {
		m.lock = locks.Of(m.name)
		if config.AlwaysCordoned && m.cordoned {
			m.alwaysCordoned, m.cordoned = true, !m.hasGuard() && boots[m.name] == bootOf(m.node)
		}
	}
	return members, strays
}

// bootOf changes when the node's maintenance is over.
func bootOf(node *corev1.Node) string {
	returned := node.Annotations[ReturnedAnnotation]
	return kube.Digest(fmt.Sprint(node.UID, "/", node.Status.NodeInfo.BootID, "/", returned))
}

// guardedBoots returns what bootsAnnotation has, by node.
func guardedBoots(s snapshot) (boots map[string]string) {
	var text string
	if s.account != nil {
		text = s.account.Annotations[bootsAnnotation]
	}
	if s.budget != nil {
		text = cmp.Or(s.budget.Annotations[bootsAnnotation], text)
	}
	_ = json.Unmarshal([]byte(text), &boots) // An unreadable record is none.
	return boots
}

// cordoned checks both signs: the controller manager adds the taint some time after the field is set.
func cordoned(node *corev1.Node) bool {
	isCordon := func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnschedulable }
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, isCordon)
}

func notReady(node *corev1.Node) bool {
	ready := kube.NodeReadyCondition(node)
	return ready.Type != "" && ready.Status != corev1.ConditionTrue
}

func released(node *corev1.Node, guardName string) bool {
	words := kube.Map(strings.Split(strings.ToLower(node.Annotations[ReleaseAnnotation]), ","), strings.TrimSpace)
	return slices.Contains(words, "true") || slices.Contains(words, guardName)
}

// hasGuard reports whether the member has a guard pod that is not terminating.
func (m *member) hasGuard() bool { return m.guard != nil && m.guard.DeletionTimestamp == nil }

// guarded reports whether a drain of the member has to ask the budget.
func (m *member) guarded() bool {
	return m.inBudget && m.hasGuard() && m.guard.Status.Phase == corev1.PodRunning
}

// inMaintenance reports whether someone is working on the member, or means to.
func (m *member) inMaintenance() bool { return m.cordoned || m.released || m.locked() }

// guardStarted reports whether every container of the guard runs its latest image.
func (m *member) guardStarted() bool {
	if !m.guarded() {
		return false
	}
	stopped, _ := stoppedContainer(m.guard)
	return stopped == "" && !awaitsRestart(m.guard)
}

// mayGoDown reports whether nothing now stands between the member and its maintenance.
func (m *member) mayGoDown() bool {
	return m.released || m.evicted || m.locked() || m.cordoned && !m.guarded()
}

// countsAsReady reports whether the budget takes the member for healthy, rightly or not.
func (m *member) countsAsReady() bool {
	return m.inBudget && kube.IsPodReady(m.guard)
}

// down reports whether the member has failed by evidence that does not come from its guard.
func (m *member) down() bool {
	return m.nodeNotReady || m.probeFailure != ""
}

func (m *member) isDownButReady() bool { return m.down() && m.countsAsReady() }

func (m *member) healthy() bool {
	return m.countsAsReady() && !m.down() && !m.evicted && !m.restarting && !m.released && !m.locked()
}

// drift is how a guard differs from what it should be.
type drift int

const (
	noDrift drift = iota
	// imageDrift is a difference in the image alone.
	imageDrift
	// addressDrift means that an operand has moved, which is no change of config.
	addressDrift
	specDrift
)

func (m *member) drift() drift {
	if !m.hasGuard() || m.desired == nil {
		return noDrift
	}
	differs := func(key string) bool { return m.guard.Annotations[key] != m.desired.Annotations[key] }
	admitted, recorded := m.guard.Annotations[admittedAnnotation]
	otherImage := differs(imageAnnotation) || recorded && admitted != imagesDigest(m.guard)
	otherSpec := differs(specAnnotation)
	if m.madeByLibraryGo {
		otherSpec = !sameSpec(m.guard, m.desired)
	}
	switch {
	case otherSpec, differs(probesAnnotation) && otherImage:
		return specDrift
	case differs(probesAnnotation):
		return addressDrift
	case otherImage:
		return imageDrift
	}
	return noDrift
}

// outdated reports whether the guard was made from another config.
func (m *member) outdated() bool {
	drift := m.drift()
	return drift == imageDrift || drift == specDrift
}

func namesOf(members []*member, matches func(*member) bool) []string {
	return kube.Map(kube.Filter(members, matches), func(m *member) string { return m.name })
}
