package guard

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/kube"
)

// member is what is known about one node that the guard covers.
type member struct {
	name     string
	node     *corev1.Node
	cordoned bool
	released bool
	nodeDown bool
	// suspicion is why the controller's own probe fails, or "".
	suspicion string

	guard *corev1.Pod // May be nil.
	// counted is whether the budget selects the guard.
	counted bool
	// inherited is whether library-go made the guard.
	inherited bool
	// evicted is whether the budget has already granted the guard's eviction.
	evicted bool

	// wanted is the guard as it should be. It is nil while the member has no address to probe.
	wanted  *corev1.Pod
	targets map[string]target
	// operandsReady is whether every operand has a Ready pod here.
	operandsReady bool
}

// findMembers pairs each member with its guard. Any other pod of ours is an orphan.
func findMembers(config Config, s snapshot) (members []*member, orphans []*corev1.Pod) {
	byPodName := map[string]*member{}
	for _, node := range s.nodes {
		m := &member{name: node.Name, node: node, cordoned: cordoned(node), released: released(node, config.Name), nodeDown: notReady(node)}
		members = append(members, m)
		byPodName[config.podName(node.Name)] = m
	}
	for _, pod := range s.pods {
		if !config.owns(pod) {
			continue
		}
		m := byPodName[pod.Name]
		if m == nil || pod.Spec.NodeName != m.name {
			orphans = append(orphans, pod)
			continue
		}
		m.guard, m.counted = pod, config.counts(pod)
		if m.inherited = config.DropIn && pod.Annotations[specAnnotation] == ""; m.inherited {
			m.guard = inherited(pod)
		}
		if s.budget != nil {
			_, m.evicted = s.budget.Status.DisruptedPods[pod.Name]
		}
	}
	return members, orphans
}

// cordoned checks both signs: the controller manager adds the taint some time after the field is set.
func cordoned(node *corev1.Node) bool {
	return node.Spec.Unschedulable ||
		slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnschedulable })
}

func notReady(node *corev1.Node) bool {
	ready := kube.NodeReadyCondition(node)
	return ready.Type != "" && ready.Status != corev1.ConditionTrue
}

func released(node *corev1.Node, guardName string) bool {
	for word := range strings.SplitSeq(strings.ToLower(node.Annotations[ReleaseAnnotation]), ",") {
		if word = strings.TrimSpace(word); word == "true" || word == guardName {
			return true
		}
	}
	return false
}

// guarded reports whether a drain of the member has to ask the budget.
func (m *member) guarded() bool {
	return m.counted && m.guard.DeletionTimestamp == nil && m.guard.Status.Phase == corev1.PodRunning
}

// readsReady reports whether the budget takes the member for healthy, rightly or not.
func (m *member) readsReady() bool {
	return m.counted && kube.IsPodReady(m.guard)
}

// down reports whether the member has failed by evidence that does not come from its guard.
func (m *member) down() bool {
	return m.nodeDown || m.suspicion != ""
}

func (m *member) healthy() bool {
	return m.readsReady() && !m.down() && !m.evicted && !m.released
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
	if m.guard == nil || m.wanted == nil || m.guard.DeletionTimestamp != nil {
		return noDrift
	}
	differs := func(key string) bool { return m.guard.Annotations[key] != m.wanted.Annotations[key] }
	admitted, recorded := m.guard.Annotations[admittedAnnotation]
	otherImage := differs(imageAnnotation) || recorded && admitted != imagesDigest(m.guard)
	otherSpec := differs(specAnnotation)
	if m.inherited {
		otherSpec = !sameSpec(m.guard, m.wanted)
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
	var names []string
	for _, m := range members {
		if matches(m) {
			names = append(names, m.name)
		}
	}
	return names
}
