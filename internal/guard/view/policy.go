package view

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

// minFaultTolerantVoters is the smallest etcd that keeps its quorum without one voter.
const minFaultTolerantVoters = 3

// choosePolicy works out what the rule needs of the guard's settings.
func (s *State) choosePolicy() {
	expected := int(s.Guard.ExpectedMembers)
	isExternal := s.Guard.Agent != nil && s.Guard.Agent.ExternalEtcd
	s.Policy.Floor = max(expected-1, 0)
	s.Policy.MayLoseQuorum = expected > 0 && expected < minFaultTolerantVoters
	// A KubeadmControlPlane of one replica adds a machine, and drains the old one before it removes that voter.
	if expected == 0 && len(s.Names(isOfKubeadmControlPlane)) == len(s.Members) {
		s.Policy.MayLoseQuorum = s.Budget != nil && !s.WasFaultTolerant()
	}
	if isExternal {
		pods := operandPods(kube.Find(s.Guard.Operands, config.Operand.IsEtcd), s.Pods)
		s.Policy.EtcdNotExternal = s.Names(func(m *Member) bool { return pods[m.Name] != nil })
	}
	switch {
	case !s.Guard.RememberMembers:
	case expected > 0:
		s.RememberedMembers = largestOdd(expected)
	case s.Etcd.Complete: // The rule then counts the voters themselves.
		s.RememberedMembers = len(s.Etcd.Voters())
	case isExternal: // There is no quorum to keep.
	default:
		// Two objects carry the count, so that losing one of them loses nothing.
		s.RememberedMembers = largestOdd(len(s.Members))
		if s.Budget != nil {
			s.RememberedMembers = max(s.RememberedMembers, int(kube.RememberedMembers(s.Budget)))
		}
		if s.Account != nil {
			s.RememberedMembers = max(s.RememberedMembers, int(kube.RememberedMembers(s.Account)))
		}
		if s.RememberedMembers > 1 {
			s.Policy.Floor = s.RememberedMembers/2 + 1
		}
	}
}

func isOfKubeadmControlPlane(m *Member) bool {
	return m.Node.Annotations[kube.ClusterAPIGroup+"/owner-kind"] == "KubeadmControlPlane"
}

// WasFaultTolerant reports whether etcd has had a voter to spare at any time since the guard was made.
func (s *State) WasFaultTolerant() bool {
	return len(s.Etcd.Voters()) >= minFaultTolerantVoters ||
		s.Budget != nil && metav1.HasAnnotation(s.Budget.ObjectMeta, kube.FaultTolerantAnnotation) ||
		s.Account != nil && metav1.HasAnnotation(s.Account.ObjectMeta, kube.FaultTolerantAnnotation)
}

func largestOdd(count int) int { return max(count-1+count%2, 0) }
