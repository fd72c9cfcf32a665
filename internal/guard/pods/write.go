package pods

import (
	"context"
	"fmt"

	"github.com/openshift/library-go/pkg/operator/events"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
)

var dryRun = []string{metav1.DryRunAll}

// RefusedError is an answer to a guard pod that asking again at once would not change.
type RefusedError struct{ error }

func (e RefusedError) Unwrap() error { return e.error }

// asRefusal counts an internal error too, which is how a webhook that is down refuses.
func asRefusal(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsInternalError(err) {
		return RefusedError{err}
	}
	return err
}

// Writer makes the controller's writes to pods.
type Writer struct {
	Guard    config.Guard
	Client   kubernetes.Interface
	Recorder events.Recorder
}

// Apply carries out one action of a plan that was made from the State.
func (w Writer) Apply(ctx context.Context, s *view.State, a Action) (err error) {
	switch a.Kind {
	case Create:
		err = w.create(ctx, s, a)
	case CreatePlaceholder:
		err = w.createPlaceholder(ctx, newGuard(s, a.Member))
	case GuardFormerMember:
		err = w.guardFormerMember(ctx, s, a.formerMember)
	case Relabel:
		err = w.relabel(ctx, a, a.Pod)
	case Delete:
		err = w.Delete(ctx, a.Pod, a.Why)
	case DryRun:
		err = w.dryRun(ctx, s, a.Member)
	case Replace:
		err = w.replace(ctx, s, a)
	case PatchImage:
		err = w.patchImage(ctx, a.Member)
	case SetOwners: // This replaces the whole list, which a strategic merge would only add to.
		_, err = w.patch(ctx, a.Pod, metadataPatch{OwnerReferences: a.owners})
	}
	// A pod that has gone meanwhile needs nothing more, and its deletion brings another sync.
	if err == nil || a.Pod != nil && kube.IsNotFound(err, a.Pod.Name) {
		return nil
	}
	return fmt.Errorf("%s: %w", a.Kind, err)
}

func (w Writer) pods() corev1client.PodInterface { return w.Client.CoreV1().Pods(w.Guard.Namespace) }

// metadataPatch is a merge patch, in which nil removes a label.
type metadataPatch struct {
	UID             types.UID               `json:"uid"`
	ResourceVersion string                  `json:"resourceVersion,omitempty"`
	Labels          map[string]*string      `json:"labels,omitempty"`
	Annotations     map[string]string       `json:"annotations,omitempty"`
	OwnerReferences []metav1.OwnerReference `json:"ownerReferences,omitempty"`
}

// patch fails if the pod is no longer the same one.
func (w Writer) patch(ctx context.Context, pod *corev1.Pod, change metadataPatch) (*corev1.Pod, error) {
	change.UID = pod.UID
	data := []byte(kube.JSON(map[string]metadataPatch{"metadata": change}))
	return w.pods().Patch(ctx, pod.Name, types.MergePatchType, data, metav1.PatchOptions{})
}

// newGuard returns the pod to create for the member now.
func newGuard(s *view.State, m *Member) *corev1.Pod {
	pod := m.Desired.DeepCopy()
	pod.OwnerReferences = append(pod.OwnerReferences, ownersOf(s)...)
	if lock := m.afterLock(); lock != "" {
		pod.Annotations[config.AfterLockAnnotation] = lock
	}
	m.NoteDrain(&pod.ObjectMeta)
	return pod
}

func (w Writer) create(ctx context.Context, s *view.State, a Action) error {
	pod, err := w.pods().Create(ctx, newGuard(s, a.Member), metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		existing, _ := kube.Get(ctx, w.pods().Get, a.Member.Desired.Name)
		if existing != nil && !w.Guard.Owns(existing) {
			return RefusedError{fmt.Errorf("pod %s exists and is not ours", existing.Name)}
		}
	}
	if err != nil {
		return asRefusal(err)
	}
	w.Recorder.Eventf("GuardCreated", "Created guard %s", klog.KObj(pod))
	if !a.counted {
		return nil
	}
	return kube.IgnoreNotFound(w.relabel(ctx, a, pod), pod.Name)
}

// relabel gives a guard the budget's label, or takes that away. A drain cordons before it lists pods, so if the Node is
// not cordoned while the guard exists, every later drain will see the guard.
func (w Writer) relabel(ctx context.Context, a Action, pod *corev1.Pod) error {
	change := metadataPatch{Labels: map[string]*string{}}
	if _, isConfirmed := pod.Annotations[config.AdmittedAnnotation]; a.confirm && !isConfirmed {
		if !a.Member.AlwaysCordoned && !a.Member.MadeByLibraryGo {
			if mayBeDrained, err := w.mayBeDrained(ctx, a.Member.Name); mayBeDrained {
				return err
			}
		}
		change.Annotations = map[string]string{config.AdmittedAnnotation: imagesDigest(pod)}
	}
	for key, value := range w.Guard.CountedLabels() {
		change.Labels[key] = &value
	}
	if key, _ := w.Guard.BudgetLabel(); !a.counted {
		change.Labels[key] = nil
	}
	change.Labels[config.ReleaseLabel] = nil
	_, err := w.patch(ctx, pod, change)
	return err
}

// mayBeDrained is true unless the API server shows that the Node is not cordoned. A cordon brings another sync.
func (w Writer) mayBeDrained(ctx context.Context, name string) (bool, error) {
	node, err := kube.Get(ctx, w.Client.CoreV1().Nodes().Get, name)
	return node == nil || view.IsCordoned(node), err
}

// Delete removes the pod at once, since one that is terminating protects nothing, and would keep a new one away.
// It fails if the pod has changed since it was read.
func (w Writer) Delete(ctx context.Context, pod *corev1.Pod, why string) error {
	released := map[string]*string{config.ReleaseLabel: new(config.ReleasedByController)}
	pod, err := w.patch(ctx, pod, metadataPatch{ResourceVersion: pod.ResourceVersion, Labels: released})
	if err != nil {
		return err
	}
	options := kube.SameUID(pod)
	options.GracePeriodSeconds, options.Preconditions.ResourceVersion = new(int64(0)), &pod.ResourceVersion
	if err := w.pods().Delete(ctx, pod.Name, options); err != nil {
		return err
	}
	w.Recorder.Eventf("GuardDeleted", "Deleted guard %s: %s", klog.KObj(pod), why)
	return nil
}

// dryRun checks that admission would take the change. A name clash is found only after admission.
func (w Writer) dryRun(ctx context.Context, s *view.State, m *Member) (err error) {
	if m.CanPatchImage() {
		_, err = w.imageChange(ctx, m)
		return err
	}
	return w.createUnlessExists(ctx, newGuard(s, m), metav1.CreateOptions{DryRun: dryRun})
}

func (w Writer) createUnlessExists(ctx context.Context, pod *corev1.Pod, options metav1.CreateOptions) error {
	if _, err := w.pods().Create(ctx, pod, options); !apierrors.IsAlreadyExists(err) {
		return asRefusal(err)
	}
	return nil
}

// replace leaves a placeholder on the node meanwhile, about whose eviction the webhook is asked too.
func (w Writer) replace(ctx context.Context, s *view.State, a Action) (err error) {
	pod := newGuard(s, a.Member)
	if s.WebhookEnforced {
		err = w.placePlaceholder(ctx, pod, a.Member.PlaceholderBinding(w.Guard.PlaceholderName(a.Member.Name)))
	} else { // It would protect nothing, so a dry run only shows that admission would take the new guard.
		err = w.createUnlessExists(ctx, pod, metav1.CreateOptions{DryRun: dryRun})
	}
	if err != nil {
		return err
	}
	// A drain that has begun meanwhile may have listed the guard alone, and would take its absence for a yes.
	if !a.Member.Cordoned {
		if mayBeDrained, err := w.mayBeDrained(ctx, a.Member.Name); mayBeDrained {
			return err
		}
	}
	if err := w.Delete(ctx, a.Pod, a.Why); err != nil {
		return err
	}
	return w.create(ctx, s, a)
}
