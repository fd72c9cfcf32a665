package status

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// judge says yes only if the operator and the API server both do, for every guard. The operator's probes see a
// death that no pod shows yet, and the API server knows of an eviction that the status has yet to show.
func (e evidence) judge(node *corev1.Node) Drain {
	if e.doubt != "" {
		return Drain{Node: node.Name, CanDrain: Unknown, Reason: e.doubt}
	}
	reasons := map[Answer][]string{}
	note := func(name string, answer Answer, reason string) {
		if answer != "" {
			reasons[answer] = append(reasons[answer], name+": "+reason)
		}
	}
	for _, entry := range e.planeGuard.Spec.Guards {
		live := e.live[entry.Name]
		answer, reason := live.judge(node.Name, e.reported(live.namespace, entry.Name, node.Name))
		note(entry.Name, answer, reason)
	}
	// A guard that has left the spec keeps its budget until its successors are Ready.
	for _, status := range e.planeGuard.Status.Guards {
		if member := memberOf(status, node.Name); member != nil && !member.MayDisrupt && e.live[status.Name].namespace != status.Namespace {
			note(status.Name, No, "it has left the spec, but its budget still refuses")
		}
	}
	for _, pod := range e.pods[node.Name] {
		if name := pod.Labels[guard.NameLabel]; e.reported(pod.Namespace, name, node.Name) == nil {
			note(name, Unknown, "it has a pod here, but the operator does not report on it")
		}
	}
	for _, answer := range []Answer{No, Unknown, Yes} {
		if len(reasons[answer]) > 0 {
			return Drain{Node: node.Name, CanDrain: answer, Reason: strings.Join(reasons[answer], "; ")}
		}
	}
	if kube.IsControlPlane(node) {
		return Drain{Node: node.Name, CanDrain: Unknown, Reason: "no guard covers this control-plane node"}
	}
	return Drain{Node: node.Name, CanDrain: Yes, Reason: "it is a member of no guard"}
}

// judge gives no answer for a node that is not a member.
func (g liveGuard) judge(node string, reported *v1alpha1.MemberStatus) (Answer, string) {
	verdict, isMember := g.verdicts[node]
	switch {
	case g.err != nil:
		return Unknown, fmt.Sprint("it cannot be checked: ", g.err)
	case !isMember && reported == nil:
		return "", ""
	case isMember && !verdict.Allowed:
		return No, verdict.Reason
	case !isMember || reported == nil:
		return Unknown, "the guard is inactive or starting, or the operator has yet to see a change of members"
	case !reported.MayDisrupt:
		return No, "the operator does not yet count every other member as healthy"
	}
	return Yes, verdict.Reason
}

func (e evidence) covers(node string) bool {
	for _, live := range e.live {
		if _, isMember := live.verdicts[node]; isMember {
			return true
		}
	}
	return len(e.pods[node]) > 0 ||
		slices.ContainsFunc(e.planeGuard.Status.Guards, func(status v1alpha1.GuardStatus) bool { return memberOf(status, node) != nil })
}

// reported returns what the operator says of the node as a member of one guard, or nil.
func (e evidence) reported(namespace, name, node string) *v1alpha1.MemberStatus {
	for _, status := range e.planeGuard.Status.Guards {
		if status.Namespace == namespace && status.Name == name {
			return memberOf(status, node)
		}
	}
	return nil
}

func memberOf(status v1alpha1.GuardStatus, node string) *v1alpha1.MemberStatus {
	if i := slices.IndexFunc(status.Members, func(m v1alpha1.MemberStatus) bool { return m.Node == node }); i >= 0 {
		return &status.Members[i]
	}
	return nil
}
