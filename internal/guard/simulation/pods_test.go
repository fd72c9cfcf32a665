package simulation

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

type podClient struct {
	resource[corev1.Pod, *corev1.Pod]
	otherPodMethods
	namespace string
}

func (p podClient) List(ctx context.Context, options metav1.ListOptions) (*corev1.PodList, error) {
	items, err := p.list(ctx, options, func(pod *corev1.Pod) bool { return pod.Namespace == p.namespace })
	return &corev1.PodList{Items: items}, err
}

func (p podClient) Create(ctx context.Context, pod *corev1.Pod, options metav1.CreateOptions) (*corev1.Pod, error) {
	pending := *pod
	pending.Status = corev1.PodStatus{Phase: corev1.PodPending}
	return p.resource.Create(ctx, &pending, options)
}

func (p podClient) Bind(ctx context.Context, binding *corev1.Binding, _ metav1.CreateOptions) error {
	if err := p.begin(ctx); err != nil {
		return err
	}
	pod, err := p.store.find(binding.Name, binding.UID, "")
	if err != nil {
		return err
	} else if pod.Spec.NodeName != "" {
		return apierrors.NewConflict(p.store.resource, pod.Name, errChanged)
	}
	p.w.event("%s binds the placeholder of %s", p.user, binding.Target.Name)
	p.store.edit(pod, func(pod *corev1.Pod) {
		pod.Spec.NodeName, pod.Annotations = binding.Target.Name, labels.Merge(pod.Annotations, binding.Annotations)
	})
	return nil
}

// podPatch is all that a patch of a pod may have. A general merge would take most of a seed's time.
type podPatch struct {
	metav1.TypeMeta
	Metadata struct {
		Name, Namespace, ResourceVersion string
		UID                              types.UID
		Labels, Annotations              map[string]*string
		OwnerReferences                  []metav1.OwnerReference
	}
	Spec struct {
		Containers []struct{ Name, Image string }
	}
}

func (p podClient) Patch(
	ctx context.Context, name string, _ types.PatchType, data []byte, options metav1.PatchOptions, _ ...string,
) (*corev1.Pod, error) {
	if err := p.begin(ctx); err != nil {
		return nil, err
	}
	var patch podPatch
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	must(decoder.Decode(&patch))
	old, err := p.store.find(name, patch.Metadata.UID, patch.Metadata.ResourceVersion)
	if err != nil {
		return nil, err
	}
	pod := *old
	pod.Labels = merged(pod.Labels, patch.Metadata.Labels)
	pod.Annotations = merged(pod.Annotations, patch.Metadata.Annotations)
	if patch.Metadata.OwnerReferences != nil {
		pod.OwnerReferences = patch.Metadata.OwnerReferences
	}
	for _, change := range patch.Spec.Containers {
		pod.Spec.Containers = slices.Clone(pod.Spec.Containers)
		i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == change.Name })
		pod.Spec.Containers[i].Image = change.Image
	}
	if len(options.DryRun) > 0 {
		return &pod, nil
	}
	if len(patch.Spec.Containers) > 0 {
		p.w.machine(pod.Spec.NodeName).mustQueue = false // Its turn has begun.
	}
	return p.save("patches", &pod), nil
}

// merged returns a copy with the changes, of which nil deletes a key.
func merged(old map[string]string, changes map[string]*string) map[string]string {
	if len(changes) == 0 {
		return old
	}
	next := make(map[string]string, len(old)+len(changes))
	maps.Copy(next, old)
	for key, value := range changes {
		if delete(next, key); value != nil {
			next[key] = *value
		}
	}
	return next
}

func (p podClient) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	if err := p.begin(ctx); err != nil {
		return err
	}
	began := p.w.tick()
	// The API server asks admission again if the pod has changed meanwhile.
	for {
		pod, err := p.toDelete(name, &options)
		if err != nil {
			return err
		}
		if err := p.admit(ctx, pod, nil, &options); err != nil {
			return err
		}
		if p.store.get(name) == pod {
			p.terminate(pod, &options, began)
			return nil
		}
	}
}

// EvictV1 follows the Eviction API's order: admission, the pod, its budget, and only then the preconditions.
func (p podClient) EvictV1(ctx context.Context, eviction *policyv1.Eviction) error {
	if err := p.begin(ctx); err != nil {
		return err
	}
	began, options := p.w.tick(), cmp.Or(eviction.DeleteOptions, &metav1.DeleteOptions{})
	if err := p.admit(ctx, eviction, eviction, options); err != nil {
		return err
	}
	pod, err := p.store.find(eviction.Name, "", "")
	if err != nil {
		return err
	}
	if err := p.w.chargeBudget(pod, len(options.DryRun) > 0); err != nil {
		return err
	}
	if _, err := p.toDelete(pod.Name, options); err != nil {
		return err
	}
	p.terminate(pod, options, began)
	return nil
}

// terminate carries out a deletion that was asked for at the given moment.
func (p podClient) terminate(pod *corev1.Pod, options *metav1.DeleteOptions, asked moment) {
	if len(options.DryRun) > 0 {
		return
	}
	if pod.Spec.NodeName == "" {
		p.store.remove(pod.Name)
		return
	}
	switch m := p.w.machine(pod.Spec.NodeName); {
	case pod.DeletionTimestamp != nil:
	case pod.Name == m.guardName:
		p.w.event("%s takes the guard from %s", p.user, m.name)
		p.w.guardTaken(m, pod, p.client, asked)
	case pod.Name == m.placeholderName:
		p.w.event("%s takes the placeholder from %s", p.user, m.name)
		p.w.placeholderTaken(m, p.client, asked)
	}
	grace := ptr.Deref(cmp.Or(options.GracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds), 30)
	if grace == 0 || pod.Status.Phase == corev1.PodFailed {
		p.store.remove(pod.Name)
	} else if pod.DeletionTimestamp == nil {
		p.store.edit(pod, func(pod *corev1.Pod) {
			pod.DeletionTimestamp = new(metav1.NewTime(now().Add(time.Duration(grace) * time.Second)))
			pod.DeletionGracePeriodSeconds = &grace
		})
	}
}
