package status

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// withGuard adds a guard of which both sources say that m1 may go.
func (s *snapshot) withGuard(name string) *snapshot {
	s.planeGuard.Spec.Guards = append(s.planeGuard.Spec.Guards, v1alpha1.Guard{Name: name})
	s.planeGuard.Status.Guards = append(s.planeGuard.Status.Guards,
		v1alpha1.GuardStatus{Name: name, Namespace: "ns", Members: []v1alpha1.MemberStatus{{Node: "m1", MayDisrupt: true, Reason: "OthersInService"}}})
	s.live[name] = liveGuard{namespace: "ns", verdicts: map[string]guard.Verdict{"m1": {Allowed: true}}}
	return s
}

func TestYesNeedsEverySourceToAgree(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*snapshot)
		want   Answer
	}{
		"all agree":                              {func(s *snapshot) { s.withGuard("other") }, Yes},
		"the operator is down":                   {func(s *snapshot) { s.problem = "down" }, Unknown},
		"the status has yet to show an eviction": {func(s *snapshot) { s.live["etcd"].verdicts["m1"] = guard.Verdict{} }, No},
		"only the operator's probe sees a death": {func(s *snapshot) { s.planeGuard.Status.Guards[0].Members[0].MayDisrupt = false }, No},
		"a new leader has yet to report":         {func(s *snapshot) { s.planeGuard.Status.Guards[0].Members = nil }, Unknown},
		"the status is of another namespace":     {func(s *snapshot) { s.planeGuard.Status.Guards[0].Namespace = "old" }, Unknown},
		"the node has just lost its label":       {func(s *snapshot) { delete(s.live["etcd"].verdicts, "m1") }, Unknown},
		"the guard cannot see etcd": {func(s *snapshot) {
			s.planeGuard.Status.Guards[0].Members[0] = v1alpha1.MemberStatus{Node: "m1", Unknown: true}
		}, Unknown},
		"another node is required":             {func(s *snapshot) { s.planeGuard.Status.Guards[0].BlockedBy = "m2" }, Yes},
		"a second guard cannot be read":        {func(s *snapshot) { s.withGuard("other").live["other"] = liveGuard{err: errors.New("forbidden")} }, Unknown},
		"a second guard refuses":               {func(s *snapshot) { s.withGuard("other").live["other"].verdicts["m1"] = guard.Verdict{} }, No},
		"no guard covers a control-plane node": {func(s *snapshot) { *s = snapshot{planeGuard: &v1alpha1.PlaneGuard{}} }, Unknown},
		"a guard that nobody keeps has a pod here": {func(s *snapshot) {
			s.pods = map[string][]corev1.Pod{"m1": {{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Labels: map[string]string{guard.NameLabel: "old"}}}}}
		}, Unknown},
		"only the operator knows that the member is down already": {func(s *snapshot) {
			s.planeGuard.Status.Guards[0].Members[0].Reason, s.live["etcd"].verdicts["m1"] = "AlreadyDown", guard.Verdict{}
		}, Yes},
		"a guard that has left the spec refuses": {func(s *snapshot) {
			s.planeGuard.Status.Guards = append(s.planeGuard.Status.Guards, v1alpha1.GuardStatus{Name: "old", Namespace: "ns", Members: []v1alpha1.MemberStatus{{Node: "m1"}}})
		}, No},
	} {
		t.Run(name, func(t *testing.T) {
			s := (&snapshot{planeGuard: &v1alpha1.PlaneGuard{}, live: map[string]liveGuard{}}).withGuard("etcd")
			c.change(s)
			drain := s.canDrain(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "m1", Labels: map[string]string{"node-role.kubernetes.io/control-plane": ""}}})
			require.Equal(t, c.want, drain.CanDrain, drain.Reason)
		})
	}
}
