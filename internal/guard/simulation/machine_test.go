package simulation

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/kube"
)

// brokenImage cannot be pulled.
const brokenImage = "broken"

// role says what a machine runs.
type role int

const (
	apiServer role = 1 << iota
	etcd
	// noEtcdLabel is for an etcd that no role label tells of.
	noEtcdLabel
)

func (r role) String() string {
	return map[role]string{apiServer: "API", etcd: "etcd", both: "both", both | noEtcdLabel: "both"}[r]
}

// machine is the truth about one node, which the API shows late or not at all.
type machine struct {
	name, address              string
	guardName, placeholderName string
	role                       role
	certificate                []byte
	kubelet                    *client

	// installed is whether it is part of the control plane, and labelled whether its Node says so.
	installed, labelled bool
	// off is a power cut or a reboot. sick means that its API server, or its only operand, fails.
	off, sick, etcdDead bool
	// hidden means that the operator's probes get no answer, though nothing is wrong.
	hidden bool
	// boots and outages count the times that it has started, and become unreachable.
	boots, outages int
	released       bool
	// workloadBlocked means that the workload's own budget refuses its eviction.
	workloadBlocked bool

	agent agent
	drain drain
	owner owner
	demand
	memberWindows
}

func (m *machine) runs(r role) bool { return m.installed && m.role&r != 0 }
func (m *machine) failed() bool     { return m.off || m.sick || m.etcdDead }
func (m *machine) servesAPI() bool  { return m.runs(apiServer) && !m.off && !m.sick }
func (m *machine) votes() bool      { return m.runs(etcd) && !m.off && !m.etcdDead }

func (w *world) machine(name string) *machine { return w.machines[name[len(name)-1]-'0'] }

// guardOf may return nil.
func (w *world) guardOf(m *machine) *corev1.Pod { return w.pods.get(m.guardName) }

// placeholderOn returns nil unless it is on the node, and is not terminating.
func (w *world) placeholderOn(m *machine) *corev1.Pod {
	if pod := w.pods.get(m.placeholderName); pod != nil && pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil {
		return pod
	}
	return nil
}

func (w *world) editNode(m *machine, change func(*corev1.Node)) {
	w.nodes.edit(w.nodes.get(m.name), change)
}

// annotateNode deletes the annotation if the value is nil.
func (w *world) annotateNode(m *machine, key string, value *string) {
	w.editNode(m, func(node *corev1.Node) {
		node.Annotations = merged(node.Annotations, map[string]*string{key: value})
	})
}

func (w *world) setLabelled(m *machine, labelled bool) {
	m.labelled = labelled
	w.editNode(m, func(node *corev1.Node) {
		if node.Labels = nil; !labelled {
			return
		}
		node.Labels = map[string]string{memberLabel: "yes"}
		if m.role&apiServer != 0 {
			node.Labels[kube.ControlPlaneLabel] = ""
		}
		if m.role&(etcd|noEtcdLabel) == etcd {
			node.Labels[kube.EtcdLabel] = ""
		}
	})
}

func conditionStatus(isTrue bool) corev1.ConditionStatus {
	if isTrue {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

// postNodeStatus is the kubelet's, or the node controller's if the machine is off.
func (w *world) postNodeStatus(m *machine) {
	old, ready, boot := &w.nodes.get(m.name).Status, conditionStatus(!m.off), strconv.Itoa(m.boots)
	if len(old.Conditions) > 0 && old.Conditions[0].Status == ready && (m.off || old.NodeInfo.BootID == boot) {
		return
	}
	if !m.off && old.NodeInfo.BootID != boot {
		m.returned = w.tick()
	}
	w.note("Node %s is Ready: %s, boot %s", m.name, ready, boot)
	w.editNode(m, func(node *corev1.Node) {
		node.Status.Conditions = []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: ready, LastTransitionTime: now()},
		}
		if !m.off {
			node.Status.NodeInfo.BootID = boot
		}
	})
	if guard := w.guardOf(m); m.off && guard != nil && kube.IsPodReady(guard) {
		w.pods.edit(guard, func(pod *corev1.Pod) {
			pod.Status.Conditions = slices.Clone(pod.Status.Conditions)
			pod.Status.Conditions[0].Status, pod.Status.Conditions[0].LastTransitionTime = corev1.ConditionFalse, now()
		})
	}
}

// runKubelet takes the machine's agent and guard one step on.
func (w *world) runKubelet(m *machine) {
	if m.off || !w.isAvailable() {
		return
	}
	w.postNodeStatus(m)
	w.runAgentPod(m)
	for _, name := range []string{m.placeholderName, m.guardName} {
		switch guard := w.pods.get(name); {
		case guard == nil || guard.Spec.NodeName == "":
		case guard.DeletionTimestamp != nil:
			w.finishDeletion(m, guard)
		case !kube.IsPodFinished(guard):
			w.runGuard(m, guard)
		}
	}
}

// finishDeletion goes through admission, like any delete.
func (w *world) finishDeletion(m *machine, pod *corev1.Pod) {
	options := kube.SameUID(pod)
	options.GracePeriodSeconds = new(int64(0))
	err := m.kubelet.podsIn(pod.Namespace).Delete(w.ctx, pod.Name, options)
	w.note("the kubelet removes %s: %v", pod.Name, err)
}

func (w *world) runGuard(m *machine, guard *corev1.Pod) {
	image, phase := guard.Spec.Containers[0].Image, guard.Status.Phase
	var old corev1.ContainerStatus
	if len(guard.Status.ContainerStatuses) > 0 {
		old = guard.Status.ContainerStatuses[0]
	}
	status := corev1.ContainerStatus{Image: image, RestartCount: old.RestartCount}
	if image == brokenImage {
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}
	} else {
		if old.Image != image && phase == corev1.PodRunning {
			status.RestartCount++
		}
		phase = corev1.PodRunning
		fails := func(c corev1.Container) bool { return !w.passes(m, c.ReadinessProbe.HTTPGet) }
		status.Ready = old.Image == image && !slices.ContainsFunc(guard.Spec.Containers, fails)
	}
	sameConditions := len(guard.Status.Conditions) > 1 && old.Ready == status.Ready &&
		kube.IsPodReady(guard) == status.Ready
	if sameConditions && old.Image == image {
		return
	}
	w.noteIfUnready(m)
	w.note("the kubelet reports %s %s, Ready: %t", guard.Name, phase, status.Ready)
	m.guardReported = w.tick()
	w.pods.edit(guard, func(pod *corev1.Pod) {
		pod.Status.Phase = phase
		pod.Status.ContainerStatuses = kube.Map(pod.Spec.Containers, func(c corev1.Container) corev1.ContainerStatus {
			status.Name = c.Name
			return status
		})
		if !sameConditions {
			pod.Status.Conditions = []corev1.PodCondition{
				{Type: corev1.PodReady, Status: conditionStatus(status.Ready), LastTransitionTime: now()},
				{Type: corev1.ContainersReady, Status: conditionStatus(status.Ready), LastTransitionTime: now()},
			}
		}
	})
}

// passes is the outcome of one readiness probe of a guard.
func (w *world) passes(m *machine, get *corev1.HTTPGetAction) bool {
	switch {
	case get.Port.IntVal == agentPort:
		return w.agentPasses(m)
	case strings.HasPrefix(get.Host, "127."):
		return get.Port.IntVal == operandPort && w.etcdFailure(m) == ""
	}
	return get.Port.IntVal == operandPort && !m.sick
}

// startWorkload gives the machine an ordinary pod, which takes its time to stop.
func (w *world) startWorkload(m *machine) {
	if w.workloadOf(m) == nil && w.isAvailable() {
		m.workloadBlocked = w.chance(30)
		w.note("%s gets a workload, blocked: %t", m.name, m.workloadBlocked)
		w.pods.put(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "apps", Name: "app-" + m.name, OwnerReferences: controlledBy("ReplicaSet", "app"),
			},
			Spec:   corev1.PodSpec{NodeName: m.name},
			Status: corev1.PodStatus{Phase: corev1.PodRunning},
		})
	}
}

func (w *world) workloadOf(m *machine) *corev1.Pod { return w.pods.get("app-" + m.name) }

func (w *world) stopWorkload(m *machine) {
	m.workloadBlocked = m.workloadBlocked && w.chance(70)
	if pod := w.workloadOf(m); pod != nil && pod.DeletionTimestamp != nil && !m.off {
		w.finishDeletion(m, pod)
	}
}

func controlledBy(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, Controller: new(true)}}
}

func markFailed(pod *corev1.Pod) { pod.Status = corev1.PodStatus{Phase: corev1.PodFailed} }
