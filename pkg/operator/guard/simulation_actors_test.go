package guard

import (
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
)

const (
	simulatedPort = 8443
	brokenImage   = "broken"
	memberLabel   = "member"
)

type drainPhase int

const (
	inService drainPhase = iota
	drainCordoned
	drainEvicting
	// drained: the drain has returned, so the machine may go down at any moment.
	drained
)

// machine is the truth about one node, which the API shows late or not at all.
type machine struct {
	name, ip string
	// sick: the operand fails its probe. off: so does everything else, the kubelet included.
	sick, off bool
	// hidden: the controller's probes get no answer, though nothing is wrong.
	hidden bool
	// These are used only with agents. outages counts the times that it has become unreachable.
	runs                   string
	etcdDead, agentCrashed bool
	outages                int
	// recovered: it was down, and the controller could not have learnt yet that it is back.
	recovered bool

	drain drainPhase
	// listed is the guard that the drain found, or "".
	listed string
	owner  owner

	// undetected: it has failed, and the detection window is still open.
	undetected bool
	// unseen: it has joined, and the controller has not had its turn since. leftUnseen: the same for leaving.
	unseen, leftUnseen bool
	// uncounted: its guard was evicted, and the budget's status has not been computed since.
	uncounted bool
	// turnedReady: its guard has done so since the controller's latest sync began.
	turnedReady bool
	// reimaged is when its guard was last given another image.
	reimaged time.Time
}

func (m *machine) failed() bool { return m.sick && m.runsAPI() || m.off || m.etcdDead }

func (m *machine) mend() {
	m.recovered = m.recovered || m.failed()
	m.sick, m.off, m.hidden, m.etcdDead, m.agentCrashed = false, false, false, false, false
}

func (s *simulation) isMember(m *machine) bool { return s.api.nodes[m.name].Labels[memberLabel] != "" }

func (s *simulation) guardOf(m *machine) *corev1.Pod { return s.api.pods[s.config.PodName(m.name)] }

func (s *simulation) setNodeReady(m *machine, ready bool) {
	if notReady(s.api.nodes[m.name]) == ready {
		s.api.editNode(m.name, func(node *corev1.Node) {
			node.Status.Conditions = nodeConditions(ready)
			node.Status.Conditions[0].LastTransitionTime = metav1.Unix(int64(s.api.version), 0)
		})
	}
}

// runKubelet takes the node's guard one step on.
func (s *simulation) runKubelet(m *machine) {
	if m.off {
		return
	}
	s.setNodeReady(m, true)
	if s.etcd != nil {
		s.runAgentPod(m)
	}
	guard := s.guardOf(m)
	if guard != nil && guard.DeletionTimestamp != nil {
		delete(s.api.pods, guard.Name)
		return
	}
	if guard == nil || kube.IsPodFinished(guard) {
		return
	}
	s.api.editPod(guard.Name, func(pod *corev1.Pod) {
		spec := pod.Spec.Containers[0]
		status := corev1.ContainerStatus{Name: spec.Name, Image: spec.Image}
		starting := true
		if old := pod.Status.ContainerStatuses; len(old) > 0 {
			starting, status.RestartCount = old[0].Image != spec.Image, old[0].RestartCount
		}
		if starting && kube.IsPodReady(pod) && s.clock.Since(m.reimaged) >= disruptionLifetime-restartBackdating {
			m.undetected = true // A kubelet this late is a failure like any other.
		}
		if spec.Image == brokenImage {
			status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}
		} else {
			if starting && pod.Status.Phase == corev1.PodRunning {
				status.RestartCount++
			}
			pod.Status.Phase = corev1.PodRunning
			status.Ready = !starting && !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return !s.passes(m, c) })
		}
		pod.Status.ContainerStatuses = kube.Map(pod.Spec.Containers, func(c corev1.Container) corev1.ContainerStatus {
			status.Name = c.Name
			return status
		})
		// To the budget's status, a guard that turns unready for want of its agent is a failure like any other.
		m.undetected = m.undetected || m.agentCrashed && !m.failed() && kube.IsPodReady(pod) && !status.Ready
		m.turnedReady = m.turnedReady || status.Ready && !kube.IsPodReady(pod)
		if kube.IsPodReady(pod) != status.Ready || kubeletSaysReady(pod) != status.Ready {
			pod.Status.Conditions = podConditions(status.Ready, metav1.NewTime(s.clock.Now()))
		}
	})
}

// runControllerManager recomputes the budget's status, from a view of the pods that may be old.
func (s *simulation) runControllerManager(fresh bool) {
	if fresh {
		s.managerView = maps.Clone(s.api.pods)
	}
	if s.api.budget == nil {
		return
	}
	s.api.recount(s.managerView)
	for _, m := range s.machines {
		m.uncounted = false
		if guard := s.guardOf(m); fresh && (guard == nil || !kube.IsPodReady(guard) || !m.failed()) {
			m.undetected = false
		}
	}
}

// runDrain takes kubectl drain, and the reboot after it, one step on.
func (s *simulation) runDrain(m *machine) {
	switch m.drain {
	case inService:
		s.api.editNode(m.name, func(node *corev1.Node) { node.Spec.Unschedulable = true })
		m.drain = drainCordoned
	case drainCordoned:
		m.drain, m.listed = drainEvicting, ""
		if guard := s.guardOf(m); guard != nil {
			m.listed = guard.Name
		}
	case drainEvicting:
		if err := s.api.evict(m.listed, ""); !errors.Is(err, errModelBudget) {
			m.drain = drained
		}
	case drained:
		s.endDrain(m)
	}
}

func (s *simulation) endDrain(m *machine) {
	if m.drain != inService {
		s.api.editNode(m.name, func(node *corev1.Node) { node.Spec.Unschedulable = false })
		m.drain = inService
	}
}

// probedState is all that the controller's probes can tell of a machine.
type probedState struct {
	silent, sick bool
	outages      int
}

// probe is what the controller's prober would conclude, given time.
func (s *simulation) probe() {
	var inputs [5]probedState
	for i, m := range s.machines {
		inputs[i] = probedState{silent: m.off || m.hidden, sick: m.sick, outages: m.outages}
	}
	if s.probeResults != nil && inputs == s.probed {
		return
	}
	s.enqueue()
	s.probed = inputs
	s.probeResults = map[string]probe.Result{}
	s.probeConnections()
	for _, m := range s.machines {
		for _, port := range []int32{simulatedPort, simulatedPort + 1} {
			result := passing
			if m.off || m.hidden || port != simulatedPort {
				result = silent
			} else if m.sick {
				result.Failure = "answers HTTP 500"
			}
			s.probeResults[target{Scheme: corev1.URISchemeHTTPS, Host: m.ip, Port: port, Path: "/healthz"}.url()] = result
		}
	}
}
