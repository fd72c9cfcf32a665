package pods

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

// patchImage fails if the guard has changed in any way.
func (w Writer) patchImage(ctx context.Context, m *Member) error {
	change, err := w.imageChange(ctx, m)
	if err != nil {
		return err
	}
	if _, err := w.patchWith(ctx, change, nil); err != nil {
		return asRefusal(err)
	}
	w.Recorder.Eventf("GuardImageChanged", "Changed the image of guard %s to %s", klog.KObj(m.Guard), w.Guard.Image)
	return nil
}

// imageChange returns the patch, once a dry run has shown what admission makes of it.
func (w Writer) imageChange(ctx context.Context, m *Member) (*corev1apply.PodApplyConfiguration, error) {
	spec := corev1apply.PodSpec()
	for _, container := range m.Desired.Spec.Containers {
		spec.WithContainers(corev1apply.Container().WithName(container.Name).WithImage(container.Image))
	}
	change := corev1apply.Pod(m.Guard.Name, m.Guard.Namespace).WithUID(m.Guard.UID).
		WithResourceVersion(m.Guard.ResourceVersion).WithSpec(spec).
		WithAnnotations(map[string]string{config.ImageAnnotation: w.Guard.Image})
	admitted, err := w.patchWith(ctx, change, dryRun)
	if err != nil {
		return nil, asRefusal(err)
	}
	change.WithAnnotations(map[string]string{config.AdmittedAnnotation: imagesDigest(admitted)})
	if imagesDigest(admitted) != imagesDigest(m.Guard) { // Otherwise nothing will restart.
		change.WithAnnotations(map[string]string{config.SupersededAnnotation: kube.JSON(view.ContainerRuns(m.Guard))})
	}
	return change, nil
}

func (w Writer) patchWith(
	ctx context.Context, change *corev1apply.PodApplyConfiguration, dryRun []string,
) (*corev1.Pod, error) {
	options := metav1.PatchOptions{DryRun: dryRun}
	return w.pods().Patch(ctx, *change.Name, types.StrategicMergePatchType, []byte(kube.JSON(change)), options)
}
