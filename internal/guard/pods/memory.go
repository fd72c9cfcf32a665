package pods

import (
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// RetryRefusalAfter spaces out requests that admission has refused. No event says when it would accept them.
	RetryRefusalAfter = 5 * time.Second
	// replaceFailedAfter keeps a kubelet that rejects every guard from causing a tight loop.
	replaceFailedAfter = 5 * time.Second
	// releaseLabelLifetime is how long an administrator has to delete a guard after giving it config.ReleaseLabel.
	releaseLabelLifetime = 5 * time.Minute
)

// Memory is what one sync leaves for the next. Losing it can only make the controller wait longer.
type Memory struct {
	timers  controller.Timers
	members map[string]memberMemory
}

type memberMemory struct {
	refusal  error
	refusals int
	// rendered is read-only, and was made from nodeUID and targets. Rendering is the dearest part of a sync.
	rendered *corev1.Pod
	nodeUID  types.UID
	targets  map[string]view.Target
	// admitted is rendered, once a dry run has shown that admission would take it.
	admitted *corev1.Pod
}

// NextExpiry returns when time alone could change the plan, or zero.
func (m Memory) NextExpiry() time.Duration { return m.timers.NextExpiry() }

// After returns the Memory once an action has been carried out, or refused by admission.
func (m Memory) After(a Action, refusal error) Memory {
	if a.Member == nil || a.Kind == Delete || a.Kind == Relabel {
		return m
	}
	remembered := m.members[a.Member.Name]
	switch {
	case refusal != nil:
		remembered.refusal, remembered.refusals, remembered.admitted = refusal, remembered.refusals+1, nil
	case a.Kind == DryRun: // Admission may still refuse the real request, as it did before.
		remembered.admitted = remembered.rendered
	default:
		remembered.refusal, remembered.refusals, remembered.admitted = nil, 0, remembered.rendered
	}
	m.members = maps.Clone(m.members)
	m.members[a.Member.Name] = remembered
	return m
}

// render leaves rendered nil while the member has no address to probe.
func (r memberMemory) render(guard config.Guard, m *view.Member) memberMemory {
	if r.rendered != nil && r.nodeUID == m.Node.UID && maps.Equal(r.targets, m.Targets) {
		return r
	}
	r.rendered, r.nodeUID, r.targets = nil, m.Node.UID, m.Targets
	for _, target := range m.Targets {
		if target.Host == "" {
			return r
		}
	}
	r.rendered = Render(guard, m.Node, m.Targets)
	return r
}

// waits lists everything that is true now, and that matters only once it has lasted.
func (p *Planner) waits() controller.Waits {
	waits := controller.Waits{}
	for _, m := range p.Members {
		if m.Refusal != nil {
			waits[m.refusalTimer()] = RetryRefusalAfter
		}
		if m.Placeholder != nil {
			waits[m.placeholderTimer()] = keepPlaceholderFor
		}
		if !m.HasGuard() {
			continue
		}
		if kube.IsPodFinished(m.Guard) {
			waits[m.guardTimer("finished")] = replaceFailedAfter
		}
		if _, isReleased := m.Guard.Labels[config.ReleaseLabel]; isReleased {
			waits[m.guardTimer("released")] = releaseLabelLifetime
		}
		if m.IsHealthy() {
			waits[m.stableTimer()] = p.state.Guard.MinReady
		}
		if m.returning.Held() && m.IsBack() {
			waits[m.settledTimer()] = m.returning.SettlingTime(m.BootID(), p.state.Guard.MinReady)
		}
		if p.needsRepair(m) && m.probeChanges() {
			waits[m.guardTimer("unready")] = p.state.Guard.MinReady
		}
	}
	return waits
}

// guardTimer starts again with each new guard pod.
func (m *Member) guardTimer(name string) string { return name + "/" + string(m.Guard.UID) }

// refusalTimer starts again with each refusal.
func (m *Member) refusalTimer() string { return fmt.Sprint("refused/", m.Name, "/", m.Refusals) }

// settledTimer starts again with any change of readiness or restart, even one that no sync saw.
func (m *Member) settledTimer() string {
	readySince := kube.PodCondition(m.Guard, corev1.PodReady).LastTransitionTime.Unix()
	runs := kube.Map(m.Guard.Status.ContainerStatuses, view.ContainerRun)
	return fmt.Sprint(m.guardTimer("settled"), "/", readySince, "/", strings.Join(runs, ","))
}

// stableTimer also starts again with a cordon, which gives a drain that is retrying the first claim on a turn.
func (m *Member) stableTimer() string {
	return fmt.Sprint("stable/", m.settledTimer(), "/", m.Cordoned)
}
