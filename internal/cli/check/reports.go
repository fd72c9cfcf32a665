package check

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// presetStatus returns the status of the first guard with a preset, or the zero value.
func (s snapshot) presetStatus() v1alpha1.GuardStatus {
	i := s.presetIndex()
	if i < 0 {
		return v1alpha1.GuardStatus{}
	}
	name := s.planeGuard.Spec.Guards[i].Name
	return kube.Find(s.planeGuard.Status.Guards, func(status v1alpha1.GuardStatus) bool { return status.Name == name })
}

// agentsFindEtcd reports whether the member agents read etcd with the settings that they have.
func (s snapshot) agentsFindEtcd() bool { return s.presetStatus().Etcd != nil }

// agentsMissEtcd reports whether the agent of every member answers, and yet none reads etcd.
func (s snapshot) agentsMissEtcd() bool {
	status := s.presetStatus()
	lacksAgent := func(member v1alpha1.MemberStatus) bool {
		return !slices.ContainsFunc(status.Operands, func(operand v1alpha1.OperandStatus) bool {
			return operand.Node == member.Node && operand.Healthy != nil
		})
	}
	return status.Etcd == nil && len(status.Members) > 0 && !slices.ContainsFunc(status.Members, lacksAgent)
}

// relayReports passes on what the guards cannot see, and what refuses their drains. That is left to the reader, unless
// the guard only misses etcd and the PlaneGuard to apply says where that is.
func (a *assessment) relayReports() {
	if a.planeGuard == nil {
		return
	}
	isMended := a.agentsMissEtcd() &&
		!equality.Semantic.DeepEqual(a.guard.Etcd, a.planeGuard.Spec.Guards[a.presetIndex()].Etcd)
	for _, status := range a.planeGuard.Status.Guards {
		lines := strings.FieldsFunc(status.Unverified+"\n"+status.BlockedBy, func(r rune) bool { return r == '\n' })
		for i, line := range lines {
			switch {
			case slices.Contains(lines[:i], line):
			case isMended && status.Name == a.guard.Name:
				a.note("Until this PlaneGuard is applied, guard %s reports: %s", status.Name, line)
			default:
				a.problem("Guard %s reports: %s", status.Name, line)
			}
		}
	}
}
