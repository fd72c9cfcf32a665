package operator

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// firstSpreadWait outlasts the term of an earlier leader, so that two replicas do not evict each other.
	firstSpreadWait = 10 * time.Second
	// The wait doubles each time that the scheduler puts the standby back, for a reason that we cannot see.
	lastSpreadWait = time.Hour
)

// replicaLabels are the selector of the operator's Deployment.
var replicaLabels = labels.Set{"app.kubernetes.io/name": name, "app.kubernetes.io/component": "operator"}

// keepReplicasApart evicts a standby that shares the leader's node, once another node can take it. The Deployment's
// spread constraint then places the new pod, but never moves one by itself. The leader stays, and keeps its Lease.
func (l leader) keepReplicasApart(ctx context.Context) {
	inNamespace := kube.NewInformers(l.kube, l.namespace, replicaLabels.AsSelector())
	controlPlane := kube.NewInformers(l.kube, "", kube.HasLabel(kube.ControlPlaneLabel))
	pods, nodes := inNamespace.Core().V1().Pods(), controlPlane.Core().V1().Nodes()
	var memory spreadMemory
	sync := func(ctx context.Context, _ string) (time.Duration, error) {
		var standby *corev1.Pod
		standby, memory = planSpread(placement{
			leader: l.pod,
			pods:   kube.List(pods.Lister(), labels.Everything()),
			nodes:  kube.List(nodes.Lister(), labels.Everything()),
		}, memory, time.Now())
		if standby == nil {
			return memory.timers.NextExpiry(), nil
		}
		if err := l.evict(ctx, standby); err != nil {
			return 0, err
		}
		memory = memory.afterEviction()
		return 0, nil
	}
	loop := controller.NewLoop(controller.Options{
		Name: "Spread", Recorder: l.recorder, Sync: sync, Timeout: requestTimeout,
		Triggers: controller.On(pods.Informer(), nodes.Informer()),
	})
	inNamespace.Start(ctx.Done())
	controlPlane.Start(ctx.Done())
	loop.Run(ctx, 1)
}

func (l leader) evict(ctx context.Context, standby *corev1.Pod) error {
	err := l.kube.CoreV1().Pods(l.namespace).EvictV1(ctx, &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: l.namespace, Name: standby.Name},
		DeleteOptions: new(kube.SameUID(standby)),
	})
	if err != nil {
		return fmt.Errorf("evicting replica %s, which shares the leader's node: %w", standby.Name, err)
	}
	l.recorder.Eventf("StandbyEvicted", "Evicted replica %s, so that it no longer shares node %s with the leader",
		standby.Name, standby.Spec.NodeName)
	return nil
}

// placement is where the replicas run, and where they could.
type placement struct {
	// leader is the name of this replica's pod.
	leader string
	pods   []*corev1.Pod
	nodes  []*corev1.Node
}

type spreadMemory struct {
	timers controller.Timers
	// extraWait is what the evictions that did not help have added to firstSpreadWait.
	extraWait time.Duration
}

func (m spreadMemory) afterEviction() spreadMemory {
	return spreadMemory{extraWait: min(2*(firstSpreadWait+m.extraWait), lastSpreadWait) - firstSpreadWait}
}

// planSpread returns the replica to evict now, or nil.
func planSpread(p placement, memory spreadMemory, now time.Time) (*corev1.Pod, spreadMemory) {
	p.pods = kube.Filter(p.pods, func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && !kube.IsPodFinished(pod)
	})
	if p.isSpread() {
		memory.extraWait = 0
	}
	standby := p.movableStandby()
	if standby == nil {
		memory.timers = controller.Timers{}
		return nil, memory
	}
	memory.timers = memory.timers.Advance(now, controller.Waits{standby.Name: firstSpreadWait + memory.extraWait})
	if !memory.timers.Expired(standby.Name) {
		return nil, memory
	}
	return standby, memory
}

func (p placement) isSpread() bool {
	first := kube.Find(p.pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
	return slices.ContainsFunc(p.pods, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != "" && pod.Spec.NodeName != first.Spec.NodeName
	})
}

// movableStandby returns a replica on the leader's node, if all of them are there and another node could take it.
func (p placement) movableStandby() *corev1.Pod {
	leader := kube.Find(p.pods, func(pod *corev1.Pod) bool { return pod.Name == p.leader })
	standby := kube.Find(p.pods, func(pod *corev1.Pod) bool { return pod.Name != p.leader })
	if leader == nil || standby == nil || !kube.IsPodReady(leader) {
		return nil // The standby may be about to take over.
	}
	// A rollout, or a pod that waits for the scheduler, may spread them anyway.
	isSettled := !slices.ContainsFunc(p.pods, func(pod *corev1.Pod) bool {
		const revision = appsv1.DefaultDeploymentUniqueLabelKey
		return pod.Spec.NodeName != leader.Spec.NodeName || pod.Labels[revision] != leader.Labels[revision]
	})
	hasAnotherNode := slices.ContainsFunc(p.nodes, func(node *corev1.Node) bool {
		return node.Name != leader.Spec.NodeName && canTake(node, standby)
	})
	if !isSettled || !hasAnotherNode {
		return nil
	}
	return standby
}

// canTake leaves out the node's free resources, since the operator's priority lets it preempt.
func canTake(node *corev1.Node, pod *corev1.Pod) bool {
	isSelected, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node) // A malformed term selects nothing.
	repels := func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!slices.ContainsFunc(pod.Spec.Tolerations, func(toleration corev1.Toleration) bool {
				return toleration.ToleratesTaint(klog.Background(), &taint, false)
			})
	}
	return isSelected && kube.IsNodeReady(node) && !node.Spec.Unschedulable &&
		!slices.ContainsFunc(node.Spec.Taints, repels)
}
