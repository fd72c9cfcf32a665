package pods

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
)

// keepPlaceholderFor is how long one stays on a member that seems free to go. The agent that bound it may have seen a
// fault which the controller has yet to hear of.
const keepPlaceholderFor = 5 * time.Second

// planPlaceholder keeps a placeholder ready, on no node, while the member is being drained. The member's agent can then
// put a pod in the way of a repeated drain although the controller has died, and needs no right to create pods.
func (p *Planner) planPlaceholder(m *Member, want wanted, record turn.Record) Action {
	switch {
	case m.Placeholder != nil && (m.HasGuard() || want.absent != "" && p.Memory.timers.Expired(m.placeholderTimer())):
		return Action{Kind: Delete, Pod: m.Placeholder, Why: "it has stood in for long enough"}
	case m.UnboundPlaceholder != nil && !m.IsDraining(record):
		return Action{Kind: Delete, Pod: m.UnboundPlaceholder, Why: "its member is not being drained"}
	case p.lacksPlaceholder(m, record) && m.Desired != nil && !p.refusedRecently(m):
		return Action{Kind: CreatePlaceholder, Member: m}
	}
	return Action{}
}

func (p *Planner) lacksPlaceholder(m *Member, record turn.Record) bool {
	isIt := func(pod *corev1.Pod) bool { return pod.Name == p.state.Guard.PlaceholderName(m.Name) }
	return p.state.WebhookEnforced && m.IsDraining(record) && !slices.ContainsFunc(p.state.Pods, isIt)
}

func (m *Member) placeholderTimer() string { return "placeholder/" + string(m.Placeholder.UID) }

// createPlaceholder makes one out of a guard. It names a scheduler that does not exist, so that none binds the pod or
// reports it as unschedulable.
func (w Writer) createPlaceholder(ctx context.Context, guard *corev1.Pod) error {
	pod := guard.DeepCopy()
	pod.Name = w.Guard.PlaceholderName(guard.Spec.NodeName)
	pod.Spec.NodeName, pod.Spec.SchedulerName = "", w.Guard.AgentName()
	return w.createUnlessExists(ctx, pod, metav1.CreateOptions{})
}

// placePlaceholder returns nil once the placeholder is on the node of the guard.
func (w Writer) placePlaceholder(ctx context.Context, guard *corev1.Pod, binding *corev1.Binding) error {
	if err := w.createPlaceholder(ctx, guard); err != nil {
		return err
	}
	err := w.pods().Bind(ctx, binding, metav1.CreateOptions{})
	if apierrors.IsConflict(err) { // It is there already.
		return nil
	}
	return asRefusal(err)
}

// guardFormerMember puts a placeholder on the node. A guard could not become Ready there, since the agent has gone.
func (w Writer) guardFormerMember(ctx context.Context, s *view.State, node string) error {
	guard := Render(w.Guard, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, nil)
	guard.OwnerReferences = ownersOf(s)
	err := w.placePlaceholder(ctx, guard, view.NewBinding(w.Guard.PlaceholderName(node), node))
	if refusal, isRefused := errors.AsType[RefusedError](err); isRefused {
		return refusal.Unwrap() // The pause after a refusal is kept only for members, so the loop has to back off.
	}
	return err
}
