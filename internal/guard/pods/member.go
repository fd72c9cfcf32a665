package pods

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// Member is a member with what its guard should be.
type Member struct {
	*view.Member
	// Desired is nil while the member has no address to probe.
	Desired *corev1.Pod
	// Refusal is admission's last answer to the member's guard, and Refusals is how many came in a row.
	Refusal  error
	Refusals int

	drift drift
	// returning is the lock whose work is over, so that only the member's health keeps it, or the zero value.
	returning turn.Turn
	// inMaintenance is whether someone is working on the member, or means to.
	inMaintenance bool
}

// Differs reports whether the guard is not what it should be.
func (m *Member) Differs() bool { return m.drift != noDrift }

// Outdated reports whether the guard was made from another config.
func (m *Member) Outdated() bool { return m.drift == imageDrift || m.drift == specDrift }

// CanPatchImage reports whether the guard can be changed in place. It then stays Running, and keeps protecting its
// member, even if the new image cannot be pulled.
func (m *Member) CanPatchImage() bool {
	return m.drift == imageDrift && m.GuardRuns() &&
		len(m.Guard.Status.ContainerStatuses) == len(m.Guard.Spec.Containers)
}

// guardStarted reports whether every container of the guard runs its latest image.
func (m *Member) guardStarted() bool {
	if !m.GuardRuns() {
		return false
	}
	stopped, _ := view.StoppedContainer(m.Guard)
	return stopped == "" && !view.AwaitsRestart(m.Guard)
}

// afterLock is the value of config.AfterLockAnnotation for a guard that is made now, or "".
func (m *Member) afterLock() string {
	if !m.returning.Held() {
		return ""
	}
	return kube.Digest(m.returning.Key() + "/" + m.BootID())
}

// needsFreshGuard reports whether the guard is from before the end of a lock's work. It could then be Ready only
// because its kubelet has not reported since.
func (m *Member) needsFreshGuard() bool {
	return m.returning.Held() && (!m.HasGuard() || m.Guard.Annotations[config.AfterLockAnnotation] != m.afterLock())
}

// IsBack reports whether the member is healthy, by a guard that is new enough to show it.
func (m *Member) IsBack() bool { return m.IsHealthy() && !m.needsFreshGuard() }
