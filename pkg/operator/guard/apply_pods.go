package guard

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/kube"
)

// reasonMemberDown is the reason of a Ready condition that the controller has set to False.
const reasonMemberDown = "MemberDown"

// evictionTimeout keeps client-go from obeying a Retry-After of 10 s, and so evicting on an old decision.
const evictionTimeout = 5 * time.Second

var dryRun = []string{metav1.DryRunAll}

// refusedError is an answer to a guard pod that asking again at once would not change.
type refusedError struct{ error }

func (e refusedError) Unwrap() error { return e.error }

// asRefusal counts an internal error too, which is how a webhook that is down refuses.
func asRefusal(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsInternalError(err) {
		return refusedError{err}
	}
	return err
}

func (w writer) pods() corev1client.PodInterface {
	return w.client.CoreV1().Pods(w.config.Namespace)
}

// changeTo starts a patch that fails if the pod is no longer the same one.
func changeTo(pod *corev1.Pod) *corev1apply.PodApplyConfiguration {
	return corev1apply.Pod(pod.Name, pod.Namespace).WithUID(pod.UID)
}

// patch merges the fields that are set in change.
func (w writer) patch(ctx context.Context, change *corev1apply.PodApplyConfiguration, subresource ...string) error {
	data, options := []byte(kube.JSON(change)), metav1.PatchOptions{}
	_, err := w.pods().Patch(ctx, *change.Name, types.StrategicMergePatchType, data, options, subresource...)
	return err
}

func (w writer) createGuard(ctx context.Context, m *member) error {
	guard, err := w.pods().Create(ctx, m.desired, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		if existing, _ := kube.Get(ctx, w.pods().Get, m.desired.Name); existing != nil && !w.config.owns(existing) {
			return refusedError{fmt.Errorf("pod %s exists and is not ours", existing.Name)}
		}
	}
	if err != nil {
		return asRefusal(err)
	}
	w.recorder.Eventf("GuardCreated", "Created guard %s", klog.KObj(guard))
	if m.locked() {
		return nil
	}
	return kube.IgnoreNotFound(w.addToBudget(ctx, guard, false), guard.Name)
}

// addToBudget gives a guard the label that the budget selects. A drain cordons before it lists pods, so if the node
// is uncordoned while the guard exists, every later drain will see the guard. On a node that is always cordoned, the
// guard joins in a later sync, once bootsAnnotation has recorded it.
func (w writer) addToBudget(ctx context.Context, guard *corev1.Pod, despiteCordon bool) error {
	if !w.config.budgetSelects(guard) && !despiteCordon {
		node, err := kube.Get(ctx, w.client.CoreV1().Nodes().Get, guard.Spec.NodeName)
		if node == nil || cordoned(node) {
			return err // If that is nil, the next sync decides about the guard.
		}
	}
	change := changeTo(guard).WithLabels(w.config.budgetedPodLabels())
	if _, recorded := guard.Annotations[admittedAnnotation]; !recorded {
		change.WithAnnotations(map[string]string{admittedAnnotation: imagesDigest(guard)})
	}
	return w.patch(ctx, change)
}

func (w writer) deleteGuard(ctx context.Context, a action) error {
	err := w.pods().Delete(ctx, a.pod.Name, kube.SameUID(a.pod))
	if err != nil {
		return err
	}
	if a.kind == releaseGuard {
		w.recorder.Warningf("MemberReleased", "Deleted guard %s: node %s is released by its %s annotation",
			klog.KObj(a.pod), a.member.name, ReleaseAnnotation)
	} else {
		w.recorder.Eventf("GuardDeleted", "Deleted guard %s: %s", klog.KObj(a.pod), a.why)
	}
	return nil
}

// setOwners replaces the whole list, which a strategic merge would only add to.
func (w writer) setOwners(ctx context.Context, a action) error {
	change := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: a.pod.UID, OwnerReferences: a.owners}}
	_, err := w.pods().Patch(ctx, a.pod.Name, types.MergePatchType, []byte(kube.JSON(change)), metav1.PatchOptions{})
	return err
}

// deletePastBudget does what the Eviction API would if the budget allowed it. The write to the budget's status fails
// if anything has changed since the plan was made, so that two leaders cannot each let a member go.
func (w writer) deletePastBudget(ctx context.Context, a action) error {
	if a.kind == replaceGuard {
		if err := w.dryRunReplacement(ctx, a.member); err != nil {
			return err
		}
	}
	if err := w.checkOthers(ctx, a, a.pod.Spec.NodeName); err != nil {
		return err
	}
	if err := w.recordDisruption(ctx, a.budget, a.pod, metav1.NewTime(w.clock.Now())); err != nil {
		return err
	}
	return w.deleteGuard(ctx, a)
}

// recordDisruption makes the budget leave a guard out, as the Eviction API does before it deletes a pod.
// kube-controller-manager drops the entry when the pod goes, or else two minutes after the given time.
func (w writer) recordDisruption(
	ctx context.Context, budget *policyv1.PodDisruptionBudget, guard *corev1.Pod, at metav1.Time,
) error {
	_, err := kube.UpdateStatus(ctx, w.budgets(), budget, func(updated *policyv1.PodDisruptionBudget) {
		status := &updated.Status
		if status.DisruptedPods == nil {
			status.DisruptedPods = map[string]metav1.Time{}
		}
		status.DisruptedPods[guard.Name], status.DisruptionsAllowed = at, 0
		if kube.IsPodReady(guard) { // An unready guard is judged by this count.
			status.CurrentHealthy = max(status.CurrentHealthy-1, 0)
		}
	})
	return err
}

// markNotReady overwrites the guard's Ready condition, as the node controller does. Only the kubelet sets it back.
func (w writer) markNotReady(ctx context.Context, guard *corev1.Pod, why string) error {
	condition := corev1apply.PodCondition().WithType(corev1.PodReady).WithStatus(corev1.ConditionFalse).
		WithReason(reasonMemberDown).WithMessage(why).WithLastTransitionTime(metav1.Now())
	change := changeTo(guard).WithStatus(corev1apply.PodStatus().WithConditions(condition))
	err := w.patch(ctx, change, "status")
	if err != nil {
		return err
	}
	w.recorder.Warningf(reasonMemberDown, "Marked guard %s not Ready: %s", klog.KObj(guard), why)
	return nil
}

// dryRunReplacement checks that admission would take the new guard. The name clash is found after that.
func (w writer) dryRunReplacement(ctx context.Context, m *member) error {
	_, err := w.pods().Create(ctx, m.desired, metav1.CreateOptions{DryRun: dryRun})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return asRefusal(err)
}

// evictGuard competes for the budget like any drain, so that only one of the two can win.
func (w writer) evictGuard(ctx context.Context, m *member) error {
	if err := w.dryRunReplacement(ctx, m); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, evictionTimeout)
	defer cancel()
	err := w.pods().EvictV1(ctx, &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Name: m.guard.Name, Namespace: m.guard.Namespace},
		DeleteOptions: new(kube.SameUID(m.guard)),
	})
	if apierrors.IsTooManyRequests(err) {
		return nil // A drain won.
	} else if err != nil {
		return err
	}
	w.recorder.Eventf("GuardReplaced", "Evicted outdated guard %s", klog.KObj(m.guard))
	return nil
}

// repairGuard deletes an unready guard without asking the budget, unless it has changed, and so may be Ready.
func (w writer) repairGuard(ctx context.Context, m *member) error {
	if err := w.dryRunReplacement(ctx, m); err != nil {
		return err
	}
	options := kube.SameUID(m.guard)
	options.Preconditions.ResourceVersion = &m.guard.ResourceVersion
	err := w.pods().Delete(ctx, m.guard.Name, options)
	if err != nil {
		return err
	}
	w.recorder.Eventf("GuardReplaced", "Deleted outdated guard %s, which was not Ready", klog.KObj(m.guard))
	return nil
}
