package guard

import (
	operatorv1 "github.com/openshift/api/operator/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// Status is a guard's state at the end of a sync.
type Status struct {
	// Active is false while the guard is unmanaged, removed, left alone by its conditionals or without members.
	// There are then no Members.
	Active bool
	// Unwanted is true if the delete conditional or the management state says that there should be no guard.
	Unwanted bool
	// UpToDate is false while a change of config is being rolled out.
	UpToDate bool
	// MinAvailable is the budget's minimum as it is stored.
	MinAvailable int32
	// Held says why the budget refuses every drain for the time being, or is "".
	Held string
	// Members is sorted by node name.
	Members []MemberStatus
	// BlockedBy says what refuses drains even while every member is healthy, or is "".
	BlockedBy string
	// Unverified says what the guard cannot see, or is "". Unless it is "", no drain is known to be safe.
	Unverified string
	// Operands has each operand of each member that has an agent.
	Operands []OperandStatus
	// Etcd is nil unless an agent has read etcd.
	Etcd *EtcdStatus
	// Locks has the turns of every kind, and the requests for them, in the order in which they were asked for.
	Locks []LockStatus
	// Unchecked says where an [Agent] does not check evictions, or is "".
	Unchecked string
	// Certificates has those that the agents have read, by member.
	Certificates []CertificateStatus
}

// CertificateStatus says when one of a member's certificates expires.
type CertificateStatus struct {
	// Node is the member's name. Name is that of the operand that serves it, or such as etcd-peer or ca.
	Node, Name string
	// NotAfter is when it expires.
	NotAfter metav1.Time
	// AwaitsRestart means that Name is an operand which has not restarted since its certificates were renewed. NotAfter
	// is then that of the old ones.
	AwaitsRestart bool
}

// LockStatus is a member's turn to be out, or the request for it.
type LockStatus struct {
	// Kind is Lock, Drain, Rollout or Release.
	Kind string
	// Node, Owner and Reason are those of the [Reservation].
	Node, Owner, Reason string
	// Phase is Waiting, Preparing, Granted or Ended.
	Phase string
	// GrantedAt is nil for a request.
	GrantedAt *metav1.Time
	// WaitingFor says why the turn is not granted, or not over.
	WaitingFor string
}

// OperandStatus is what a member's agent says of one operand.
type OperandStatus struct {
	// Node is the member's name, and Name is the operand's.
	Node, Name string
	// Healthy is nil while the agent does not answer.
	Healthy *bool
}

// EtcdStatus is etcd as its healthy members see it.
type EtcdStatus struct {
	// Members is sorted by ID.
	Members []EtcdMemberStatus
	// Alarms are names such as NOSPACE.
	Alarms []string
}

// EtcdMemberStatus is one voter or learner.
type EtcdMemberStatus struct {
	// ID is in hexadecimal, as etcdctl prints it. Name is known only with [HostCertificates].
	ID, Name string
	// Node is the member that it is known to run on, or "".
	Node string
	// Learner is whether it is known to have no vote. Leader is whether it leads.
	Learner, Leader bool
	// Down is whether it is known to have failed, or never to have started.
	Down bool
	// These are its database's, to within a hundredth of the quota. Each is zero if it is not known.
	SizeBytes, InUseBytes, QuotaBytes int64
}

// MemberStatus is the state of one member.
type MemberStatus struct {
	// Node is the member's name.
	Node string
	// State is InService, Down, Leaving, Out or Returning.
	State string
	// Guarded is whether a drain of the node has to ask.
	Guarded bool
	// Healthy is whether the member is in service.
	Healthy bool
	// Cordoned is whether the node is unschedulable.
	Cordoned bool
	// MayDisrupt is what [MayDisrupt] would answer.
	MayDisrupt bool
	// Unknown is set if that is false only because the guard cannot see whether it would be safe.
	Unknown bool
	// Reason is the first ground for that answer, in one word. Explanation has them all, for people.
	Reason, Explanation string
	// Message says why the member is not healthy.
	Message string
	// RebootUnit is whether planeguard-reboot.service runs on the node. It is nil while the [Agent] does not answer.
	RebootUnit *bool
	// RebootProblem says why a reboot would not wait for its turn although that unit runs, or is "".
	RebootProblem string
}

func statusOf(sync report.Sync, r report.Report) Status {
	status := Status{
		Active: sync.Inactive == "", Unwanted: sync.Management.State == operatorv1.Removed, UpToDate: !r.RollingOut,
		Held: r.Held, BlockedBy: r.BlockedBy, Unverified: r.Unverified, Unchecked: r.Unchecked,
	}
	if !status.Active {
		return status
	}
	status.MinAvailable = int32(max(view.MinAvailable(sync.Budget), 0))
	status.Etcd = etcdStatusOf(sync.Etcd)
	for _, t := range sync.Turns {
		status.Locks = append(status.Locks, LockStatus{
			Kind: string(t.Kind()), Node: t.Node, Owner: t.Owner, Reason: t.Reason, Phase: string(t.Phase),
			GrantedAt: t.GrantedAt, WaitingFor: t.WaitingFor,
		})
	}
	seen := sync.View(sync.Turns)
	for i, m := range sync.Members {
		member := memberStatusOf(sync, m, seen.Members[i].State, rule.MayGo(seen, m.Name))
		if r.Overlaps && m.InBudget && member.MayDisrupt { // Its eviction would fail all the same.
			member.MayDisrupt, member.Reason, member.Explanation = false, "OverlappingBudget", r.BlockedBy
		}
		status.Members = append(status.Members, member)
		for _, c := range m.Certificates() {
			status.Certificates = append(status.Certificates, CertificateStatus{
				Node: m.Name, Name: c.Name, NotAfter: metav1.NewTime(c.NotAfter), AwaitsRestart: c.AwaitsRestart,
			})
		}
		for _, name := range m.Agent.Operands() {
			operand := OperandStatus{Node: m.Name, Name: name}
			if failure, isKnown := m.Agent.Failure(name); isKnown {
				operand.Healthy = new(failure == "")
			}
			status.Operands = append(status.Operands, operand)
		}
	}
	return status
}

func memberStatusOf(sync report.Sync, m *view.Member, state rule.State, verdict rule.Verdict) MemberStatus {
	status := MemberStatus{
		Node: m.Name, State: string(state), Guarded: sync.IsGuarded(m), Healthy: state == rule.InService,
		Cordoned: m.Cordoned, MayDisrupt: verdict.Allowed(), Unknown: verdict.Answer == rule.Unknown,
		Reason: string(verdict.Reasons[0].Cause), Explanation: sync.Explain(m.Name, verdict),
	}
	if !status.Healthy {
		status.Message = sync.Describe(m)
	}
	if m.Agent.Running && !m.Agent.Silent {
		unit := m.Agent.Report.RebootUnit
		if status.RebootUnit = new(unit != nil); unit != nil {
			status.RebootProblem = unit.Problem
		}
	}
	return status
}

func etcdStatusOf(etcd view.Etcd) *EtcdStatus {
	if len(etcd.Members) == 0 {
		return nil
	}
	status := &EtcdStatus{Alarms: etcd.Alarms}
	for _, e := range etcd.Members {
		member := EtcdMemberStatus{ID: e.ID, Name: e.Name, Learner: e.Learner, Leader: e.Leader}
		member.Down = e.Connection == protocol.Disconnected
		database := e.Database()
		member.SizeBytes, member.InUseBytes, member.QuotaBytes = database.Size, database.InUse, database.Quota
		if m := e.Host; m != nil {
			member.Node = m.Name
			member.Down = member.Down || m.Agent.Silent || m.Agent.Fails(protocol.Etcd) && !e.Learner
		}
		status.Members = append(status.Members, member)
	}
	return status
}
