// Package view gathers the rule's input. It joins a [Snapshot] of Nodes, pods, the budget, the agents' reports and the
// controller's probes into a [State], of which [State.View] makes a rule.View. It makes no decision and no write.
//
// There are three ways to a State, which differ only in where the members' health comes from: [Observe] for the
// controller, [Live] for the webhook, and [Stored] for anyone else.
package view

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// State is all that is known of one guard at one moment.
type State struct {
	Guard config.Guard
	Snapshot

	Members []*Member
	// Strays are pods of ours that protect no member.
	Strays        []*corev1.Pod
	FormerMembers []FormerMember
	// Record is the stored one, unless RecordErr says why that cannot be read.
	Record    turn.Record
	RecordErr error
	Etcd      Etcd
	Policy    protocol.Policy
	// RememberedMembers is the count to store in kube.MembersAnnotation, or zero.
	RememberedMembers int

	// ProbeURLs are what the controller is to probe.
	ProbeURLs []string
	// Unreachable has the failures of the operands that have answered that probe on no member for some time.
	Unreachable []string
	// Uncertain is whether a member may be down, and the controller's probes have yet to show it.
	Uncertain bool
	// trustsHolds takes a member that has a hold for down, since whoever made the hold may know more.
	trustsHolds bool
}

// Memory is what one [Observe] leaves for the next. Losing it can only make the controller wait longer.
type Memory struct{ absentOperands, unansweredOperands controller.Timers }

// NextExpiry returns when time alone could change the State, or zero.
func (m Memory) NextExpiry() time.Duration {
	return controller.Soonest(m.absentOperands.NextExpiry(), m.unansweredOperands.NextExpiry())
}

// Observe works out where each operand is to be checked, and takes health from the probes and the agents' reports.
func Observe(guard config.Guard, snapshot Snapshot, memory Memory, now time.Time) (*State, Memory) {
	s := newState(guard, snapshot)
	if guard.Agent == nil {
		memory.absentOperands = memory.absentOperands.Advance(now, s.absentOperands())
		s.resolveTargets(memory.absentOperands)
		memory.unansweredOperands = s.readProbes(memory.unansweredOperands, now)
	} else {
		s.findAgents()
		s.locateOperands()
		s.recordStarts()
		s.pingAgents()
		s.joinEtcd()
		s.expectEtcd()
		s.readReports()
	}
	s.findOperandPods()
	s.choosePolicy()
	s.trustsHolds = s.Uncertain
	return s, memory
}

// Stored goes by what the controller and the agents have last written.
func Stored(guard config.Guard, snapshot Snapshot) *State {
	s := newState(guard, snapshot)
	s.trustsHolds = true
	if guard.Agent != nil {
		s.findAgents()
		for _, m := range s.Members {
			m.Agent.Silent = m.Agent.isSilent(m.Agent.Config.Ping != "")
		}
		s.joinEtcd()
		s.readReports()
	}
	s.choosePolicy()
	return s
}

// Live goes by what each member's agent has just answered. One that is not in answers has been silent.
// Only the names of the Snapshot's Nodes need be set.
func Live(guard config.Guard, snapshot Snapshot, answers map[string]protocol.Report) *State {
	guard.AlwaysCordoned = snapshot.GuardedBoots() != nil
	s := newState(guard, snapshot)
	s.trustsHolds = true
	s.findAgents()
	for _, m := range s.Members {
		s.Policy = m.Agent.Config.Policy
		answer, hasAnswered := answers[m.Name]
		m.Agent.Running, m.Agent.Silent = hasAnswered, !hasAnswered
		if !hasAnswered {
			m.Failure = "its member agent is silent, so the node may be down"
			continue
		}
		if answer.Etcd == nil && m.Agent.Report != nil {
			answer.Etcd = m.Agent.Report.Etcd
		}
		m.Agent.Report = &answer
	}
	s.joinEtcd()
	s.readReports()
	return s
}

func newState(guard config.Guard, snapshot Snapshot) *State {
	s := &State{Guard: guard, Snapshot: snapshot}
	s.Record, s.RecordErr = turn.Read(s.Budget, s.Account)
	s.findMembers()
	return s
}

// Member returns the one of this name, or nil.
func (s *State) Member(name string) *Member {
	return kube.Find(s.Members, func(m *Member) bool { return m.Name == name })
}

// Names returns those of the members that pass the test.
func (s *State) Names(test func(*Member) bool) []string {
	return kube.Map(kube.Filter(s.Members, test), func(m *Member) string { return m.Name })
}
