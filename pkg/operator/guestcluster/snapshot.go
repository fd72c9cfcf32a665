package guestcluster

import (
	"context"
	"fmt"
	"slices"

	operatorv1 "github.com/openshift/api/operator/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster/internal/infrastructure"
)

const finalizer = kube.GuestClusterFinalizer

// snapshot is what one sync of one guest works from.
type snapshot struct {
	management controller.Management
	// guest is nil if it does not exist.
	guest  *v1alpha1.GuestCluster
	worker workerState
	// object is the guest's infrastructure. It is nil if that is missing, or if objectErr is set.
	object    *infrastructure.Object
	objectErr error
	reserved  bool
	// usedBy is an older guest that uses the object without owning it, or "".
	usedBy string
	// sharesNamespace is whether the namespace has another guest, whose Services look like this one's.
	sharesNamespace bool
	// namespaceDeleting is looked up only when the object is forbidden, since a namespace loses its roles as it goes.
	namespaceDeleting bool
}

// observe reads only caches, except that it gets the infrastructure from the API server before that is released.
func (c *reconciler) observe(ctx context.Context, key string, m controller.Management, w workerState) snapshot {
	s := snapshot{management: m, worker: w}
	namespace, name, _ := cache.SplitMetaNamespaceKey(key) // The key comes from keyOf.
	guest, err := c.deps.Guests.Lister().GuestClusters(namespace).Get(name)
	if err != nil { // A lister's only error is that the object is missing.
		return s
	}
	s.guest = guest
	switch ref := s.infrastructureRef(); {
	case ref == nil || s.unmanaged():
	case s.releasing():
		crd := guest.Status.Infrastructure.CRD
		s.object, s.objectErr = infrastructure.Fetch(ctx, c.deps.Dynamic, crd, namespace, ref.Name)
		if apierrors.IsForbidden(s.objectErr) {
			live, err := c.deps.Client.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
			s.namespaceDeleting = err == nil && live.DeletionTimestamp != nil
		}
	default:
		s.object, s.objectErr = c.tracker.Get(namespace, *ref)
	}
	s.reserved = s.object != nil && c.deps.Reserved != nil && c.deps.Reserved(s.object)
	neighbors := kube.List(c.deps.Guests.Lister().GuestClusters(namespace), labels.Everything())
	if s.object != nil {
		s.usedBy = olderUser(guest, neighbors)
	}
	s.sharesNamespace = len(neighbors) > 1
	return s
}

// olderUser finds the claim of a guest that keeps its infrastructure, which leaves no mark on the object.
func olderUser(guest *v1alpha1.GuestCluster, others []*v1alpha1.GuestCluster) string {
	for _, other := range others {
		byAge := other.CreationTimestamp.Compare(guest.CreationTimestamp.Time)
		isOlder := byAge < 0 || byAge == 0 && other.Name < guest.Name
		if isOlder && other.Spec.DeletionPolicy == v1alpha1.DeletionPolicyOrphan &&
			ptr.Equal(other.Spec.InfrastructureRef, guest.Spec.InfrastructureRef) {
			return other.Name
		}
	}
	return ""
}

func (s snapshot) unmanaged() bool    { return s.management.State == operatorv1.Unmanaged }
func (s snapshot) removed() bool      { return s.management.State == operatorv1.Removed }
func (s snapshot) hasFinalizer() bool { return slices.Contains(s.guest.Finalizers, finalizer) }

// releasing reports whether the controller is on its way to giving up the guest and its infrastructure.
func (s snapshot) releasing() bool { return s.guest.DeletionTimestamp != nil || s.removed() }

// infrastructureRef returns nil if there is no infrastructure to care about. Without a record in the status nothing
// was adopted, so a kind that is unknown or forbidden cannot block the release.
func (s snapshot) infrastructureRef() *v1alpha1.InfrastructureReference {
	if s.releasing() && (s.guest.Status.Infrastructure == nil || !s.hasFinalizer()) {
		return nil
	}
	return s.guest.Spec.InfrastructureRef
}

func (s snapshot) wantsWorker() bool {
	return !s.releasing() && !s.guest.Spec.Paused && s.guest.Spec.KubeconfigSecretRef != nil
}

// workerOutdated reports whether the worker was started for an earlier GuestCluster, or with other settings.
func (s snapshot) workerOutdated() bool {
	old, equal := s.worker.guest, equality.Semantic.DeepEqual
	return old != nil && (old.UID != s.guest.UID || !equal(old.Spec.NodeCleanup, s.guest.Spec.NodeCleanup) ||
		!equal(old.Spec.KubeconfigSecretRef, s.guest.Spec.KubeconfigSecretRef))
}

func (s snapshot) isGuest(owner metav1.OwnerReference) bool { return owner.UID == s.guest.UID }

func (s snapshot) owned() bool {
	return s.object != nil && slices.ContainsFunc(s.object.GetOwnerReferences(), s.isGuest)
}

// keepsInfrastructure reports whether the object is used without being owned. The garbage collector would take an owned
// one in a foreground deletion, whatever the policy.
func (s snapshot) keepsInfrastructure() bool {
	return s.guest.Spec.DeletionPolicy == v1alpha1.DeletionPolicyOrphan
}

// orphans reports whether the release leaves the infrastructure. kubectl delete --cascade=orphan counts as the policy.
func (s snapshot) orphans() bool {
	return s.removed() || s.keepsInfrastructure() ||
		slices.Contains(s.guest.Finalizers, metav1.FinalizerOrphanDependents)
}

// otherOwner describes whoever else has a claim on the object, or returns "".
func (s snapshot) otherOwner() string {
	for _, owner := range s.object.GetOwnerReferences() {
		if !s.isGuest(owner) {
			return fmt.Sprintf("%s %s (UID %s)", owner.Kind, owner.Name, owner.UID)
		}
	}
	if name := s.object.GetLabels()[kube.ClusterNameLabel]; name != "" && name != s.guest.Name {
		return "cluster " + name + ", according to its label " + kube.ClusterNameLabel
	} else if s.reserved {
		return "the operator"
	} else if s.usedBy != "" {
		return "GuestCluster " + s.usedBy
	}
	return ""
}

func (s snapshot) objectName() string {
	return s.guest.Spec.InfrastructureRef.Kind + " " + s.guest.Spec.InfrastructureRef.Name
}
