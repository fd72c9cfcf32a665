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
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err) {
		return refusedError{err}
	}
	return err
}

func (w writer) pods() corev1client.PodInterface {
	return w.client.CoreV1().Pods(w.config.Namespace)
}

// patch merges the fields that are set in change, provided that the pod is still the same one.
func (w writer) patch(ctx context.Context, pod *corev1.Pod, change *corev1apply.PodApplyConfiguration, options metav1.PatchOptions, subresource ...string) (*corev1.Pod, error) {
	return w.pods().Patch(ctx, pod.Name, types.StrategicMergePatchType, []byte(toJSON(change.WithUID(pod.UID))), options, subresource...)
}

func changeTo(pod *corev1.Pod) *corev1apply.PodApplyConfiguration {
	return corev1apply.Pod(pod.Name, pod.Namespace)
}

func (w writer) createGuard(ctx context.Context, m *member) error {
	guard, err := w.pods().Create(ctx, m.wanted, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		if holder, getErr := w.pods().Get(ctx, m.wanted.Name, metav1.GetOptions{}); getErr == nil && !w.config.owns(holder) {
			return refusedError{fmt.Errorf("pod %s exists and is not ours", holder.Name)}
		}
	}
	if err != nil {
		return asRefusal(err)
	}
	w.recorder.Eventf("GuardCreated", "Created guard %s/%s", guard.Namespace, guard.Name)
	return w.enrolGuard(ctx, guard)
}

// enrolGuard puts a guard under the budget. A drain cordons before it lists pods, so if the node is uncordoned
// while the guard exists, every later drain will see the guard.
func (w writer) enrolGuard(ctx context.Context, guard *corev1.Pod) error {
	if !w.config.counts(guard) {
		node, err := w.client.CoreV1().Nodes().Get(ctx, guard.Spec.NodeName, metav1.GetOptions{})
		if err != nil || cordoned(node) {
			return ignoreAbsent(err) // The next sync deletes it.
		}
	}
	change := changeTo(guard).WithLabels(w.config.countedLabels())
	if _, recorded := guard.Annotations[admittedAnnotation]; !recorded {
		change.WithAnnotations(map[string]string{admittedAnnotation: imagesDigest(guard)})
	}
	_, err := w.patch(ctx, guard, change, metav1.PatchOptions{})
	return ignoreAbsent(err)
}

func (w writer) deleteGuard(ctx context.Context, guard *corev1.Pod, why string) error {
	if err := w.pods().Delete(ctx, guard.Name, exactly(guard)); err != nil {
		return ignoreAbsent(err)
	}
	w.recorder.Eventf("GuardDeleted", "Deleted guard %s/%s: %s", guard.Namespace, guard.Name, why)
	return nil
}

func (w writer) releaseGuard(ctx context.Context, m *member) error {
	if err := w.pods().Delete(ctx, m.guard.Name, exactly(m.guard)); err != nil {
		return ignoreAbsent(err)
	}
	w.recorder.Warningf("MemberReleased", "Deleted guard %s/%s: node %s is released by its %s annotation",
		m.guard.Namespace, m.guard.Name, m.name, ReleaseAnnotation)
	return nil
}

// markGuard overwrites the guard's Ready condition, as the node controller does. Only the kubelet sets it back.
func (w writer) markGuard(ctx context.Context, guard *corev1.Pod, why string) error {
	change := changeTo(guard).WithStatus(corev1apply.PodStatus().WithConditions(corev1apply.PodCondition().
		WithType(corev1.PodReady).WithStatus(corev1.ConditionFalse).WithReason(reasonMemberDown).WithMessage(why).
		WithLastTransitionTime(metav1.Now())))
	if _, err := w.patch(ctx, guard, change, metav1.PatchOptions{}, "status"); err != nil {
		return ignoreAbsent(err)
	}
	w.recorder.Warningf(reasonMemberDown, "Marked guard %s/%s not Ready: %s", guard.Namespace, guard.Name, why)
	return nil
}

// rehearseReplacement checks that admission would take the new guard. The name clash is found after that.
func (w writer) rehearseReplacement(ctx context.Context, m *member) error {
	if _, err := w.pods().Create(ctx, m.wanted, metav1.CreateOptions{DryRun: dryRun}); !apierrors.IsAlreadyExists(err) {
		return asRefusal(err)
	}
	return nil
}

// evictGuard competes for the budget like any drain, so that only one of the two can win.
func (w writer) evictGuard(ctx context.Context, m *member) error {
	if err := w.rehearseReplacement(ctx, m); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, evictionTimeout)
	defer cancel()
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Name: m.guard.Name, Namespace: m.guard.Namespace},
		DeleteOptions: new(exactly(m.guard)),
	}
	if err := w.pods().EvictV1(ctx, eviction); apierrors.IsTooManyRequests(err) {
		return nil // A drain won.
	} else if err != nil {
		return ignoreAbsent(err)
	}
	w.recorder.Eventf("GuardReplaced", "Evicted outdated guard %s/%s", m.guard.Namespace, m.guard.Name)
	return nil
}

// repairGuard deletes an unready guard without budget, unless it has changed, and so may be Ready.
func (w writer) repairGuard(ctx context.Context, m *member) error {
	if err := w.rehearseReplacement(ctx, m); err != nil {
		return err
	}
	options := exactly(m.guard)
	options.Preconditions.ResourceVersion = &m.guard.ResourceVersion
	if err := w.pods().Delete(ctx, m.guard.Name, options); err != nil {
		return ignoreAbsent(err)
	}
	w.recorder.Eventf("GuardReplaced", "Deleted outdated guard %s/%s, which was not Ready", m.guard.Namespace, m.guard.Name)
	return nil
}

func (w writer) imageChange(m *member) *corev1apply.PodApplyConfiguration {
	spec := corev1apply.PodSpec()
	for _, container := range m.wanted.Spec.Containers {
		spec.WithContainers(corev1apply.Container().WithName(container.Name).WithImage(container.Image))
	}
	return changeTo(m.guard).WithResourceVersion(m.guard.ResourceVersion).WithSpec(spec).
		WithAnnotations(map[string]string{imageAnnotation: w.config.Image})
}

// rehearseImage returns the guard as admission would leave it after the change.
func (w writer) rehearseImage(ctx context.Context, m *member) (*corev1.Pod, error) {
	admitted, err := w.patch(ctx, m.guard, w.imageChange(m), metav1.PatchOptions{DryRun: dryRun})
	return admitted, asRefusal(err)
}

func (w writer) changeImage(ctx context.Context, m *member) error {
	admitted, err := w.rehearseImage(ctx, m)
	if err != nil {
		return ignoreAbsent(err)
	}
	change := w.imageChange(m).WithAnnotations(map[string]string{admittedAnnotation: imagesDigest(admitted)})
	if imagesDigest(admitted) != imagesDigest(m.guard) { // Otherwise nothing will restart.
		change.WithAnnotations(map[string]string{supersededAnnotation: toJSON(runs(m.guard))})
	}
	if _, err := w.patch(ctx, m.guard, change, metav1.PatchOptions{}); err != nil {
		return ignoreAbsent(asRefusal(err))
	}
	w.recorder.Eventf("GuardImageChanged", "Changed the image of guard %s/%s to %s", m.guard.Namespace, m.guard.Name, w.config.Image)
	return nil
}
