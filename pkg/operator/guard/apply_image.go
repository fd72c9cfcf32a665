package guard

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/kube"
)

// restartBackdating keeps the time of a restart's entry in the budget apart from that of any later eviction.
const restartBackdating = 5 * time.Second

func formatRestart(at metav1.Time) string { return at.UTC().Format(time.RFC3339) }

// restartGuard changes the image of a Ready guard. Until its kubelet stops the old container, the budget would not
// know that the guard is about to restart, so it is first recorded as disrupted. A hold would do that too, but would
// refuse every drain for ever if the controller died now.
func (w writer) restartGuard(ctx context.Context, a action) error {
	change, err := w.imageChange(ctx, a.member)
	if err != nil {
		return err
	}
	at := metav1.NewTime(w.clock.Now().Add(-restartBackdating))
	if err := w.recordDisruption(ctx, a.budget, a.pod, at); err != nil {
		return err
	}
	err = w.patchImage(ctx, a.pod, change.WithAnnotations(map[string]string{restartAnnotation: formatRestart(at)}))
	// After any other error the image may have been changed, so the entry is left to expire.
	if _, isRefused := errors.AsType[refusedError](err); isRefused || kube.IsStale(err) {
		return errors.Join(err, w.cancelRestart(ctx, a.pod.Name, at))
	}
	return err
}

// cancelRestart reads the budget again, since kube-controller-manager rewrites its status at once.
func (w writer) cancelRestart(ctx context.Context, guard string, at metav1.Time) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		budget, err := getBudget(ctx, w.client, w.config)
		if budget == nil || formatRestart(budget.Status.DisruptedPods[guard]) != formatRestart(at) {
			return err
		}
		return w.endRestart(ctx, budget, guard)
	})
}

// endRestart removes the guard's entry, and leaves it to kube-controller-manager to open the budget.
func (w writer) endRestart(ctx context.Context, budget *policyv1.PodDisruptionBudget, guard string) error {
	_, err := kube.UpdateStatus(ctx, w.budgets(), budget, func(updated *policyv1.PodDisruptionBudget) {
		delete(updated.Status.DisruptedPods, guard)
	})
	return err
}

// repairImage changes the image of a guard that is not Ready, which the budget does not count.
func (w writer) repairImage(ctx context.Context, m *member) error {
	change, err := w.imageChange(ctx, m)
	if err != nil {
		return err
	}
	return w.patchImage(ctx, m.guard, change)
}

// imageChange returns the patch, once a dry run has shown what admission makes of it. The patch fails if the guard
// has changed in any way.
func (w writer) imageChange(ctx context.Context, m *member) (*corev1apply.PodApplyConfiguration, error) {
	spec := corev1apply.PodSpec()
	for _, container := range m.desired.Spec.Containers {
		spec.WithContainers(corev1apply.Container().WithName(container.Name).WithImage(container.Image))
	}
	change := changeTo(m.guard).WithResourceVersion(m.guard.ResourceVersion).WithSpec(spec).
		WithAnnotations(map[string]string{imageAnnotation: w.config.Image})
	data, options := []byte(kube.JSON(change)), metav1.PatchOptions{DryRun: dryRun}
	admitted, err := w.pods().Patch(ctx, m.guard.Name, types.StrategicMergePatchType, data, options)
	if err != nil {
		return nil, asRefusal(err)
	}
	change.WithAnnotations(map[string]string{admittedAnnotation: imagesDigest(admitted)})
	if imagesDigest(admitted) != imagesDigest(m.guard) { // Otherwise nothing will restart.
		change.WithAnnotations(map[string]string{supersededAnnotation: kube.JSON(containerRuns(m.guard))})
	}
	return change, nil
}

func (w writer) patchImage(ctx context.Context, guard *corev1.Pod, change *corev1apply.PodApplyConfiguration) error {
	if err := w.patch(ctx, change); err != nil {
		return asRefusal(err)
	}
	w.recorder.Eventf("GuardImageChanged", "Changed the image of guard %s to %s", klog.KObj(guard), w.config.Image)
	return nil
}
