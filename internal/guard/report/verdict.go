package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// Explain says why the rule gave this verdict about the node.
func (s Subject) Explain(node string, verdict rule.Verdict) string {
	sentences := kube.Map(verdict.Reasons, func(reason rule.Reason) string { return s.findingOf(node, reason).Message })
	return message.Clip(strings.Join(slices.Compact(sentences), "; "))
}

// findingOf words one reason of a verdict about the node.
func (s Subject) findingOf(node string, reason rule.Reason) finding {
	say := func(format string, args ...any) finding {
		return newFinding(conditions.Reason(reason.Cause), format, args...)
	}
	var found finding
	switch reason.Cause {
	case rule.OthersInService:
		return say("every other member is healthy")
	case rule.Released:
		return say("it is released by its annotation")
	case rule.AlreadyDown:
		return say("it is down already, and the others lose nothing by its going")
	case rule.NotAMember:
		return say("%s is no member of guard %s", node, s.Guard.Name)
	case rule.MemberNotInService:
		found = s.diagnoseMember(s.Member(reason.Subject))
	case rule.EarlierRequest:
		found = say("Node %s has asked for a turn first", reason.Subject)
	case rule.OnlyCopy:
		found = s.required(node, "it runs the only "+reason.Subject)
	case rule.VoteNeeded:
		voters := len(s.Etcd.Voters())
		quorum := rule.View{Voters: voters}.Quorum()
		found = s.required(node, fmt.Sprintf("etcd needs %d of its %d voters", quorum, voters))
	case rule.VoterMissing:
		isSubject := func(e *view.EtcdMember) bool { return e.ID == reason.Subject }
		found = s.missingVoter(kube.Find(s.Etcd.Missing, isSubject))
	case rule.BelowFloor:
		found = s.belowFloor()
	case rule.BudgetMissing:
		found = say("Budget %s/%s is missing or has been edited", s.Guard.Namespace, s.Guard.BudgetName())
		found.unprotected = true
	case rule.TurnsUnreadable:
		found = say("Drains are refused because %v", s.RecordErr)
		found.degraded, found.remedy = true, "make sure that no member is being worked on, and remove that annotation"
	case rule.EtcdNotFound, rule.EtcdMembersUnknown, rule.EtcdNotExternal:
		found = s.unseenEtcd(reason.Cause)
	}
	found.blocksDrains = true
	return found
}

func (s Subject) required(node, why string) finding {
	found := newFinding("MemberRequired", "Node %s cannot be drained, because %s", node, why)
	found.ofLayout, found.degradeAfter = true, controller.Waits{"required/" + node: s.Guard.DegradedAfter}
	found.remedy = "add a member that runs the same, or accept the outage and annotate the Node " +
		config.ReleaseAnnotation + "=true"
	return found
}

func (s Subject) belowFloor() finding {
	var source string
	switch {
	case s.Guard.ExpectedMembers > 0:
		source = fmt.Sprintf(" and expectedMembers is %d", s.Guard.ExpectedMembers)
	case s.RememberedMembers > 0:
		source = fmt.Sprintf(" and there were once %d", s.RememberedMembers)
	}
	found := newFinding(conditions.Reason(rule.BelowFloor), "There are %d members%s, so %d must stay; "+
		"add a member, or set expectedMembers to %[1]d if the cluster has shrunk on purpose",
		len(s.Members), source, s.Policy.Floor)
	found.ofLayout, found.degradeAfter = true, controller.Waits{"belowFloor": s.Guard.DegradedAfter}
	return found
}
