package status

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// canDrain gives the operator's verdict for every guard. The API server knows of an eviction before the operator does,
// so a yes that rests on the other members is checked against their guards.
func (s snapshot) canDrain(node *corev1.Node) Drain {
	if s.problem != "" {
		return Drain{Node: node.Name, CanDrain: Unknown, Reason: s.problem}
	}
	reasons := map[Answer][]string{}
	add := func(guardName string, answer Answer, reason string) {
		reasons[answer] = append(reasons[answer], guardName+": "+reason)
	}
	for _, entry := range s.planeGuard.Spec.Guards {
		live := s.live[entry.Name]
		verdict, isMember := live.verdicts[node.Name]
		status := s.reportedGuard(live.namespace, entry.Name)
		reported := s.reportedMember(live.namespace, entry.Name, node.Name)
		switch {
		case live.err != nil:
			add(entry.Name, Unknown, fmt.Sprint("it cannot be checked: ", live.err))
		case !isMember && reported.Node == "":
			// Otherwise this guard has nothing to do with the node.
			if MissesAVoter(status) {
				add(entry.Name, Unknown, "one of etcd's voters may run here: "+status.Unverified)
			}
		case !isMember || reported.Node == "":
			add(entry.Name, Unknown, "it is inactive or starting, or the operator has yet to see a change of members")
		case reported.Unknown:
			add(entry.Name, Unknown, reported.Explanation)
		case !reported.MayDisrupt:
			add(entry.Name, No, reported.Explanation)
		case reported.Reason == string(rule.OthersInService) && !verdict.Allowed:
			add(entry.Name, No, verdict.Reason)
		default:
			add(entry.Name, Yes, reported.Explanation)
		}
	}
	// A guard that has left the spec keeps its budget until the guards that replace it are Ready.
	for _, status := range s.planeGuard.Status.Guards {
		member := s.reportedMember(status.Namespace, status.Name, node.Name)
		if member.Node != "" && !member.MayDisrupt && s.live[status.Name].namespace != status.Namespace {
			add(status.Name, No, "it has left the spec, but its budget refuses until the other guards are Ready")
		}
	}
	for _, pod := range s.pods[node.Name] {
		name := pod.Labels[guard.NameLabel]
		if s.reportedMember(pod.Namespace, name, node.Name).Node == "" {
			add(name, Unknown, "the operator does not report on its pod "+pod.Namespace+"/"+pod.Name+" on this node")
		}
	}
	for _, answer := range []Answer{No, Unknown, Yes} {
		if len(reasons[answer]) > 0 {
			return Drain{Node: node.Name, CanDrain: answer, Reason: strings.Join(reasons[answer], "; ")}
		}
	}
	if kube.RunsControlPlaneOrEtcd(node) {
		const reason = "no guard covers this control-plane node; add one to spec.guards of the PlaneGuard"
		return Drain{Node: node.Name, CanDrain: Unknown, Reason: reason}
	}
	return Drain{Node: node.Name, CanDrain: Yes, Reason: "it is a member of no guard"}
}

// isMember reports whether the API server or the operator shows the node as part of any guard.
func (s snapshot) isMember(node string) bool {
	for _, live := range s.live {
		if _, isMember := live.verdicts[node]; isMember {
			return true
		}
	}
	for _, status := range s.planeGuard.Status.Guards {
		if s.reportedMember(status.Namespace, status.Name, node).Node != "" {
			return true
		}
	}
	return len(s.pods[node]) > 0
}

// reportedGuard returns what the operator says about a guard, or the zero value.
func (s snapshot) reportedGuard(namespace, name string) v1alpha1.GuardStatus {
	isGuard := func(g v1alpha1.GuardStatus) bool { return g.Namespace == namespace && g.Name == name }
	return kube.Find(s.planeGuard.Status.Guards, isGuard)
}

// reportedMember returns what the operator says about the node as a member of one guard. Its Node is "" if nothing.
func (s snapshot) reportedMember(namespace, name, node string) v1alpha1.MemberStatus {
	members := s.reportedGuard(namespace, name).Members
	return kube.Find(members, func(member v1alpha1.MemberStatus) bool { return member.Node == node })
}
