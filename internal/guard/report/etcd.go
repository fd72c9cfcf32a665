package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// findVotersWithin is three times what an agent may need on etcd 3.5.
const findVotersWithin = 2 * time.Minute

// unseenEtcd names the field that would let the guard see it.
func (s Subject) unseenEtcd(cause rule.Cause) finding {
	var found finding
	reason := conditions.Reason(cause)
	switch {
	case cause == rule.EtcdNotExternal:
		found = newFinding(reason, "Drains are refused because etcd.external is set, though etcd runs on %s; "+
			"remove that field", message.List(s.Policy.EtcdNotExternal))
	case cause == rule.EtcdMembersUnknown:
		found = newFinding(reason, "Drains are refused until the member agents have found all of etcd's voters, "+
			"which takes up to 40 s on etcd 3.5")
		found.unverified, found.remedy = true, "set etcd.hostCertificates, with which they ask etcd for its list"
		found.degradeAfter = controller.Waits{string(cause): max(s.Guard.DegradedAfter, findVotersWithin)}
		return found
	case s.anyAgentRuns():
		found = newFinding(reason, "Drains are refused because no member agent can read etcd; set "+
			"etcd.hostCertificates, or etcd.external if it runs on no member")
	default:
		found = newFinding(reasonAgentNotRunning, "etcd's voters are not known, because no member agent has reported")
		found.unverified = true
		return found // Each member's own finding says when that has lasted too long.
	}
	found.unverified, found.degradeAfter = true, controller.Waits{string(cause): s.Guard.DegradedAfter}
	found.remedy = "planeguard check prints the setting"
	return found
}

func (s Subject) anyAgentRuns() bool {
	return slices.ContainsFunc(s.Members, func(m *view.Member) bool { return m.Agent.Running })
}

func (s Subject) missingVoter(e *view.EtcdMember) finding {
	name := e.ID
	details := kube.Filter([]string{e.Name, e.PeerHost}, func(detail string) bool { return detail != "" })
	if len(details) > 0 {
		name += " (" + strings.Join(details, " at ") + ")"
	}
	found := newFinding(conditions.Reason(rule.VoterMissing), "Drains are refused because etcd's voter %s runs on no "+
		"member; unless it is joining, add its node to nodeSelectors", name)
	// Nothing may stop the drain of the node that it does run on.
	found.unverified = e.Connection != protocol.Disconnected
	if !found.unverified {
		found = newFinding(found.Reason, "Drains are refused because etcd's voter %s is down and runs on no member, "+
			"as it may be while it joins", name)
		// The advice comes only once this has lasted, so that none is given during a join.
		found.remedy = "start it or, if its machine is gone, run planeguard etcd remove-member " + e.ID + " on a member"
		if manager := kube.EtcdManager(s.Nodes); manager != "" {
			found.remedy = fmt.Sprintf("start it or, if its machine is gone, remove it through %s", manager)
		}
	}
	if e.PeerHost == "" { // Only the metrics have been read.
		found.Message += " (if it is a learner, set etcd.hostCertificates, without which it looks like a voter)"
	}
	found.ofLayout, found.degradeAfter = true, controller.Waits{"missingVoter/" + e.ID: s.Guard.DegradedAfter}
	return found
}

// diagnoseEtcd finds what is wrong with etcd, and refuses no drain.
func (s Subject) diagnoseEtcd() (findings []finding) {
	voters := len(s.Etcd.Voters())
	if s.Etcd.Complete && s.Policy.MayLoseQuorum && voters-1 < (rule.View{Voters: voters}).Quorum() {
		found := newFinding("QuorumNotKept", "A drain would cost etcd its quorum, and is allowed because "+
			"expectedMembers is %d; add a voter, or remove that field", s.Guard.ExpectedMembers)
		if s.Guard.ExpectedMembers == 0 {
			found = newFinding("QuorumNotKept", "A drain would cost etcd its quorum, and is allowed so that a "+
				"KubeadmControlPlane of one replica can roll out; if it is to have more, set expectedMembers")
		}
		found.unprotected = true
		findings = append(findings, found)
	}
	for _, alarm := range s.Etcd.Alarms {
		found := newFinding("EtcdAlarm", "etcd has raised the alarm %s", alarm)
		found.degraded, found.remedy = true, AlarmRemedy(alarm)
		findings = append(findings, found)
	}
	for _, m := range s.Members {
		// Where etcd is down or does not run, it is no fault of the endpoint that it gives no answer.
		isWrong := m.Agent.Passes(protocol.Etcd) || len(s.Etcd.Members) == 0
		if m.Agent.Running && !m.Agent.Silent && m.Agent.Report.EndpointFailure != "" && isWrong {
			found := newFinding("EtcdEndpointFailing", "On %s, %s", m.Name, m.Agent.Report.EndpointFailure)
			found.remedy = "correct etcd.endpoint or etcd.hostCertificates"
			found.degradeAfter = controller.Waits{"endpoint/" + m.Name: s.Guard.DegradedAfter}
			findings = append(findings, found)
		}
		findings = append(findings, s.diagnoseCare(m)...)
	}
	return findings
}

func (s Subject) diagnoseCare(m *view.Member) (findings []finding) {
	if !m.Agent.Passes(protocol.Etcd) {
		return nil
	}
	failures := m.Agent.Report.CareFailures
	for _, kind := range slices.Sorted(maps.Keys(failures)) {
		found := newFinding("EtcdCareFailing", "On %s, the care %s fails: %s", m.Name, kind, failures[kind])
		found.remedy = "mend that, and the member agent tries again by itself"
		found.degradeAfter = controller.Waits{fmt.Sprint("care/", m.Name, "/", kind): s.Guard.DegradedAfter}
		findings = append(findings, found)
	}
	return findings
}

// AlarmRemedy says what to do about one of etcd's alarms.
func AlarmRemedy(alarm string) string {
	if alarm == protocol.AlarmNoSpace {
		return "run planeguard etcd recover-space on a member"
	}
	return protocol.CorruptRemedy
}
