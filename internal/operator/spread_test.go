package operator

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/kube"
)

// stacked has the leader and the standby on m1, and nothing on m2.
func stacked() placement {
	p := placement{leader: "leader"}
	for _, name := range []string{"leader", "standby"} {
		template := bindata.MustDecode[appsv1.Deployment]("install/deployment.yaml").Spec.Template
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Name, pod.Spec.NodeName = name, "m1"
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		p.pods = append(p.pods, pod)
	}
	for _, name := range []string{"m1", "m2"} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{kube.ControlPlaneLabel: ""}}}
		node.Spec.Taints = []corev1.Taint{{Key: kube.ControlPlaneLabel, Effect: corev1.TaintEffectNoSchedule}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		p.nodes = append(p.nodes, node)
	}
	return p
}

func TestWhenTheStandbyIsEvicted(t *testing.T) {
	taint := func(effect corev1.TaintEffect) func(*placement) {
		return func(p *placement) { p.nodes[1].Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: effect}} }
	}
	for name, test := range map[string]struct {
		change  func(*placement)
		evicted bool
	}{
		"another node can take it":       {func(*placement) {}, true},
		"that node would rather not":     {taint(corev1.TaintEffectPreferNoSchedule), true},
		"that node has a taint":          {taint(corev1.TaintEffectNoSchedule), false},
		"that node is cordoned":          {func(p *placement) { p.nodes[1].Spec.Unschedulable = true }, false},
		"that node is not Ready":         {func(p *placement) { p.nodes[1].Status.Conditions = nil }, false},
		"that node is not selected":      {func(p *placement) { p.nodes[1].Labels = nil }, false},
		"there is no other node":         {func(p *placement) { p.nodes = p.nodes[:1] }, false},
		"it is on another node":          {func(p *placement) { p.pods[1].Spec.NodeName = "m3" }, false},
		"it waits for the scheduler":     {func(p *placement) { p.pods[1].Spec.NodeName = "" }, false},
		"it is of another revision":      {func(p *placement) { p.pods[1].Labels["pod-template-hash"] = "new" }, false},
		"it has failed":                  {func(p *placement) { p.pods[1].Status.Phase = corev1.PodFailed }, false},
		"the leader is being deleted":    {func(p *placement) { p.pods[0].DeletionTimestamp = new(metav1.Now()) }, false},
		"the leader is not Ready":        {func(p *placement) { p.pods[0].Status.Conditions = nil }, false},
		"the leader is in no Deployment": {func(p *placement) { p.leader = "stranger" }, false},
	} {
		t.Run(name, func(t *testing.T) {
			p, now := stacked(), time.Now()
			test.change(&p)
			pod, memory := planSpread(p, spreadMemory{}, now)
			require.Nil(t, pod)
			pod, _ = planSpread(p, memory, now.Add(firstSpreadWait))
			if test.evicted {
				require.Same(t, p.pods[1], pod)
			} else {
				require.Nil(t, pod)
			}
		})
	}
}

func TestAStandbyThatComesBackIsEvictedLessAndLessOften(t *testing.T) {
	var memory spreadMemory
	nextWait := func(p placement) time.Duration {
		_, memory = planSpread(p, memory, time.Now())
		return memory.timers.NextExpiry()
	}
	for _, seconds := range []int{10, 20, 40, 80, 160, 320, 640, 1280, 2560, 3600, 3600} {
		require.Equal(t, time.Duration(seconds)*time.Second, nextWait(stacked()))
		memory = memory.afterEviction()
	}
	apart := stacked()
	apart.pods[1].Spec.NodeName = "m2"
	require.Zero(t, nextWait(apart))
	require.Equal(t, firstSpreadWait, nextWait(stacked()))
}
