package view

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

// dropOperandAfter is how long an optional operand must be gone from every member. A kubelet restores a deleted
// mirror pod within a minute.
const dropOperandAfter = 2 * time.Minute

// absentOperands returns the optional operands that run on no member. One that no guard covers is dropped at once.
func (s *State) absentOperands() controller.Waits {
	absent := controller.Waits{}
	for _, operand := range s.Guard.Operands {
		pods := operandPods(operand, s.Pods)
		runs := func(m *Member) bool { return pods[m.Name] != nil }
		covers := func(m *Member) bool { return RecordedTargets(m.Guard)[operand.Name].Host != "" }
		switch {
		case !operand.Optional || slices.ContainsFunc(s.Members, runs):
		case slices.ContainsFunc(s.Members, covers):
			absent[operand.Name] = dropOperandAfter
		default:
			absent[operand.Name] = 0
		}
	}
	return absent
}

// resolveTargets is for a guard with no agent, under which every member runs every operand that has not been dropped.
func (s *State) resolveTargets(dropped controller.Timers) {
	for _, m := range s.Members {
		m.Targets = map[string]Target{}
	}
	for _, operand := range s.Guard.Operands {
		if dropped.Expired(operand.Name) {
			continue
		}
		pods := operandPods(operand, s.Pods)
		for _, m := range s.Members {
			m.Targets[operand.Name] = resolveTarget(operand, m, s.Members, pods)
			m.AwaitsOperand = s.Guard.DropIn && m.Guard == nil && operand.Selector != nil && pods[m.Name] == nil
		}
	}
}

// findOperandPods notes the pods of the operands that each member has to run.
func (s *State) findOperandPods() {
	for _, m := range s.Members {
		m.OperandsReady = true
	}
	for _, operand := range s.Guard.Operands {
		pods := operandPods(operand, s.Pods)
		for _, m := range s.Members {
			if _, isProbed := m.Targets[operand.Name]; !isProbed && !slices.Contains(m.Agent.Operands(), operand.Name) {
				continue
			}
			pod := pods[m.Name]
			m.OperandsReady = m.OperandsReady && pod != nil && kube.IsPodReady(pod)
			if pod != nil {
				m.OperandPods = kube.Digest(m.OperandPods + string(pod.UID))
			}
		}
	}
}

// operandPods returns the operand's pod on each node. Of several, it takes the one most likely to be serving.
func operandPods(operand config.Operand, pods []*corev1.Pod) map[string]*corev1.Pod {
	pods = kube.Filter(pods, func(pod *corev1.Pod) bool {
		isSelected := operand.Selector != nil && operand.Selector.Matches(labels.Set(pod.Labels))
		isOurs := pod.Labels[config.NameLabel]+pod.Labels[config.AgentLabel] != ""
		return isSelected && !kube.IsPodFinished(pod) && !isOurs
	})
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(
			kube.TrueFirst(a.DeletionTimestamp == nil, b.DeletionTimestamp == nil),
			kube.TrueFirst(a.Status.PodIP != "", b.Status.PodIP != ""),
			kube.TrueFirst(kube.IsMirrorPod(a), kube.IsMirrorPod(b)),
			kube.TrueFirst(kube.IsPodReady(a), kube.IsPodReady(b)),
			b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})
	byNode := map[string]*corev1.Pod{}
	for _, pod := range pods {
		byNode[pod.Spec.NodeName] = cmp.Or(byNode[pod.Spec.NodeName], pod)
	}
	return byNode
}
