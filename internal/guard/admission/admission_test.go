package admission_test

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/admission"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/gate"
	"github.com/planeguard/planeguard/internal/guard/guardtest"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// drain is one of m1, which is cordoned.
type drain struct {
	*guardtest.Cluster
	request admission.Request
	askedAt time.Time
}

func newDrain() *drain {
	d := &drain{Cluster: guardtest.New(guardtest.ControlPlane(), 3)}
	d.request = admission.Request{Node: "m1", Pod: d.Guard.PodName("m1"), LastAsked: func(*corev1.Pod) time.Time { return d.askedAt }}
	d.Cordon("m1")
	return d
}

// evict asks once, and stores the record.
func (d *drain) evict() admission.Decision {
	decision := admission.Decide(d.Live("m1"), d.request, d.Now)
	if d.request.Repeated = true; decision.Record != nil {
		d.Record(decision.Record...)
	}
	return decision
}

func (d *drain) addPod() *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "web"}}
	d.request.OtherPods = append(d.request.OtherPods, pod)
	return pod
}

func TestDecide(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*drain)
		// want is yes, or why not. queued is the phase in which the drain is stored, if it is.
		want   string
		queued turn.Phase
	}{
		"a healthy member goes with no write":       {func(*drain) {}, "yes", ""},
		"a failure that no kubelet has seen counts": {func(d *drain) { d.Fail("m2", protocol.Etcd) }, "MemberNotInService", turn.Waiting},
		"so does an agent that does not answer":     {func(d *drain) { d.Pod("agent-m2").Status.Phase = corev1.PodFailed }, "MemberNotInService", turn.Waiting},
		"and a member with no guard":                {func(d *drain) { d.Drain("m2") }, "MemberNotInService", turn.Waiting},
		"and a lock that the budget has lost":       {func(d *drain) { d.Lock("m2", turn.Granted); d.Record() }, "MemberNotInService", turn.Waiting},
		"a missing guard does not mean yes":         {func(d *drain) { d.Drain("m1"); d.Drain("m2") }, "MemberNotInService", turn.Waiting},
		"nor does a missing budget":                 {func(d *drain) { d.Budget = nil }, "BudgetMissing", ""},
		"a drain that is run again is judged again": {func(d *drain) {
			d.Record(d.Turn(turn.Drain, "m1", turn.Granted))
			d.Fail("m2", protocol.Etcd)
		}, "MemberNotInService", ""},
		"a released member goes":                {func(d *drain) { d.Release("m1"); d.Drain("m2"); d.addPod() }, "yes", ""},
		"a dry run takes no place in the queue": {func(d *drain) { d.request.DryRun = true; d.Drain("m2") }, "MemberNotInService", ""},
		"nor does an eviction with no cordon":   {func(d *drain) { d.Node("m1").Spec.Unschedulable = false; d.Drain("m2") }, "MemberNotInService", ""},

		"a drain does not overtake a waiting lock": {func(d *drain) { d.Record(d.Turn(turn.Lock, "m2", turn.Waiting)) }, "EarlierRequest", turn.Waiting},
		"unless that has lapsed": {func(d *drain) {
			d.Record(d.Turn(turn.Lock, "m2", turn.Waiting))
			d.Now = d.Now.Add(turn.RequestLifetime + time.Second)
		}, "yes", ""},
		"a rollout counts while it has a hold": {func(d *drain) {
			d.Record(d.Turn(turn.Rollout, "m2", turn.Granted))
			d.Hold("m2")
		}, "MemberNotInService", turn.Waiting},
		"and not when its operator has died": {func(d *drain) { d.Record(d.Turn(turn.Rollout, "m2", turn.Granted)) }, "yes", ""},

		"the controller is asked where only the budget would refuse": {func(d *drain) { d.Hold("m1") }, "Controller", turn.Preparing},
		"and where the drain has found only a placeholder":           {func(d *drain) { d.request.Pod = d.Guard.PlaceholderName("m1") }, "Controller", turn.Preparing},
		"or a guard whose eviction would leave no trace": {func(d *drain) {
			d.Budget.Annotations[config.BootsAnnotation] = `{"m1":"an earlier boot"}`
		}, "Controller", turn.Preparing},
		"or one that has failed, and whose replacement would hide the drain": {func(d *drain) {
			d.Guard.AlwaysCordoned = true
			d.Store(gate.Decide(d.State(), nil, false))
			d.GuardOn("m1").Status.Phase = corev1.PodFailed
		}, "Controller", turn.Preparing},
		"the first request waits for any other pod": {func(d *drain) { d.addPod() }, "OtherPods", turn.Waiting},
		"also if the drain has its turn already": {func(d *drain) {
			d.addPod()
			d.Record(d.Turn(turn.Drain, "m1", turn.Granted))
		}, "OtherPods", ""},
		"or has asked another API server before": {func(d *drain) {
			d.addPod()
			d.Record(d.Turn(turn.Drain, "m1", turn.Waiting))
		}, "OtherPods", ""},
		"but not on a node where no pod can end": {func(d *drain) { d.addPod(); d.LoseNode("m1") }, "yes", ""},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDrain()
			test.change(d)
			decision := d.evict()
			got := "yes"
			if !decision.Allowed() {
				got = cmp.Or(string(decision.Awaits), string(decision.Verdict.Reasons[0].Cause))
			}
			require.Equal(t, test.want, got)
			require.Equal(t, test.queued, kube.Find(decision.Record.Of("m1", turn.Drain), turn.Turn.Pending).Phase)
		})
	}
}

func TestTheGuardWaitsOnlyForPodsThatAreLeaving(t *testing.T) {
	isAsked := func(d *drain, _ *corev1.Pod) { d.askedAt = d.Now }
	terminatingFor := func(age time.Duration) func(*drain, *corev1.Pod) {
		return func(d *drain, pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(d.Now.Add(-age))) }
	}
	for name, test := range map[string]struct {
		change func(*drain, *corev1.Pod)
		waits  bool
	}{
		"one whose eviction is asked for": {isAsked, true},
		"one that is terminating":         {terminatingFor(time.Minute), true},
		"not one that is stuck":           {terminatingFor(time.Hour), false},
		"nor one that a selector leaves":  {func(*drain, *corev1.Pod) {}, false},
		"nor one that is no longer asked": {func(d *drain, _ *corev1.Pod) { d.askedAt = d.Now.Add(-admission.AskedFor) }, false},
		"nor one that has finished":       {func(d *drain, pod *corev1.Pod) { isAsked(d, pod); pod.Status.Phase = corev1.PodSucceeded }, false},
		"nor another guard": {func(d *drain, pod *corev1.Pod) {
			isAsked(d, pod)
			pod.Labels = map[string]string{config.NameLabel: "b"}
		}, false},
		"nor a mirror pod": {func(d *drain, pod *corev1.Pod) {
			isAsked(d, pod)
			pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
		}, false},
		"nor a DaemonSet's": {func(d *drain, pod *corev1.Pod) {
			isAsked(d, pod)
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
		}, false},
	} {
		d := newDrain()
		pod := d.addPod()
		d.evict()
		test.change(d, pod)
		require.Equal(t, test.waits, !d.evict().Allowed(), name)
	}
}

func TestADrainKeepsItsPlaceForAsLongAsItAsks(t *testing.T) {
	d := newDrain()
	d.Lock("m2", turn.Granted)
	d.evict()
	d.Record(append(d.State().Record, d.Turn(turn.Lock, "m3", turn.Waiting))...)
	queueAfter := func(wait time.Duration) string {
		d.Now = d.Now.Add(wait)
		return fmt.Sprint(kube.Map(d.evict().Record, func(t turn.Turn) string { return t.Node }))
	}
	require.Equal(t, "[]", queueAfter(5*time.Second), "no write is due")
	for range 3 {
		require.Equal(t, "[m2 m1 m3]", queueAfter(20*time.Second))
	}
	require.Equal(t, "[m2 m3 m1]", queueAfter(time.Minute))
}

func TestThePlaceholderIsBoundOnlyWhenADrainedMemberMayNotGo(t *testing.T) {
	failM2 := func(d *drain) { d.Fail("m2", protocol.Etcd) }
	for name, test := range map[string]struct {
		change  func(*drain)
		isBound bool
	}{
		"another member has failed": {failM2, true},
		"the budget is missing":     {func(d *drain) { d.Budget = nil }, true},
		"the member may go":         {func(*drain) {}, false},
		"it is bound already":       {func(d *drain) { failM2(d); d.Pod(d.request.Pod).Spec.NodeName = "m1" }, false},
		"there is none":             {func(d *drain) { failM2(d); d.Delete(d.request.Pod) }, false},
	} {
		d := newDrain()
		d.Drain("m1")
		d.AddPlaceholder("m1", "")
		d.request.Pod, d.request.DryRun = d.Guard.PlaceholderName("m1"), true
		test.change(d)

		state := d.Live("m1")
		binding := admission.PlaceholderBinding(state, "m1", admission.Decide(state, d.request, d.Now))
		require.Equal(t, test.isBound, binding != nil, name)
		if test.isBound {
			require.Equal(t, []string{d.request.Pod, "m1"}, []string{binding.Name, binding.Target.Name}, name)
		}
	}
}

// Without that mark the placeholder would hide the drain, and the member would be taken to be back.
func TestThePlaceholderOfAnAlwaysCordonedMemberShowsItsDrainThoughTheBudgetIsMissing(t *testing.T) {
	d := newDrain()
	d.Guard.AlwaysCordoned = true
	d.Store(gate.Decide(d.State(), nil, false))
	d.Delete(d.Guard.PodName("m1"))
	d.AddPlaceholder("m1", "")
	d.request.Pod, d.request.DryRun, d.Budget = d.Guard.PlaceholderName("m1"), true, nil

	state := d.Live("m1")
	binding := admission.PlaceholderBinding(state, "m1", admission.Decide(state, d.request, d.Now))
	require.NotEmpty(t, binding.Annotations[config.DrainedInAnnotation])
}
