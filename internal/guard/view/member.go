package view

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
)

// Member is what is known about one node that the guard covers.
type Member struct {
	Name string
	Node *corev1.Node
	// Cordoned is whether the Node is. AlwaysCordoned is whether that cordon says nothing of a drain.
	Cordoned, AlwaysCordoned bool
	// Drained is whether a drain has taken its guard, or may have missed it.
	Drained bool
	// Yields is set in place of Drained while an earlier guard refuses that drain. The member then gets its guard back,
	// so that the drain which has won the earlier guard can finish.
	Yields                 bool
	Released, NodeNotReady bool

	// Guard may be nil. Placeholder stands in for it, so that a drain finds a pod on the node.
	Guard, Placeholder *corev1.Pod
	// UnboundPlaceholder is one that is on no node yet.
	UnboundPlaceholder *corev1.Pod
	// InBudget is whether the budget selects the guard.
	InBudget bool
	// Confirmed is whether it is certain that no drain has missed the guard.
	Confirmed bool
	// Held and Evicted say why the budget's status leaves the guard out, if it does.
	Held, Evicted   bool
	MadeByLibraryGo bool

	// Failure is why the controller's own probe fails, or what the member's agent finds wrong, or "".
	Failure string
	// ProbeRefused is whether the controller's own probe fails only for want of credentials.
	ProbeRefused bool
	Agent        Agent
	// EtcdID is that of the etcd member that is known to run here, or "".
	EtcdID string

	// Targets says where each operand is probed, if there is no agent.
	Targets map[string]Target
	// OperandsReady is whether every operand has a Ready pod here, and OperandPods identifies those pods.
	OperandsReady bool
	OperandPods   string
	// AwaitsOperand is whether it has no guard, and gets none until it has an operand pod, as under library-go's.
	AwaitsOperand bool
}

// findMembers pairs each member with its guard.
func (s *State) findMembers() {
	for _, node := range s.Nodes {
		s.Members = append(s.Members, &Member{
			Name: node.Name, Node: node, Cordoned: IsCordoned(node), Released: IsReleased(node, s.Guard.Name),
			AlwaysCordoned: s.Guard.AlwaysCordoned && IsCordoned(node), NodeNotReady: isNotReady(node),
		})
	}
	for _, pod := range s.Pods {
		isPlaceholderOf := func(m *Member) bool {
			return pod.Name == s.Guard.PlaceholderName(m.Name) && pod.DeletionTimestamp == nil
		}
		switch m := s.Member(pod.Spec.NodeName); {
		case !s.Guard.Owns(pod):
		case m != nil && pod.Name == s.Guard.PodName(m.Name):
			s.setGuard(m, pod)
		case m != nil && isPlaceholderOf(m):
			m.Placeholder = pod
		case pod.Spec.NodeName == "" && slices.ContainsFunc(s.Members, isPlaceholderOf):
			kube.Find(s.Members, isPlaceholderOf).UnboundPlaceholder = pod
		default:
			s.Strays = append(s.Strays, pod)
		}
	}
	boots := s.GuardedBoots()
	for _, m := range s.Members {
		switch {
		case !m.AlwaysCordoned:
			m.Drained = m.Cordoned && (!m.HasGuard() || !m.Confirmed)
		case m.HasGuard():
			m.Drained = m.Guard.Annotations[config.DrainedInAnnotation] == m.Boot()
		case m.Placeholder != nil:
			m.Drained = m.Placeholder.Annotations[config.DrainedInAnnotation] == m.Boot()
		default:
			m.Drained = boots[m.Name] == m.Boot()
		}
		if m.Drained && slices.Contains(s.OtherGuards.BlockedEarlier, m.Name) {
			m.Drained, m.Yields = false, true
		}
	}
}

func (s *State) setGuard(m *Member, pod *corev1.Pod) {
	m.Guard, m.InBudget = pod, s.Guard.BudgetSelects(pod)
	m.MadeByLibraryGo = s.Guard.DropIn && pod.Annotations[config.SpecAnnotation] == ""
	m.Confirmed = m.MadeByLibraryGo || pod.Annotations[config.AdmittedAnnotation] != ""
	m.Held, m.Evicted = Disruption(s.Budget, pod.Name)
	if m.MadeByLibraryGo {
		m.Guard = withOurAnnotations(pod)
	}
}

// GuardedBoots returns what config.BootsAnnotation has, by node.
func (s Snapshot) GuardedBoots() (boots map[string]string) {
	var text string
	if s.Budget != nil {
		text = s.Budget.Annotations[config.BootsAnnotation]
	}
	if s.Account != nil { // It is written first, and a restore of the budget leaves it alone.
		text = cmp.Or(s.Account.Annotations[config.BootsAnnotation], text)
	}
	_ = json.Unmarshal([]byte(text), &boots) // An unreadable record is none.
	return boots
}

// cordonTaints are that of a cordon, and those that the cluster autoscaler and Karpenter set in place of one.
var cordonTaints = []string{
	corev1.TaintNodeUnschedulable, "ToBeDeletedByClusterAutoscaler",
	"karpenter.sh/disrupted", "karpenter.sh/disruption",
}

// IsCordoned checks both signs: the controller manager adds the taint some time after the field is set.
func IsCordoned(node *corev1.Node) bool {
	isCordon := func(taint corev1.Taint) bool { return slices.Contains(cordonTaints, taint.Key) }
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, isCordon)
}

// IsReleased reads config.ReleaseAnnotation.
func IsReleased(node *corev1.Node, guardName string) bool {
	text := strings.ToLower(node.Annotations[config.ReleaseAnnotation])
	words := kube.Map(strings.Split(text, ","), strings.TrimSpace)
	return slices.Contains(words, "true") || slices.Contains(words, guardName)
}

func isNotReady(node *corev1.Node) bool {
	ready := kube.NodeReadyCondition(node)
	return ready.Type != "" && ready.Status != corev1.ConditionTrue
}

// BootID is the Node's.
func (m *Member) BootID() string { return m.Node.Status.NodeInfo.BootID }

// Boot changes when the maintenance of a member that is always cordoned is over. It is "" for any other.
func (m *Member) Boot() string {
	if !m.AlwaysCordoned {
		return ""
	}
	return BootOf(m.Node)
}

// BootOf changes when the node has rebooted, or an administrator has said that it has returned.
func BootOf(node *corev1.Node) string {
	returned := node.Annotations[config.ReturnedAnnotation]
	return kube.Digest(fmt.Sprint(node.UID, "/", node.Status.NodeInfo.BootID, "/", returned))
}

// IsDraining reports whether a drain has taken the member's guard or waits to, were this the record of turns.
func (m *Member) IsDraining(record turn.Record) bool {
	isNotOver := func(t turn.Turn) bool { return t.Phase != turn.Ended }
	return m.Drained || slices.ContainsFunc(record.Of(m.Name, turn.Drain), isNotOver)
}

// NewBinding returns the request that puts the pod on the node.
func NewBinding(pod, node string) *corev1.Binding {
	return &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod}, Target: corev1.ObjectReference{Kind: "Node", Name: node},
	}
}

// PlaceholderBinding returns the request that puts this placeholder on the member's node.
func (m *Member) PlaceholderBinding(placeholder string) *corev1.Binding {
	binding := NewBinding(placeholder, m.Name)
	m.NoteDrain(&binding.ObjectMeta) // The API server copies annotations to the pod.
	return binding
}

// NoteDrain marks a pod that is put on a member which is always cordoned. It would otherwise hide that member's drain.
func (m *Member) NoteDrain(pod *metav1.ObjectMeta) {
	if m.AlwaysCordoned && (m.Drained || m.Yields) {
		metav1.SetMetaDataAnnotation(pod, config.DrainedInAnnotation, m.Boot())
	}
}

// HasGuard reports whether the member has a guard pod that is not terminating.
func (m *Member) HasGuard() bool { return m.Guard != nil && m.Guard.DeletionTimestamp == nil }

// GuardRuns reports whether that pod is Running. The budget protects no other.
func (m *Member) GuardRuns() bool { return m.HasGuard() && m.Guard.Status.Phase == corev1.PodRunning }

// IsGuarded reports whether a drain of the member has to ask the budget or an agent.
func (s *State) IsGuarded(m *Member) bool {
	return m.InBudget && m.GuardRuns() || s.WebhookEnforced && m.HasGuard()
}

// IsDown reports whether the member has failed by evidence that does not come from its guard.
func (m *Member) IsDown() bool { return m.NodeNotReady || m.Failure != "" }

// IsHealthy reports whether everything that is known of its operands is good, whatever turn it has.
func (m *Member) IsHealthy() bool {
	return m.HasGuard() && kube.IsPodReady(m.Guard) && !m.IsDown() && !AwaitsRestart(m.Guard)
}

// isUnready does not go by a guard that has just been put back, and has had no time to become Ready.
func (m *Member) isUnready() bool {
	if !m.GuardRuns() || !m.Confirmed {
		return m.IsDown()
	}
	return m.NodeNotReady || !kube.IsPodReady(m.Guard)
}
