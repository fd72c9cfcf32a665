package view

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// Certificate is one that a member relies on.
type Certificate struct {
	protocol.Certificate
	// AwaitsRestart means that Name is an operand which has not restarted since its certificates were renewed. NotAfter
	// is then that of the old ones.
	AwaitsRestart bool
}

// Certificates returns what the member's agent has last read, also if it has stopped since.
func (m *Member) Certificates() (all []Certificate) {
	if m.Agent.Report == nil {
		return nil
	}
	for _, read := range m.Agent.Report.Certificates {
		all = append(all, Certificate{Certificate: read})
	}
	for _, operand := range slices.Sorted(maps.Keys(m.Agent.Config.Starts)) {
		loaded := m.Agent.Config.Starts[operand].NotAfter
		if !loaded.IsZero() && loaded.Before(m.Agent.renewedWith(operand).NotAfter) {
			all = append(all, Certificate{protocol.Certificate{Name: operand, NotAfter: loaded}, true})
		}
	}
	return all
}

// renewedWith returns the served certificate that an installer renews together with those of the operand.
func (a Agent) renewedWith(operand string) protocol.Certificate {
	name := protocol.APIServer
	if operand == protocol.Etcd {
		name = protocol.EtcdServerCertificate
	}
	if a.Report == nil {
		return protocol.Certificate{}
	}
	return kube.Find(a.Report.Certificates, func(c protocol.Certificate) bool { return c.Name == name })
}

// recordStarts brings each agent's [protocol.Config.Starts] up to date. It compares no times of day, since a renewed
// certificate need not say when it was made.
func (s *State) recordStarts() {
	all := map[*Member]map[string]protocol.Start{}
	for _, operand := range s.Guard.Operands {
		pods := operandPods(operand, s.Pods)
		for _, m := range s.Members {
			start := m.Agent.Config.Starts[operand.Name]
			if run := runOf(pods[m.Name]); run != "" && run != start.Run {
				start = protocol.Start{Run: run}
			}
			if start.Run != "" && m.Agent.Config.Find(operand.Name).Name != "" {
				if all[m] == nil {
					all[m] = map[string]protocol.Start{}
				}
				all[m][operand.Name] = start
			}
		}
	}
	for _, m := range s.Members {
		m.Agent.Config.Starts = all[m]
		runs := m.Agent.Config.Runs()
		for operand, start := range all[m] {
			served := m.Agent.renewedWith(operand)
			if served.ReadFor == runs && (start.NotAfter.IsZero() || served.NotAfter.Before(start.NotAfter)) {
				all[m][operand] = protocol.Start{Run: start.Run, NotAfter: served.NotAfter}
			}
		}
	}
}

// runOf returns "" unless the pod, which may be nil, has its program running.
func runOf(pod *corev1.Pod) string {
	if pod == nil || len(pod.Spec.Containers) == 0 {
		return ""
	}
	isProgram := func(status corev1.ContainerStatus) bool { return status.Name == pod.Spec.Containers[0].Name }
	if status := kube.Find(pod.Status.ContainerStatuses, isProgram); status.State.Running != nil {
		return kube.Digest(status.ContainerID)
	}
	return ""
}
